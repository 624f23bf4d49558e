"""Words that ignore case, accents, punctuation and spacing, and n-grams of them.

Both kinds are the pieces and weights of `cs336_data.words`. `normalised_words` drops punctuation, as the assignment's
MinHash does, and `folded_words` splits at it.
"""

import html
import re
import string
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np

from cs336_data.core.kernels import ODD, Bytes, Hashes, Ints, Mask, byte_at, decode, inline, kernel, mix, stored_table
from cs336_data.text import SPACE, Texts, character_classes
from cs336_data.words import FIRST_UNSPACED, WORD_WEIGHT, character_weights, starts_piece

# Later planes have no case or punctuation, so their code points stand for themselves.
FOLDED_POINTS = 0x20000
MOST_GROWTH = 11  # In bytes, of the longest spelling: U+FDFA, a whole Arabic phrase.
IGNORED, SEPARATOR = 0, 1  # In the table of weights, beside the weights themselves.
INVERSE = np.uint64(pow(int(ODD), -1, 2**64))
MARKUP = re.compile(
    rb"""&lt;/?[a-zA-Z]{1,10}\ ?/?&gt;|<!--[^<>]{0,200}-->
    |\]\((?:https?://|/)[^\s()]{1,300}\)  # A link in Markdown.
    |\[/[biu]\]|\[[biu]\](?=[^\[]{1,300}\[/)|\[/?(?:url|quote|size|color)(?:=[^\]\n]{1,200})?\]  # BBCode.
    |-[LR][RSC]B-|\\n(?![a-z])|\#\d{2,4};  # Treebank brackets, an escaped line feed, an entity without its &.
    |&(?:amp;)*(?:\#\d{1,7}|\#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,30});
    |</?[a-zA-Z][a-zA-Z0-9]{0,15}(?:\s[\w:-]{1,30}=(?:"[^"<>]{0,200}"|'[^'<>]{0,200}'|[^\s<>]{1,200})){0,9}\s?/?>
    |\[(?:\d{1,4}(?:[,-]\ ?\d{1,4}){0,9}|(?:note|nb|n)\ \d{1,3}|edit|[a-z]{1,15}\ needed)\]
    |\[(?:(?<=\S\[)[a-zA-Z]{1,2}\]|[a-zA-Z]{1,2}\](?![a-z]))  # A footnote, but not the capital in "[T]he".
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class FoldedWords:
    """The words of a batch. Text `i` owns the words from `offsets[i]` up to `offsets[i + 1]`."""

    letters: Bytes
    """The UTF-8 of all words with nothing between them. Word `j` is `letters[bounds[j] : bounds[j + 1]]`."""
    bounds: Ints
    offsets: Ints
    weights: Bytes
    starts: Ints
    """Where each word starts in its text, in characters, as are `ends`."""
    ends: Ints


def without_markup(texts: Texts) -> Texts:
    """With HTML entities decoded, and spaces for tags, footnote marks and the like."""

    def plain(match: re.Match[bytes]) -> bytes:
        if not match[0].startswith(b"&") or match[0][1:].endswith(b"&gt;"):
            # A footnote mark keeps its length, since it is among the characters that a reader copies.
            return b" " * (len(match[0]) if match[0].startswith(b"[") else 1)
        return html.unescape(re.sub("^&(amp;)+(?=.)", "&", match[0].decode())).encode()

    marked = np.empty(len(texts), np.bool_)
    _find_openings(texts.data, texts.starts, texts.ends, marked)
    rows = np.flatnonzero(marked)
    return texts.replaced(rows, Texts.of(MARKUP.sub(plain, text) for text in texts.take(rows)))


@kernel
def _find_openings(data: Bytes, starts: Ints, ends: Ints, found: Mask) -> None:
    """Whether `MARKUP` could match: there is `B-`, or one of `&<[#\\]` before a visible character."""
    for text in range(len(starts)):
        firsts, seconds, opens = data[starts[text] : ends[text]], data[starts[text] + 1 :], np.uint8(0)
        for at in range(len(firsts) - 1):
            is_mark = (firsts[at] == 0x26) | (firsts[at] == 0x3C) | (firsts[at] == 0x5B)
            is_mark |= (firsts[at] == 0x23) | (firsts[at] == 0x5C) | (firsts[at] == 0x5D)
            is_mark |= (firsts[at] == 0x42) & (seconds[at] == 0x2D)
            opens = np.uint8(opens | np.uint8(is_mark & (seconds[at] > 0x20) & (seconds[at] < 0x80)))
        found[text] = opens != 0


def folded_words(texts: Texts) -> FoldedWords:
    """Runs of letters and digits without case or accents, in which ligatures and full-width forms are spelt plainly."""
    weights, places, spellings = _spelling_tables()
    room = int(texts.sizes.sum()) + 1  # Pages of memory left untouched cost nothing.
    letters, offsets = np.empty(room * MOST_GROWTH, np.uint8), np.zeros(len(texts) + 1, np.int64)
    own, (bounds, starts, ends) = np.empty(room, np.uint8), (np.empty(room, np.int64) for _ in range(3))
    _fold_words(
        texts.data, texts.starts, texts.ends, weights, places, spellings, letters, bounds, offsets, own, starts, ends
    )
    count = offsets[-1]
    return FoldedWords(
        letters[: bounds[count]], bounds[: count + 1], offsets, own[:count], starts[:count], ends[:count]
    )


def normalised_words(texts: Texts, *, spaces_only: bool = False) -> tuple[Hashes, Ints, Bytes]:
    """The hash of every word or piece, offsets by text, and the weights. `well-known` is one word."""
    hashes = np.empty(texts.sizes.sum() // 2 + len(texts) + 1, np.uint64)
    offsets, weights = np.zeros(len(texts) + 1, np.int64), np.full(len(hashes), WORD_WEIGHT, np.uint8)
    tables = *_fold_tables(), character_weights(spaces_only=spaces_only)
    _hash_words(texts.data, texts.starts, texts.ends, *tables, hashes, offsets, weights)
    return hashes[: offsets[-1]], offsets, weights[: offsets[-1]]


def ngrams(words: Hashes, offsets: Ints, weights: Bytes, n: int) -> tuple[Hashes, Ints]:
    """The hash of every run of `n` words, and offsets by text. A shorter text gives one run, unless it is empty."""
    grams, gram_offsets = np.empty(len(words), np.uint64), np.zeros(len(offsets), np.int64)
    _hash_ngrams(words, offsets, weights, n, grams, gram_offsets)
    return grams[: gram_offsets[-1]], gram_offsets


def code_points(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)


def characters_below(limit: int) -> str:
    return np.arange(limit, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@stored_table
def _fold_tables() -> tuple[Hashes, Hashes, Mask]:
    """A word's hash is a polynomial in its folded characters, so each code point is one multiply and one add.

    Returns those two numbers for each code point, and whether it is a space.
    """
    characters = characters_below(FOLDED_POINTS)
    categories = np.frombuffer("".join(map(unicodedata.category, characters)).encode(), "S1")[::2]
    punctuation = categories == b"P"
    punctuation[code_points(string.punctuation)] = True
    ignored = punctuation | (np.frombuffer(bytes(map(unicodedata.combining, characters)), np.uint8) > 0)
    ignored[code_points("\0\u00ad\u200b\u2060\ufeff")] = True  # Invisible marks, such as the soft hyphen.

    # Fold all characters in one call, each after a NUL that tells whose letters follow.
    folded = code_points(unicodedata.normalize("NFD", "\0".join(characters).upper().casefold())[1:])
    owners = np.cumsum(folded == 0)
    kept = ~ignored[np.minimum(folded, FOLDED_POINTS - 1)]
    folded, owners = folded[kept].astype(np.uint64), owners[kept]
    counts = np.bincount(owners, minlength=FOLDED_POINTS)
    letters_after = np.cumsum(counts)[owners] - np.arange(len(owners)) - 1
    terms = np.zeros(FOLDED_POINTS, np.uint64)
    np.add.at(terms, owners, mix(folded) * ODD ** letters_after.astype(np.uint64))
    spaces = character_classes()[:FOLDED_POINTS] == SPACE
    return ODD ** counts.astype(np.uint64), terms, spaces


@stored_table
def _spelling_tables() -> tuple[Bytes, Ints, Bytes]:
    """Each code point's weight, and its folded spelling: `spellings[places[point] : places[point + 1]]`."""
    characters = characters_below(FOLDED_POINTS)
    categories = np.frombuffer("".join(map(unicodedata.category, characters)).encode(), "S2")
    weights = np.full(0x110000, SEPARATOR, np.uint8)
    own = weights[:FOLDED_POINTS]
    own[np.isin(categories.astype("S1"), [b"L", b"M", b"N"])] = WORD_WEIGHT
    weights[FOLDED_POINTS:0x323B0] = WORD_WEIGHT
    np.copyto(weights, character_weights(), where=(weights == WORD_WEIGHT) & (character_weights() > 0))
    own[0x2B9:0x2C0] = SEPARATOR  # Apostrophes that Unicode calls letters.
    own[(categories == b"Cf") | (np.frombuffer(bytes(map(unicodedata.combining, characters)), np.uint8) > 0)] = IGNORED
    own[0xFE00:0xFE10] = own[[0x34F, 0x640, 0xFF9E, 0xFF9F]] = IGNORED  # Variation selectors, and other decoration.
    own[0x200B] = SEPARATOR

    # Fold all characters in one call, with NULs between them.
    points = np.zeros((FOLDED_POINTS, 2), "<u4")
    points[:, 0] = np.where(own > SEPARATOR, np.arange(FOLDED_POINTS), ord(" "))
    plain = unicodedata.normalize("NFKD", points.tobytes().decode("utf-32-le"))
    folded = code_points(unicodedata.normalize("NFKD", plain.upper().casefold()))
    kept = folded[(weights[folded] > SEPARATOR) | (folded == 0)]
    spelt = np.frombuffer(kept.astype("<u4").tobytes().decode("utf-32-le").encode(), np.uint8)
    places = np.append(0, np.flatnonzero(spelt == 0) - np.arange(FOLDED_POINTS))
    own[(np.diff(places) == 0) & (own > SEPARATOR)] = IGNORED
    return weights, places, spelt[spelt != 0]


@kernel
def _fold_words(
    data: Bytes,
    text_starts: Ints,
    text_ends: Ints,
    table: Bytes,
    places: Ints,
    spellings: Bytes,
    letters: Bytes,
    bounds: Ints,
    offsets: Ints,
    weights: Bytes,
    starts: Ints,
    ends: Ints,
) -> None:
    count, size, one = np.uint64(0), np.uint64(0), np.uint64(1)
    for text in range(len(text_starts)):
        at, end, place, in_word = text_starts[text], text_ends[text], 0, False
        while at < end:
            point, after = decode(data, at)
            weight = byte_at(table, point)
            if weight > SEPARATOR:
                if not (in_word and weight == WORD_WEIGHT):
                    bounds[count], weights[count], starts[count] = size, weight, place
                    count += one
                if point < 0x80:
                    letters[size] = point | 0x20  # Lower case. Digits have that bit already.
                    size += one
                elif point < FOLDED_POINTS:
                    for byte in range(places[point], places[point + 1]):
                        letters[size] = spellings[byte]
                        size += one
                else:
                    for byte in range(at, after):
                        letters[size] = data[byte]
                        size += one
                ends[count - one], in_word = place + 1, weight == WORD_WEIGHT
            elif weight == SEPARATOR:
                in_word = False
            at, place = after, place + 1
        offsets[text + 1] = count
    bounds[count] = size


@kernel
def _hash_words(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    factors: Hashes,
    terms: Hashes,
    splits: Mask,
    table: Bytes,
    hashes: Hashes,
    offsets: Ints,
    weights: Bytes,
) -> None:
    count = np.uint64(0)
    for text in range(len(starts)):
        at, end, state = starts[text], ends[text], np.uint64(0)
        while at < end:
            signed, at = decode(data, at)
            if signed >= FIRST_UNSPACED and starts_piece(WORD_WEIGHT, byte_at(table, signed)):
                hashes[count] = state
                count += np.uint64(state != 0)
                weights[count], state = table[signed], _with_character(np.uint64(0), signed, factors, terms)
                while at < end:
                    signed, after = decode(data, at)
                    if table[signed] or (signed < FOLDED_POINTS and splits[signed]):
                        break
                    state, at = _with_character(state, signed, factors, terms), after
                hashes[count] = state
                count, state = count + np.uint64(1), np.uint64(0)
            elif signed < FOLDED_POINTS:
                # Every character stores the hash so far and a space moves on, which leaves no branch to mispredict.
                point = np.uint64(signed)
                hashes[count] = state
                count += np.uint64(splits[point] & (state != 0))
                state = (state * factors[point] + terms[point]) & (np.uint64(splits[point]) - np.uint64(1))
            else:
                state = _with_character(state, signed, factors, terms)
        hashes[count] = state
        count += np.uint64(state != 0)
        offsets[text + 1] = count
    for word in range(count):
        hashes[word] = mix(hashes[word])


@inline
def _with_character(state: Any, point: int, factors: Hashes, terms: Hashes) -> Any:
    return state * factors[point] + terms[point] if point < FOLDED_POINTS else state * ODD + mix(np.uint64(point))


@kernel
def _hash_ngrams(words: Hashes, offsets: Ints, weights: Bytes, n: int, grams: Hashes, gram_offsets: Ints) -> None:
    for text in range(len(offsets) - 1):
        own, own_weights = words[offsets[text] : offsets[text + 1]], weights[offsets[text] : offsets[text + 1]]
        out, lightest = grams[gram_offsets[text] :], np.uint8(WORD_WEIGHT)
        for word in range(len(own)):
            lightest = min(lightest, own_weights[word])
        count = _roll(own, n, out) if lightest == WORD_WEIGHT else _weigh_out(own, own_weights, n, out)
        gram_offsets[text + 1] = gram_offsets[text] + count


@inline
def _roll(words: Hashes, n: int, out: Hashes) -> int:
    """The quick way, for whole words. It gives the same hashes as `_weigh_out`."""
    size, state, oldest = min(n, len(words)), np.uint64(0), np.uint64(1)
    for word in range(size - 1):
        state, oldest = state * ODD + words[word], oldest * ODD
    newest = words[max(size - 1, 0) :]
    for gram in range(len(newest)):
        state = state * ODD + newest[gram]
        out[gram] = mix(state)
        state -= words[gram] * oldest
    return len(newest)


@inline
def _weigh_out(words: Hashes, weights: Bytes, n: int, out: Hashes) -> int:
    state, oldest, weight, word = np.uint64(0), INVERSE, np.int64(0), np.uint64(0)
    for first in range(len(words)):
        while weight < n * WORD_WEIGHT and word < np.uint64(len(words)):
            state, oldest, weight = state * ODD + words[word], oldest * ODD, weight + np.int64(weights[word])
            word += np.uint64(1)
        if first and weight < n * WORD_WEIGHT:
            return first
        out[first] = mix(state)
        state, oldest, weight = state - words[first] * oldest, oldest * INVERSE, weight - np.int64(weights[first])
    return len(words)

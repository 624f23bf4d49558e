"""Words that ignore case, accents, punctuation and spacing, and n-grams of them.

`normalised_words` splits at spaces alone, as the assignment's MinHash does. `folded_words` also splits at punctuation,
and takes each character of a script without spaces as a word of its own.
"""

import html
import re
import string
import unicodedata
from dataclasses import dataclass
from functools import cache

import numpy as np

from cs336_data.core.kernels import ODD, Bytes, Hashes, Ints, Mask, byte_at, decode, kernel, mix
from cs336_data.text import SPACE, Texts, character_classes, offsets_of

# Later planes have no case or punctuation, so their code points stand for themselves.
FOLDED_POINTS = 0x20000
# What a word counts for. A character of a script without spaces counts for part of one, by their usual length.
WORD_WEIGHT = 6
UNSPACED_WEIGHTS = {
    4: [(0x3005, 0x3007), (0x3400, 0x9FFF), (0xA000, 0xA48F), (0xF900, 0xFAFF), (0x20000, 0x323AF)],  # Han, Yi.
    3: [(0x3040, 0x312F), (0x31A0, 0x31FF), (0xFF66, 0xFF9F)],  # Kana, Bopomofo.
    # Thai, Lao, Tibetan, Burmese, Khmer, the Tai scripts, Balinese and Javanese.
    2: [(0xE00, 0x109F), (0x1780, 0x17FF), (0x1950, 0x19FF), (0x1A20, 0x1AAF), (0x1B00, 0x1B7F), (0xA980, 0xAADF)],
}
MOST_GROWTH = 11  # In bytes, of the longest spelling: U+FDFA, a whole Arabic phrase.
IGNORED, SEPARATOR = 0, 1  # In the table of weights, beside the weights themselves.
MARKUP = re.compile(
    rb"""&(?:amp;)*(?:\#\d{1,7}|\#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,30});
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
    """With HTML entities decoded, and a space for each HTML tag and footnote mark."""

    def plain(match: re.Match[bytes]) -> bytes:
        if not match[0].startswith(b"&"):
            return b" "
        return html.unescape(re.sub("^&(amp;)+(?=.)", "&", match[0].decode())).encode()

    return Texts.of(MARKUP.sub(plain, text) for text in texts)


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


def normalised_words(texts: Texts) -> tuple[Hashes, Ints]:
    """The hash of every word, and offsets by text. `well-known` is one word."""
    hashes = np.empty(texts.sizes.sum() // 2 + len(texts) + 1, np.uint64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    _hash_words(texts.data, texts.starts, texts.ends, *_fold_tables(), hashes, offsets)
    return hashes[: offsets[-1]], offsets


def ngrams(words: Hashes, offsets: Ints, n: int) -> tuple[Hashes, Ints]:
    """The hash of every run of `n` words, and offsets by text. A shorter text gives one run, unless it is empty."""
    counts = np.diff(offsets)
    gram_offsets = offsets_of(np.maximum(counts - n + 1, counts > 0))
    grams = np.empty(gram_offsets[-1], np.uint64)
    _hash_ngrams(words, offsets, n, grams, gram_offsets)
    return grams, gram_offsets


def code_points(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)


def characters_below(limit: int) -> str:
    return np.arange(limit, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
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


@cache
def _spelling_tables() -> tuple[Bytes, Ints, Bytes]:
    """Each code point's weight, and its folded spelling: `spellings[places[point] : places[point + 1]]`."""
    characters = characters_below(FOLDED_POINTS)
    categories = np.frombuffer("".join(map(unicodedata.category, characters)).encode(), "S2")
    weights = np.full(0x110000, SEPARATOR, np.uint8)
    own = weights[:FOLDED_POINTS]
    own[np.isin(categories.astype("S1"), [b"L", b"M", b"N"])] = WORD_WEIGHT
    weights[FOLDED_POINTS:0x323B0] = WORD_WEIGHT
    for weight, blocks in UNSPACED_WEIGHTS.items():
        for first, last in blocks:
            block = weights[first : last + 1]
            block[block == WORD_WEIGHT] = weight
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
    data: Bytes, starts: Ints, ends: Ints, factors: Hashes, terms: Hashes, splits: Mask, hashes: Hashes, offsets: Ints
) -> None:
    # Every character stores the hash so far and a space moves on, which leaves the CPU no branch to mispredict.
    count = np.uint64(0)
    for text in range(len(starts)):
        at, end, state = starts[text], ends[text], np.uint64(0)
        while at < end:
            signed, at = decode(data, at)
            point = np.uint64(signed)
            if signed < FOLDED_POINTS:
                hashes[count] = state
                count += np.uint64(splits[point] & (state != 0))
                state = (state * factors[point] + terms[point]) & (np.uint64(splits[point]) - np.uint64(1))
            else:
                state = state * ODD + mix(point)
        hashes[count] = state
        count += np.uint64(state != 0)
        offsets[text + 1] = count
    for word in range(count):
        hashes[word] = mix(hashes[word])


@kernel
def _hash_ngrams(words: Hashes, offsets: Ints, n: int, grams: Hashes, gram_offsets: Ints) -> None:
    for text in range(len(offsets) - 1):
        own, out = words[offsets[text] : offsets[text + 1]], grams[gram_offsets[text] : gram_offsets[text + 1]]
        size, state, oldest = min(n, len(own)), np.uint64(0), np.uint64(1)
        for word in range(size - 1):
            state, oldest = state * ODD + own[word], oldest * ODD
        newest = own[size - 1 :]
        for gram in range(len(out)):
            state = state * ODD + newest[gram]
            out[gram] = mix(state)
            state -= own[gram] * oldest

"""Words as hashes that ignore case, accents, punctuation and spacing, and n-grams of them."""

import string
import unicodedata
from functools import cache

import numpy as np

from cs336_data.core.kernels import ODD, Bytes, Hashes, Ints, Mask, decode, kernel, mix
from cs336_data.text import SPACE, Texts, character_classes, offsets_of

# Later planes have no case or punctuation, so their code points stand for themselves.
FOLDED_POINTS = 0x20000


def normalised_words(texts: Texts, *, punctuation_splits: bool = False) -> tuple[Hashes, Ints]:
    """The hash of every word, and offsets by text.

    `well-known` is one word. With `punctuation_splits` it is two, and symbols such as `€` also only separate words.
    """
    hashes = np.empty(texts.sizes.sum() // 2 + len(texts) + 1, np.uint64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    factors, terms, spaces, marks = _fold_tables()
    _hash_words(
        texts.data, texts.starts, texts.ends, factors, terms, marks if punctuation_splits else spaces, hashes, offsets
    )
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
def _fold_tables() -> tuple[Hashes, Hashes, Mask, Mask]:
    """A word's hash is a polynomial in its folded characters, so each code point is one multiply and one add.

    Returns those two numbers for each code point, whether it is a space, and whether it is that or any other mark.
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
    return ODD ** counts.astype(np.uint64), terms, spaces, spaces | punctuation | (categories == b"S")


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

"""Gopher's repetition measurements (Rae et al. 2021, table A1).

A share of characters is those of the repeated words over all the text's, spaces included. Only later occurrences
count as duplicates, and of n-grams only whole ones that do not overlap, which is how datatrove counts them.
Blank lines separate paragraphs and are never duplicates.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.kernels import ODD, Bytes, Floats, Hashes, Ints, inline, kernel, mix
from cs336_data.punctuation import with_punctuation_apart
from cs336_data.text import Texts, share
from cs336_data.words import WORD_WEIGHT

LONGEST_TOP_GRAM, LONGEST_GRAM = 4, 10
LETTERS_TO_A_SPACE = 5
NAMES = (
    "duplicate_lines",
    "duplicate_line_characters",
    "duplicate_paragraphs",
    "duplicate_paragraph_characters",
    *(f"top_{n}gram" for n in range(2, LONGEST_TOP_GRAM + 1)),
    *(f"duplicate_{n}grams" for n in range(LONGEST_TOP_GRAM + 1, LONGEST_GRAM + 1)),
)
COUNTED = ("duplicate_lines", "duplicate_paragraphs")
Int32s = NDArray[np.int32]


def measure(texts: Texts, *, punctuation: bool = False) -> dict[str, Floats]:
    """Each of `NAMES` as a share, for each text. With `punctuation`, each mark is a word."""
    spaced = with_punctuation_apart(texts) if punctuation else texts
    words, (lines, line_offsets) = spaced.words, spaced.lines()
    longest = int((words.last - words.first).max(initial=0)) + 1
    found, unspaced = np.zeros((len(texts), len(NAMES))), np.zeros(len(texts), np.int64)
    scratch = np.empty(longest, np.uint64), np.empty((6, longest), np.int32), np.empty(8 * longest + 16, np.int32)
    _measure(
        words.first,
        words.last,
        words.totals,
        words.starts,
        words.hashes,
        words.characters,
        words.weights,
        lines.ends,
        line_offsets,
        *scratch,
        found,
        unspaced,
    )
    # The thresholds were set on text with spaces, so a script without any is credited with as many.
    characters = texts.characters() + unspaced // LETTERS_TO_A_SPACE
    return {
        name: column if name in COUNTED else np.minimum(share(column, characters), 1)
        for name, column in zip(NAMES, found.T, strict=True)
    }


@kernel
def _count_repeats(keys: Hashes, count: int, table: Int32s, firsts: Int32s, tallies: Int32s) -> None:
    """For each key the index of its first occurrence, and at that index how often it occurs."""
    bits = 4
    while 1 << bits < 4 * count:
        bits += 1
    for slot in range(1 << bits):
        table[slot] = -1
    for item in range(count):
        slot = np.int64(keys[item] >> np.uint64(64 - bits))  # type: ignore[assignment]
        while table[slot] >= 0 and keys[table[slot]] != keys[item]:
            slot = (slot + 1) & ((1 << bits) - 1)
        first = table[slot] if table[slot] >= 0 else item
        table[slot], firsts[item], tallies[item] = first, first, 0
        tallies[first] += 1


@inline
def _hash_blocks(starts: Ints, hashes: Hashes, line_ends: Ints, paragraphs: bool, keys: Hashes, places: Int32s) -> int:
    """Hash each line or paragraph that has words, and note in `places` the word that starts it."""
    count, word, state, start = 0, 0, np.uint64(0), 0
    for line in range(len(line_ends)):
        line_start = word
        while word < len(starts) and starts[word] < line_ends[line]:
            state = (state + hashes[word]) * ODD
            word += 1
        state = mix(state) if word > line_start else state
        if word > start and (not paragraphs or word == line_start or word == len(starts)):
            keys[count], places[count] = state, start
            count, state, start = count + 1, np.uint64(0), word
    places[count] = word
    return count


@inline
def _extended(key: Any, end: int, weight: int, hashes: Hashes, heft: Int32s) -> tuple[Any, int]:
    """An n-gram's key and end, once it reaches a weight that is counted from the start of the text."""
    while heft[end] < weight:
        key, end = (key + hashes[end]) * ODD, end + 1
    return key, end


@inline
def _first_pairs(hashes: Hashes, weights: Bytes, heft: Int32s, keys: Hashes, places: Int32s, reaches: Int32s) -> int:
    """For a text with parts of words: the weight before each piece, and each 2-gram's key, start and end."""
    heft[0], count = 0, 0
    for piece in range(len(hashes)):
        heft[piece + 1] = heft[piece] + weights[piece]
    for piece in range(len(hashes)):
        weight = heft[piece] + 2 * WORD_WEIGHT
        if weight <= heft[len(hashes)]:
            keys[piece], reaches[piece] = _extended(np.uint64(0), piece, weight, hashes, heft)
            places[piece], count = piece, piece + 1
    return count


@kernel
def _measure(
    first: Ints,
    last: Ints,
    totals: Ints,
    word_starts: Ints,
    word_hashes: Hashes,
    lengths: Int32s,
    word_weights: Bytes,
    line_ends: Ints,
    line_offsets: Ints,
    keys: Hashes,
    scratch: Int32s,
    table: Int32s,
    found: Floats,
    unspaced: Ints,
) -> None:
    """A row of `NAMES` for each text: shares for those in `COUNTED`, and numbers of characters for the rest."""
    before, places, firsts, tallies = scratch[0], scratch[1], scratch[2], scratch[3]
    reaches, heft = scratch[4], scratch[5]
    for text in range(len(first)):
        starts, hashes = word_starts[first[text] : last[text]], word_hashes[first[text] : last[text]]
        before[0] = 0  # Characters before each word.
        for word in range(len(hashes)):
            before[word + 1] = before[word] + lengths[first[text] + word]

        own_lines = line_ends[line_offsets[text] : line_offsets[text + 1]]
        for kind in range(2):
            count = _hash_blocks(starts, hashes, own_lines, kind == 1, keys, places)
            _count_repeats(keys, count, table, firsts, tallies)
            repeats, characters = 0, 0
            for block in range(count):
                if firsts[block] != block:
                    repeats += 1
                    characters += before[places[block + 1]] - before[places[block]]
            found[text, 2 * kind], found[text, 2 * kind + 1] = repeats / max(count, 1), characters

        # An n-gram can only repeat where its first n - 1 words do, so each round looks at far fewer places.
        count, whole = max(len(hashes) - 1, 0), totals[text] == WORD_WEIGHT * len(hashes)
        if whole:
            for word in range(count):
                keys[word], places[word] = (hashes[word] * ODD + hashes[word + 1]) * ODD, word
        else:
            count = _first_pairs(hashes, word_weights[first[text] : last[text]], heft, keys, places, reaches)
            for word in range(first[text], last[text]):
                unspaced[text] += lengths[word] * (word_weights[word] < WORD_WEIGHT)
        for n in range(2, LONGEST_GRAM + 1):
            _count_repeats(keys, count, table, firsts, tallies)
            best, characters, covered, repeated = 1, 0, 0, 0
            for item in range(count):
                place = places[item]
                end = place + n if whole else reaches[item]
                if n <= LONGEST_TOP_GRAM:
                    if tallies[item] >= max(best, 2):
                        size = tallies[item] * np.int64(before[end] - before[place])
                        characters, best = max(size, characters * (tallies[item] == best)), tallies[item]
                elif firsts[item] != item and place >= covered:
                    characters += before[end] - before[place]
                    covered = end
                if whole and end < len(hashes):
                    keys[repeated], places[repeated] = (keys[item] + hashes[end]) * ODD, place
                    repeated += tallies[firsts[item]] > 1
                elif not whole and heft[place] + (n + 1) * WORD_WEIGHT <= totals[text]:
                    weight = heft[place] + (n + 1) * WORD_WEIGHT
                    keys[repeated], reaches[repeated] = _extended(keys[item], end, weight, hashes, heft)
                    places[repeated] = place
                    repeated += tallies[firsts[item]] > 1
            found[text, n + 2], count = characters, repeated

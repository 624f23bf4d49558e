"""fastText's prediction as kernels. The library is their oracle in the tests.

A text's vector is the mean of the rows of its words, their character n-grams and its word n-grams. Web text repeats
its words, so the sum over a word's own rows is kept in a cache, and most words cost one look-up.
"""

import math
import string
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.kernels import (
    ODD,
    ONES,
    Bytes,
    Floats,
    Hashes,
    Ints,
    byte_at,
    eight_bytes,
    first_marked,
    inline,
    kernel,
)

HIERARCHICAL, SAMPLED, SOFTMAX, ONE_VS_ALL = 1, 2, 3, 4  # The file's codes for the losses.
# A cache entry is float32s: four hold a word's key and its hash, one counts its rows, and the rest are their sum.
COUNT, SUM = 4, 5

U = np.uint64
FNV_START, FNV_PRIME, NGRAM_PRIME = U(2166136261), U(16777619), U(116049371)
SEPARATORS = sum(1 << byte for byte in b"\0\t\n\v\f\r ")
PUNCTUATION = np.isin(np.arange(256), list(string.punctuation.encode()))
OPENING, CLOSING = b"<>"
# The entry of a word in the file is its bytes, a zero, a count and a type.
WORD_TAIL = 10


@inline
def _hash_byte(state: Any, byte: int) -> Any:
    """The low 32 bits are fastText's hash, which takes bytes as signed. All 64 identify a word."""
    return (state ^ U(np.int64(np.int8(byte)))) * FNV_PRIME


def end_of_text_hash() -> Any:
    """The hash of `</s>`, the word with which fastText ends every text."""
    with np.errstate(over="ignore"):
        return reduce(_hash_byte, b"</s>", FNV_START)


@inline
def _first_slot(word_hash: Any, slots: int) -> int:
    return np.int64((word_hash * ODD) >> U(33)) & (slots - 1)  # type: ignore[return-value]


@kernel
def index_words(data: Bytes, at: int, hashes: Hashes, slots: NDArray[np.int32]) -> int:
    """Hash the dictionary that starts at byte `at` of a model file into `slots`, and return where it ends."""
    for word in range(len(hashes)):
        state = FNV_START
        while at < len(data) and data[at]:
            state = _hash_byte(state, byte_at(data, at))
            at += 1
        if at >= len(data):
            break
        slot = _first_slot(state, len(slots))
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        hashes[word], slots[slot] = state, word
        at += WORD_TAIL
    return at


@inline
def _word_bytes(block: Any) -> int:
    """How many of eight bytes come before the first space or control character."""
    return first_marked((block - ONES * U(0x21)) & ~block)


@inline
def _lowest(block: Any, size: int) -> Any:
    return block & ~(~U(0) << U(4 * size) << U(4 * size))


@inline
def _next_word(data: Bytes, start: int, end: int) -> tuple[Any, int]:
    """A key for the word at `start`, and its end. Sixteen bytes a step spare most words a mispredicted branch."""
    key, at = U(0), start
    while True:
        low, high = eight_bytes(data, at), eight_bytes(data, at + 8)
        in_low = _word_bytes(low)
        size = min(in_low + (_word_bytes(high) & -(in_low >> 3)), end - at)
        key = (key ^ _lowest(low, min(size, 8))) * ODD
        key = (key ^ (key >> U(32)) ^ _lowest(high, max(size - 8, 0))) * ODD
        at += size
        byte = byte_at(data, at) if at < end else 0
        if byte <= 0x20:
            if (SEPARATORS >> byte) & 1:
                return key, at
            key, at = (key + U(byte)) * ODD, at + 1  # Any other control character is part of the word.
        key ^= key >> U(32)


@inline
def _row_of(bucket: Any, words: int, bucket_rows: NDArray[np.int32]) -> int:
    """0 for a bucket that was pruned."""
    return np.int64(bucket_rows[bucket]) if len(bucket_rows) else words + np.int64(bucket)  # type: ignore[return-value]


@inline
def _hash_character(state: Any, data: Bytes, at: int, lowercase: int) -> tuple[Any, int]:
    """The state after the character at a byte, and where the next one starts."""
    lead = byte_at(data, at)
    if lead < 0x80:
        return _hash_byte(state, lead + 32 * (lowercase & (lead >= 0x41) & (lead <= 0x5A))), at + 1
    state = _hash_byte(_hash_byte(state, lead), byte_at(data, at + 1))
    if lead < 0xE0:
        return state, at + 2
    state = _hash_byte(state, byte_at(data, at + 2))
    return (state, at + 3) if lead < 0xF0 else (_hash_byte(state, byte_at(data, at + 3)), at + 4)


@inline
def _without_punctuation(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    """A word less the punctuation at its ends, unless that is all there is."""
    first, last = start, stop
    while first < stop and PUNCTUATION[byte_at(data, first)]:
        first += 1
    if first == stop:
        return start, stop
    while PUNCTUATION[byte_at(data, last - 1)]:
        last -= 1
    return first, last


@inline
def _add_rows(found: Ints, buckets: int, words: int, bucket_rows: NDArray[np.int32], rows: Floats, sums: Floats) -> int:
    """Add some hashes' rows, and count them. They lie far apart, and fetching many in a loop overlaps the waits."""
    count = 0
    for place in range(len(found)):
        row = _row_of(U(np.uint32(found[place]) % np.uint32(buckets)), words, bucket_rows)
        found[U(count)] = row
        count += row != 0
    if len(sums) == 1:
        total = sums[0]
        for place in range(count):
            total += rows[U(found[place]), 0]
        sums[0] = total
    else:
        for place in range(count):
            added = rows[U(found[place])]
            for column in range(len(sums)):
                sums[column] += added[column]
    return count


@inline
def _fill_entry(
    data: Bytes,
    start: int,
    stop: int,
    options: Ints,
    word_hashes: Hashes,
    word_slots: NDArray[np.int32],
    bucket_rows: NDArray[np.int32],
    rows: Floats,
    cache: Floats,
    entry: Any,
    found: Ints,
) -> Any:
    """Sum a word's own row and those of its character n-grams into the cache, and return its hash."""
    shortest, longest, buckets, normalised, end_row = options[2], options[3], options[4], options[5], options[6]
    if normalised:
        start, stop = _without_punctuation(data, start, stop)
    word_hash, at = FNV_START, start
    while at < stop:
        word_hash, at = _hash_character(word_hash, data, at, normalised)
    slot = _first_slot(word_hash, len(word_slots))
    while word_slots[slot] >= 0 and word_hashes[word_slots[slot]] != word_hash:
        slot = (slot + 1) & (len(word_slots) - 1)
    row: Any = np.int64(word_slots[slot])
    sums = cache[entry, SUM : SUM + rows.shape[1]]
    has_row = row >= 0 and row != end_row  # A `</s>` in a text is just an unknown word.
    for column in range(len(sums)):
        sums[column] = rows[row, column] if has_row else 0
    # fastText's n-grams are those of the word between `<` and `>`, but not these signs alone.
    state, at, length, following = _hash_byte(FNV_START, OPENING), start, 1, start
    count, waiting = np.int64(has_row), 0
    while longest > 0:
        while at < stop and length < longest:
            (state, at), length = _hash_character(state, data, at, normalised), length + 1
            found[U(waiting)] = np.uint32(state)
            waiting += length >= shortest
        found[U(waiting)] = np.uint32(_hash_byte(state, CLOSING))
        waiting += (length < longest) & (length + 1 >= shortest)
        if following == stop or waiting + longest + 1 >= len(found):
            count, waiting = count + _add_rows(found[:waiting], buckets, len(word_hashes), bucket_rows, rows, sums), 0
        if following == stop:
            break
        (state, at), length = _hash_character(FNV_START, data, following, normalised), 1
        found[U(waiting)], following = np.uint32(state), at
        waiting += shortest <= 1
    cache[entry, COUNT] = count
    return word_hash


@inline
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@inline
def _to_probabilities(loss: int, children: Ints, values: Floats, labels: int) -> None:
    """`values` starts with a logit for each label, and has room for three times as many."""
    if loss == SOFTMAX:
        top, total = values[0], 0.0
        for label in range(labels):
            top = max(top, values[label])
        for label in range(labels):
            values[label] = math.exp(values[label] - top)
            total += values[label]
        for label in range(labels):
            values[label] /= total
    elif loss == HIERARCHICAL:
        for node in range(labels):
            values[2 * labels + node] = _sigmoid(values[node])
        values[2 * labels - 2] = 1
        for node in range(labels - 2, -1, -1):
            # fastText adds 1e-5 at each level, which on a deep tree moves the fourth decimal.
            reached, right = values[labels + node], values[2 * labels + node]
            values[children[node, 0]] = reached * (1 - right + 1e-5)
            values[children[node, 1]] = reached * (right + 1e-5)
    else:
        for label in range(labels):
            # For these losses fastText reads a table of 512 steps from -8 to 8.
            logit = values[label]
            values[label] = 0 if logit < -8 else 1 if logit > 8 else _sigmoid(math.floor(logit * 32) / 32)


@kernel
def score_texts(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    probabilities: Floats,
    options: Ints,
    word_hashes: Hashes,
    word_slots: NDArray[np.int32],
    bucket_rows: NDArray[np.int32],
    rows: Floats,
    output: Floats,
    children: Ints,
    cache: Floats,
    keys: Hashes,
    total: Floats,
    values: Floats,
    ngrams: Hashes,
    found: Ints,
) -> None:
    """`keys` is the memory of `cache` seen as uint64. The last four arrays are scratch."""
    loss, word_ngrams, buckets, end_row, end_hash = options[0], options[1], U(options[4]), options[6], U(options[7])
    width, labels, shift = rows.shape[1], output.shape[1], U(options[8])
    for text in range(len(starts)):
        at, end, seen, count = starts[text], ends[text], 0, 0.0
        for column in range(width):
            total[column] = rows[end_row, column] if end_row >= 0 else 0
        count, first_column = count + (end_row >= 0), 0.0
        finished = False
        while not finished:
            finished, word_hash = at >= end, end_hash
            if not finished:
                start = at
                key, stop = _next_word(data, start, end)
                at = stop + 1
                if stop == start:
                    continue
                entry = key >> shift
                if keys[entry, 0] != key:
                    keys[entry, 0] = key
                    keys[entry, 1] = _fill_entry(
                        data, start, stop, options, word_hashes, word_slots, bucket_rows, rows, cache, entry, found
                    )
                word_hash = keys[entry, 1]
                count += cache[entry, COUNT]
                if width == 1:
                    first_column += cache[entry, SUM]  # A folded model's sum stays in a register.
                else:
                    for column in range(width):
                        total[U(column)] += cache[entry, U(SUM + column)]
            if word_ngrams > 1:
                # `ngrams[n]` is the hash of the last n + 1 words.
                word_hash = U(np.int64(np.int32(word_hash)))
                for length in range(min(seen, word_ngrams - 1), 0, -1):
                    ngrams[length] = ngrams[length - 1] * NGRAM_PRIME + word_hash
                    row = _row_of(ngrams[length] % buckets, len(word_hashes), bucket_rows)
                    if row:
                        count += 1
                        for column in range(width):
                            total[U(column)] += rows[U(row), U(column)]
                ngrams[0], seen = word_hash, seen + 1
        total[0] += first_column
        for label in range(labels):
            values[label] = 0
        for column in range(width):
            mean = np.float32(total[column] / max(count, 1.0))
            for label in range(labels):
                values[label] += mean * output[column, label]
        _to_probabilities(loss, children, values, labels)
        for label in range(labels):
            probabilities[text, label] = min(values[label], 1)

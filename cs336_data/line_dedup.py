"""Repeated lines: the hashes that find them, which page keeps one, and what is left of the others."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.kernels import (
    HIGH_BITS,
    ODD,
    ONES,
    Bytes,
    Hashes,
    Ints,
    Mask,
    byte_at,
    decode,
    eight_bytes,
    kernel,
    mix,
    stored_table,
)
from cs336_data.normalise import FOLDED_POINTS, characters_below, code_points
from cs336_data.sentences import count_sentences, ends_sentence
from cs336_data.text import Texts, sums_of

SIZE_BITS = 24
LONG_LINE_WORDS = 6
CODE_OPENINGS = ("#", "//", "/*", "$ ", ">>>", "|")
QUOTES = '"”»'


def longest_first(sizes: Ints, ranks: Hashes) -> Hashes:
    """Ranks by which an article keeps its lines and a page that quotes it loses them. The highest bit still leads."""
    shortness = (2**SIZE_BITS - 1 - np.minimum(sizes, 2**SIZE_BITS - 1)).astype(np.uint64)
    return ranks & np.uint64(1 << 63) | shortness << np.uint64(63 - SIZE_BITS) | ranks >> np.uint64(SIZE_BITS + 1)


@dataclass(frozen=True)
class Shortened:
    texts: Texts
    kept_lines: Mask
    lines_removed: Ints
    sentences: Ints
    words: Ints
    """Like `sentences`, counted only for pages that may go."""
    may_go: Mask
    """Pages that lost lines and that no other page relies on, so that they can be dropped if too short."""


def shorten(texts: Texts, lost: Mask, last_copy: Mask, has_duplicates: Mask) -> Shortened:
    """Take out the lost lines. `last_copy` marks the lines for which others were lost.

    A page that duplicates gave way to must stay, so it keeps its longest line if it would have none.
    """
    (lines, offsets), keep = texts.lines(), ~lost
    for page in np.flatnonzero(has_duplicates & (sums_of(lost, offsets) > 0)):
        own = slice(offsets[page], offsets[page + 1])
        if not (sizes := lines.take(own).strip().sizes)[keep[own]].any():
            keep[own.start + sizes.argmax()] = True
    final, removed = lines.join_lines(offsets, keep), sums_of(~keep, offsets)
    may_go = (removed > 0) & ~has_duplicates & (sums_of(last_copy, offsets) == 0)
    checked, (sentences, words) = final.take(may_go), np.zeros((2, len(texts)), np.int64)
    sentences[may_go], words[may_go] = count_sentences(checked), checked.words.counts
    return Shortened(final, keep, removed, sentences, words, may_go)


def could_be_boilerplate(lines: Texts) -> Mask:
    """Whether each line, not yet stripped, reads as prose. Code, formulas, table rows, headings and other short lines
    recur because they are the usual way to say something, and a page makes no sense without them."""
    stripped, (marks, words) = lines.strip(), np.empty((2, len(lines)), np.int64)
    _count_marks(stripped.data, stripped.starts, stripped.ends, _mark_weights(), marks, words)
    few = words < LONG_LINE_WORDS  # Only these are worth splitting: a script without spaces may hide more.
    words[few] = stripped.take(few).words.counts
    is_sentence = ends_sentence(stripped) | stripped.ends_with(QUOTES)
    is_long = np.where(is_sentence, words >= 5, (words >= LONG_LINE_WORDS) & (stripped.sizes >= 40))
    is_plain = marks * np.where(is_sentence, 8, 16) < stripped.sizes
    is_listed = ~is_sentence & stripped.starts_with("0123456789")
    is_set_apart = (lines.starts_with(["  ", "\t"]) & ~stripped.starts_with("•")) | stripped.starts_with(CODE_OPENINGS)
    return is_long & is_plain & ~is_listed & ~is_set_apart


@cache
def _mark_weights() -> Bytes:
    weights = np.zeros(256, np.uint8)
    weights[list(b"()[];&$/")], weights[list(b"{}<>_^+*|\\`")], weights[list(b"=\t")] = 1, 3, 8
    return weights


@kernel
def _count_marks(data: Bytes, starts: Ints, ends: Ints, weights: Bytes, marks: Ints, words: Ints) -> None:
    """Weigh the signs of code, formulas and tables, and count the words between spaces."""
    for line in range(len(starts)):
        weight, count, before = 0, 1, 0x20
        for at in range(starts[line], ends[line]):
            byte = byte_at(data, at)
            is_number_or_option = (before == 0x20) & ((byte >= 0x30) & (byte <= 0x39) | (byte == 0x2D))
            is_operator = (before == 0xE2) & (byte >= 0x88) & (byte <= 0x8B)  # Unicode's mathematical block.
            weight += byte_at(weights, byte) + 2 * is_number_or_option + 6 * is_operator
            count += (byte == 0x20) & (before != 0x20)
            before = byte
        marks[line], words[line] = weight, count


def hash_lines(lines: Texts, *, ignore_case: bool = False) -> Hashes:
    """Without `ignore_case` only bytes are compared, and they need not be UTF-8."""
    hashes = np.empty(len(lines), np.uint64)
    lower = _lower_case() if ignore_case else np.empty(0, np.int32)
    _hash_lines(lines.data, lines.starts, lines.ends, lower, hashes)
    return hashes


@stored_table
def _lower_case() -> NDArray[np.int32]:
    # The two letters that break the rule of one lower-case character for each, wherever it stands.
    characters = characters_below(FOLDED_POINTS).replace("İ", "i").replace("Σ", "σ").replace("ς", "σ")
    return code_points(characters.lower()).astype(np.int32)


@kernel
def _hash_lines(data: Bytes, starts: Ints, ends: Ints, lower: NDArray[np.int32], hashes: Hashes) -> None:
    for line in range(len(starts)):
        at, end = starts[line], ends[line]
        state = ODD if len(lower) else mix(np.uint64(end - at))  # The length tells a byte 0x80 from the filling.
        while at < end:
            # Eight characters make a step. Eight ASCII letters are lowered at once, to what the slow way gives.
            chunk = eight_bytes(data, at) if at + 8 <= end else HIGH_BITS
            if chunk & HIGH_BITS == 0 or (not len(lower) and at + 8 <= end):
                capitals = (chunk + ONES * np.uint64(0x3F)) & ~(chunk + ONES * np.uint64(0x25)) & HIGH_BITS
                chunk, at = chunk | capitals >> np.uint64(2) if len(lower) else chunk, at + 8
            else:
                chunk = np.uint64(0)
                for place in range(8):
                    point = 0x80  # Fills the last step, and is the low byte of no ASCII character.
                    if at < end:
                        point, at = decode(data, at) if len(lower) else (byte_at(data, at), at + 1)
                        point = lower[point] if point < len(lower) else point
                        if point >= 0x80:
                            state = mix(state + np.uint64(point << 3 | place))
                    chunk |= np.uint64(point & 0xFF) << np.uint64(8 * place)
            state = mix(state ^ chunk)
        hashes[line] = state

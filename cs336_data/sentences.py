"""The project's one definition of a sentence's end, in every script."""

from functools import cache

import numpy as np

from cs336_data.core.kernels import Bytes, Ints, Mask, decode, decode_last, inline, kernel
from cs336_data.text import NEWLINE, Texts

SENTENCE_MARKS = ".?!。！？．｡।॥؟۔։።፧။។៕།"
CLOSERS = "\"'”’“»«)）」』】》"
"""They may follow a sentence's mark."""
UNMARKED_SCRIPTS = 0xE01, 0xEDF
"""Thai and Lao have no such mark: a space or the line's end does its work."""
MARK, CLOSER, UNMARKED, WIDE = 1, 2, 3, 4


def ends_sentence(lines: Texts) -> Mask:
    """Whether each stripped line ends as a sentence does."""
    found = np.zeros(len(lines), np.bool_)
    _find_endings(lines.data, lines.starts, lines.ends, _kinds(), found)
    return found


def count_sentences(texts: Texts) -> Ints:
    """A sentence ends with its line, or at `.?!` and a space, unless lower case follows or it ends `Mr.` or `J.`.

    The marks of other scripts need no space after them.
    """
    counts = np.empty(len(texts), np.int64)
    _count_sentences(texts.data, texts.starts, texts.ends, _kinds(), counts)
    return counts


@cache
def _kinds() -> Bytes:
    kinds = np.zeros(0x110000, np.uint8)
    kinds[UNMARKED_SCRIPTS[0] : UNMARKED_SCRIPTS[1] + 1], kinds[0x3040:0xA000] = UNMARKED, WIDE
    kinds[[*map(ord, SENTENCE_MARKS)]], kinds[[*map(ord, CLOSERS)]] = MARK, CLOSER
    return kinds


@kernel
def _find_endings(data: Bytes, starts: Ints, ends: Ints, kinds: Bytes, found: Mask) -> None:
    for line in range(len(starts)):
        at, kind = ends[line], CLOSER
        while at > starts[line] and kind == CLOSER:
            point, at = decode_last(data, at)
            kind = kinds[point]
        found[line] = (kind == MARK) | (kind == UNMARKED)


@inline
def _count_in_other_scripts(page: Bytes, kinds: Bytes) -> int:
    """The ends within lines that `_count_sentences` cannot see in ASCII."""
    count, at, ended, previous = 0, 0, False, 0
    while at < len(page):
        point, at = decode(page, at)
        kind = kinds[point]
        if point == 0x20:
            ended |= kinds[previous] == UNMARKED
        elif kind == MARK:
            ended |= point >= 0x80
        elif kind != CLOSER:
            ended |= kind == WIDE and (previous == 0x21 or previous == 0x3F)
            count, ended = count + (ended and point > 0x20), False
        previous = point
    return count


@kernel
def _count_sentences(data: Bytes, starts: Ints, ends: Ints, kinds: Bytes, counts: Ints) -> None:
    # Arithmetic on neighbouring bytes, with no branch, so that the compiler handles many bytes at once.
    for text in range(len(starts)):
        page = data[starts[text] : ends[text]]
        count = np.int32(len(page) > 0 and page[len(page) - 1] != NEWLINE)
        other_scripts = np.uint8(0)
        for at in range(len(page) - 1):
            # By its first byte. The others are curly quotes, dashes and emoji.
            other_scripts = np.uint8(other_scripts | (page[at] >= 0xD6) & (page[at] != 0xE2) & (page[at] < 0xF0))
            count = np.int32(count + ((page[at] != NEWLINE) & (page[at + 1] == NEWLINE)))
        for at in range(len(page) - 5):
            third, second, first, mark = page[at], page[at + 1], page[at + 2], page[at + 3]
            is_end = (mark == 0x2E) | (mark == 0x3F) | (mark == 0x21)
            is_end |= (mark == 0x22) & ((first == 0x2E) | (first == 0x3F) | (first == 0x21))
            initial = (first >= 0x41) & (first <= 0x5A) & (second <= 0x2E)
            title = (second >= 0x41) & (second <= 0x5A) & (third <= 0x20) & (first >= 0x72) & (first <= 0x74)
            lower_follows = (page[at + 5] >= 0x61) & (page[at + 5] <= 0x7A)
            is_end &= (page[at + 4] == 0x20) & ~(lower_follows | (mark == 0x2E) & (initial | title))
            count = np.int32(count + is_end)
        counts[text] = count + (_count_in_other_scripts(page, kinds) if other_scripts else 0)

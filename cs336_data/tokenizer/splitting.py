"""Cuts text into the words that GPT-2 encodes one by one. They are the matches of its pattern:

    '(?:[sdmt]|ll|ve|re)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+

A match that is not plain ASCII letters is also cut between bytes that no token has side by side. That changes no id,
and turns a Chinese sentence, which would never come again, into characters that do.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cs336_basics import gpt2
from cs336_data.core.kernels import (
    HIGH_BITS,
    ONES,
    Bytes,
    Ints,
    Mask,
    byte_at,
    decode,
    eight_bytes,
    first_marked,
    inline,
    kernel,
)
from cs336_data.text import Texts

if TYPE_CHECKING:
    import tiktoken

Numbers = NDArray[np.uint32]

UNSEEN, LETTER, NUMBER, SPACE, OTHER = range(5)
CLASS_PATTERNS = {LETTER: r"\p{L}", NUMBER: r"\p{N}", SPACE: r"\s"}
BLANK, APOSTROPHE = b" '"
S, D, M, T = b"sdmt"
LL, VE, RE = (int.from_bytes(ending, "little") for ending in (b"ll", b"ve", b"re"))


@cache
def _class_finder(pattern: str) -> "tiktoken.Encoding":
    return gpt2.encoding([bytes([byte]) for byte in range(256)], pattern)


def _classify(points: Numbers) -> Bytes:
    """Asks tiktoken, whose version of Unicode need not be Python's."""
    characters, classes = points.astype("<u4").tobytes().decode("utf-32-le"), np.full(len(points), OTHER, np.uint8)
    for kind, pattern in CLASS_PATTERNS.items():
        found = bytes(_class_finder(pattern).encode_ordinary(characters)).decode()
        classes[np.isin(points, np.frombuffer(found.encode("utf-32-le"), "<u4"))] = kind
    return classes


class Splitter:
    def __init__(self, tokens: Texts) -> None:
        """`tokens` is the vocabulary, packed."""
        self._classes = np.zeros(0x110000, np.uint8)
        self._classes[:128] = _classify(np.arange(128, dtype=np.uint32))
        pairs = tokens.data[:-1].astype(np.uint16) << 8 | tokens.data[1:]
        self._can_merge = np.zeros(1 << 16, np.bool_)
        self._can_merge[np.delete(pairs, tokens.ends[:-1] - 1)] = True

    def word_sizes(self, texts: Texts) -> Numbers:
        """The bytes in each word, with a 0 after each text's last."""
        room = np.empty(int(texts.sizes.sum()) + len(texts), np.uint32)  # Memory left untouched costs nothing.
        spans = texts.data, texts.starts, texts.ends
        if unseen := _find_unseen(*spans, self._classes, room):
            points = np.unique(room[:unseen])
            self._classes[points] = _classify(points)
        return room[: _split(*spans, self._classes, self._can_merge, room)]


@kernel
def _find_unseen(data: Bytes, starts: Ints, ends: Ints, classes: Bytes, points: Numbers) -> int:
    count = 0
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        while at < end:
            if at + 8 <= end and not eight_bytes(data, at) & HIGH_BITS:
                at += 8
            else:
                point, at = decode(data, at)
                if classes[np.uint64(point)] == UNSEEN:
                    points[count] = point
                    count += 1
    return count


@inline
def _ascii_letters_end(data: Bytes, at: int, end: int) -> int:
    step = 8
    while step == 8 and at < end:
        chunk = eight_bytes(data, at)
        lower = (chunk | ONES * np.uint64(0x20)) & ~HIGH_BITS
        step = first_marked(chunk | ~(lower + ONES * np.uint64(0x80 - 0x61)) | (lower + ONES * np.uint64(0x7F - 0x7A)))
        at += step
    return min(at, end)


@inline
def _match_end(data: Bytes, start: int, body: int, end: int, classes: Bytes) -> int:
    """`body` is past the space that may lead a match."""
    if byte_at(data, start) == APOSTROPHE and start + 1 < end:
        second = byte_at(data, start + 1)
        if (second == S) | (second == D) | (second == M) | (second == T):
            return start + 2
        pair = second | byte_at(data, start + 2) << 8 if start + 2 < end else 0
        if (pair == LL) | (pair == VE) | (pair == RE):
            return start + 3
    point, at = decode(data, body)
    kind, last = classes[np.uint64(point)], body
    while at < end:
        point, after = decode(data, at)
        if classes[np.uint64(point)] != kind:
            # A run of spaces leaves its last one to what follows.
            return last if kind == SPACE and last > start else at
        last, at = at, after
    return end


@kernel
def _split(data: Bytes, starts: Ints, ends: Ints, classes: Bytes, can_merge: Mask, sizes: Numbers) -> int:
    count = 0
    for text in range(len(starts)):
        start, end = starts[text], ends[text]
        while start < end:
            body = start + ((byte_at(data, start) == BLANK) & (start + 1 < end))
            stop = _ascii_letters_end(data, body, end)
            if stop == body or (stop < end and byte_at(data, stop) >= 0x80):
                stop = _match_end(data, start, body, end, classes)
                for at in range(start + 1, stop):
                    byte = byte_at(data, at)
                    cut = (byte & 0xC0 != 0x80) & ~can_merge[np.uint64(byte_at(data, at - 1) << 8 | byte)]
                    sizes[np.uint64(count)] = at - start
                    count, start = count + cut, at if cut else start
            sizes[np.uint64(count)] = stop - start
            count, start = count + 1, stop
        sizes[count] = 0
        count += 1
    return count

"""Batches of text as bytes, and the project's one definition of a line and of a word.

A line ends at a line feed and nowhere else. Words are what `str.split()` gives.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import mmh3
import numpy as np
from numpy.typing import NDArray

from cs336_data.kernels import ODD, Bytes, Hashes, Ints, Mask, byte_at, decode, decode_last, kernel, mix

NEWLINE = ord("\n")
SPACE, LETTER = 1, 2
# Small enough that a batch's word arrays stay in the CPU's cache, large enough to hide Python's overhead.
BATCH_BYTES = 2 << 20


def utf8(text: str) -> bytes:
    """Valid UTF-8 for any string: a lone surrogate becomes `?`."""
    return text.encode(errors="replace")


def offsets_of(sizes: NDArray[Any]) -> Ints:
    """Where each of several pieces starts when they are laid end to end, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def sums_of(values: NDArray[Any], offsets: Ints) -> Ints:
    """The total of each piece of `values`, such as a count for each page from a flag for each line."""
    return np.diff(offsets_of(values)[offsets])


def share(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
    """One count over another, and 0 of nothing."""
    return part / np.maximum(whole, 1)


def slices_of(sizes: NDArray[Any], limit: int) -> Iterator[slice]:
    """Consecutive runs of items whose sizes add up to at most `limit`; a larger item stands alone."""
    offsets, start = offsets_of(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + limit, side="right")) - 1)
        yield slice(start, stop)
        start = stop


@cache
def character_classes() -> Bytes:
    """`SPACE` and `LETTER` bits for every code point."""
    characters = np.arange(0x110000, dtype=np.uint32).view("U1")
    assigned = characters[:0x34000]  # Later planes hold no letters or spaces.
    classes = np.zeros(len(characters), np.uint8)
    classes[: len(assigned)] = np.strings.isspace(assigned) * SPACE + np.strings.isalpha(assigned) * LETTER
    return classes


@dataclass(frozen=True, eq=False)
class Words:
    """The words of a batch. Text `i` owns the words from `first[i]` up to `last[i]`."""

    first: Ints
    last: Ints
    starts: Ints
    """Byte offsets into the batch's `data`, as are `ends`."""
    ends: Ints
    hashes: Hashes
    characters: NDArray[np.int32]
    has_letter: Mask


@dataclass(frozen=True, eq=False)
class Texts:
    """Spans of one buffer of valid UTF-8: pages, lines or passages. Taking some of them copies no text."""

    data: Bytes
    starts: Ints
    ends: Ints

    def __post_init__(self) -> None:
        # numba compiles again for each kind of array, so there is only one kind.
        data = self.data.view()
        data.flags.writeable = False
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "starts", np.array(self.starts, np.int64))
        object.__setattr__(self, "ends", np.array(self.ends, np.int64))

    @classmethod
    def of(cls, texts: Iterable[str | bytes]) -> Self:
        """A batch of strings, or of bytes that are valid UTF-8."""
        encoded = [utf8(text) if isinstance(text, str) else text for text in texts]
        offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        return cls.packed(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @classmethod
    def packed(cls, data: Bytes, offsets: Ints) -> Self:
        return cls(data, offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[memoryview]:
        data = self.data.data
        return (data[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def strings(self) -> list[str]:
        return [str(text, "utf-8") for text in self]

    @property
    def sizes(self) -> Ints:
        """Bytes in each text."""
        return self.ends - self.starts

    def characters(self) -> Ints:
        """Code points in each text."""
        counts = np.empty(len(self), np.int64)
        _count_characters(self.data, self.starts, self.ends, counts)
        return counts

    def strip(self) -> "Texts":
        stripped = Texts(self.data, self.starts, self.ends)
        _strip(self.data, stripped.starts, stripped.ends, character_classes())
        return stripped

    def starts_with(self, prefixes: Iterable[str]) -> Mask:
        return self._matches_any(prefixes, at_end=False)

    def ends_with(self, suffixes: Iterable[str]) -> Mask:
        return self._matches_any(suffixes, at_end=True)

    def _matches_any(self, patterns: Iterable[str], *, at_end: bool) -> Mask:
        found, wanted = np.zeros(len(self), np.bool_), Texts.of(patterns)
        _match_ends(self.data, self.starts, self.ends, wanted.data, wanted.starts, wanted.ends, at_end, found)
        return found

    def hashes(self) -> Hashes:
        return np.fromiter((mmh3.mmh3_x64_128_utupledigest(text)[0] for text in self), np.uint64, len(self))

    def take(self, which: Mask | Ints | slice) -> "Texts":
        taken = Texts(self.data, self.starts[which], self.ends[which])
        if words := self.__dict__.get("words"):
            taken.__dict__["words"] = replace(words, first=words.first[which], last=words.last[which])
        return taken

    def batches(self) -> Iterator["Texts"]:
        return (self.take(rows) for rows in slices_of(self.sizes, BATCH_BYTES))

    @cached_property
    def words(self) -> Words:
        """Split once; every rule that looks at words shares the result."""
        # A word and the space after it take two bytes or more. Pages of memory left untouched cost nothing.
        room = int(self.sizes.sum()) // 2 + len(self) + 1
        columns = [np.empty(room, kind) for kind in (np.int64, np.int64, np.uint64, np.int32, np.bool_)]
        offsets = np.zeros(len(self) + 1, np.int64)
        _split_words(self.data, self.starts, self.ends, character_classes(), offsets, *columns)
        return Words(offsets[:-1], offsets[1:], *(column[: offsets[-1]] for column in columns))

    def lines(self) -> tuple["Texts", Ints]:
        """Every line without its line feed, and offsets: text `i` owns lines `offsets[i]` up to `offsets[i + 1]`."""
        low, high = (self.starts.min(), self.ends.max()) if len(self) else (0, 0)
        feeds = np.flatnonzero(self.data[low:high] == NEWLINE) + low
        first_feed = np.searchsorted(feeds, self.starts)
        counts = np.searchsorted(feeds, self.ends) - first_feed + 1
        offsets = offsets_of(counts)
        ends = np.append(feeds, 0)[np.arange(offsets[-1]) + np.repeat(first_feed - offsets[:-1], counts)]
        ends[offsets[1:] - 1] = self.ends
        starts = np.roll(ends, 1) + 1
        starts[offsets[:-1]] = self.starts
        return Texts(self.data, starts, ends), offsets

    def join_lines(self, offsets: Ints, keep: Mask) -> "Texts":
        """The inverse of `lines`, with only the lines in `keep`. The result is packed in a new buffer."""
        data = np.empty(int(self.sizes[keep].sum()) + len(self), np.uint8)
        joined = np.zeros(len(offsets), np.int64)
        _join_lines(self.data, self.starts, self.ends, offsets, keep, data, joined)
        return Texts.packed(data[: joined[-1]], joined)

    def pack(self) -> "Texts":
        """The same texts end to end in a new buffer."""
        return self.join_lines(np.arange(len(self) + 1), np.ones(len(self), np.bool_))


@kernel
def _split_words(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    classes: Bytes,
    offsets: Ints,
    word_starts: Ints,
    word_ends: Ints,
    hashes: Hashes,
    characters: NDArray[np.int32],
    has_letter: Mask,
) -> None:
    count = 0
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        while at < end:
            start, stop, state, length, seen = at, at, np.uint64(0), 0, 0
            while at < end:
                point, at = decode(data, at)
                kind = classes[np.uint64(point)]
                if kind == SPACE:
                    break
                state = (state + np.uint64(point + 1)) * ODD
                stop, length, seen = at, length + 1, seen | kind
            if length:
                word_starts[count], word_ends[count], hashes[count] = start, stop, mix(state)
                characters[count], has_letter[count] = length, seen != 0
                count += 1
        offsets[text + 1] = count


@kernel
def _count_characters(data: Bytes, starts: Ints, ends: Ints, counts: Ints) -> None:
    for text in range(len(starts)):
        count = 0
        for at in range(starts[text], ends[text]):
            count += byte_at(data, at) & 0xC0 != 0x80
        counts[text] = count


@kernel
def _strip(data: Bytes, starts: Ints, ends: Ints, classes: Bytes) -> None:
    for text in range(len(starts)):
        while starts[text] < ends[text]:
            point, after = decode(data, starts[text])
            if classes[point] != SPACE:
                break
            starts[text] = after
        while starts[text] < ends[text]:
            point, before = decode_last(data, ends[text])
            if classes[point] != SPACE:
                break
            ends[text] = before


@kernel
def _match_ends(
    data: Bytes, starts: Ints, ends: Ints, patterns: Bytes, firsts: Ints, lasts: Ints, at_end: bool, found: Mask
) -> None:
    for text in range(len(starts)):
        for pattern in range(len(firsts)):
            size, same = lasts[pattern] - firsts[pattern], 0
            if size <= ends[text] - starts[text]:
                at = ends[text] - size if at_end else starts[text]
                while same < size and byte_at(data, at + same) == byte_at(patterns, firsts[pattern] + same):
                    same += 1
                found[text] |= same == size


@kernel
def _join_lines(data: Bytes, starts: Ints, ends: Ints, offsets: Ints, keep: Mask, out: Bytes, joined: Ints) -> None:
    size = 0
    for text in range(len(offsets) - 1):
        first = True
        for line in range(offsets[text], offsets[text + 1]):
            if keep[line]:
                if not first:
                    out[size] = NEWLINE
                    size += 1
                source, target = data[starts[line] : ends[line]], out[size:]
                for at in range(len(source)):
                    target[at] = source[at]
                size, first = size + len(source), False
        joined[text + 1] = size

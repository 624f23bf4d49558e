"""Batches of text as bytes, and their lines and words.

A line ends at a line feed and nowhere else. `cs336_data.words` says what a word is.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import mmh3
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
    decode_last,
    eight_bytes,
    first_marked,
    inline,
    kernel,
    mix,
    stored_table,
)
from cs336_data.words import WORD_WEIGHT, character_weights, starts_piece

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
    np.add.accumulate(sizes, out=offsets[1:])
    return offsets


def sums_of(values: NDArray[Any], offsets: Ints) -> Ints:
    """The total of each piece of `values`, such as a count for each page from a flag for each line."""
    return np.diff(offsets_of(values)[offsets])


def share(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
    """`part / whole`, or 0 where the whole is 0."""
    return part / np.maximum(whole, 1)


def slices_of(sizes: NDArray[Any], limit: int) -> Iterator[slice]:
    """Consecutive runs of items whose sizes add up to at most `limit`; a larger item stands alone."""
    offsets, start = offsets_of(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + limit, "right")) - 1)
        yield slice(start, stop)
        start = stop


@stored_table
def character_classes() -> Bytes:
    """`SPACE` and `LETTER` bits for every code point."""
    characters = np.arange(0x110000, dtype=np.uint32).view("U1")
    assigned = characters[:0x34000]  # Later planes hold no letters or spaces.
    classes = np.zeros(len(characters), np.uint8)
    classes[: len(assigned)] = np.strings.isspace(assigned) * SPACE + np.strings.isalpha(assigned) * LETTER
    return classes


@dataclass(frozen=True, eq=False)
class Words:
    """The words of a batch, in pieces where a script has no spaces. Text `i` owns `first[i]` up to `last[i]`."""

    first: Ints
    last: Ints
    totals: Ints
    """Each text's weight."""
    starts: Ints
    """Byte offsets into the batch's `data`, as are `ends`."""
    ends: Ints
    hashes: Hashes
    characters: NDArray[np.int32]
    has_letter: Mask
    weights: Bytes

    @property
    def counts(self) -> Ints:
        """Words in each text."""
        return -(-self.totals // WORD_WEIGHT)


@dataclass(frozen=True, eq=False)
class Texts:
    """Spans of one buffer of valid UTF-8: pages, lines or passages. Taking some of them copies no text."""

    data: Bytes
    starts: Ints
    ends: Ints

    def __post_init__(self) -> None:
        # numba compiles again for each kind of array, so there is only one kind.
        data = self.data.view()
        data.setflags(write=False)
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "starts", np.array(self.starts, np.int64))
        object.__setattr__(self, "ends", np.array(self.ends, np.int64))

    @classmethod
    def of(cls, texts: Iterable[str | bytes]) -> Self:
        """A batch of strings, or of bytes that are valid UTF-8."""
        encoded = [text.encode("utf-8", "replace") if isinstance(text, str) else text for text in texts]  # As `utf8`.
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

    def arrow(self) -> Any:
        """As a pyarrow array of strings."""
        import pyarrow as pa

        buffers = pa.py_buffer(offsets_of(self.sizes)), pa.py_buffer(self.pack().data)
        return pa.LargeStringArray.from_buffers(len(self), *buffers)

    @property
    def sizes(self) -> Ints:
        """Bytes in each text."""
        return self.ends - self.starts

    def count(self, byte: int, *, mask: int = 0xFF) -> Ints:
        """How many bytes of each text have this value in the bits of `mask`."""
        counts = np.empty(len(self), np.int64)
        _count_bytes(self.data, self.starts, self.ends, np.uint8(byte), np.uint8(mask), counts)
        return counts

    def characters(self) -> Ints:
        """Code points in each text."""
        return self.sizes - self.count(0x80, mask=0xC0)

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
        hints = np.zeros(256, np.bool_)  # The outermost byte rules out most texts.
        hints[wanted.data[wanted.ends - 1 if at_end else wanted.starts]] = True
        _match_ends(self.data, self.starts, self.ends, wanted.data, wanted.starts, wanted.ends, hints, at_end, found)
        return found

    def hashes(self) -> Hashes:
        return np.fromiter((mmh3.mmh3_x64_128_utupledigest(text)[0] for text in self), np.uint64, len(self))

    def take(self, which: Mask | Ints | slice) -> "Texts":
        taken = Texts(self.data, self.starts[which], self.ends[which])
        if words := self.__dict__.get("words"):
            taken.__dict__["words"] = replace(
                words, first=words.first[which], last=words.last[which], totals=words.totals[which]
            )
        return taken

    def replaced(self, rows: Ints, new: "Texts") -> "Texts":
        """With new texts at some rows, which are in order."""
        if len(rows) in (0, len(self)):
            return new if len(rows) else self
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(rows))
        return joined([self, new]).take(order)

    def equals(self, other: "Texts") -> Mask:
        """Whether each text has the same bytes as the other batch's text at that place."""
        same = self.sizes == other.sizes
        _compare(self.data, self.starts, self.ends, other.data, other.starts, same)
        return same

    def batches(self) -> Iterator["Texts"]:
        return (self.take(rows) for rows in slices_of(self.sizes, BATCH_BYTES))

    @cached_property
    def words(self) -> Words:
        """Split once; every rule that looks at words shares the result."""
        return self.split()

    def split(self, *, spaces_only: bool = False) -> Words:
        # A word and the space after it take two bytes or more. Pages of memory left untouched cost nothing.
        room = int(self.sizes.sum()) // 2 + len(self) + 1
        kinds = np.int64, np.int64, np.uint64, np.int32, np.bool_, np.uint8
        columns: list[Any] = [np.empty(room, kind) for kind in kinds]
        offsets, totals = np.zeros(len(self) + 1, np.int64), np.empty(len(self), np.int64)
        tables = character_classes(), character_weights(spaces_only=spaces_only)
        _split_words(self.data, self.starts, self.ends, *tables, offsets, totals, *columns)
        return Words(offsets[:-1], offsets[1:], totals, *(column[: offsets[-1]] for column in columns))

    def lines(self) -> tuple["Texts", Ints]:
        """Every line without its line feed, and offsets: text `i` owns lines `offsets[i]` up to `offsets[i + 1]`."""
        offsets = offsets_of(self.count(NEWLINE) + 1)
        lines = Texts(self.data, *np.empty((2, offsets[-1]), np.int64))
        _split_lines(self.data, self.starts, self.ends, lines.starts, lines.ends)
        return lines, offsets

    def join_lines(self, offsets: Ints, keep: Mask) -> "Texts":
        """The inverse of `lines`, with only the lines in `keep`. The result is packed in a new buffer."""
        data = np.empty(int(self.sizes[keep].sum()) + len(self), np.uint8)
        joined = np.zeros(len(offsets), np.int64)
        _join_lines(self.data, self.starts, self.ends, offsets, keep, data, joined)
        return Texts.packed(data[: joined[-1]], joined)

    def pack(self) -> "Texts":
        """The same texts end to end, in a buffer that holds nothing else."""
        if len(self) and np.array_equal(self.starts[1:], self.ends[:-1]):
            return Texts.packed(self.data[self.starts[0] : self.ends[-1]], offsets_of(self.sizes))
        return self.join_lines(np.arange(len(self) + 1), np.ones(len(self), np.bool_))


def joined(parts: Sequence[Texts]) -> Texts:
    """Several batches as one, in a new buffer."""
    data = [np.empty(0, np.uint8), *(part.pack().data for part in parts)]
    sizes = [np.empty(0, np.int64), *(part.sizes for part in parts)]
    return Texts.packed(np.concatenate(data), offsets_of(np.concatenate(sizes)))


@kernel
def _compare(data: Bytes, starts: Ints, ends: Ints, other: Bytes, other_starts: Ints, same: Mask) -> None:
    for text in range(len(starts)):
        if same[text]:
            mine, theirs, differing = data[starts[text] : ends[text]], other[other_starts[text] :], np.uint8(0)
            for at in range(len(mine)):
                differing |= mine[at] ^ theirs[at]
            same[text] = differing == 0


@kernel
def _split_words(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    classes: Bytes,
    table: Bytes,
    offsets: Ints,
    totals: Ints,
    word_starts: Ints,
    word_ends: Ints,
    hashes: Hashes,
    characters: NDArray[np.int32],
    has_letter: Mask,
    weights: Bytes,
) -> None:
    count = np.uint64(0)
    for text in range(len(starts)):
        at, end, first, lacking = starts[text], ends[text], count, 0
        while at < end:
            # Most words are ASCII, start with a letter and end at a space. Those are passed eight bytes at a time.
            start, step = at, 8
            while step == 8 and at < end:
                chunk = eight_bytes(data, at)
                step = first_marked(chunk | ~(chunk + ONES * np.uint64(0x7F - 0x20)))
                at += step
            stop = at = min(at, end)
            length, seen = stop - start, np.int64(classes[byte_at(data, start) & 0x7F])
            weight = WORD_WEIGHT
            if length and seen == LETTER and at < end and byte_at(data, at) == 0x20:
                at += 1
            else:
                stop, at, length, seen, held = start, start, 0, np.int64(0), 0
                while at < end:
                    point, at = decode(data, at)
                    if classes[point] == SPACE:
                        break
                    if starts_piece(held, byte_at(table, point)):
                        at = stop
                        break
                    stop, length, seen, held = at, length + 1, seen | classes[point], held or byte_at(table, point)
                weight = held or WORD_WEIGHT
                # Some vowels of Thai and its like are signs, and no letters to Unicode.
                lacking, seen = lacking + WORD_WEIGHT - weight, seen | (weight < WORD_WEIGHT)
            word_starts[count], word_ends[count], hashes[count] = start, stop, _hash_word(data, start, stop)
            characters[count], has_letter[count], weights[count] = length, seen != 0, weight
            count += np.uint64(length > 0)
        offsets[text + 1], totals[text] = count, np.int64(count - first) * WORD_WEIGHT - lacking


@inline
def _hash_word(data: Bytes, at: int, stop: int) -> Any:
    state = np.uint64(stop - at) * ODD
    while stop - at > 8:
        state, at = mix(state ^ eight_bytes(data, at)), at + 8
    return mix(state ^ eight_bytes(data, at) << np.uint64(8 * (at - stop) & 63))


@kernel
def _count_bytes(data: Bytes, starts: Ints, ends: Ints, byte: np.uint8, mask: np.uint8, counts: Ints) -> None:
    for text in range(len(starts)):
        count = np.int32(0)
        for at in range(starts[text], ends[text]):
            count = np.int32(count + (np.uint8(byte_at(data, at) & mask) == byte))
        counts[text] = count


@kernel
def _split_lines(data: Bytes, starts: Ints, ends: Ints, line_starts: Ints, line_ends: Ints) -> None:
    line = 0
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        while at <= end:
            line_starts[line] = at
            while at < end:
                others = eight_bytes(data, at) ^ ONES * np.uint64(NEWLINE)
                feeds = (others - ONES) & ~others & HIGH_BITS
                if feeds:
                    at += first_marked(feeds)
                    break
                at += 8
            line_ends[line] = min(at, end)
            line, at = line + 1, at + 1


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
    data: Bytes,
    starts: Ints,
    ends: Ints,
    patterns: Bytes,
    firsts: Ints,
    lasts: Ints,
    hints: Mask,
    at_end: bool,
    found: Mask,
) -> None:
    for text in range(len(starts)):
        start, end = starts[text], ends[text]
        for pattern in range(len(firsts) if start < end and hints[byte_at(data, end - 1 if at_end else start)] else 0):
            size, same = lasts[pattern] - firsts[pattern], 0
            if size <= end - start:
                at = end - size if at_end else start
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

"""The documents that scorers learn from and score, and counting and summing over their features."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.kernels import Floats, Hashes, Ints, Mask, kernel
from cs336_data.text import Texts, offsets_of, slices_of
from cs336_data.tokenizer import Tokens

BATCH_TOKENS = 1 << 21


def save_arrays(folder: Path, **arrays: NDArray[Any]) -> None:
    folder.mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / name, array)


def load_arrays(folder: Path, *names: str) -> list[NDArray[Any]]:
    """Mapped, so that workers share them. Copy-on-write, since numba would compile again for a read-only array."""
    return [np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in names]


@dataclass(frozen=True, eq=False)
class Examples:
    """Documents as token ids, each with its end token. Document `i` owns `ids[starts[i] : ends[i]]`."""

    ids: Tokens
    starts: Ints
    ends: Ints
    draws: Hashes
    """A uniform draw for each, the same wherever the document is met."""
    texts: Texts | None = None
    """Only when a scorer `reads_text`."""

    def __post_init__(self) -> None:
        ids = self.ids.view()
        ids.flags.writeable = False  # One kind of array, as in `Texts`.
        object.__setattr__(self, "ids", ids)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    @property
    def halves(self) -> Ints:
        """0 or 1. A model fitted on one half of the pool scores the other, so that it never judges its own examples."""
        return (self.draws >> np.uint64(1) & np.uint64(1)).astype(np.int64)

    def text(self) -> Texts:
        assert self.texts is not None, "a scorer that reads text must set reads_text"
        return self.texts

    def take(self, which: Mask | Ints | slice) -> "Examples":
        texts = None if self.texts is None else self.texts.take(which)
        return Examples(self.ids, self.starts[which], self.ends[which], self.draws[which], texts)

    def sample(self, tokens: int) -> "Examples":
        return self.lowest(self.draws, tokens)

    def lowest(self, keys: NDArray[Any], tokens: float) -> "Examples":
        """About this many tokens: the documents with the lowest keys, in that order."""
        order = np.argsort(keys, kind="stable")
        return self.take(order[offsets_of(self.lengths[order])[:-1] < tokens])

    def batches(self) -> list["Examples"]:
        return [self.take(rows) for rows in slices_of(self.lengths, BATCH_TOKENS)]

    def packed_ids(self) -> Tokens:
        """The documents' ids, end to end."""
        width = self.ids.itemsize
        return Texts(self.ids.view(np.uint8), self.starts * width, self.ends * width).pack().data.view(self.ids.dtype)

    def save(self, folder: Path) -> None:
        save_arrays(folder, ids=self.packed_ids(), lengths=self.lengths, draws=self.draws)
        if self.texts is not None:
            save_arrays(folder, text=self.texts.pack().data, sizes=self.texts.sizes)

    @staticmethod
    def load(*folders: Path) -> "Examples":
        """The documents saved in some folders, end to end."""

        def column(name: str) -> NDArray[Any]:
            if len(folders) == 1:
                return load_arrays(folders[0], name)[0]
            return np.concatenate([np.load(folder / f"{name}.npy") for folder in folders])

        has_text, offsets = (folders[0] / "text.npy").exists(), offsets_of(column("lengths"))
        texts = Texts.packed(column("text"), offsets_of(column("sizes"))) if has_text else None
        return Examples(column("ids"), offsets[:-1], offsets[1:], column("draws"), texts)

    def counts(self, size: int, weights: Floats | None = None) -> NDArray[np.float64]:
        """How often each id below `size` occurs, with each document counted `weights` times."""
        counts = np.zeros(size)
        _count(self.ids, self.starts, self.ends, np.ones(len(self)) if weights is None else weights, counts)
        return counts

    def sums(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """For each document, the sum of the values of its ids."""
        sums = np.empty(len(self))
        _sum(self.ids, self.starts, self.ends, values, sums)
        return sums


def bigrams_of(examples: Examples, bits: int) -> Examples:
    """The same documents, end to end, with each token replaced by a bucket for it and the one before."""
    offsets = offsets_of(examples.lengths)
    buckets = np.empty(offsets[-1], np.uint32)
    _hash_pairs(examples.ids, examples.starts, offsets, np.uint32(32 - bits), buckets)
    return replace(examples, ids=buckets, starts=offsets[:-1], ends=offsets[1:])


@kernel
def _hash_pairs(ids: Tokens, starts: Ints, offsets: Ints, shift: np.uint32, out: NDArray[np.uint32]) -> None:
    for document in range(len(starts)):
        own, buckets = ids[starts[document] :], out[offsets[document] : offsets[document + 1]]
        for at in range(len(buckets)):
            pair = np.uint32(own[at - 1] if at else 0) * np.uint32(0x85EBCA6B) + np.uint32(own[at])
            buckets[at] = np.uint32(pair * np.uint32(0x9E3779B1)) >> shift


def damped(examples: Examples, size: int) -> Examples:
    """The same documents with only the first, second, fourth, eighth and so on occurrence of each id below `size`."""
    ids, offsets = np.empty(examples.lengths.sum(), examples.ids.dtype), np.zeros(len(examples) + 1, np.int64)
    _damp(examples.ids, examples.starts, examples.ends, np.zeros(size, np.int32), ids, offsets)
    return replace(examples, ids=ids, starts=offsets[:-1], ends=offsets[1:])


@kernel
def _damp(ids: Tokens, starts: Ints, ends: Ints, seen: NDArray[np.int32], out: Tokens, offsets: Ints) -> None:
    size = 0
    for document in range(len(starts)):
        for each in ids[starts[document] : ends[document]]:
            before = seen[each]
            seen[each], out[size] = before + 1, each
            size += before & (before + 1) == 0
        for each in out[offsets[document] : size]:
            seen[each] = 0
        offsets[document + 1] = size


@kernel
def _count(ids: Tokens, starts: Ints, ends: Ints, weights: Floats, counts: Floats) -> None:
    for document in range(len(starts)):
        own, weight = ids[starts[document] : ends[document]], weights[document]
        for at in range(len(own)):
            counts[own[at]] += weight


@kernel
def _sum(ids: Tokens, starts: Ints, ends: Ints, values: Floats, sums: Floats) -> None:
    for document in range(len(starts)):
        own, even, odd = ids[starts[document] : ends[document]], 0.0, 0.0
        for pair in range(len(own) // 2):  # Two sums, so that each addition need not wait for the last.
            even += values[own[2 * pair]]
            odd += values[own[2 * pair + 1]]
        if len(own) % 2:
            even += values[own[len(own) - 1]]
        sums[document] = even + odd

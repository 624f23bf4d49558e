"""Near-duplicates: MinHash bands propose pairs, exact Jaccard similarity judges them, and clusters join them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.errors import UsageError
from cs336_data.core.kernels import Hashes, Ints, inline, kernel, mix, seeded
from cs336_data.normalise import ngrams, normalised_words
from cs336_data.text import Texts, offsets_of

Uint32s = NDArray[np.uint32]


@dataclass(frozen=True, kw_only=True)
class MinHasher:
    """Two texts of similarity s share a band with probability 1 - (1 - s^r)^b, for b bands of r hashes."""

    hashes: int
    bands: int
    ngram: int
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.hashes, self.bands, self.ngram) < 1:
            raise UsageError("the numbers of hashes, of bands and of words in an n-gram must be at least 1")
        if self.hashes % self.bands:
            raise UsageError(f"{self.hashes} hashes cannot be divided evenly into {self.bands} bands")

    def shingles(self, texts: Texts) -> tuple[Hashes, Ints]:
        """Each text's normalised word n-grams, and offsets by text."""
        words, offsets = normalised_words(texts)
        counts = np.diff(offsets)
        if (wordless := counts == 0).any():  # Such a text resembles only its own copies.
            words = np.insert(words, offsets[:-1][wordless], texts.take(wordless).hashes())
            offsets = offsets_of(counts + wordless)
        return ngrams(words, offsets, self.ngram)

    def shingle_sets(self, texts: Texts) -> Iterator[Hashes]:
        """Each text's distinct shingles, sorted, as `jaccard` takes them."""
        for batch in texts.batches():
            shingles, offsets = self.shingles(batch)
            for own in np.split(shingles, offsets[1:-1]):
                own.sort()
                yield own[np.append(True, own[1:] != own[:-1])]

    def band_keys(self, texts: Texts) -> Hashes:
        """A row for each text, with a key for each band. Keys of different bands are unrelated."""
        draws = seeded(np.arange(2 * self.hashes, dtype=np.uint64), self.seed).reshape(2, -1)
        factors, terms = (draws[0] | np.uint64(1)).astype(np.uint32), (draws[0] >> np.uint64(32)).astype(np.uint32)
        keys = [np.empty((0, self.bands), np.uint64)]
        for batch in texts.batches():
            shingles, offsets = self.shingles(batch)
            signatures = np.full((len(batch), self.hashes), 2**32 - 1, np.uint32)
            _sign(shingles.astype(np.uint32), offsets, factors, terms, signatures)
            keys.append(mix(signatures + draws[1]).reshape(len(batch), self.bands, -1).sum(axis=2))
        return np.concatenate(keys)


def candidate_pairs(rows: Ints, places: Ints, leaders: int) -> Iterator[tuple[Ints, Ints]]:
    """Pair each member of a bucket with its first few members, so that a bucket costs time linear in its size.

    `rows` and `places` come from `groups.repeated`. Yields (members, their leaders) for each leader's place.
    """
    members = np.arange(len(rows))
    for leader in range(leaders):
        members = members[places[members] > leader]
        if len(members):
            yield rows[members], rows[members - places[members] + leader]


@kernel
def jaccard(one: Hashes, other: Hashes) -> float:
    """The exact similarity of two sorted sets."""
    left, right, shared = 0, 0, 0
    while left < len(one) and right < len(other):
        mine, theirs = one[left], other[right]
        left, right, shared = left + (mine <= theirs), right + (theirs <= mine), shared + (mine == theirs)
    return shared / (len(one) + len(other) - shared)


class Clusters:
    """Union-find over numbered items. A cluster's root is its member of lowest rank, then of lowest number."""

    def __init__(self, ranks: Hashes) -> None:
        self.ranks, self.parents = np.ascontiguousarray(ranks), np.arange(len(ranks))

    def join(self, ones: Ints, others: Ints) -> None:
        _join(self.parents, self.ranks, np.array(ones, np.int64), np.array(others, np.int64))

    def roots(self) -> Ints:
        while not np.array_equal(grandparents := self.parents[self.parents], self.parents):
            self.parents = grandparents
        return self.parents


@kernel
def _sign(shingles: Uint32s, offsets: Ints, factors: Uint32s, terms: Uint32s, signatures: Uint32s) -> None:
    for text in range(len(offsets) - 1):
        own, signature = shingles[offsets[text] : offsets[text + 1]], signatures[text]
        for function in range(len(factors)):
            factor, term, least = factors[function], terms[function], signature[function]
            for shingle in range(len(own)):
                least = min(least, np.uint32(own[shingle] * factor + term))
            signature[function] = least


@inline
def _root(parents: Ints, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@kernel
def _join(parents: Ints, ranks: Hashes, ones: Ints, others: Ints) -> None:
    for pair in range(len(ones)):
        one, other = _root(parents, ones[pair]), _root(parents, others[pair])
        if ranks[one] < ranks[other] or (ranks[one] == ranks[other] and one < other):
            parents[other] = one
        else:
            parents[one] = other

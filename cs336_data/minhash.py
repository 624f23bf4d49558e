"""Near-duplicates: MinHash bands propose pairs, and exact Jaccard similarity judges them.

Pages with the same key form a bucket, and each is paired only with the bucket's first few, so time stays linear. That
leaves out pairs in a crowded bucket, such as that of a site's template. Its pages get a second set of keys, which
brings together those that have more than the template in common.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.errors import UsageError
from cs336_data.core.groups import repeated
from cs336_data.core.kernels import Floats, Hashes, Ints, inline, kernel, mix, seeded
from cs336_data.normalise import ngrams, normalised_words
from cs336_data.text import Texts, offsets_of
from cs336_data.words import WORD_WEIGHT

Uint32s = NDArray[np.uint32]
LEADERS, CROWD_LEADERS = 8, 2
"""How many pages at the head of a bucket the others are paired with: for band keys, and for crowd keys."""
LENGTH_STEP = 1.05


@dataclass(frozen=True, kw_only=True)
class MinHasher:
    """Two texts of similarity s share a band with probability 1 - (1 - s^r)^b, for b bands of r hashes."""

    hashes: int
    bands: int
    ngram: int
    seed: int = 0
    spaces_only: bool = False
    """Split words at spaces alone, as the assignment does."""

    def __post_init__(self) -> None:
        if min(self.hashes, self.bands, self.ngram) < 1:
            raise UsageError("the numbers of hashes, of bands and of words in an n-gram must be at least 1")
        if self.hashes % self.bands:
            raise UsageError(f"{self.hashes} hashes cannot be divided evenly into {self.bands} bands")

    def shingles(self, texts: Texts) -> tuple[Hashes, Ints]:
        """Each text's normalised word n-grams, and offsets by text."""
        words, offsets, weights = normalised_words(texts, spaces_only=self.spaces_only)
        counts = np.diff(offsets)
        if (wordless := counts == 0).any():  # Such a text resembles only its own copies.
            words = np.insert(words, offsets[:-1][wordless], texts.take(wordless).hashes())
            weights = np.insert(weights, offsets[:-1][wordless], WORD_WEIGHT)
            offsets = offsets_of(counts + wordless)
        return ngrams(words, offsets, weights, self.ngram)

    def shingle_sets(self, texts: Texts) -> Iterator[Hashes]:
        """Each text's distinct shingles, sorted, as `jaccard` takes them."""
        for batch in texts.batches():
            shingles, offsets = self.shingles(batch)
            for own in np.split(shingles, offsets[1:-1]):
                own.sort()
                yield own[np.append(True, own[1:] != own[:-1])]

    def band_keys(self, texts: Texts) -> Hashes:
        """A row for each text, with a key for each band. Keys of different bands are unrelated."""
        keys = [own for own, _ in self._keys(texts, self.bands)]
        return np.concatenate([np.empty((0, self.bands), np.uint64), *keys])

    def crowd_keys(self, texts: Texts) -> Hashes:
        """A row for each text of a crowded bucket, with a key for each hash and for each band.

        A single hash finds texts that share words of their own. A band joined to the text's rough length finds those
        that are little but the template.
        """
        keys = [np.empty((0, self.hashes + self.bands), np.uint64)]
        for signatures, counts in self._keys(texts, self.hashes):
            bands = signatures.reshape(len(signatures), self.bands, -1).sum(axis=2)
            lengths = (np.log(counts)[:, None] / np.log(LENGTH_STEP) + np.arange(self.bands) / self.bands).astype(int)
            keys.append(np.hstack([signatures, mix(bands + lengths.astype(np.uint64))]))
        return np.concatenate(keys)

    def _keys(self, texts: Texts, bands: int) -> Iterator[tuple[Hashes, Ints]]:
        """For each batch: each text's sum of scrambled least hashes in each band, and its number of shingles."""
        for batch in texts.batches():
            (shingles, offsets), keys = self.shingles(batch), np.empty((len(batch), bands), np.uint64)
            scratch = np.empty(self.hashes, np.uint32), np.empty(self.hashes, np.uint64)
            _sign(shingles, offsets, *_functions(self.hashes, self.seed), *scratch, keys)
            yield keys, np.diff(offsets)


@lru_cache(maxsize=16)
def _functions(count: int, seed: int) -> tuple[Uint32s, Uint32s, Hashes]:
    """Each hash function's factor and term, and a salt for its least value."""
    draws, salts = seeded(np.arange(2 * count, dtype=np.uint64), seed).reshape(2, -1)
    return (draws | np.uint64(1)).astype(np.uint32), (draws >> np.uint64(32)).astype(np.uint32), salts


def candidate_pairs(keys: Hashes, ranks: Hashes, pages: Hashes, leaders: int) -> tuple[Hashes, Hashes]:
    """From a row for each key of each page: rows of (member, leader), and the pages that crowd keys must pair further.

    A leader comes before its member by rank, and then by number.
    """
    rows, places = repeated(keys, ranks, pages)
    pages, members, pairs = pages[rows], np.arange(len(rows)), []
    for leader in range(leaders):
        members = members[places[members] > leader]
        pairs.append(distinct_pairs(pages[np.stack([members, members - places[members] + leader])]))
    return distinct_pairs(np.concatenate(pairs, axis=1)), np.unique(pages[members])


def distinct_pairs(pairs: Hashes) -> Hashes:
    """Rows of (member, leader) without repeats, in order of leader."""
    pairs = pairs[:, np.lexsort(pairs)]
    return pairs[:, np.diff(pairs, prepend=~pairs[:, :1]).any(axis=0)]


def similar_pairs(
    members: Ints, leaders: Ints, of_member: Callable[[int], Hashes], of_leader: Callable[[int], Hashes], least: float
) -> tuple[Ints, Ints, Floats]:
    """The pairs whose shingle sets are at least this similar, and how similar."""
    scores = map(jaccard, map(of_member, members), map(of_leader, leaders))
    similarity = np.fromiter(scores, np.float64, len(members))
    alike = similarity >= least
    return members[alike], leaders[alike], similarity[alike]


def decisive_pairs(ranks: Hashes, members: Ints, leaders: Ints) -> Ints:
    """Which of the similar pairs remove their member. In order of rank, a page goes for its first leader that stays."""
    order = np.lexsort((leaders, ranks[leaders], members, ranks[members]))
    removed_by = np.full(len(ranks), -1)
    _remove_in_order(order, members, leaders, removed_by)
    return removed_by[removed_by >= 0]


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


@inline
def _four_from(shingles: Hashes, at: int, last: int) -> tuple[Any, ...]:
    """The last one stands in for those past the end, which changes no minimum."""
    one, two, three, four = min(at, last), min(at + 1, last), min(at + 2, last), min(at + 3, last)
    return np.uint32(shingles[one]), np.uint32(shingles[two]), np.uint32(shingles[three]), np.uint32(shingles[four])


@inline
def _least_of(four: tuple[Any, ...], factor: Any, term: Any) -> Any:
    one, other = np.uint32(four[0] * factor + term), np.uint32(four[1] * factor + term)
    return min(one, other, np.uint32(four[2] * factor + term), np.uint32(four[3] * factor + term))


@kernel
def _sign(
    shingles: Hashes,
    offsets: Ints,
    factors: Uint32s,
    terms: Uint32s,
    salts: Hashes,
    least: Uint32s,
    scrambled: Hashes,
    keys: Hashes,
) -> None:
    """The inner loops run over the functions, many at once, so that a text of a few words is as quick as a long one."""
    width = len(least) // keys.shape[1]
    for text in range(len(keys)):
        last = offsets[text + 1] - 1
        for function in range(len(least)):
            least[function] = 2**32 - 1
        for at in range(offsets[text], last + 1, 8):
            some, more = _four_from(shingles, at, last), _four_from(shingles, at + 4, last)
            for function in range(len(least)):
                factor, term = factors[function], terms[function]
                least[function] = min(least[function], _least_of(some, factor, term), _least_of(more, factor, term))
        for function in range(len(least)):
            scrambled[function] = mix(least[function] + salts[function])
        for band in range(keys.shape[1]):
            key = np.uint64(0)
            for row in range(width):
                key += scrambled[np.uint64(band * width + row)]
            keys[text, band] = key


@kernel
def _remove_in_order(order: Ints, members: Ints, leaders: Ints, removed_by: Ints) -> None:
    for pair in order:
        if removed_by[members[pair]] < 0 and removed_by[leaders[pair]] < 0:
            removed_by[members[pair]] = pair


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

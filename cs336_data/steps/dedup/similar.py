"""Near-duplicates across all inputs.

Bands propose pairs, and so do the crowd keys of pages in crowded buckets. Blocks of shards then write the shingles of
just the pages in a pair, each block checks the pairs of its own pages, and one task decides which pages go.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from cs336_data.core.groups import repeated
from cs336_data.core.kernels import Hashes, Ints, Mask
from cs336_data.engine.exchange import ROWS, KeyRange, read_rows, write_rows
from cs336_data.engine.tasks import Done
from cs336_data.minhash import (
    CROWD_LEADERS,
    LEADERS,
    MinHasher,
    candidate_pairs,
    decisive_pairs,
    distinct_pairs,
    similar_pairs,
)
from cs336_data.steps.base.corpus import Corpus
from cs336_data.steps.base.shard import INDEX_BITS, Shard, blocks_of, serial_range, split_by_shard, task_size
from cs336_data.steps.dedup.rounds import NEW, emit_keys, marked, marks_of, ranks_of, write_losers, write_marks
from cs336_data.text import offsets_of

MOST_ROWS = 2_000_000  # Each can become LEADERS pairs.
LEAST_BYTES, MOST_BYTES = 32 << 20, 1 << 30
NO_LEADER = np.uint64(2**64 - 1)
SERIAL, RANK, ID, START, COUNT = range(5)


def find_near_copies(corpus: Corpus, hasher: MinHasher, threshold: float) -> list[Done]:
    """The tasks that name the losers."""
    shards = corpus.with_earlier
    rows = [len(shard) * hasher.bands for shard in shards]
    bands, ranges = emit_keys(corpus, shards, rows, _band_keys, hasher, most_rows=MOST_ROWS)
    pairs = corpus.tasks(_pair, [(bands, keys, LEADERS) for keys in ranges])
    if (crowded := _count_crowded(shards, pairs)).any():
        rows = (crowded * (hasher.hashes + hasher.bands)).tolist()
        crowds, ranges = emit_keys(corpus, shards, rows, _crowd_keys, hasher, pairs, most_rows=MOST_ROWS)
        pairs = pairs + corpus.tasks(_pair, [(crowds, keys, CROWD_LEADERS) for keys in ranges])

    sizes = [shard.size.bytes for shard in shards]
    blocks = blocks_of(shards, sizes, task_size(sum(sizes), least=LEAST_BYTES, most=MOST_BYTES))
    fetched = corpus.tasks(_fetch, [(block, pairs, hasher) for block in blocks])
    spans = [serial_range(block) for block in blocks]
    edges = corpus.tasks(_verify, [(own, spans, fetched, pairs, threshold) for own in range(len(blocks))])
    return corpus.tasks(_decide, [(fetched, edges)])


def _band_keys(shard: Shard, seed: int, hasher: MinHasher) -> Sequence[Hashes]:
    return _key_rows(shard, np.ones(len(shard), np.bool_), hasher.band_keys(shard.texts()), seed)


def _crowd_keys(shard: Shard, seed: int, hasher: MinHasher, pairs: Sequence[Done]) -> Sequence[Hashes]:
    crowded = marked(shard, pairs)
    return _key_rows(shard, crowded, hasher.crowd_keys(shard.texts().take(crowded)), seed)


def _key_rows(shard: Shard, pages: Mask, keys: Hashes, seed: int) -> Sequence[Hashes]:
    indexes = np.repeat(np.flatnonzero(pages), keys.shape[1])
    return keys.ravel(), ranks_of(shard, seed)[indexes], shard.serials(indexes)


def _count_crowded(shards: Sequence[Shard], pairs: Sequence[Done]) -> Ints:
    """At most how many pages of each shard are in a crowded bucket."""
    counts = np.zeros(len(shards), np.int64)
    for done in marks_of(pairs):
        numbers = read_rows([done], serial_range(shards))[0].astype(np.int64) >> INDEX_BITS
        counts += np.bincount(numbers - shards[0].number, minlength=len(shards))
    return np.minimum(counts, [len(shard) for shard in shards])


def _pair(folder: Path, emitted: Sequence[Done], key_range: KeyRange, leaders: int) -> dict[str, int]:
    """Rows of (member, leader). A leader also gets a row of its own, so that its shard knows to fetch it."""
    keys, ranks, serials = read_rows(emitted, key_range)
    pairs, crowded = candidate_pairs(keys, ranks, serials, leaders)
    write_marks(folder, crowded)
    heads = np.unique(pairs[1])
    return write_rows(folder, np.hstack([np.stack([heads, np.full_like(heads, NO_LEADER)]), pairs]))


def _fetch(folder: Path, shards: Sequence[Shard], pairs: Sequence[Done], hasher: MinHasher) -> dict[str, int]:
    wanted = np.unique(np.concatenate([np.unique(read_rows([part], serial_range(shards))[0]) for part in pairs]))
    ranks, ids, counts = [], [], []
    with (folder / "shingles").open("wb") as file:
        for shard, indexes, _ in split_by_shard(wanted[None], shards):
            ranks.append(ranks_of(shard, hasher.seed)[indexes])
            ids.append(shard.column("id")[indexes])
            for shingles in hasher.shingle_sets(shard.texts().take(indexes)):
                file.write(shingles.data)
                counts.append(len(shingles))
    sizes = np.array(counts, np.int64)
    return write_rows(folder, [wanted, np.concatenate(ranks), np.concatenate(ids), offsets_of(sizes)[:-1], sizes])


class _Fetched:
    """One block's pages that are in some pair."""

    def __init__(self, done: Done) -> None:
        self.pages = np.asarray(np.load(done.folder / ROWS, mmap_mode="r"))
        self.file = (done.folder / "shingles").open("rb", buffering=0)

    def shingles(self, page: int) -> Hashes:
        self.file.seek(8 * int(self.pages[START, page]))
        return np.frombuffer(self.file.read(8 * int(self.pages[COUNT, page])), np.uint64)


def _verify(
    folder: Path, own: int, spans: Sequence[KeyRange], fetched: Sequence[Done], pairs: Sequence[Done], threshold: float
) -> dict[str, int]:
    """Rows of (member, leader, similarity) for the pairs that hold, each page as its place among all fetched."""
    members, leaders = distinct_pairs(read_rows(pairs, spans[own]))  # By leader, so each block is read once.
    firsts = offsets_of(np.array([done.result["rows"] for done in fetched]))
    bounds = np.searchsorted(leaders, np.array([*(span[0] for span in spans), NO_LEADER], np.uint64))
    edges = [np.empty((4, 0), np.uint64)]
    mine = _Fetched(fetched[own])
    with mine.file:
        for block, (start, stop) in enumerate(pairwise(bounds)):
            if start == stop:
                continue
            theirs = _Fetched(fetched[block])
            with theirs.file:
                ones = np.searchsorted(mine.pages[SERIAL], members[start:stop])
                others = np.searchsorted(theirs.pages[SERIAL], leaders[start:stop])
                ones, others, similarity = similar_pairs(ones, others, mine.shingles, theirs.shingles, threshold)
            ranks, own_ranks = theirs.pages[RANK, others], mine.pages[RANK, ones]
            found = np.stack([ones + firsts[own], others + firsts[block], similarity.view(np.int64)])
            edges.append(np.vstack([found.astype(np.uint64), ranks])[:, own_ranks >= NEW])  # Earlier pages never go.
    # The last task holds all these rows, so a page sends only its first leaders, which are the likeliest to stay.
    similar = np.concatenate(edges, axis=1)
    rows, places = repeated(similar[0], similar[3])
    return write_rows(folder, np.delete(similar[:3], rows[places >= LEADERS], axis=1))


def _decide(folder: Path, fetched: Sequence[Done], edges: Sequence[Done]) -> dict[str, int]:
    def column(number: int) -> Hashes:
        return np.concatenate([np.load(done.folder / ROWS, mmap_mode="r")[number].copy() for done in fetched])

    members, leaders, similarity = np.concatenate([np.load(done.folder / ROWS) for done in edges], axis=1).view(
        np.int64
    )
    ranks, serials = column(RANK), column(SERIAL)
    pairs = decisive_pairs(ranks, members, leaders)
    lost, winners = members[pairs], leaders[pairs]
    return write_losers(
        folder, serials[lost], serials[winners], [ranks[winners], column(ID)[winners], similarity[pairs]]
    )

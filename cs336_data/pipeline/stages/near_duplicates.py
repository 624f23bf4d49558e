"""Near-duplicates across all inputs.

Bands propose pairs. Blocks of shards then write the shingles of just the pages in a pair, each block checks the pairs
of its own pages, and one task joins the confirmed pairs into clusters.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from cs336_data.core.groups import repeated
from cs336_data.core.kernels import Hashes, Mask
from cs336_data.engine.exchange import ROWS, KeyRange, read_rows, write_rows
from cs336_data.engine.tasks import Done, Runner
from cs336_data.minhash import Clusters, MinHasher, candidate_pairs, jaccard
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.shards import Shard, blocks_of, serial_range, split_by_shard, task_size
from cs336_data.pipeline.stages.duplicates import Removal, emit_keys
from cs336_data.text import offsets_of

STAGE = "near_duplicates"
LEADERS = 8
"""A page is compared with at most this many others in each bucket. Smaller buckets are compared in full."""
MOST_ROWS = 2_000_000  # Each can become LEADERS pairs.
LEAST_BYTES, MOST_BYTES = 32 << 20, 1 << 30
NO_LEADER = np.uint64(2**64 - 1)
SERIAL, RANK, ID, START, COUNT = range(5)


def find_near_copies(runner: Runner, shards: Sequence[Shard], removals: Sequence[Removal], recipe: Recipe) -> Removal:
    hasher = recipe.near_dedup.hasher(recipe.seed)
    rows = [shard.survivor_count * hasher.bands for shard in shards]
    bands, ranges = emit_keys(runner, STAGE, shards, rows, removals, _band_keys, hasher, most_rows=MOST_ROWS)
    pairs = runner.map(STAGE, _pair, [(bands, keys) for keys in ranges])

    sizes = [shard.text_bytes for shard in shards]
    blocks = blocks_of(shards, sizes, task_size(sum(sizes), least=LEAST_BYTES, most=MOST_BYTES))
    fetched = runner.map(STAGE, _fetch, [(block, pairs, hasher) for block in blocks])
    spans, threshold = [serial_range(block) for block in blocks], recipe.near_dedup.threshold
    edges = runner.map(STAGE, _verify, [(own, spans, fetched, pairs, threshold) for own in range(len(blocks))])
    return Removal("near_dedup", "threshold", runner.map(STAGE, _cluster, [(fetched, edges)]))


def _band_keys(shard: Shard, left: Mask, hasher: MinHasher) -> Sequence[Hashes]:
    texts = shard.texts()
    indexes = np.flatnonzero(left & (texts.sizes > 0))
    keys = hasher.band_keys(texts.take(indexes))
    indexes = np.repeat(indexes, hasher.bands)
    return keys.ravel(), shard.ranks(hasher.seed)[indexes], shard.serials(indexes)


def _distinct(pairs: Hashes) -> Hashes:
    pairs = pairs[:, np.lexsort(pairs)]
    return pairs[:, np.diff(pairs, prepend=~pairs[:, :1]).any(axis=0)]


def _pair(folder: Path, bands: Sequence[Done], key_range: KeyRange) -> dict[str, int]:
    """Rows of (member, leader). A leader also gets a row of its own, so that its shard knows to fetch it."""
    keys, ranks, serials = read_rows(bands, key_range)
    rows, places = repeated(keys, ranks, serials)
    first = serials[rows[places == 0]]
    pairs = [_distinct(serials[np.stack(pair)]) for pair in candidate_pairs(rows, places, LEADERS)]
    return write_rows(folder, np.concatenate([np.stack([first, np.full_like(first, NO_LEADER)]), *pairs], axis=1))


def _fetch(folder: Path, shards: Sequence[Shard], pairs: Sequence[Done], hasher: MinHasher) -> dict[str, int]:
    wanted = np.unique(np.concatenate([np.unique(read_rows([part], serial_range(shards))[0]) for part in pairs]))
    ranks, ids, counts = [], [], []
    with (folder / "shingles").open("wb") as file:
        for shard, indexes, _ in split_by_shard(wanted[None], shards):
            ranks.append(shard.ranks(hasher.seed)[indexes])
            ids.append(shard.survivors()["id"].to_numpy()[indexes])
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
    members, leaders = _distinct(read_rows(pairs, spans[own]))  # In order of leader, so each block is read once.
    firsts = offsets_of(np.array([done.result["rows"] for done in fetched]))
    bounds = np.searchsorted(leaders, np.array([*(span[0] for span in spans), NO_LEADER], np.uint64))
    edges = [np.empty((3, 0), np.uint64)]
    mine = _Fetched(fetched[own])
    with mine.file:
        for block, (start, stop) in enumerate(pairwise(bounds)):
            if start == stop:
                continue
            theirs = _Fetched(fetched[block])
            with theirs.file:
                ones = np.searchsorted(mine.pages[SERIAL], members[start:stop])
                others = np.searchsorted(theirs.pages[SERIAL], leaders[start:stop])
                scores = (
                    jaccard(mine.shingles(one), theirs.shingles(other)) for one, other in zip(ones, others, strict=True)
                )
                similarity = np.fromiter(scores, np.float64, stop - start)
            found = np.stack([ones + firsts[own], others + firsts[block], similarity.view(np.int64)])
            edges.append(found[:, similarity >= threshold].astype(np.uint64))
    return write_rows(folder, np.concatenate(edges, axis=1))


def _cluster(folder: Path, fetched: Sequence[Done], edges: Sequence[Done]) -> dict[str, int]:
    def column(number: int) -> Hashes:
        return np.concatenate([np.load(done.folder / ROWS, mmap_mode="r")[number].copy() for done in fetched])

    clusters = Clusters(column(RANK))
    closest = np.zeros(len(clusters.ranks), np.uint64)  # Positive floats order as their bits do.
    for done in edges:
        ones, others, similarity = np.load(done.folder / ROWS)
        clusters.join(ones, others)
        np.maximum.at(closest, ones, similarity)
        np.maximum.at(closest, others, similarity)
    roots = clusters.roots()
    lost = np.flatnonzero(roots != np.arange(len(roots)))
    winners = roots[lost]
    return write_rows(folder, [column(SERIAL)[lost], clusters.ranks[winners], column(ID)[winners], closest[lost]])

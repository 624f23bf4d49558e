"""How the dedup steps find the items that share a key, without holding the corpus.

A round has two halves. Blocks of shards write a key and a rank for each page or line. Then each range of keys keeps
the lowest ranks of each key, and sends its verdicts back to the shards by serial number.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.groups import repeated
from cs336_data.core.kernels import Hashes, Ints, Mask
from cs336_data.engine.exchange import KeyRange, hash_ranges, read_rows, write_rows
from cs336_data.engine.tasks import Done
from cs336_data.steps.base.corpus import Corpus, Outcome
from cs336_data.steps.base.shard import Shard, blocks_of, serial_range, task_size

LEAST_ROWS, MOST_ROWS = 250_000, 8_000_000
NEW = np.uint64(1 << 63)
"""Set in the rank of this run's pages, so that those of earlier runs come first."""
EARLIER_RUNS = "earlier_runs"
"""The reason for removing a duplicate of a page that an earlier run has."""
Keys = Callable[..., Sequence[Hashes]]
"""From a shard, the seed and any settings: columns of key, rank, serial number and, for pages, id."""


def ranks_of(shard: Shard, seed: int) -> Hashes:
    """Of duplicates, the one with the lowest rank stays."""
    draws = shard.draws(seed) >> np.uint64(1)
    return draws if shard.earlier else draws | NEW


def page_keys(shard: Shard, seed: int, indexes: Ints, keys: Hashes) -> Sequence[Hashes]:
    return keys, ranks_of(shard, seed)[indexes], shard.serials(indexes), shard.column("id")[indexes]


def emit_keys(
    corpus: Corpus, shards: Sequence[Shard], rows: Sequence[int], keys: Keys, *settings: Any, most_rows: int = MOST_ROWS
) -> tuple[list[Done], list[KeyRange]]:
    """The first half of a round, given how many rows each shard may write: the sorted keys, and ranges of them."""
    limit, settings = task_size(sum(rows), least=LEAST_ROWS, most=most_rows), (corpus.context.seed, *settings)
    emitted = corpus.tasks(_emit, [(block, keys, settings) for block in blocks_of(shards, rows, limit)])
    return emitted, hash_ranges(emitted, limit)


def _emit(folder: Path, shards: Sequence[Shard], keys: Keys, settings: tuple[Any, ...]) -> dict[str, int]:
    parts = [keys(shard, *settings) for shard in shards]
    return write_rows(folder, [np.concatenate(column) for column in zip(*parts, strict=True)])


def find_losers(corpus: Corpus, shards: Sequence[Shard], keys: Keys, *, keep: int = 1) -> list[Done]:
    """A whole round on pages, in which `keep` pages of each key stay."""
    emitted, ranges = emit_keys(corpus, shards, [len(shard) for shard in shards], keys)
    return corpus.tasks(_keep_lowest, [(emitted, key_range, keep) for key_range in ranges])


def _keep_lowest(folder: Path, emitted: Sequence[Done], key_range: KeyRange, keep: int) -> dict[str, int]:
    keys, ranks, serials, ids = read_rows(emitted, key_range)
    rows, places = repeated(keys, ranks, serials)
    lost = np.flatnonzero(places >= keep)
    winners, same = rows[lost - places[lost]], np.ones(len(lost)).view(np.uint64)
    return write_losers(folder, serials[rows[lost]], serials[winners], [ranks[winners], ids[winners], same])


def write_losers(folder: Path, losers: Hashes, winners: Hashes, columns: Sequence[Any]) -> dict[str, int]:
    """`columns` are each winner's rank and id, and the bits of the pair's similarity."""
    write_marks(folder, winners)
    return write_rows(folder, [losers, *columns])


def rows_for(shard: Shard, tasks: Sequence[Done]) -> tuple[Ints, Hashes]:
    """The indexes in a shard that some tasks wrote rows for, and the other columns of those rows."""
    rows = read_rows(tasks, serial_range([shard]))
    return rows[0].astype(np.int64) - serial_range([shard])[0], rows[1:]


def remove_duplicates(shard: Shard, losers: Sequence[Done], reason: str) -> Outcome:
    lost, (ranks, ids, similarities) = rows_for(shard, losers)
    duplicate_of, similarity = np.zeros((2, len(shard)), np.uint64)
    duplicate_of[lost], similarity[lost] = ids, similarities
    stays = np.ones(len(shard), np.bool_)
    stays[lost] = False
    columns = {
        "duplicate_of": pa.array(duplicate_of, mask=stays),
        "similarity": pa.array(similarity.view(np.float64), mask=stays),
        "has_duplicates": has_duplicates(shard) | marked(shard, losers),
    }
    return Outcome({EARLIER_RUNS: lost[ranks < NEW], reason: lost}, columns)


def has_duplicates(shard: Shard) -> Mask:
    """The pages that a duplicate was removed for."""
    return shard.column("has_duplicates") if shard.has("has_duplicates") else np.zeros(len(shard), np.bool_)


def write_marks(folder: Path, serials: Hashes) -> None:
    """Write a set of pages beside a task's rows."""
    (folder / "marks").mkdir()
    write_rows(folder / "marks", [np.unique(serials)])


def marks_of(tasks: Sequence[Done]) -> list[Done]:
    return [Done(done.folder / "marks", {}) for done in tasks]


def marked(shard: Shard, tasks: Sequence[Done]) -> Mask:
    found = np.zeros(len(shard), np.bool_)
    found[rows_for(shard, marks_of(tasks))[0]] = True
    return found

"""Exact duplicates of every kind: of a URL with its text, a domain, a whole text or a line.

Each is one round. Blocks of shards write a key for each item, ranges of keys keep the lowest ranks of each key, and
the losers go back to their shards by serial number.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core.groups import repeated
from cs336_data.core.kernels import Hashes, Ints, Mask, mix, seeded
from cs336_data.engine.exchange import KeyRange, hash_ranges, locate, read_rows, write_rows
from cs336_data.engine.tasks import Done, Runner
from cs336_data.line_dedup import hash_lines, longest_first
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.shards import Shard, blocks_of, serial_range, split_by_shard, task_size
from cs336_data.text import Texts
from cs336_data.urls import canonical

LEAST_ROWS, MOST_ROWS = 250_000, 8_000_000
NEW = np.uint64(1 << 63)
"""Set in the rank of this run's pages, so that those of earlier runs come first."""
LOST = np.uint64(2**64 - 1)
"""The rank of a line that has lost within its own shard."""
Keys = Callable[..., Sequence[Hashes]]
"""From a shard, which of its survivors are left, and settings: columns of key, rank, serial, and for pages their id."""


@dataclass(frozen=True)
class Removal:
    """Pages that a step removed. Row columns: serial; the serial, rank and id of the winner; their similarity."""

    step: str
    reason: str
    losers: list[Done]


def ranks_of(shard: Shard, seed: int) -> Hashes:
    """Of duplicates the lowest stays. It follows from URL and text, not from the file."""
    draws = seeded(shard.survivors()["hash"].to_numpy(), seed) >> np.uint64(1)
    return draws if shard.earlier else draws | NEW


def write_aside(folder: Path, serials: Hashes) -> None:
    """Write a set of pages beside a task's rows."""
    (folder / "aside").mkdir()
    write_rows(folder / "aside", [np.unique(serials)])


def aside(tasks: Sequence[Done]) -> list[Done]:
    return [Done(done.folder / "aside", {}) for done in tasks]


def set_aside(shard: Shard, tasks: Sequence[Done]) -> Mask:
    """Which of the shard's survivors these tasks wrote aside."""
    marked, span = np.zeros(shard.survivor_count, np.bool_), serial_range([shard])
    for done in aside(tasks):
        marked[read_rows([done], span)[0] - np.uint64(span[0])] = True
    return marked


def write_losers(folder: Path, columns: Sequence[Hashes]) -> dict[str, int]:
    write_aside(folder, columns[1])
    return write_rows(folder, columns)


def has_duplicates(shard: Shard, removals: Sequence[Removal]) -> Mask:
    """The survivors that some duplicate gave way to."""
    return set_aside(shard, [done for each in removals if each.reason != "max_per_domain" for done in each.losers])


def final_losers(shard: Shard, removals: Sequence[Removal]) -> Iterator[tuple[Removal, Ints, Hashes]]:
    """Each removal with the shard's pages that it took, and their winners' columns. A page's last mention counts.

    If a later removal takes a winner, it takes its losers too. They have the winner's text, so its row holds for them.
    """
    span = serial_range([shard])
    pages, winners = np.empty((2, 0), np.uint64)
    for removal in removals:
        found = [read_rows(removal.losers, span)]
        for done in removal.losers if len(pages) else ():
            rows, _ = locate(done, span)
            if rows.size:
                places = np.searchsorted(rows[0, :-1], winners)
                taken = rows[0, places] == winners
                found.append(np.vstack([pages[taken], rows[1:, places[taken]]]))
        rows = np.concatenate(found, axis=1)
        yield removal, rows[0].astype(np.int64) - span[0], rows[2:]
        others = ~np.isin(pages, rows[0])
        pages, winners = pages[others], winners[others]
        if removal.reason != "max_per_domain":
            pages, winners = np.append(pages, rows[0]), np.append(winners, rows[1])


def remaining(shards: Sequence[Shard], removals: Sequence[Removal]) -> Iterator[tuple[Shard, Mask]]:
    """Each shard with the survivors that no removal names."""
    lost = [read_rows(removal.losers, serial_range(shards))[:1] for removal in removals]
    serials = np.sort(np.concatenate([np.empty((1, 0), np.uint64), *lost], axis=1))
    for shard, indexes, _ in split_by_shard(serials, shards):
        left = np.ones(shard.survivor_count, np.bool_)
        left[indexes] = shard.earlier
        yield shard, left


def emit_keys(
    runner: Runner,
    stage: str,
    shards: Sequence[Shard],
    rows: Sequence[int],
    removals: Sequence[Removal],
    keys: Keys,
    *settings: Any,
    most_rows: int = MOST_ROWS,
) -> tuple[list[Done], list[KeyRange]]:
    """The first half of a round, given how many rows each shard may write: the sorted keys, and ranges of them."""
    limit = task_size(sum(rows), least=LEAST_ROWS, most=most_rows)
    emitted = runner.map(stage, _emit, [(block, removals, keys, settings) for block in blocks_of(shards, rows, limit)])
    return emitted, hash_ranges(emitted, limit)


def keep_lowest(runner: Runner, stage: str, emitted: list[Done], ranges: list[KeyRange], count: int) -> list[Done]:
    """The second half: the losers, when `count` items of each repeated key stay."""
    return runner.map(stage, _keep_lowest, [(emitted, keys, count) for keys in ranges])


def limit_urls(runner: Runner, shards: Sequence[Shard], recipe: Recipe) -> list[Removal]:
    removals: list[Removal] = []
    rows = [shard.survivor_count for shard in shards]
    for reason, column in (("one_per_url", "url"), ("max_per_domain", "domain")):
        if count := int(getattr(recipe.url_dedup, reason)):
            keys = emit_keys(runner, "urls", shards, rows, removals, _url_keys, recipe.seed, column)
            removals = [*removals, Removal("url_dedup", reason, keep_lowest(runner, "urls", *keys, count))]
    return removals


def find_copies(runner: Runner, shards: Sequence[Shard], removals: Sequence[Removal], seed: int) -> Removal:
    rows = [shard.survivor_count for shard in shards]
    keys = emit_keys(runner, "copies", shards, rows, removals, _text_keys, seed)
    return Removal("near_dedup", "exact_copy", keep_lowest(runner, "copies", *keys, 1))


def find_repeated_lines(
    runner: Runner, shards: Sequence[Shard], removals: Sequence[Removal], recipe: Recipe
) -> list[Done]:
    """Rows of (serial, whether it stays) for repeated lines. An index counts the lines of a shard's remaining pages."""
    rows, settings = [shard.line_count for shard in shards], recipe.line_dedup
    keys = emit_keys(runner, "lines", shards, rows, removals, _line_keys, recipe.seed, settings.ignore_case)
    return keep_lowest(runner, "lines", *keys, int(settings.keep == "one"))


def _page_rows(shard: Shard, indexes: Ints, keys: Hashes, seed: int) -> Sequence[Hashes]:
    return keys, ranks_of(shard, seed)[indexes], shard.serials(indexes), shard.survivors()["id"].to_numpy()[indexes]


def _url_keys(shard: Shard, left: Mask, seed: int, column: str) -> Sequence[Hashes]:
    values = shard.survivors()[column].to_pylist()
    names = Texts.of(map(canonical, values) if column == "url" else values)
    indexes = np.flatnonzero(left & (names.sizes > 0))
    keys = names.take(indexes).hashes()
    if column == "url":  # A URL alone proves nothing: placeholders, chapters and changing pages all share theirs.
        keys = mix(keys) + shard.survivors()["text_hash"].to_numpy()[indexes]
    return _page_rows(shard, indexes, keys, seed)


def _text_keys(shard: Shard, left: Mask, seed: int) -> Sequence[Hashes]:
    return _page_rows(shard, np.flatnonzero(left), shard.survivors()["text_hash"].to_numpy()[left], seed)


def _line_keys(shard: Shard, left: Mask, seed: int, ignore_case: bool) -> Sequence[Hashes]:
    keys, sizes, counts = [np.empty(0, np.uint64)], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for batch in shard.texts().take(left).batches():
        lines, offsets = batch.lines()
        lines = lines.strip()
        keys.append(hash_lines(lines, ignore_case=ignore_case))
        sizes.append(lines.sizes)
        counts.append(np.diff(offsets))
    indexes = np.flatnonzero(np.concatenate(sizes))
    # Lines share their page's rank, so one page keeps all the lines that it has in common with another.
    ranks = np.repeat(longest_first(shard.texts().sizes, ranks_of(shard, seed))[left], np.concatenate(counts))
    return spread_losers(np.concatenate(keys)[indexes], ranks[indexes], shard.serials(indexes))


def spread_losers(keys: Hashes, ranks: Hashes, serials: Hashes) -> Sequence[Hashes]:
    """Give a line's third and later copies keys of their own, so that a very common line cannot fill one task."""
    rows, places = repeated(keys, ranks, serials)
    lost = rows[places >= 2]
    keys[lost], ranks[lost] = seeded(serials[lost], 0), LOST
    return keys, ranks, serials


def _emit(
    folder: Path, shards: Sequence[Shard], removals: Sequence[Removal], keys: Keys, settings: tuple[Any, ...]
) -> dict[str, int]:
    parts = [keys(shard, left, *settings) for shard, left in remaining(shards, removals)]
    return write_rows(folder, [np.concatenate(column) for column in zip(*parts, strict=True)])


def _keep_lowest(folder: Path, emitted: Sequence[Done], key_range: KeyRange, count: int) -> dict[str, int]:
    keys, ranks, serials, *ids = read_rows(emitted, key_range)
    rows, places = repeated(keys, ranks, serials)
    if not ids:
        spread = serials[ranks == LOST]
        return write_rows(folder, [np.append(serials[rows], spread), np.pad(places < count, (0, len(spread)))])
    lost = np.flatnonzero(places >= count)
    winners, same = rows[lost - places[lost]], np.ones(len(lost)).view(np.uint64)
    return write_losers(folder, [serials[rows[lost]], serials[winners], ranks[winners], ids[0][winners], same])

"""The filter stage: one task reads one input, sifts it batch by batch, and writes its shards and its sample."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.atomic import one_of
from cs336_data.core.errors import DamagedInput, GarbledInput
from cs336_data.core.kernels import mix
from cs336_data.engine.tasks import Crashed, Done, Runner
from cs336_data.formats import Page, ReadOptions, Source, read_pages
from cs336_data.formats.sources import COMMON_CRAWL, MAX_CONNECTIONS
from cs336_data.pipeline.batches import Batch, batches_of
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.sample import Sampler
from cs336_data.pipeline.shards import Shard, append_raw_texts, write_table
from cs336_data.steps.base import Filter
from cs336_data.text import NEWLINE, Texts

# A shard ends at whichever comes first, so that a later task can hold one in memory whatever the input's size.
SHARD_BYTES, SHARD_LINES, SHARD_PAGES = 64 << 20, 2_000_000, 200_000


@dataclass(frozen=True)
class Filtered:
    shards: list[Shard]
    sources: list[Source]
    """The input of each shard."""
    damaged: list[dict[str, Any]]
    complete: bool
    """False if an input crashed its worker, which a later run should try again."""


def filter_inputs(runner: Runner, sources: Sequence[Source], recipe: Recipe) -> Filtered:
    settings = recipe.input, recipe.filters(), recipe.output.sample_pages
    outcomes = runner.attempt("filter", _filter_input, [(source, *settings) for source in sources])
    shards: list[Shard] = []
    owners, damaged = [], []
    for source, outcome in zip(sources, outcomes, strict=True):
        if isinstance(outcome, Crashed):
            damaged.append({"file": source.location, "cause": f"left out: {outcome.cause}"})
            continue
        if damage := outcome.result["damage"]:
            damaged.append({"file": source.location, "cause": damage.removeprefix(source.location).lstrip(":, ")})
        owners += [source] * len(outcome.result["shards"])
        shards += shards_of(outcome, len(shards))
    return Filtered(shards, owners, damaged, all(isinstance(outcome, Done) for outcome in outcomes))


def shards_of(done: Done, first_number: int, *, earlier: bool = False) -> list[Shard]:
    return [
        Shard(first_number + part, done.folder, part, *sizes, earlier=earlier)  # type: ignore[misc]
        for part, sizes in enumerate(done.result["shards"])
    ]


class ShardWriter:
    """Appends batches to the current shard of a task's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.finished: list[tuple[int, int, int]] = []
        self._start()

    def _start(self) -> None:
        self._pages: list[pa.RecordBatch] = []
        self._survivors: list[pa.RecordBatch] = []
        self._page_count = self._line_count = self._text_bytes = self._table_bytes = 0

    def add(self, pages: pa.RecordBatch, survivors: pa.RecordBatch, texts: Texts, raw: Texts | None = None) -> None:
        if raw is not None:
            append_raw_texts(self.folder / f"{len(self.finished)}.raw", raw, texts)
        packed = texts.pack()
        with (self.folder / f"{len(self.finished)}.text").open("ab") as file:
            file.write(packed.data.data)
        self._pages.append(pages)
        self._survivors.append(survivors.append_column("size", pa.array(texts.sizes)))
        self._page_count += pages.num_rows
        self._line_count += int(texts.count(NEWLINE).sum()) + len(texts)
        self._text_bytes += len(packed.data)
        self._table_bytes += survivors.get_total_buffer_size()
        if (
            self._text_bytes + self._table_bytes >= SHARD_BYTES
            or self._line_count >= SHARD_LINES
            or self._page_count >= SHARD_PAGES
        ):
            self.flush()

    def flush(self) -> None:
        if self._pages:
            survivors = pa.Table.from_batches(self._survivors).combine_chunks()
            write_table(
                self.folder / f"{len(self.finished)}.pages", pa.Table.from_batches(self._pages).combine_chunks()
            )
            write_table(self.folder / f"{len(self.finished)}.survivors", survivors)
            self.finished.append((survivors.num_rows, self._line_count, self._text_bytes))
            self._start()


def _filter_input(
    folder: Path, source: Source, options: ReadOptions, filters: Mapping[str, Filter], sample_pages: int
) -> dict[str, Any]:
    writer, sampler, damage = ShardWriter(folder), Sampler(sample_pages), list[DamagedInput]()
    for pages in batches_of(_until_damage(_read_in_turn(source, options, folder.parent), damage)):
        batch = Batch(pages)
        sifted = batch.sift(filters)
        kept = sifted.verdicts.kept
        ids = mix(batch.records.astype(np.uint64) + np.uint64(source.fingerprint))
        text_hashes = np.zeros(len(pages), np.uint64)
        text_hashes[kept] = sifted.texts.hashes()
        identity = {"id": ids, **batch.identity(), "text_hash": pa.array(text_hashes, mask=~kept)}
        rows = pa.record_batch(identity | sifted.verdicts.columns() | sifted.measurements)
        metadata = pa.array([page.metadata for page in pages], pa.large_string())
        survivors = rows.select(["id", "hash", "url", "domain", "text_hash"]).append_column("metadata", metadata)
        writer.add(rows, survivors.take(np.flatnonzero(kept)), sifted.texts, batch.texts.take(kept))
        sampler.offer(batch, ids, sifted.verdicts)
    writer.flush()
    if damage and isinstance(damage[0], GarbledInput):
        return {"shards": [], "damage": f"{damage[0]}. All of it is left out"}
    sampler.write(folder / "sample.parquet", filters)
    return {"shards": writer.finished, "damage": "".join(map(str, damage))}


def _read_in_turn(source: Source, options: ReadOptions, shared: Path) -> Iterator[Page]:
    """Locks in the stage's folder count the connections of all workers, under any executor."""
    limited = source.location.startswith(COMMON_CRAWL)
    with one_of(MAX_CONNECTIONS, shared / "connection") if limited else nullcontext():
        yield from read_pages(source.location, options)


def _until_damage(pages: Iterable[Page], damage: list[DamagedInput]) -> Iterator[Page]:
    try:
        yield from pages
    except DamagedInput as error:
        damage.append(error)

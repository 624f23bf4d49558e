"""The filter stage: one task reads one input, runs the page steps batch by batch, and writes its shards and sample."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.errors import DamagedInput, GarbledInput
from cs336_data.core.kernels import Hashes, mix
from cs336_data.core.locks import one_of
from cs336_data.engine.fresh_process import runner_for
from cs336_data.engine.tasks import Crashed, Done, Runner
from cs336_data.formats import Page, ReadOptions, Source, read_pages
from cs336_data.formats.batches import batches_of, until_damage
from cs336_data.formats.sources import COMMON_CRAWL, MAX_CONNECTIONS
from cs336_data.pipeline.batches import Batch
from cs336_data.pipeline.layers import AS_READ
from cs336_data.pipeline.sample import SAMPLE_FILE, Sampler
from cs336_data.pipeline.shard_writer import ShardWriter, shards_of
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.shard import METADATA, RAW, TEXT, Shard
from cs336_data.steps.base.sieve import Verdicts, places_of
from cs336_data.text import Texts

STAGE = "filter"


@dataclass(frozen=True)
class Filtering:
    """All that the stage's results depend on."""

    options: ReadOptions
    steps: Mapping[str, PageStep]
    sample_pages: int
    annotate: bool


@dataclass(frozen=True)
class Filtered:
    shards: list[Shard]
    tasks: dict[int, Done]
    """Of each input that had pages, by the number of its first shard."""
    damaged: list[dict[str, Any]]
    complete: bool
    """False if an input crashed its worker, which a later run should try again."""


def filter_inputs(runner: Runner, sources: Sequence[Source], filtering: Filtering) -> Filtered:
    with runner_for(runner, needs_torch=any(step.uses_torch for step in filtering.steps.values())) as chosen:
        outcomes = chosen.attempt(STAGE, _filter_input, [(source, filtering) for source in sources])
    filtered = Filtered([], {}, [], all(isinstance(outcome, Done) for outcome in outcomes))
    for source, outcome in zip(sources, outcomes, strict=True):
        if isinstance(outcome, Crashed):
            filtered.damaged.append({"file": source.location, "cause": f"left out: {outcome.cause}"})
            continue
        if damage := outcome.result["damage"].removeprefix(source.location).lstrip(":, "):
            filtered.damaged.append({"file": source.location, "cause": damage})
        if shards := shards_of(outcome, len(filtered.shards), source.location):
            filtered.tasks[shards[0].number] = outcome
            filtered.shards.extend(shards)
    return filtered


def _filter_input(folder: Path, source: Source, filtering: Filtering) -> dict[str, Any]:
    writer, sampler, damage = ShardWriter(folder), Sampler(filtering.sample_pages), list[DamagedInput]()
    for pages in batches_of(until_damage(_read_in_turn(source, filtering.options, folder.parent), damage)):
        batch = Batch(pages)
        ids = mix(batch.records.astype(np.uint64) + np.uint64(source.fingerprint))
        sampler.offer(batch, ids, _add_batch(writer, batch, ids, filtering))
    if damage and isinstance(damage[0], GarbledInput):
        return {"sizes": [], "damage": f"{damage[0]}. All of it is left out"}
    sample = sampler.write(folder / SAMPLE_FILE, filtering.steps)
    return writer.finish() | {"sample_schema": sample, "damage": "".join(map(str, damage))}


def _add_batch(writer: ShardWriter, batch: Batch, ids: Hashes, filtering: Filtering) -> Verdicts:
    sifted = batch.sift(filtering.steps, measure_all=filtering.annotate)
    kept = np.flatnonzero(sifted.verdicts.kept)
    texts, raw = sifted.texts.take(kept) if filtering.annotate else sifted.texts, batch.texts.take(kept)
    columns = {"id": ids, **batch.identity(), "text_hash": pa.array(texts.hashes()).take(places_of(kept, len(ids)))}
    columns |= sifted.verdicts.columns() | sifted.measurements
    changed = ~texts.equals(raw)
    stored = {TEXT: (kept, texts), RAW: (kept[changed], raw.take(changed))}
    if filtering.annotate:
        kept = np.flatnonzero(batch.texts.strip().sizes)
        columns["verdicts"], stored[AS_READ] = sifted.every_verdict(), (kept, batch.texts.take(kept))
    stored[METADATA] = kept, Texts.of(batch.metadata[kept])
    writer.add(columns, stored)
    return sifted.verdicts


def _read_in_turn(source: Source, options: ReadOptions, shared: Path) -> Iterator[Page]:
    """Locks in the stage's folder count the connections of all workers, under any executor."""
    limited = source.location.startswith(COMMON_CRAWL)
    with one_of(MAX_CONNECTIONS, shared / "connection") if limited else nullcontext():
        yield from read_pages(source.location, options)

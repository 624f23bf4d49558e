"""The filter stage: a task reads some inputs or a part of one, runs the page steps, and writes shards and a sample."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.errors import DamagedInput
from cs336_data.core.kernels import Hashes, Ints
from cs336_data.core.locks import one_of
from cs336_data.engine.fresh_process import runner_for
from cs336_data.engine.tasks import Crashed, Done, Runner
from cs336_data.formats import Page, ReadOptions, Source
from cs336_data.formats.batches import Stretch, batches_of
from cs336_data.formats.pages import Damage
from cs336_data.formats.parts import Part
from cs336_data.formats.reading import read_part
from cs336_data.formats.sources import COMMON_CRAWL, MAX_CONNECTIONS
from cs336_data.pipeline.batches import Batch
from cs336_data.pipeline.layers import AS_READ
from cs336_data.pipeline.sample import SAMPLE_FILE, Sampler
from cs336_data.pipeline.shard_writer import ShardWriter, shards_of
from cs336_data.pipeline.splitting import Group, Outcomes, ids_of, in_parts, renumbered, with_numbers
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.shard import INPUT_NUMBER, METADATA, RAW, TEXT, Shard
from cs336_data.steps.base.sieve import Sifted, places_of
from cs336_data.text import Texts

STAGE = "filter"
REUSED_BYTES = 31 << 20
"""Once glibc has freed a block this large it keeps smaller ones, and a batch need not fault in fresh memory."""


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
    """Of each group or part that had pages, by the number of its first shard."""
    damaged: list[dict[str, Any]]
    complete: bool
    """False if an input crashed its worker, which a later run should try again."""


def filter_inputs(runner: Runner, sources: Sequence[Source], filtering: Filtering) -> Filtered:
    with runner_for(runner, needs_torch=any(step.uses_torch for step in filtering.steps.values())) as chosen:
        outcomes = in_parts(
            runner, sources, lambda parts: chosen.attempt(STAGE, _filter_input, [(*each, filtering) for each in parts])
        )
    damaged, parts = [], list[tuple[Group, Done, int]]()
    for group, attempts in outcomes.items():
        for number, source in enumerate(group):
            usable, cause = _usable(attempts, number)
            if cause:
                damaged.append({"file": source.location, "cause": cause})
        firsts = accumulate((done.result["pages"] for done in usable), initial=0)
        parts += [(group, done, first) for done, first in zip(usable, firsts, strict=False)]
    numbers = renumbered(runner, [(group, done, first) for group, done, first in parts if first])
    filtered = Filtered([], {}, damaged, all(isinstance(each, Done) for each in chain(*outcomes.values())))
    for group, done, first in parts:
        if shards := shards_of(done, len(filtered.shards), tuple(source.location for source in group)):
            filtered.tasks[shards[0].number] = numbers.get(done.folder, done)
            filtered.shards.extend(with_numbers(shard, numbers[done.folder]) if first else shard for shard in shards)
    return filtered


def _usable(parts: Outcomes, number: int) -> tuple[list[Done], str]:
    """Those of a group's parts whose pages count, and what is wrong with one of its inputs."""
    damage, usable = Damage(""), []
    for part in parts:
        if isinstance(part, Crashed):  # Without its pages, the later ones have no numbers.
            return [], f"left out: {part.cause}"
        damage.extend(Damage(**part.result["damage"][number]))
        usable.append(part)
        if damage.last:
            break
    return ([], f"{damage.describe()}. All of it is left out") if damage.garbled else (usable, damage.describe())


def _filter_input(folder: Path, group: Group, part: Part | None, filtering: Filtering) -> dict[str, Any]:
    bytes(REUSED_BYTES)  # Allocated only to be freed.
    writer, sampler, count = ShardWriter(folder), Sampler(filtering.sample_pages), 0
    damages, origins = [Damage(source.location) for source in group], deque[int]()

    def read() -> Iterator[Page | Stretch]:
        for number, damage in enumerate(damages):
            for each in _read_in_turn(part, filtering.options, damage, folder.parent):
                origins.extend([number] * (len(each) if isinstance(each, Stretch) else 1))
                yield each

    for pages in batches_of(read()):
        batch, count = Batch(pages), count + len(pages)
        inputs = np.array([origins.popleft() for _ in range(len(pages))])
        ids = ids_of(batch.records, group, inputs)
        sampler.offer(batch, ids, *_add_batch(writer, batch, ids, inputs, filtering))
    sample = sampler.write(folder / SAMPLE_FILE, filtering.steps)
    return writer.finish() | {"sample_schema": sample, "pages": count, "damage": list(map(asdict, damages))}


def _add_batch(
    writer: ShardWriter, batch: Batch, ids: Hashes, inputs: Ints, filtering: Filtering
) -> tuple[Sifted, Texts]:
    """Returns what the steps made of the batch, and the final text of the pages that they kept."""
    sifted = batch.sift(filtering.steps, measure_all=filtering.annotate)
    kept = np.flatnonzero(sifted.verdicts.kept)
    texts, raw = sifted.texts.take(kept) if filtering.annotate else sifted.texts, batch.texts.take(kept)
    columns = {"id": ids, **batch.identity(), "text_hash": pa.array(texts.hashes()).take(places_of(kept, len(ids)))}
    columns |= {INPUT_NUMBER: inputs.astype(np.int32)} | sifted.verdicts.columns() | sifted.measurements
    changed = ~texts.equals(raw)
    stored = {TEXT: (kept, texts), RAW: (kept[changed], raw.take(changed))}
    if filtering.annotate:
        kept = np.flatnonzero(batch.texts.strip().sizes)
        columns["verdicts"], stored[AS_READ] = sifted.every_verdict(), (kept, batch.texts.take(kept))
    stored[METADATA] = kept, Texts.of(batch.metadata[kept])
    writer.add(columns, stored)
    return sifted, texts


def _read_in_turn(part: Part | None, options: ReadOptions, damage: Damage, shared: Path) -> Iterator[Page | Stretch]:
    """Locks in the stage's folder count the connections of all workers, under any executor."""
    limited = damage.location.startswith(COMMON_CRAWL)
    with one_of(MAX_CONNECTIONS, shared / "connection") if limited else nullcontext(), suppress(DamagedInput):
        yield from read_part(part, options, damage)

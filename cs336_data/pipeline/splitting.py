"""One large input as several filter tasks, with the ids and record numbers that one task would have given.

A part cannot know how many pages come before it. So it counts its own from 0, and a small second task adds a layer with
the true numbers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cs336_data.core.kernels import Hashes, Ints, mix
from cs336_data.core.places import is_url
from cs336_data.engine.tasks import Crashed, Done, Runner
from cs336_data.formats import Source
from cs336_data.formats.parts import START, Cut, Part
from cs336_data.formats.reading import find_cuts
from cs336_data.pipeline.sample import SAMPLE_FILE, write_sample
from cs336_data.steps.base.shard import ROW, Layer, Shard

STAGE = "split"
PART_BYTES = 64 << 20
"""As stored. A file of under twice this, such as a WET file of Common Crawl, stays whole."""

Parts = list[Part | None]
"""Of one input. None is all of it."""
Outcomes = list[Done | Crashed]


def ids_of(records: Ints, source: Source) -> Hashes:
    return mix(records.astype(np.uint64) + np.uint64(source.fingerprint))


def in_parts(
    runner: Runner, sources: Sequence[Source], read: Callable[[list[tuple[Source, Part | None]]], Outcomes]
) -> dict[Source, Outcomes]:
    """What `read` makes of each input's parts. Where a cut proves false, the parts beside it are read again as one."""
    large = [source for source in sources if source.size >= 2 * PART_BYTES and not is_url(source.location)]
    plans = runner.attempt(STAGE, _plan, [(source, source.size // PART_BYTES) for source in large]) if large else []
    parts: dict[Source, Parts] = {source: [None] for source in sources}
    for source, plan in zip(large, plans, strict=True):
        if isinstance(plan, Done):
            parts[source] = _parts(plan.result["kind"], [Cut(*cut) for cut in plan.result["cuts"]])
    outcomes: dict[tuple[Source, Part | None], Done | Crashed] = {}
    while unread := [(source, part) for source in sources for part in parts[source] if (source, part) not in outcomes]:
        outcomes.update(zip(unread, read(unread), strict=True))
        for source in large:
            if divided := [part for part in parts[source] if part]:
                parts[source] = _parts(divided[0].kind, _true_cuts({part: outcomes[source, part] for part in divided}))
    return {source: [outcomes[source, part] for part in parts[source]] for source in sources}


def _plan(_folder: Path, source: Source, count: int) -> dict[str, Any]:
    kind, cuts = find_cuts(source.location, count)
    return {"kind": kind, "cuts": cuts}


def _parts(kind: str, cuts: list[Cut]) -> Parts:
    return [Part(kind, start or START, end) for start, end in pairwise([None, *cuts, None])] if cuts else [None]


def _true_cuts(outcomes: Mapping[Part, Done | Crashed]) -> list[Cut]:
    false = set[Cut | None]()
    for part, outcome in outcomes.items():
        if isinstance(outcome, Crashed):
            continue
        if not outcome.result["pages"]:  # Only the whole file can tell whether that is a fault.
            false |= {part.start, part.end}
        elif outcome.result["damage"]["overran"] or outcome.result["damage"]["end_lost"]:
            false.add(part.end)
    return [part.end for part in outcomes if part.end and part.end not in false]


def renumbered(runner: Runner, later_parts: Sequence[tuple[Source, Done, int]]) -> dict[Path, Done]:
    """Takes each part with the number of its first page. Gives, by the part's folder, the task that has its sample."""
    arguments = [(source, part, first, len(part.result["sizes"])) for source, part, first in later_parts]
    finished = runner.map(STAGE, _renumber, arguments) if arguments else []
    parts = [part for _, part, _ in later_parts]
    return {part.folder: Done(done.folder, part.result) for part, done in zip(parts, finished, strict=True)}


def with_numbers(shard: Shard, numbers: Done) -> Shard:
    return replace(shard, layers=(*shard.layers, Layer(numbers.folder, shard.layers[0].number)))


def _renumber(folder: Path, source: Source, part: Done, first: int, shards: int) -> None:
    def corrected(table: pa.Table) -> pa.Table:
        records = table["record"].to_numpy() + first
        for name, values in (("id", ids_of(records, source)), ("record", records)):
            table = table.set_column(table.column_names.index(name), name, pa.array(values))
        return table

    for number in range(shards):
        table = Layer(part.folder, number).table().select([ROW, "id", "record", "step"])
        Layer(folder, number).write_table(corrected(table))
    if (part.folder / SAMPLE_FILE).exists():
        write_sample(folder / SAMPLE_FILE, corrected(pq.read_table(part.folder / SAMPLE_FILE, partitioning=None)))

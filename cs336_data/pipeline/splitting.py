"""Inputs as filter tasks: a large one is read in parts, and many small ones in groups.

Pages get the ids and record numbers that one task for each input would have given them.
A part cannot know how many pages come before it. So it counts its own from 0, and a small second task adds a layer with
the true numbers.
"""

from collections import defaultdict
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
SMALL_BYTES, GROUP_BYTES, FILE_OVERHEAD = 256 << 10, 2 << 20, 4096
MANY_FILES = 100
"""Fewer small files than this stay apart, so that several workers can share them."""

Group = tuple[Source, ...]
"""The inputs of one task: consecutive small ones, or any one alone."""
Parts = list[Part | None]
"""Of one group. None is all of it."""
Outcomes = list[Done | Crashed]


def ids_of(records: Ints, group: Group, inputs: Ints | int = 0) -> Hashes:
    """`inputs` are the places of the pages' sources in the group."""
    return mix(records.astype(np.uint64) + np.array([source.fingerprint for source in group], np.uint64)[inputs])


def groups_of(sources: Sequence[Source]) -> list[Group]:
    """A file's own fingerprint says whether a group ends with it, so adding or editing a file redoes few others."""
    small = {source for source in sources if source.size <= SMALL_BYTES and not is_url(source.location)}
    if len(small) < MANY_FILES:
        return [(source,) for source in sources]
    ends = [
        place
        for place, (source, following) in enumerate(pairwise(sources), 1)
        if not {source, following} <= small or source.fingerprint % GROUP_BYTES < source.size + FILE_OVERHEAD
    ]
    return [tuple(sources[start:end]) for start, end in pairwise([0, *ends, len(sources)])]


def in_parts(
    runner: Runner, sources: Sequence[Source], read: Callable[[list[tuple[Group, Part | None]]], Outcomes]
) -> dict[Group, Outcomes]:
    """What `read` makes of each group's parts. Where a cut proves false, the parts beside it are read again as one.

    Where a file spoils its group, each file of the group is read again alone.
    """
    large = [source for source in sources if source.size >= 2 * PART_BYTES and not is_url(source.location)]
    plans = runner.attempt(STAGE, _plan, [(source, source.size // PART_BYTES) for source in large]) if large else []
    groups, parts = groups_of(sources), defaultdict[Group, Parts](lambda: [None])
    for source, plan in zip(large, plans, strict=True):
        if isinstance(plan, Done):
            parts[(source,)] = _parts(plan.result["kind"], [Cut(*cut) for cut in plan.result["cuts"]])
    outcomes: dict[tuple[Group, Part | None], Done | Crashed] = {}
    while unread := [(group, part) for group in groups for part in parts[group] if (group, part) not in outcomes]:
        outcomes.update(zip(unread, read(unread), strict=True))
        for group in groups:
            if divided := [part for part in parts[group] if part]:
                parts[group] = _parts(divided[0].kind, _true_cuts({part: outcomes[group, part] for part in divided}))
        spoilt = {group for group in groups if len(group) > 1 and _is_spoilt(outcomes[group, None])}
        groups = [each for group in groups for each in (zip(group) if group in spoilt else [group])]
    return {group: [outcomes[group, part] for part in parts[group]] for group in groups}


def _is_spoilt(outcome: Done | Crashed) -> bool:
    return isinstance(outcome, Crashed) or any(damage["garbled"] for damage in outcome.result["damage"])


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
        elif any(damage["overran"] or damage["end_lost"] for damage in outcome.result["damage"]):
            false.add(part.end)
    return [part.end for part in outcomes if part.end and part.end not in false]


def renumbered(runner: Runner, later_parts: Sequence[tuple[Group, Done, int]]) -> dict[Path, Done]:
    """Takes each part with the number of its first page. Gives, by the part's folder, the task that has its sample."""
    arguments = [(group, part, first, len(part.result["sizes"])) for group, part, first in later_parts]
    finished = runner.map(STAGE, _renumber, arguments) if arguments else []
    parts = [part for _, part, _ in later_parts]
    return {part.folder: Done(done.folder, part.result) for part, done in zip(parts, finished, strict=True)}


def with_numbers(shard: Shard, numbers: Done) -> Shard:
    return replace(shard, layers=(*shard.layers, Layer(numbers.folder, shard.layers[0].number)))


def _renumber(folder: Path, group: Group, part: Done, first: int, shards: int) -> None:
    def corrected(table: pa.Table) -> pa.Table:
        records = table["record"].to_numpy() + first
        for name, values in (("id", ids_of(records, group)), ("record", records)):
            table = table.set_column(table.column_names.index(name), name, pa.array(values))
        return table

    for number in range(shards):
        table = Layer(part.folder, number).table().select([ROW, "id", "record", "step"])
        Layer(folder, number).write_table(corrected(table))
    if (part.folder / SAMPLE_FILE).exists():
        write_sample(folder / SAMPLE_FILE, corrected(pq.read_table(part.folder / SAMPLE_FILE, partitioning=None)))

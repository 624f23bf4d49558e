"""Sort the inputs into the sources that `input_shares` names, and find the scale that gives each its share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cs336_data.core.errors import UsageError
from cs336_data.engine.tasks import Done
from cs336_data.selection.examples import load_arrays, save_arrays
from cs336_data.selection.settings import SHARES_SLACK
from cs336_data.selection.shares import Growth, Mix
from cs336_data.steps.base.corpus import Corpus
from cs336_data.steps.base.shard import Shard, locations_of
from cs336_data.steps.select.allocate import Allocation, Block, rounding_of
from cs336_data.steps.select.sample import examples_of
from cs336_data.steps.select.weigh import inputs_named

OTHERS = "(the other inputs)"


def sources_of(asked: Mapping[str, float], shards: Sequence[Shard]) -> tuple[dict[str, str], dict[str, float]]:
    """The source of each input, and the share of each source. Inputs that no key names get what the keys leave."""
    locations, sources = locations_of(shards), dict[str, str]()
    for pattern in asked:
        for location in inputs_named(pattern, locations, "input_shares"):
            if sources.setdefault(location, pattern) != pattern:
                raise UsageError(f"select.input_shares: {sources[location]} and {pattern} both name {location}")
    others, total = [location for location in locations if location not in sources], sum(asked.values())
    if others and total > 1 - 1e-9:
        raise UsageError(f"select.input_shares leaves no share for {others[0]}. To leave it out, give it a share of 0")
    if others:
        return sources | dict.fromkeys(others, OTHERS), {**asked, OTHERS: 1 - total}
    if total < 1 - SHARES_SLACK:
        raise UsageError(f"select.input_shares names every input, but the shares add up to {total:g}, not 1")
    return sources, {pattern: round(share / total, 12) for pattern, share in asked.items()}


def mixed(
    corpus: Corpus, blocks: Sequence[Block], allocation: Allocation, sources: Mapping[str, str], mix: Mix
) -> tuple[Allocation, list[dict[str, Any]]]:
    """The allocation with a scale for each input, and the summary's row for each source."""
    allocation, names = replace(allocation, plan=replace(allocation.plan, most=mix.most)), list(mix.shares)
    tasks = [
        (shards, {each: names.index(sources[each]) for each in locations_of(shards)}, weighed, allocation)
        for shards, _, weighed in blocks
    ]
    growths = dict.fromkeys(names, Growth.joined([]))
    for done in corpus.tasks(_grow, tasks):
        for number in done.result["sources"]:
            part = Growth(*load_arrays(done.folder, f"notches{number}", f"tokens{number}"))
            growths[names[number]] = Growth.joined([growths[names[number]], part])
    scales, rows = mix.solve(growths)
    return replace(allocation, scales={location: scales[name] for location, name in sources.items()}), rows


def _grow(
    folder: Path, shards: Sequence[Shard], sources: Mapping[str, int], weighed: Done, allocation: Allocation
) -> dict[str, list[int]]:
    parts, plan = dict[int, list[Growth]](), allocation.plan
    for shard in shards:
        examples, (cells,) = examples_of(shard, allocation.seed), load_arrays(weighed.folder, f"{shard.number}")
        columns, owners = (plan.weights(cells), rounding_of(examples), examples.lengths), shard.by_source(sources, 0)
        for source in sorted(set(owners.tolist())):
            weights, rounding, lengths = (column[owners == source] for column in columns)
            parts.setdefault(source, []).append(Growth.of(weights, rounding, lengths, plan.most))
    for source, growths in parts.items():
        growth = Growth.joined(growths)
        save_arrays(folder, **{f"notches{source}": growth.notches, f"tokens{source}": growth.tokens})
    return {"sources": list(parts)}

"""The end of selection: from each page's weight to its copies, and their place in train.bin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cs336_data.core.kernels import Floats, Hashes, Ints, seeded
from cs336_data.engine.tasks import Done
from cs336_data.selection.copies import Plan, scores_and_priors, uniform
from cs336_data.selection.curriculum import SCORER_OF, SHARES, Curriculum
from cs336_data.selection.examples import Examples, load_arrays, save_arrays
from cs336_data.steps.base.corpus import Corpus, Outcome
from cs336_data.steps.base.shard import Shard
from cs336_data.steps.select.sample import examples_of
from cs336_data.steps.select.score import Scores, total_score
from cs336_data.text import Texts

ROUNDING_SEED, PLACE_SEED = 3, 4  # They make more draws from a page's own.
Block = tuple[Sequence[Shard], Mapping[str, Scores], Done]
"""Some shards, their scores, and the task that weighed them."""


@dataclass(frozen=True)
class Allocation:
    plan: Plan
    curriculum: Curriculum | None
    sites_together: bool
    seed: int
    scales: Mapping[str, float] = field(default_factory=dict)
    """By input, in place of the plan's one scale."""

    def plan_for(self, shard: Shard) -> Plan:
        return replace(self.plan, scale=shard.by_source(self.scales, float(self.plan.scale)))

    def copies(self, shard: Shard, cells: Hashes, examples: Examples) -> Ints:
        """The expected copies, rounded up or down at random."""
        rounded = np.floor(self.plan_for(shard).expected(cells) + rounding_of(examples))
        return np.minimum(rounded.astype(np.int64), self.plan.most)


def rounding_of(examples: Examples) -> Floats:
    return uniform(seeded(examples.draws, ROUNDING_SEED))


class Totals(NamedTuple):
    """What an allocation would write."""

    by_copies: Ints
    """Pages, and their distinct tokens, for each number of copies."""
    by_score: Ints
    """Tokens written in each bin of scores."""
    by_order: Ints
    """Tokens written between each two quantiles of the curriculum's score."""


def binned(scores: Floats, tokens: Ints, edges: Sequence[float]) -> Ints:
    """Tokens in each bin of scores. The first and the last bin are open-ended."""
    return np.bincount(np.searchsorted(edges[1:-1], scores, "right"), tokens, len(edges) - 1).astype(np.int64)


def try_out(corpus: Corpus, blocks: Sequence[Block], allocation: Allocation, edges: Sequence[float]) -> Totals:
    finished = corpus.tasks(_total, [(*block, allocation, edges) for block in blocks])
    return Totals(
        *(np.sum([load_arrays(done.folder, name)[0].copy() for done in finished], 0) for name in Totals._fields)
    )


def allocate(corpus: Corpus, blocks: Sequence[Block], allocation: Allocation) -> Corpus:
    return corpus.apply_to_blocks(_choose, [(*block, allocation) for block in blocks])


def _total(
    folder: Path,
    shards: Sequence[Shard],
    parts: Mapping[str, Scores],
    weighed: Done,
    allocation: Allocation,
    edges: Sequence[float],
) -> None:
    sizes = (2, allocation.plan.most + 1), len(edges) - 1, len(SHARES) - 1
    by_copies, by_score, by_order = (np.zeros(size, np.int64) for size in sizes)
    for shard in shards:
        examples, (cells,) = examples_of(shard, allocation.seed), load_arrays(weighed.folder, f"{shard.number}")
        copies = allocation.copies(shard, cells, examples)
        np.add.at(by_copies.T, copies, np.stack([np.ones_like(copies), examples.lengths], 1))
        by_score += binned(scores_and_priors(cells)[0], copies * examples.lengths, edges)
        if curriculum := allocation.curriculum:
            ordered_by = parts[SCORER_OF[curriculum.name]].raw(shard.number)
            by_order += binned(ordered_by, copies * examples.lengths, curriculum.quantiles[::-1])[::-1]
    save_arrays(folder, by_copies=by_copies, by_score=by_score, by_order=by_order)


def _choose(shard: Shard, parts: Mapping[str, Scores], weighed: Done, allocation: Allocation) -> Outcome:
    examples, (cells,) = examples_of(shard, allocation.seed), load_arrays(weighed.folder, f"{shard.number}")
    plan, copies = allocation.plan_for(shard), allocation.copies(shard, cells, examples)
    expected, weightless = plan.expected(cells), scores_and_priors(cells)[1] * plan.scale == 0
    columns: dict[str, Any] = {"copies": copies}
    if parts:
        columns["score"] = total_score(parts, shard.number, examples.lengths)
    columns |= {name: part.raw(shard.number) for name, part in parts.items()} | {"weight": expected}
    if allocation.sites_together:
        domains = Texts.of(shard.column("domain"))
        sites = np.where(domains.sizes > 0, domains.hashes(), examples.draws)
        columns["position"] = uniform(seeded(sites, allocation.seed))
    if curriculum := allocation.curriculum:
        draws = uniform(seeded(examples.draws, PLACE_SEED))
        columns["position"] = curriculum.positions(columns[SCORER_OF[curriculum.name]], draws)
    return Outcome({"zero_weight": weightless, "tiers": expected == 0, "not_drawn": copies == 0}, columns)

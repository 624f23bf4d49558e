"""The select stage: how many copies of each document train.bin gets, and where."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.kernels import Floats, Ints
from cs336_data.engine.tasks import Done, Runner
from cs336_data.formats import Source
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.shards import blocks_of, read_table, task_size
from cs336_data.pipeline.sieve import Verdicts
from cs336_data.pipeline.stages.score import Scores, score, total_score
from cs336_data.pipeline.stages.target import Block, decontaminate, describe_quotes, prepare_target
from cs336_data.pipeline.stages.tokenize import Documents
from cs336_data.pipeline.stages.weigh import binned, choose, weigh
from cs336_data.selection.advice import warnings_for
from cs336_data.selection.copies import Plan, final_cap, plan_copies, quantiles, scores_and_priors
from cs336_data.selection.curriculum import SCORER_OF, Curriculum
from cs336_data.selection.examples import Examples, load_arrays

LEAST_TOKENS, MOST_TOKENS = 2 << 20, 64 << 20
BINS = 30


@dataclass(frozen=True)
class Chosen:
    """A shard's documents, with what selection made of them."""

    documents: Documents
    token_count: int
    """With all copies."""
    folder: Path | None = None

    def choices(self) -> pa.Table:
        """For every document: step, reason, copies, and any scores, which go into the ledger as they are.

        A `position` column in [0, 1), if there is one, replaces the seeded shuffle.
        """
        if self.folder:
            return read_table(self.folder / f"{self.documents.shard.number}.choices")
        return pa.table(Verdicts(self.documents.count).columns() | {"copies": np.ones(self.documents.count, np.int64)})


@dataclass(frozen=True)
class Selection:
    chosen: list[Chosen]
    steps: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def select(runner: Runner, documents: Sequence[Documents], recipe: Recipe, sources: Sequence[Source]) -> Selection:
    """Decontaminate, score, weigh, and solve for the budget. `sources` has the input of each shard."""
    settings, scorers = recipe.select, recipe.select.scorers_in_use()
    weighted = settings.input_weights or settings.host_weight != 1 or settings.harm_weight != 1
    if not (scorers or settings.target or settings.exclude or settings.budget or settings.sites_together or weighted):
        return Selection([Chosen(each, each.token_count) for each in documents])
    sizes = [each.token_count for each in documents]
    groups = blocks_of(documents, sizes, task_size(sum(sizes), least=LEAST_TOKENS, most=MOST_TOKENS))

    blocks, prepared, pool_tokens = [Block(group, None) for group in groups], None, sum(sizes)
    summary: dict[str, Any] = {}
    if settings.target or settings.exclude:
        prepared = prepare_target(runner, recipe, with_text=any(scorer.reads_text for scorer in scorers.values()))
        blocks = decontaminate(runner, groups, prepared)
        summary = {name: prepared.result[name] for name in ("target", "target_filters") if settings.target}
        summary["decontamination"] = describe_quotes(prepared, blocks)
        pool_tokens -= summary["decontamination"]["tokens_removed"]

    scores: list[dict[str, Scores]] = [{} for _ in blocks]
    held_out: dict[str, Scores] = {}
    aimed = prepared if settings.target else None
    if not (aimed and summary["target"]["tokens"] > summary["target"]["held_out_tokens"]):
        scorers, aimed = {name: scorer for name, scorer in scorers.items() if not scorer.needs_target}, None
    if scorers and pool_tokens:
        scores, held_out, models = score(runner, blocks, pool_tokens, aimed, scorers, recipe)
        summary |= {"models": models} if models else {}
    orderer = held_out.get(SCORER_OF.get(settings.curriculum, ""))
    curriculum = Curriculum(settings.curriculum, orderer.done.result["quantiles"]) if orderer else None
    weighed, cells, tokens = weigh(runner, blocks, scores, sources, prepared, recipe)
    pool_scores = scores_and_priors(cells)[0]
    edges = _edges(pool_scores, tokens) if held_out else [0.0, 1.0]

    def chosen_by(plan: Plan, curriculum: Curriculum | None) -> tuple[list[Done], Ints, Ints, Ints]:
        shared = prepared, plan, edges, settings.sites_together, curriculum, recipe.seed
        finished = runner.map(
            "select", choose, [(*each, *shared) for each in zip(blocks, scores, weighed, strict=True)]
        )
        names = "by_copies", "by_score", "by_order"
        totals = (sum(load_arrays(done.folder, name)[0] for done in finished) for name in names)
        return finished, *totals  # type: ignore[return-value]

    plan = plan_copies(cells, tokens, settings, scored=bool(held_out))
    finished, by_copies, by_score, by_order = chosen_by(plan, curriculum)
    budget = settings.budget or (pool_tokens if held_out and not settings.tiers else 0)
    cap = final_cap(by_copies[0], by_copies[1], budget, settings.max_views)
    if (capped := by_copies[0, cap + 1 :].any()) or curriculum:
        plan = replace(plan, most=cap) if capped else plan
        finished, by_copies, by_score, _ = chosen_by(plan, curriculum and curriculum.for_written(by_order))

    summary |= {"scorers": list(held_out), "copies": _describe_copies(by_copies, budget, settings.max_views)}
    if aimed and held_out:
        summary["scores"] = _describe_scores(edges, binned(pool_scores, tokens, edges), by_score, aimed, held_out)
    chosen = [
        Chosen(each, count, done.folder)
        for block, done in zip(blocks, finished, strict=True)
        for each, count in zip(block.documents, done.result["tokens"], strict=True)
    ]
    steps = ["decontaminate", "select"] if prepared else ["select"]
    return Selection(chosen, steps, summary, warnings_for(summary, settings))


def _edges(scores: Floats, tokens: Ints) -> list[float]:
    high, low = quantiles(scores, tokens, np.array([0.002, 0.99]))
    return np.linspace(low, max(high, low + 1e-6), BINS + 1).tolist()


def _describe_copies(by_copies: Ints, budget: int, max_views: float) -> dict[str, Any]:
    pages, tokens = by_copies
    numbers = np.flatnonzero(pages)
    written = int((numbers * tokens[numbers]).sum())
    return {
        "budget": budget or None,
        "pool_tokens": int(tokens.sum()),
        "written_tokens": written,
        "max_views": max_views,
        "most_views": int(numbers.max()) * budget / written if budget and written else None,
        "table": [{"copies": int(n), "pages": int(pages[n]), "tokens": int(tokens[n])} for n in numbers],
    }


def _describe_scores(
    edges: list[float], pool: Ints, selected: Ints, prepared: Done, held_out: Mapping[str, Scores]
) -> dict[str, list[float]]:
    lengths = Examples.load(prepared.folder / "held_out").lengths
    target = binned(total_score(held_out, "held_out", len(lengths)), lengths, edges)
    counts = {"pool": pool, "selected": selected, "target": target}
    return {"edges": edges} | {name: (each / max(each.sum(), 1)).round(5).tolist() for name, each in counts.items()}

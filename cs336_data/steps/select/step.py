"""Score the pages, weigh them, and solve for the budget."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cs336_data.core.kernels import Ints
from cs336_data.engine.tasks import Done
from cs336_data.selection.advice import warnings_for
from cs336_data.selection.copies import final_cap, plan_copies, quantiles, scores_and_priors
from cs336_data.selection.curriculum import SCORER_OF, Curriculum
from cs336_data.selection.examples import Examples
from cs336_data.selection.settings import SelectionSettings
from cs336_data.selection.shares import Mix
from cs336_data.steps.base.corpus import Corpus, CorpusStep
from cs336_data.steps.base.shard import Shard, blocks_of, task_size
from cs336_data.steps.base.step import Reason
from cs336_data.steps.base.tokens import tokenized
from cs336_data.steps.select.allocate import Allocation, Totals, allocate, binned, try_out
from cs336_data.steps.select.mix import mixed, sources_of
from cs336_data.steps.select.sample import draw_samples
from cs336_data.steps.select.score import Scored, score, total_score
from cs336_data.steps.select.target import prepare_target, target_urls
from cs336_data.steps.select.weigh import Priors, Weighed, weigh

LEAST_TOKENS, MOST_TOKENS = 2 << 20, 64 << 20
BINS = 30


class Select(SelectionSettings, CorpusStep):
    """Make the corpus resemble a target, and keep the target out of it."""

    name = "select"
    reasons = {
        "not_drawn": Reason("its score won it no copy within the token budget", ".scorers=[] .tokens="),
        "tiers": Reason("its score is in a tier that gets no copies", ".tiers=[]"),
        "zero_weight": Reason("selection gives it no weight"),
    }
    columns = {"score": "The sum of the scorers' scores, times their strengths.", "weight": "Its expected copies."}

    enabled: bool = True
    """Weigh the pages. The target and the exclusions are kept out either way."""

    @property
    def active(self) -> bool:
        weighted = (
            self.input_weights or self.input_shares or {self.host_weight, self.harm_weight, self.spam_weight} != {1}
        )
        asked = self.scorers_in_use() or self.target or self.exclude or self.budget or self.sites_together
        return self.enabled and bool(asked or weighted)

    def declaration(self) -> dict[str, Any]:
        scorers = {
            name: (inspect.getdoc(type(each)) or "").split("\n\n")[0] for name, each in self.scorers_in_use().items()
        }
        declared = super().declaration()
        declared["scorers"] = scorers
        if self.curriculum != "none":  # It would need its scorer.
            declared["reasons"]["not_drawn"]["undo"] += " .curriculum=none"
        if self.input_shares:
            declared["reasons"]["not_drawn"]["sentence"] = "it won no copy within its source's share of the tokens"
            declared["reasons"]["not_drawn"]["undo"] += " .input_shares={}"
        return declared

    def run(self, corpus: Corpus) -> Corpus:
        sources, shares = sources_of(self.input_shares, corpus.shards) if self.input_shares else ({}, {})
        corpus = tokenized(corpus)
        sizes = [shard.size.tokens for shard in corpus.shards]
        blocks = blocks_of(corpus.shards, sizes, task_size(sum(sizes), least=LEAST_TOKENS, most=MOST_TOKENS))
        with_text = any(scorer.reads_text for scorer in self.scorers_in_use().values())
        target = prepare_target(corpus, self.target, with_text=with_text) if self.target else None
        priors = Priors.of(self, corpus.shards, target_urls(target))

        fit_on = target if target and _has_text_to_fit_on(target) else None
        scored = self._score(corpus, blocks, fit_on)
        weighed = weigh(corpus, blocks, scored.blocks, priors, gumbel=self.gumbel)
        budget = self.budget or (corpus.token_count if scored.held_out and not self.tiers else 0)
        edges = _edges(weighed) if scored.held_out else [0.0, 1.0]

        parts = list(zip(blocks, scored.blocks, weighed.blocks, strict=True))
        allocation = self._allocation(scored, weighed, corpus.context.seed)
        if shares:
            pool = int(weighed.tokens[allocation.plan.weights(weighed.cells) > 0].sum())
            mix = Mix.of(shares, pool, self, scored=bool(scored.held_out))
            allocation, rows = mixed(corpus, parts, allocation, sources, mix)
            corpus = corpus.noting({"shares": rows})
        totals = try_out(corpus, parts, allocation, edges)
        if (corrected := self._corrected(allocation, totals, budget)) != allocation:
            totals = try_out(corpus, parts, corrected, edges)

        summary = {name: target.result[name] for name in ("target", "target_filters")} if target else {}
        summary |= {"models": scored.models} if scored.models else {}
        summary |= {"scorers": list(scored.held_out), "copies": self._describe_copies(totals.by_copies, budget)}
        if fit_on and scored.held_out:
            summary["scores"] = _describe_scores(edges, weighed, totals.by_score, fit_on, scored)
        return allocate(corpus, parts, corrected).noting(summary, warnings_for({**corpus.summary, **summary}, self))

    def _score(self, corpus: Corpus, blocks: Sequence[Sequence[Shard]], target: Done | None) -> Scored:
        scorers = {name: each for name, each in self.scorers_in_use().items() if target or not each.needs_target}
        if not (scorers and corpus.token_count):
            return Scored([{} for _ in blocks])
        with_text = any(scorer.reads_text for scorer in scorers.values())
        samples = draw_samples(corpus, blocks, target, self.sample_tokens, with_text=with_text)
        return score(corpus.runner, blocks, scorers, self.model, samples, self.budget / corpus.token_count or 1.0)

    def _allocation(self, scored: Scored, weighed: Weighed, seed: int) -> Allocation:
        orderer = scored.held_out.get(SCORER_OF.get(self.curriculum, ""))
        curriculum = Curriculum(self.curriculum, orderer.done.result["quantiles"]) if orderer else None
        plan = plan_copies(weighed.cells, weighed.tokens, self, scored=bool(scored.held_out))
        return Allocation(plan, curriculum, self.sites_together, seed)

    def _corrected(self, allocation: Allocation, totals: Totals, budget: int) -> Allocation:
        """The cap on copies and the curriculum's stages both depend on how the rounding fell."""
        cap = final_cap(totals.by_copies[0], totals.by_copies[1], budget, self.max_views)
        # A mix was solved with its rounding, and a lower cap would move its shares.
        too_many = totals.by_copies[0, cap + 1 :].any() and not self.input_shares
        plan = replace(allocation.plan, most=cap) if too_many else allocation.plan
        curriculum = allocation.curriculum and allocation.curriculum.for_written(totals.by_order)
        return replace(allocation, plan=plan, curriculum=curriculum)

    def _describe_copies(self, by_copies: Ints, budget: int) -> dict[str, Any]:
        pages, tokens = by_copies
        numbers = np.flatnonzero(pages)
        written = int((numbers * tokens[numbers]).sum())
        return {
            "budget": budget or None,
            "pool_tokens": int(tokens.sum()),
            "written_tokens": written,
            "max_views": self.max_views,
            "most_views": int(numbers.max()) * budget / written if budget and written else None,
            "table": [{"copies": int(n), "pages": int(pages[n]), "tokens": int(tokens[n])} for n in numbers],
        }


def _has_text_to_fit_on(target: Done) -> bool:
    return bool(target.result["target"]["tokens"] > target.result["target"]["held_out_tokens"])


def _edges(weighed: Weighed) -> list[float]:
    high, low = quantiles(scores_and_priors(weighed.cells)[0], weighed.tokens, np.array([0.002, 0.99]))
    return np.linspace(low, max(high, low + 1e-6), BINS + 1).tolist()


def _describe_scores(
    edges: list[float], weighed: Weighed, selected: Ints, target: Done, scored: Scored
) -> dict[str, list[float]]:
    lengths = Examples.load(target.folder / "held_out").lengths
    counts = {
        "pool": binned(scores_and_priors(weighed.cells)[0], weighed.tokens, edges),
        "selected": selected,
        "target": binned(total_score(scored.held_out, "held_out", lengths), lengths, edges),
    }
    return {"edges": edges} | {name: (each / max(each.sum(), 1)).round(5).tolist() for name, each in counts.items()}

"""Distribution matching: weights under which the whole corpus, not each page, has the target's token frequencies.

A page's gain is the mean, over its tokens and their pairs, of how much commoner each is in the target than in the
corpus as weighted so far. Those ratios are the model, so it applies to pages that the fit never saw. A name that one
page repeats forty times is not forty pieces of evidence, so counts within a page are damped, on both sides.

Each view of a page teaches less than the one before. So a page is viewed until its gain, less a cost for each view,
falls to a threshold, and the threshold is where the budget runs out. That makes selection sharp in a large pool and
gentle in a small one.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cs336_data.core.kernels import Floats, Ints
from cs336_data.core.settings import Share
from cs336_data.selection.examples import Examples, bigrams_of, damped, load_arrays, save_arrays
from cs336_data.selection.scorers.base import Evidence, Scorer, Strength, shrunk

BIGRAM_BITS = 18  # A table then fits in the CPU's cache.
TABLES = "unigrams", "bigrams"
# The target counts as at most this share of the sample. Otherwise a sampled page would decide the ratios of its own
# rare pairs, and gain less than its like outside the sample.
MOST_TARGET_SHARE = 1 / 32
LEAST_VIEWS = 0.02  # With fewer, the fit would rest on a handful of the sample's pages.
SOFTNESS = 0.1  # A page at the threshold gets this share of the mean views, and worse pages keep their order.
LEAST_RATE = 1e-4
CAUTION = 0.7  # Full steps zigzag, and take twice as many passes to settle.
Ratios = NDArray[np.float32]


class Matching(Scorer):
    """Weights under which the corpus as a whole has the target's token frequencies. The score is a log weight."""

    follows_budget = True

    strength: Strength = 1.0
    standardise: bool = False
    method: Literal["views", "em"] = "views"
    """`views` weighs a page's gain against the cost of repeating it, within the budget. `em` multiplies its weight by
    its gain at each step, whatever the budget."""
    view_cost: float = Field(default=0.013, gt=0, le=100)
    """The gain that earns a page one more view. A lower one repeats the best pages more, and keeps fewer."""
    steps: int = Field(default=6, ge=1, le=100)
    """Passes over the sample."""
    smoothing: float = Field(default=4.0, gt=0, le=1e6)
    """Added to a token's count in the target and to its expected count, so that rare tokens say little."""
    ceiling: float = Field(default=100.0, ge=1, le=1e6)
    """No page weighs more than this many times the mean."""
    bigrams: Share = 0.5
    """How much of the fit goes to pairs of tokens, and not single ones."""

    def fit(self, evidence: Evidence, folder: Path) -> None:
        sizes, lengths = (evidence.vocabulary_size, 1 << BIGRAM_BITS), evidence.pool.lengths
        pool, target = (self._features(each, sizes) for each in (evidence.pool, evidence.target))
        wanted = [each.counts(size) for each, size in zip(target, sizes, strict=False)]
        if self.method == "em":
            constants, ratios = self._fit_em(pool, wanted, lengths)
        else:
            constants, ratios = self._fit_views(pool, wanted, lengths, max(evidence.views, LEAST_VIEWS))
        save_arrays(folder, constants=constants, **dict(zip(TABLES, ratios, strict=False)))

    def score(self, examples: Examples, folder: Path) -> Floats:
        constants, *ratios = load_arrays(folder, "constants", *TABLES[: 2 if self.bigrams else 1])
        features, lengths = self._features(examples, [table.shape[-1] for table in ratios]), examples.lengths
        if self.method == "views":
            mean, threshold, unit = constants
            gains = shrunk(self._gains(features, ratios, lengths) - mean, lengths, self.prior_tokens)
            return np.log(self._weights(gains, threshold, unit))
        weights = np.ones(len(examples))
        for scale, *tables in zip(constants, *ratios, strict=True):
            weights = np.minimum(weights * self._gains(features, tables, lengths) * scale, self.ceiling)
        return np.log(weights)

    def _fit_views(
        self, pool: list[Examples], wanted: Sequence[Floats], lengths: Ints, mean_views: float
    ) -> tuple[Floats, Sequence[Ratios]]:
        """Move the tables toward the ratios that their own weights give, until the two agree.

        A table holds each ratio less 1, so a token that damping leaves out neither gains nor loses.
        """
        share = min(1, MOST_TARGET_SHARE * pool[0].lengths.sum() / wanted[0].sum())
        wanted = [counts * share for counts in wanted]
        tables: list[Ratios] = [np.zeros(len(counts), np.float32) for counts in wanted]
        gains: Floats = np.zeros(len(lengths))
        weights: Floats = np.ones(len(lengths))
        for _ in range(self.steps):
            moves, benefit = [], 0.0
            for part, features, counts, table in zip(self._parts, pool, wanted, tables, strict=False):
                ratios, expected = self._ratios(features, counts, weights)
                moves.append(ratios - 1 - table)
                counted = (weights * features.lengths).sum() / (weights * lengths).sum()
                benefit += part * counted * (expected * moves[-1] ** 2).sum() / counts.sum()
            change = self._gains(pool, moves, lengths)
            rate = CAUTION * self._rate(gains, change, benefit, lengths, mean_views)
            tables = [(table + rate * move).astype(np.float32) for table, move in zip(tables, moves, strict=True)]
            gains = gains + rate * change
            weights, constants = self._spend(gains, lengths, mean_views)
        return constants, tables

    def _rate(self, gains: Floats, change: Floats, benefit: float, lengths: Ints, mean_views: float) -> float:
        """How much of a move to make. The weights that it shifts work against it, so all of it would overshoot.

        This is where the two balance. Gains are linear in the tables, so finding it takes no pass over the tokens.
        """
        before = self._spend(gains, lengths, mean_views)[0]

        def too_small(log_rate: float) -> bool:
            after = self._spend(gains + math.exp(log_rate) * change, lengths, mean_views)[0]
            return bool(np.average((after - before) * change, weights=lengths) < (1 - math.exp(log_rate)) * benefit)

        return math.exp(_last_where(too_small, math.log(LEAST_RATE), 0, halvings=7))

    def _spend(self, gains: Floats, lengths: Ints, mean_views: float) -> tuple[Floats, Floats]:
        """The weights that use up the budget, and the constants of `_weights` that give them."""
        mean, total = np.average(gains, weights=lengths), lengths.sum()
        gains, unit = shrunk(gains - mean, lengths, self.prior_tokens), self.view_cost * mean_views
        threshold = _last_where(
            lambda at: (self._weights(gains, at, unit) * lengths).sum() > total, -unit, gains.max(), halvings=20
        )
        return self._weights(gains, threshold, unit), np.array([mean, threshold, unit])

    def _weights(self, gains: Floats, threshold: float, unit: float) -> Floats:
        """Views over their mean: a straight line above the threshold, which bends smoothly toward 0 below it."""
        half = (gains - threshold) / (2 * unit)
        far = np.abs(half) + np.sqrt(half**2 + SOFTNESS**2)
        return np.minimum(np.where(half > 0, far, SOFTNESS**2 / far), self.ceiling)

    def _fit_em(self, pool: list[Examples], wanted: Sequence[Floats], lengths: Ints) -> tuple[Floats, Sequence[Ratios]]:
        """EM for a mixture whose components are pages. It keeps each step's scale and ratios."""
        weights, scales, ratios = np.ones(len(lengths)), np.empty(self.steps), []
        for step in range(self.steps):
            ratios.append([self._ratios(*each, weights)[0] for each in zip(pool, wanted, strict=True)])
            weights = weights * self._gains(pool, ratios[-1], lengths)
            scales[step] = lengths.sum() / (weights * lengths).sum()
            weights = np.minimum(weights * scales[step], self.ceiling)
        return scales, [np.stack(tables) for tables in zip(*ratios, strict=True)]

    def _features(self, examples: Examples, sizes: Sequence[int]) -> list[Examples]:
        features = [examples, bigrams_of(examples, BIGRAM_BITS)] if self.bigrams else [examples]
        return features if self.method == "em" else list(map(damped, features, sizes))

    @property
    def _parts(self) -> tuple[float, float]:
        return 1 - self.bigrams, self.bigrams

    def _ratios(self, features: Examples, wanted: Floats, weights: Floats) -> tuple[Ratios, Floats]:
        """The target's counts over those that the weighted pool would have at its size, and the latter."""
        expected = features.counts(len(wanted), weights * (wanted.sum() / (weights * features.lengths).sum()))
        expected += self.smoothing
        return ((wanted + self.smoothing) / expected).astype(np.float32), expected

    def _gains(self, features: list[Examples], ratios: Sequence[Ratios], lengths: Ints) -> Floats:
        parts = zip(self._parts, features, ratios, strict=False)
        return sum(part * each.sums(table) for part, each, table in parts) / lengths


def _last_where(holds: Callable[[float], bool], low: float, high: float, *, halvings: int) -> float:
    for _ in range(halvings):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return (low + high) / 2

"""From scores to copies.

Scores and weights are rounded, so the pool is a bounded table of cells, each with its count of tokens. The budget is
solved on that table, exactly, however large the pool is and however it is split.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.kernels import Floats, Hashes, Ints
from cs336_data.selection.settings import MOST_COPIES, SelectionSettings

SCORE_BITS, PRIOR_BITS = 9, 5
# A soft weight is within e^±this, which keeps the arithmetic finite.
MOST_LOG_WEIGHT = 50


def _rounded(values: Floats, bits: int) -> NDArray[Any]:
    """As float32 with this many bits after the leading one."""
    cut = 23 - bits
    return (values.astype(np.float32).view(np.uint32) + (1 << cut - 1)) >> cut << cut


def cells_of(scores: Floats, priors: Floats) -> Hashes:
    """A cell is a score and a prior weight, which comes from a page's input, host, harm and spam."""
    return _rounded(scores, SCORE_BITS).astype(np.uint64) << np.uint64(32) | _rounded(priors, PRIOR_BITS)


def scores_and_priors(cells: Hashes) -> tuple[Floats, Floats]:
    scores, priors = (half.astype(np.uint32).view(np.float32).astype(np.float64) for half in (cells >> 32, cells))
    return scores, priors


def tally(cells: NDArray[Any], tokens: Ints) -> tuple[NDArray[Any], Ints]:
    distinct, which = np.unique(cells, return_inverse=True)
    return distinct, np.bincount(which, tokens, len(distinct)).astype(np.int64)


def uniform(draws: Hashes) -> Floats:
    """Strictly between 0 and 1."""
    return ((draws >> 12) + 0.5) / 2.0**52


@dataclass(frozen=True)
class Plan:
    """A page's expected copies are its weight times `scale`, and at most `most`."""

    scale: float | Floats
    most: int
    tiers: tuple[tuple[float, float], ...] = ()
    """The lowest score of each and its weight, best first. Without any, the weight is exp(score)."""

    def weights(self, cells: Hashes) -> Floats:
        scores, priors = scores_and_priors(cells)
        if self.tiers:
            return priors * np.select([scores >= low for low, _ in self.tiers], [weight for _, weight in self.tiers])
        return priors * np.exp(scores.clip(-MOST_LOG_WEIGHT, MOST_LOG_WEIGHT))

    def expected(self, cells: Hashes) -> Floats:
        return np.minimum(self.weights(cells) * self.scale, self.most)


def quantiles(values: Floats, tokens: Ints, shares: Floats) -> Floats:
    """The highest values down to which lie at least these shares of the tokens."""
    order = np.argsort(-values, kind="stable")
    places = np.searchsorted(np.cumsum(tokens[order]), shares * tokens.sum())
    return values[order][np.minimum(places, len(order) - 1)]


def plan_copies(cells: Hashes, tokens: Ints, settings: SelectionSettings, *, scored: bool) -> Plan:
    if settings.tiers and scored:
        return Plan(1.0, MOST_COPIES, tuple(_thresholds(scores_and_priors(cells)[0], tokens, settings.tiers)))
    weights = Plan(1.0, MOST_COPIES).weights(cells)
    weights, tokens = weights[weights > 0], tokens[weights > 0]
    if not len(weights) or not (scored or settings.budget):
        return Plan(1.0, MOST_COPIES)
    pool = int(tokens.sum())
    budget = settings.budget or pool
    size = settings.oversize * min(budget, pool)
    if not scored:  # Equal pages gain nothing from more copies, so the budget can only thin them out.
        return Plan(min(1.0, _scale_for(settings.oversize * budget, weights, tokens, MOST_COPIES)), MOST_COPIES)
    if budget >= pool * settings.max_views:
        return Plan(1 / weights.min(), 1)
    # A copy is seen budget / size times. The size grows a little, so that the cap is a whole number of copies.
    most = min(math.ceil(settings.max_views * size / budget), MOST_COPIES)
    return Plan(_scale_for(max(size, most * budget / settings.max_views), weights, tokens, most), most)


def _thresholds(scores: Floats, tokens: Ints, tiers: Sequence[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    """Pages that tie across a border between tiers get the mean weight of the stretch that they fill."""
    shares, weights = np.array([(0, 0), *tiers]).T
    borders, areas, total = np.cumsum(shares), np.cumsum(shares * weights), tokens.sum()
    for low, weight in zip(quantiles(scores, tokens, borders[1:]).tolist(), weights[1:].tolist(), strict=True):
        first, last = tokens[scores > low].sum() / total, tokens[scores >= low].sum() / total
        yield math.nextafter(low, math.inf), weight
        yield low, float(np.interp(last, borders, areas) - np.interp(first, borders, areas)) / (last - first)


def _scale_for(size: float, weights: Floats, tokens: Ints, most: int) -> float:
    low, high = size / (weights * tokens).sum(), most / weights.min()
    for _ in range(50):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if (np.minimum(weights * middle, most) * tokens).sum() < size else (low, middle)
    return float(high)


def final_cap(pages: Ints, tokens: Ints, budget: int, max_views: float) -> int:
    """The most copies allowed, given the pages and distinct tokens that have each number of them.

    Rounding must not take a page past `max_views`. And two pages must share the highest number: a page's copies are
    evenly spaced, so the other page then separates them.
    """
    copies = np.arange(len(pages))
    for cap in range(int(np.flatnonzero(pages).max(initial=0)), 1, -1):
        if pages[cap:].sum() >= 2 and cap * budget <= max_views * (np.minimum(copies, cap) * tokens).sum():
            return cap
    return 1

"""Give each source its share of the tokens.

As a source's scale grows, its pages gain copies one by one. A `Growth` records that as it really happens, with the
random rounding, so the shares hold for a few books as they do for a billion pages.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cs336_data.core.errors import UsageError
from cs336_data.core.kernels import Floats, Ints
from cs336_data.selection.copies import tally
from cs336_data.selection.settings import MOST_COPIES, SelectionSettings

NOTCHES = 4096  # Scales tried for each factor of e.
CLOSE, ACCEPTABLE = 0.002, 0.01
# Sizes to try for the mix, as multiples of the smallest. A larger one helps where pages are few and long.
ENLARGEMENTS = np.geomspace(1, 16, 2000)


@dataclass(frozen=True)
class Growth:
    """The tokens that a source gains at each notch of its scale, in order."""

    notches: Ints
    tokens: Ints

    @classmethod
    def of(cls, weights: Floats, rounding: Floats, lengths: Ints, most: int) -> "Growth":
        """For pages that get floor(weight x scale + rounding) copies, and at most `most`."""
        weights, rounding, lengths = weights[weights > 0], rounding[weights > 0], lengths[weights > 0]
        notches = (np.ceil(NOTCHES * np.log((copy - rounding) / weights)) for copy in range(1, most + 1))
        return cls.joined([cls(*tally(each.astype(np.int64), lengths)) for each in notches])

    @classmethod
    def joined(cls, parts: Sequence["Growth"]) -> Self:
        nothing = np.empty(0, np.int64)
        notches, tokens = [nothing, *(part.notches for part in parts)], [nothing, *(part.tokens for part in parts)]
        return cls(*tally(np.concatenate(notches), np.concatenate(tokens)))

    def nearest(self, wanted: Floats) -> tuple[Floats, Ints]:
        """The scales that come nearest to some numbers of tokens, and the tokens that they give."""
        written = np.append(0, np.cumsum(self.tokens))
        places = np.searchsorted((written[:-1] + written[1:]) / 2, wanted)
        return np.append(0, np.exp(self.notches / NOTCHES))[places], written[places]


@dataclass(frozen=True)
class Mix:
    shares: Mapping[str, float]
    budget: int
    size: float
    """The fewest tokens to write."""
    most: int
    """Copies of one page."""
    max_views: float

    @classmethod
    def of(cls, shares: Mapping[str, float], pool: int, settings: SelectionSettings, *, scored: bool) -> Self:
        budget = settings.budget or max(pool, 1)
        spare = settings.oversize * min(budget, pool) if scored else min(settings.oversize * budget, pool)
        # Below the budget, the trainer would repeat some pages of a source while others of it were left out.
        size = max(budget, spare)
        most = min(math.ceil(settings.max_views * size / budget), MOST_COPIES)
        return cls(shares, budget, max(size, most * budget / settings.max_views), most, settings.max_views)

    def solve(self, growths: Mapping[str, Growth]) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """Each source's scale, and its row of the summary."""
        pools = {name: int(growths[name].tokens.sum()) // self.most for name in self.shares}
        self._check_views(pools)
        nearest = [growths[name].nearest(share * self.size * ENLARGEMENTS) for name, share in self.shares.items()]
        scales, written = (np.array(each) for each in zip(*nearest, strict=True))
        totals = written.sum(0)
        errors = np.abs(written / np.maximum(totals, 1) - np.array([*self.shares.values()])[:, None])
        # Too few tokens would raise every page's views.
        worst = np.where(totals >= self.size * (1 - 1e-9), errors.max(0), np.inf)
        best = int(np.maximum(worst, CLOSE).argmin())
        if errors[:, best].max() > ACCEPTABLE:
            coarsest = max((name for name in pools if self.shares[name]), key=lambda name: growths[name].tokens.max())
            raise UsageError(
                f"select.input_shares: whole copies miss a share by {errors[:, best].max():.1%} of the tokens, because "
                f"{coarsest} has pages too long for so small a mix. Raise select.tokens or select.max_views, or "
                "split them"
            )
        rows = [
            {
                "input": name,
                "asked": share,
                "share": tokens / int(totals[best]),
                "pool_tokens": pools[name],
                "written_tokens": tokens,
                "copies": tokens / max(pools[name], 1),
                "views": tokens / max(pools[name], 1) * self.budget / int(totals[best]),
            }
            for (name, share), tokens in zip(self.shares.items(), written[:, best].tolist(), strict=True)
        ]
        return dict(zip(self.shares, scales[:, best].tolist(), strict=True)), rows

    def _check_views(self, pools: Mapping[str, int]) -> None:
        largest = {name: pools[name] * self.max_views / share for name, share in self.shares.items() if share}
        name = min(largest, key=largest.__getitem__)
        if not pools[name]:
            raise UsageError(f"select.input_shares: {name} has no page left to fill its share. Give it a share of 0")
        if largest[name] * (1 + 1e-9) < self.budget:
            raise UsageError(
                f"select.input_shares: {name} has {pools[name]:,} tokens, so {self.shares[name]:.1%} of "
                f"{self.budget:,} would repeat it {self.shares[name] * self.budget / pools[name]:,.1f} times, over "
                f"select.max_views={self.max_views:g}. Lower its share, raise that cap, or set "
                f"select.tokens={int(largest[name])} for the largest mix that has these shares"
            )

"""Orders of train.bin that follow a score, for a trainer that reads the file from its start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cs336_data.core.kernels import Floats, Ints
from cs336_data.text import offsets_of

SCORER_OF = {"easy_to_hard": "model_perplexity", "influence_stages": "self_influence"}
SHARES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Curriculum:
    name: str
    quantiles: Sequence[float]
    """The scores above which lie `SHARES` of the sample's tokens."""
    shares: Sequence[float] = tuple(SHARES)
    """The shares of train.bin that lie above them."""

    def for_written(self, tallied: Ints) -> Self:
        """From the tokens written between each quantile and the next: selection may have kept mostly one end."""
        return replace(self, shares=(offsets_of(tallied) / max(tallied.sum(), 1)).tolist())

    def positions(self, scores: Floats, draws: Floats) -> Floats:
        """Each page's place in [0, 1), from its score and a uniform draw."""
        above = np.interp(-scores, -np.array(self.quantiles), self.shares)
        # Pages of high influence have low scores. They are the first half, and each half is shuffled.
        places = above if self.name == "easy_to_hard" else ((above < 0.5) + draws) / 2
        return np.minimum(places, np.nextafter(1, 0))

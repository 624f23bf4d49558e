"""Orders of train.bin that follow a score, for a trainer that reads the file from its start."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cs336_data.kernels import Floats

SCORER_OF = {"easy_to_hard": "model_perplexity", "influence_stages": "self_influence"}
SHARES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Curriculum:
    name: str
    quantiles: Sequence[float]
    """The scores above which lie `SHARES` of the sample's tokens."""

    def positions(self, scores: Floats, draws: Floats) -> Floats:
        """Each page's place in [0, 1), from its score and a uniform draw."""
        above = np.interp(-scores, -np.array(self.quantiles), SHARES)
        # Pages of high influence have low scores. They are the first half, and each half is shuffled.
        places = above if self.name == "easy_to_hard" else ((above < 0.5) + draws) / 2
        return np.minimum(places, np.nextafter(1, 0))

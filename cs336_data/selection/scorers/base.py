"""What a scorer is: settings, a fit that writes a model to a folder, and a score that reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from cs336_data.core.kernels import Floats, Ints
from cs336_data.core.settings import Count, Settings
from cs336_data.selection.examples import Examples

Strength = Annotated[float, Field(ge=-100, le=100)]


@dataclass(frozen=True)
class Evidence:
    """What a fit may learn from. Both samples are bounded, hold a document or more, and are in a seeded order."""

    target: Examples
    """Without the held-out fifth. It may be empty unless the scorer `needs_target`."""
    pool: Examples
    """Without contaminated pages."""
    vocabulary_size: int
    seed: int
    checkpoints: Mapping[str, Path] = field(default_factory=dict)
    """For a scorer that asks the small model, which runs on `device`."""
    device: str = "cpu"
    views: float = 1.0
    """The budget over the pool's tokens, for a scorer that `follows_budget`."""


def shrunk(deviations: Floats, lengths: Ints, prior_tokens: int) -> Floats:
    """Means over pages' tokens, less the pool's mean, as if each page also held some average tokens."""
    return deviations * (lengths / (lengths + prior_tokens))


class Scorer(Settings):
    """One subsection of `[select]`. A higher score means a more useful page."""

    reads_text: ClassVar[bool] = False
    needs_target: ClassVar[bool] = True
    follows_budget: ClassVar[bool] = False

    strength: Strength = 0.5
    """A page's weight is multiplied by exp(strength x score)."""
    standardise: bool = True
    """First shift and scale the scores to mean 0 and deviation 1 over the pool's tokens."""
    prior_tokens: Count = 100
    """A short page's score is noisy, so it is drawn toward the mean as if the page also held this many average tokens.
    This applies to `match` and to standardised scores."""

    def fit(self, evidence: Evidence, folder: Path) -> dict[str, Any] | None:
        """Write the model into an empty folder. What is returned goes into the run's summary."""
        raise NotImplementedError

    def score(self, examples: Examples, folder: Path) -> Floats:
        """A finite number for each document, which must not depend on the others in the batch."""
        raise NotImplementedError

    def pinned(self) -> Self:
        """These settings with each model and file named by its hash."""
        return self

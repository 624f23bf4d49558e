"""What a filter is: settings, a measurement, and the rules that its settings spell."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from cs336_data.core.kernels import Mask
from cs336_data.core.settings import Settings
from cs336_data.text import Texts

Values = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Pages:
    """A batch on its way through the filters. `urls` and `languages` are object arrays of `str`, "" where unknown."""

    texts: Texts
    urls: NDArray[np.object_]
    languages: NDArray[np.object_]
    """The crawl's own guess, such as `zho,eng`."""
    raw: Texts | None = None
    """The text as it was read, once a filter has rewritten it."""

    def take(self, which: Mask) -> "Pages":
        raw = None if self.raw is None else self.raw.take(which)
        return Pages(self.texts.take(which), self.urls[which], self.languages[which], raw)


@dataclass(frozen=True)
class Measured:
    values: Values
    """One number, flag or label (an object array of `str`) for each page, by name."""
    texts: Texts | None = None
    """The pages' new text, from a filter that rewrites."""


@dataclass(frozen=True)
class Rule:
    """Keep a page whose measurement lies between two bounds, both included."""

    setting: str
    """The setting that holds the bound. The ledger gives it as the reason for a removal."""
    measurement: str
    low: float = -np.inf
    high: float = np.inf
    only_if: tuple[str, str] | None = None
    """Apply only to pages that have this (measurement, label)."""

    def breaks(self, values: Values) -> Mask:
        value = values[self.measurement]
        outside = (value < self.low) | (value > self.high)
        return outside if self.only_if is None else outside & (values[self.only_if[0]] == self.only_if[1])


class Filter(Settings):
    """One section of a recipe. It measures pages and never decides.

    A setting named `min_x` or `max_x` bounds the measurement `x`, and a true `drop_x` removes pages flagged `x`.
    """

    enabled: bool = True
    """Run this step."""

    def measure(self, pages: Pages) -> Measured:
        """Must return the same names and types for every batch, an empty one included."""
        raise NotImplementedError

    def rules(self) -> list[Rule]:
        rules = []
        for setting, value in self:
            kind, _, measurement = setting.partition("_")
            if kind == "min":
                rules.append(Rule(setting, measurement, low=value))
            elif kind == "max":
                rules.append(Rule(setting, measurement, high=value))
            elif kind == "drop" and value:
                rules.append(Rule(setting, measurement, high=0))
        return rules

    @model_validator(mode="after")
    def _bounds_leave_room(self) -> Self:
        for setting, low in self:
            if setting.startswith("min") and low > getattr(self, f"max{setting[3:]}", np.inf):
                raise ValueError(f"{setting} is above max{setting[3:]}, so no page could pass")
        return self

    def pinned(self) -> Self:
        """These settings with each model and file named by its hash. Called once, before any worker starts."""
        return self

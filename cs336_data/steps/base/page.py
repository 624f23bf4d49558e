"""A page step sees a batch of pages, and returns measurements and perhaps new text. Its settings spell its rules."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from cs336_data.core.kernels import Ints, Mask
from cs336_data.core.settings import limits_of
from cs336_data.langid import english_or_clearly_other
from cs336_data.steps.base.step import STOOD_ASIDE, Step
from cs336_data.text import Texts

Strings = NDArray[np.object_]
Values = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Pages:
    """A batch on its way through the page steps. The arrays hold a `str` for each page, "" where it is unknown."""

    texts: Texts
    urls: Strings
    languages: Strings
    """The crawl's own guess, such as `zho,eng`."""
    metadata: Strings
    """The input's other fields, as a JSON object."""
    raw: Texts | None = None
    """The text as it was read, once a step has rewritten it."""
    identified: Strings | None = None
    """Each page's language in this run, such as `de`, once that is known."""
    places: Texts | None = None
    """If any page was read from HTML: a byte for each line as it was read, which says where the markup puts it."""

    @classmethod
    def of(cls, texts: Texts) -> Self:
        """Pages of which nothing is known but their text."""
        unknown = np.full(len(texts), "", object)
        return cls(texts, unknown, unknown, unknown)

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, which: Mask | Ints) -> "Pages":
        raw = None if self.raw is None else self.raw.take(which)
        identified = None if self.identified is None else self.identified[which]
        known = self.urls[which], self.languages[which], self.metadata[which]
        return Pages(
            self.texts.take(which), *known, raw, identified, None if self.places is None else self.places.take(which)
        )

    def language(self) -> Strings:
        """As `identified`, or else as far as the bundled model can tell."""
        return english_or_clearly_other(self.texts) if self.identified is None else self.identified

    def rewritten(self, texts: Texts) -> "Pages":
        return replace(self, texts=texts, raw=self.texts if self.raw is None else self.raw)


@dataclass(frozen=True)
class Measured:
    values: Mapping[str, Any] = field(default_factory=dict)
    """By name, an array or list with a number, flag or label for each page."""
    texts: Texts | None = None
    """The pages' new text, from a step that rewrites. A page that is left without any is removed."""
    identified: Strings | None = None
    """Each page's language, from a step that finds it."""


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


class PageStep(Step):
    """It measures pages and never decides.

    A setting named `min_x` or `max_x` bounds the measurement `x`, and a true `drop_x` removes pages flagged `x`.
    """

    rechecked: ClassVar[tuple[str, ...]] = ()
    """Settings whose rules apply again when a corpus step has cut a page and takes the same measurement."""
    rewrites: ClassVar[bool] = False
    """Whether reports should run it again to show what it did to a page. Only built-in steps are."""
    uses_torch: ClassVar[bool] = False
    """Then a local run filters in one new process, which has the GPU or all CPUs to itself."""
    judges_text: ClassVar[bool] = True
    """False if it looks only at where a page is from, so that trying it on a target's text says nothing."""

    def measure(self, pages: Pages) -> Measured:
        """A page's values must not depend on the other pages of the batch, which is never empty."""
        raise NotImplementedError

    def evidence(self, text: str) -> list[str]:
        """The words or passages that count most against a page, for the report to show if this step removed it."""
        return []

    def english_only(self) -> bool | tuple[str, ...]:
        """True if the step suits only English, and is then not shown other pages. Or the measurements that do.

        Those have no value for a page in another language, so no rule on them can remove it.
        """
        return False

    def kept_languages(self) -> Collection[str]:
        """The languages that can pass, if the step chooses by language."""
        return ()

    def rules(self) -> list[Rule]:
        rules = []
        for setting, value in self:
            kind, _, measurement = setting.partition("_")
            if kind == "min" and measurement:
                rules.append(Rule(setting, measurement, low=value))
            elif kind == "max" and measurement:
                rules.append(Rule(setting, measurement, high=value))
            elif kind == "drop" and value:
                rules.append(Rule(setting, measurement, high=0))
        return rules

    def declaration(self) -> dict[str, Any]:
        declared = super().declaration()
        bounded = {rule.measurement: declared["settings"].get(rule.setting, "") for rule in self.rules()}
        if english_only := self.english_only():
            declared["columns"][STOOD_ASIDE] = "The language of a page that was spared what suits only English."
        return declared | {
            "columns": bounded | declared["columns"],
            "english_only": english_only if isinstance(english_only, bool) else list(english_only),
            "limits": {rule.setting: limits_of(type(self), rule.setting) for rule in self.rules()},
            "rechecked": list(self.rechecked),
            "rewrites": self.rewrites,
        }

    @model_validator(mode="after")
    def _bounds_leave_room(self) -> Self:
        for setting, low in self:
            if setting.startswith("min") and low > getattr(self, f"max{setting[3:]}", np.inf):
                raise ValueError(f"{setting} is above max{setting[3:]}, so no page could pass")
        return self

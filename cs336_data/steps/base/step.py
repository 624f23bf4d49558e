"""What every step declares. The summary, the report and `why` know a step only from this."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from cs336_data.core.settings import Settings, descriptions_of

INPUT = "input"
"""The step of a page that could not be read, or has no text."""
EMPTY, NO_COPIES = "empty", "no_copies"
"""Reasons that any step may have: it left a page no text, or gave it no copy."""
CUT_BYTES = "cut_bytes"
"""Measured for every step that rewrites: how much shorter it made a page. Null for a page that it left as it was."""
STOOD_ASIDE = "stood_aside"
"""Measured for a step that suits only English, wholly or in part: the language of a page that is in another."""
VERDICT = "verdict_"
"""In a run that only annotates, what a real run would have put in a column is in the one with this in front."""


@dataclass(frozen=True)
class Reason:
    """Why a step removes a page."""

    sentence: str
    """It follows "The page was removed because", and may hold the page's ledger columns, as in `{similarity:.0%}`."""
    undo: str = ""
    """`--set` assignments that would keep the page. A key that starts with a dot is in the step's own section."""
    raise_above: str = ""
    """A column that is a share. Raising the setting that has this reason's name above it keeps the page."""
    unsavoury: bool = False
    """Whether reports should fold away the text of such a page."""


COMMON_REASONS = {
    EMPTY: Reason("this step left none of its text", ".enabled=false"),
    NO_COPIES: Reason("this step gave it no copy", ".enabled=false"),
}


class Step(Settings):
    """One section of a recipe. Its fields are its settings, and its docstring says what it does."""

    name: ClassVar[str] = ""
    """A built-in step's section. A user's step gets its name from the recipe."""
    reasons: ClassVar[Mapping[str, Reason]] = {}
    columns: ClassVar[Mapping[str, str]] = {}
    """What each of its measurements means. The ledger has them as STEP_MEASUREMENT. One that a setting bounds may
    be left out: the setting describes it."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """Packages that its results depend on. Those that its module imports, however indirectly, count already."""
    unsavoury: ClassVar[bool] = False
    """As for a `Reason`, but for all of the step's."""

    enabled: bool = True
    """Run this step."""

    @property
    def active(self) -> bool:
        """Whether a run includes it."""
        return self.enabled

    def pinned(self) -> Self:
        """These settings with each model and file named by its hash. Called once, before any worker starts."""
        return self

    @classmethod
    def column(cls, measurement: str) -> str:
        """The ledger's name for a measurement of a built-in step."""
        if measurement not in cls.columns:
            raise KeyError(f"{cls.__name__} does not measure {measurement}")
        return f"{cls.name}_{measurement}"

    def about(self) -> str:
        return " ".join((inspect.getdoc(type(self)) or "").partition("\n\n")[0].split())

    def declaration(self) -> dict[str, Any]:
        """All of the above as JSON. A run stores it, so that it can be explained after the step's code has changed."""
        settings, about = {}, ""
        for setting, description in descriptions_of(type(self)).items():
            settings[setting] = about = description or about  # One without shares that of the setting above it.
        return {
            "about": self.about(),
            "settings": settings,
            "reasons": {name: asdict(reason) for name, reason in {**COMMON_REASONS, **self.reasons}.items()},
            "columns": dict(self.columns),
            "unsavoury": self.unsavoury,
        }

"""Reading what a run stored, whichever release wrote it."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from cs336_data.pipeline.recipe import Recipe
from cs336_data.selection.settings import ScorerName
from cs336_data.steps.base.step import Step
from cs336_data.steps.custom.function import Function
from cs336_data.steps.dedup.lines import LineDedup
from cs336_data.steps.harm import Harm
from cs336_data.steps.input import Input
from cs336_data.steps.language import LanguageHeader
from cs336_data.steps.main_text import MainText
from cs336_data.steps.select.step import Select

AS_IN_FIRST_RELEASE: dict[str, dict[str, Any]] = {
    LanguageHeader.name: {"drop_little_english": False},
    LineDedup.name: {"lines": "all"},
    Harm.name: {"length_discount": 0, "max_adult": 1},
    Select.name: {name: {"prior_tokens": 0} for name in get_args(ScorerName)}
    | {"match": {"method": "em", "prior_tokens": 0}},
}
"""By section, the settings added since, each with the value that does what the first release did."""
FIRST_RELEASE_SECTIONS = 17


def upgraded(recipe: dict[str, Any]) -> dict[str, Any]:
    """A recipe that the first release wrote out in full, with what has been added since turned off. Any other as it is.

    Such a file has a table for every section of its time. Later ones have one for the main text too.
    """
    written = [name for name, section in recipe.items() if isinstance(section, dict) and name != "custom"]
    if MainText.name in recipe or "extends" in recipe or len(written) < FIRST_RELEASE_SECTIONS:
        return recipe
    sections = {name: _filled(recipe[name], AS_IN_FIRST_RELEASE.get(name, {})) for name in written}
    new_steps = [name for name, section in Recipe() if isinstance(section, Step) and name not in recipe]
    return recipe | sections | {name: {"enabled": False} for name in new_steps}


def _filled(section: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    """The section with the added settings that it lacks, in its subsections too."""
    return added | {
        key: _filled(value, added.get(key, {})) if isinstance(value, dict) else value for key, value in section.items()
    }


def declarations_for(steps: Sequence[str]) -> dict[str, Any]:
    """For a run of the first release, whose summary has none. Its only custom steps were functions."""
    built_in = {step.name: step for step in (Input(), *Recipe().built_in_steps())}
    custom = Function(function=lambda text: True)
    return {
        name: {"key": name if name in built_in else f"custom.{name}", **built_in.get(name, custom).declaration()}
        for name in steps
    }


def built_in_step(name: str, recipe: Mapping[str, Any]) -> Any:
    """One step of a run's `recipe.toml`."""
    return type(getattr(Recipe(), name)).model_validate(recipe[name])

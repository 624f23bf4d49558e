"""Reading what a run stored, whichever release wrote it."""

from collections.abc import Mapping, Sequence
from typing import Any

from cs336_data.pipeline.recipe import Recipe
from cs336_data.steps.custom.function import Function
from cs336_data.steps.input import Input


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

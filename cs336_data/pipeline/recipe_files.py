"""Recipes as TOML: loading, overriding, and writing them out with their documentation."""

import difflib
import inspect
import logging
import re
import textwrap
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from cs336_data.core.errors import UsageError
from cs336_data.core.places import is_remote, place_of
from cs336_data.core.settings import Settings, descriptions_of
from cs336_data.formats import read_text
from cs336_data.pipeline.migration import upgraded
from cs336_data.pipeline.recipe import Recipe
from cs336_data.steps.base.step import Step
from cs336_data.steps.custom.section import Custom

BUILT_IN = Path(__file__).with_name("recipes")
Source = tuple[str, dict[str, Any]]
"""Where some settings were given, and those settings."""


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_recipe(recipe: str | Path | Recipe = "default", overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in recipe by name, or a file. `overrides` sets values by dotted key, such as `{"pii.enabled": False}`."""
    if isinstance(recipe, Recipe):
        sources = [("recipe", recipe.model_dump(exclude_unset=True))]
    else:
        sources = _read(str(recipe), Path(), ())
        recipe = _validate(reduce(_merged, (settings for _, settings in sources)), str(recipe))
    if overrides:
        recipe = _validate(_overridden(recipe.model_dump(), overrides), "override")
    _check_steps_that_are_off(recipe, [*sources, ("override", dict(overrides or {}))])
    return recipe


def _overridden(settings: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in overrides.items():
        *sections, setting = key.split(".")
        table = settings
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise UsageError(f"{key}: {section} is a single setting, not a section")
        if not sections and isinstance(table.get(setting), dict) and isinstance(value, dict):
            value = table[setting] | value
        current = table.get(setting)
        table[setting] = (
            [str(value)] if isinstance(current, list | tuple) and isinstance(value, str | Path | int) else value
        )
    return settings


def _check_steps_that_are_off(recipe: Recipe, sources: Sequence[Source]) -> None:
    """A setting for a step that is off is refused, unless it comes before whatever turned the step off.

    A source that itself turns the step off may list its settings, as a run's recipe.toml does. A changed one is named.
    """
    off = {name: step for name, step in recipe if isinstance(step, Step) and not step.enabled}
    for name, step in off.items():
        for origin, settings in reversed(sources):
            given = [key.split(".")[1] for key in flatten(settings) if key.startswith(f"{name}.")]
            advice = f"has no effect, because the {name} step is off. Set {name}.enabled=true, or leave it out"
            if "enabled" in given:
                usual = type(step)()
                for setting in (each for each in given if each != "enabled" and origin != "recipe"):
                    if getattr(step, setting) != getattr(usual, setting):
                        logging.getLogger(__name__).warning(f"Warning: {origin}: {name}.{setting} {advice}")
                break
            if given:
                raise UsageError(f"{origin}: {name}.{given[0]} {advice}")


def parse_override(assignment: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML or else plain text."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UsageError(f"--set {assignment}: write KEY=VALUE, such as gopher.min_words=30")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def to_toml(recipe: Recipe) -> str:
    """Every setting under its documentation. Loading the text gives the same recipe."""
    return "\n".join(_toml_lines(recipe, "")).strip() + "\n"


def _toml_lines(section: Settings, name: str) -> Iterator[str]:
    if name:
        yield from ("", *_comment(inspect.getdoc(type(section))), f"[{name}]")
    subsections = {key: value for key, value in section if isinstance(value, Settings) or key == "custom"}
    descriptions = descriptions_of(type(section))
    for key, value in section.model_dump(exclude=set(subsections)).items():
        yield from _comment(descriptions.get(key))
        if isinstance(value, dict):
            yield f"{key} = {{ {', '.join(tomli_w.dumps(value).splitlines())} }}"
        else:
            yield tomli_w.dumps({key: value}).strip()
    for key, value in subsections.items():
        for path, table in flatten({key: value}, f"{name}." if name else "").items():
            yield from _toml_lines(table, path)


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(" ".join((text or "").split()), 110, initial_indent="# ", subsequent_indent="# ")


def _read(name: str, folder: Path, seen: tuple[Path, ...]) -> list[Source]:
    """The recipes that this one extends, and then itself."""
    path = BUILT_IN / f"{name}.toml" if name in built_in_recipes() else place_of(name)
    path = path if is_remote(path) else (folder / path).resolve()
    if not path.is_file():
        raise UsageError(f"{name}: no such recipe file. The built-in recipes are {', '.join(built_in_recipes())}")
    if path in seen:
        raise UsageError(f"{path}: this recipe extends itself")
    try:
        settings = upgraded(tomllib.loads(read_text(str(path))))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from error
    bases = _read(str(settings.pop("extends")), path.parent, (*seen, path)) if "extends" in settings else []
    return [*bases, (name, settings)]


def _merged(base: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Sections merge. A table that is itself one setting, such as language.keep, is replaced whole."""
    return base | {
        key: base[key] | value if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in settings.items()
    }


def _validate(settings: dict[str, Any], origin: str) -> Recipe:
    try:
        return Recipe.model_validate(_paths_as_text(settings))
    except ValidationError as error:
        raise UsageError("; ".join(f"{origin}: {_explain(problem)}" for problem in error.errors())) from None


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _paths_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_paths_as_text(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        got = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
        return f"{key}: {problem['msg'].removeprefix('Value error, ')}{got}".removeprefix(": ")
    key = next(iter(flatten({key: problem["input"]})), key)
    known = [
        *flatten(Recipe().model_dump()),
        *(f"{key.rpartition('.')[0]}.{name}" for name in Custom.model_fields if key.startswith("custom.")),
    ]
    wanted = re.sub(r"[ -]", "_", key.lower())
    nearest = max(
        known, key=lambda name: (name.endswith(f".{wanted}"), difflib.SequenceMatcher(None, wanted, name).ratio())
    )
    return f"unknown setting {key}; did you mean {nearest}?"

"""summary.json: what a run did, and what to be wary of."""

import math
import platform
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cs336_data.core.errors import DataError
from cs336_data.formats.runs import FORMAT_VERSION
from cs336_data.pipeline.folder import count_files
from cs336_data.pipeline.ledger import count_steps
from cs336_data.pipeline.recipe import Recipe
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.step import INPUT, Step
from cs336_data.steps.input import Input
from cs336_data.tokenizer import load_tokenizer

NEARLY_ALL = 0.9
LIBRARIES = ("cs336-data", "numpy", "numba", "pyarrow", "tiktoken", "resiliparse", "publicsuffixlist")


def summarise(staging: Path, recipe: Recipe, steps: Mapping[str, Step]) -> dict[str, Any]:
    """The part of the summary that follows from the ledger and the recipe. Fails if no page is left."""
    tokenizer = load_tokenizer(recipe.output.tokenizer, end_token=recipe.output.end_token)
    counts = count_steps(staging, [INPUT, *steps], annotated=recipe.annotate)
    libraries = [*LIBRARIES, *filter(find_spec, ["tokenizers"])]
    left, warnings = counts["documents_in"], []
    for step in counts["steps"]:
        if left and step["removed"] >= NEARLY_ALL * left:
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in step["reasons"].items())
            warnings.append(
                f"the {step['name']} step removed {step['removed']:,} of the {left:,} pages that reached it ({reasons})"
            )
        left -= step["removed"]
    if not left:
        raise DataError(f"no page survived: {'; '.join(warnings)}")
    return {
        "format_version": FORMAT_VERSION,
        **counts,
        "files": count_files(staging),
        "warnings": warnings,
        "dtype": tokenizer.dtype.name,
        "end_token": tokenizer.end_token,
        "vocabulary_size": tokenizer.vocabulary_size,
        "models": recipe.pins(),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in libraries},
        "rules": rules_of(steps),
        "declarations": declarations_of(recipe, steps),
    }


def declarations_of(recipe: Recipe, steps: Mapping[str, Step]) -> dict[str, Any]:
    named = {INPUT: Input(), **steps}
    return {name: {"key": recipe.key_of(name), **step.declaration()} for name, step in named.items()}


def rules_of(steps: Mapping[str, Step]) -> list[dict[str, Any]]:
    """Each rule with the ledger column that it bounds."""
    return [
        {
            "step": step,
            "setting": rule.setting,
            "column": f"{step}_{rule.measurement}",
            "low": rule.low if math.isfinite(rule.low) else None,
            "high": rule.high if math.isfinite(rule.high) else None,
            "only_if": rule.only_if and [f"{step}_{rule.only_if[0]}", rule.only_if[1]],
        }
        for step, each in steps.items()
        for rule in (each.rules() if isinstance(each, PageStep) else ())
    ]

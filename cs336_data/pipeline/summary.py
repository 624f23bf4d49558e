"""summary.json: what a run did, and what to be wary of."""

import math
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cs336_data.core.errors import DataError
from cs336_data.formats.runs import FORMAT_VERSION
from cs336_data.pipeline.folder import count_files
from cs336_data.pipeline.ledger import count_steps
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.sieve import INPUT_STEP
from cs336_data.steps.base import Filter
from cs336_data.tokenizer import load_tokenizer

NEARLY_ALL = 0.9
LIBRARIES = ("cs336-data", "numpy", "numba", "pyarrow", "tiktoken", "tokenizers", "resiliparse", "tldextract")


def summarise(staging: Path, recipe: Recipe, selection_steps: list[str]) -> dict[str, Any]:
    """The part of the summary that follows from the ledger and the recipe. Fails if no page is left."""
    filters, tokenizer = recipe.filters(), load_tokenizer(recipe.output.tokenizer, end_token=recipe.output.end_token)
    dedups = {
        "url_dedup": recipe.url_dedup.one_per_url or recipe.url_dedup.max_per_domain,
        "near_dedup": recipe.near_dedup.enabled,
        "line_dedup": recipe.line_dedup.enabled,
    }
    counts = count_steps(
        staging, [INPUT_STEP, *filters, *(name for name, on in dedups.items() if on), *selection_steps]
    )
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
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        "rules": rules_of(filters),
    }


def rules_of(filters: Mapping[str, Filter]) -> list[dict[str, Any]]:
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
        for step, step_filter in filters.items()
        for rule in step_filter.rules()
    ]

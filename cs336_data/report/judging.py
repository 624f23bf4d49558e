"""Put pages through a recipe's page steps here and now, outside any run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from cs336_data.formats import Page
from cs336_data.pipeline.batches import Batch
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.recipe_files import load_recipe
from cs336_data.pipeline.summary import declarations_of, rules_of
from cs336_data.report.fates import check, stood_aside, verdict
from cs336_data.report.results import Row, finite, only
from cs336_data.steps.base.page import PageStep
from cs336_data.text import utf8


@dataclass(frozen=True)
class Judge:
    recipe: Recipe
    steps: dict[str, PageStep]

    @classmethod
    def of(cls, recipe: Recipe, names: Sequence[str] | None = None) -> "Judge":
        """With all of the recipe's page steps, or only some. Their models must be at hand."""
        chosen = {name: each for name, each in recipe.page_steps().items() if names is None or name in names}
        return cls(recipe, {name: each.pinned() for name, each in chosen.items()})

    def rules(self) -> list[Row]:
        """Each with the `key` that `--set` takes."""
        return [
            rule | {"key": f"{self.recipe.key_of(rule['step'])}.{rule['setting']}"} for rule in rules_of(self.steps)
        ]

    def __call__(self, pages: Sequence[Page]) -> list[Row]:
        """For each page: its fate, every measurement and rule, and the `text` that the steps leave."""
        sifted, rules, fates = Batch(pages).sift(self.steps, measure_all=True), self.rules(), []
        rows, declared = (
            pa.table(sifted.verdicts.columns() | sifted.measurements),
            declarations_of(self.recipe, self.steps),
        )
        for row, text in zip(rows.to_pylist(), sifted.texts.strings(), strict=True):
            checks = [each for rule in rules if (each := check(declared, rule, row))]
            fates.append(
                only(row, ["step", "reason"])
                | {"kept": row["step"] is None, **verdict(declared, row, checks), "rules": checks, "text": text}
                | {"stood_aside": stood_aside(declared, row)}
                | {"measurements": {name: finite(row[name]) for name in sifted.measurements if row[name] is not None}}
            )
        return fates


def judge_text(
    text: str, *, recipe: str | Path | Recipe = "default", overrides: Mapping[str, Any] | None = None, url: str = ""
) -> Row:
    """What a recipe's page steps make of a text. Deduplication and selection need other pages, and are left out."""
    return Judge.of(load_recipe(recipe, overrides))([Page(0, url, utf8(text))])[0]

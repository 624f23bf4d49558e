"""Put pages through a recipe's filters here and now, outside any run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from cs336_data.formats import Page
from cs336_data.pipeline.batches import Batch
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.recipe_files import load_recipe
from cs336_data.pipeline.summary import rules_of
from cs336_data.report.fates import check, verdict
from cs336_data.report.results import Row, finite, only, setting_key
from cs336_data.steps.base import Filter
from cs336_data.text import utf8


@dataclass(frozen=True)
class Judge:
    recipe: Recipe
    filters: dict[str, Filter]

    @classmethod
    def of(cls, recipe: Recipe, steps: Sequence[str] | None = None) -> "Judge":
        """With all of the recipe's filters, or only some. Their models must be at hand."""
        chosen = {name: each for name, each in recipe.filters().items() if steps is None or name in steps}
        return cls(recipe, {name: each.pinned() for name, each in chosen.items()})

    def rules(self) -> list[Row]:
        """Each with the `key` that `--set` takes."""
        custom = self.recipe.custom
        return [rule | {"key": setting_key(rule["step"], rule["setting"], custom)} for rule in rules_of(self.filters)]

    def __call__(self, pages: Sequence[Page]) -> list[Row]:
        """For each page: its fate, every measurement and rule, and the `text` that the filters leave."""
        sifted, rules, fates = Batch(pages).sift(self.filters, measure_all=True), self.rules(), []
        rows = pa.table(sifted.verdicts.columns() | sifted.measurements).to_pylist()
        for row, text in zip(rows, sifted.texts.strings(), strict=True):
            checks = [each for rule in rules if (each := check(rule, rule["key"], row))]
            fates.append(
                only(row, ["step", "reason"])
                | {"kept": row["step"] is None, **verdict(row, checks), "rules": checks, "text": text}
                | {"measurements": {name: finite(row[name]) for name in sifted.measurements}}
            )
        return fates


def judge_text(
    text: str, *, recipe: str | Path | Recipe = "default", overrides: Mapping[str, Any] | None = None, url: str = ""
) -> Row:
    """What a recipe's filters make of a text. Deduplication and selection need other pages, and are left out."""
    return Judge.of(load_recipe(recipe, overrides))([Page(0, url, utf8(text))])[0]

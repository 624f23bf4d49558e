"""A recipe's page steps as a call on pages that are already in memory."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.errors import UsageError
from cs336_data.formats import Page
from cs336_data.formats.batches import batches_of
from cs336_data.pipeline.batches import Batch
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.recipe_files import load_recipe
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.sieve import places_of
from cs336_data.text import utf8

FIRST_COLUMNS = pa.schema({"text": pa.large_string(), "kept": pa.bool_(), "step": pa.string(), "reason": pa.string()})


class PageFilter:
    """The page steps of a recipe, with their models loaded once. Deduplication and selection need `run`.

    The arguments are those of `run`. A custom function may be any callable, such as one defined in a notebook.
    """

    def __init__(self, recipe: str | Path | Recipe = "default", overrides: Mapping[str, Any] | None = None) -> None:
        self.recipe = load_recipe(recipe, overrides)
        self.steps: dict[str, PageStep] = {name: step.pinned() for name, step in self.recipe.page_steps().items()}

    def __call__(self, pages: Any) -> Any:
        """Takes strings, an Arrow table or a `datasets.Dataset`, and returns a table, or a dataset for a dataset.

        It has a row for each page, in order: `text` as the steps leave it, `kept`, `step`, `reason` and each
        measurement. A removed page has no text and no later measurements, unless the recipe sets `annotate`.
        """
        is_dataset = hasattr(pages, "with_format") and hasattr(pages, "features")
        if is_dataset:
            read = self._of_tables(pages.with_format("arrow").iter(1000))
        elif isinstance(pages, pa.Table | pa.RecordBatch):
            read = self._of_tables([pa.table(pages)])
        else:
            read = _of_strings([pages] if isinstance(pages, str) else pages)
        tables = [self._sift(Batch(batch)) for batch in batches_of(read)]
        table = pa.concat_tables(tables or [FIRST_COLUMNS.empty_table()], promote_options="permissive")
        if not is_dataset:
            return table
        from datasets import Dataset

        return Dataset(table)

    def _of_tables(self, tables: Iterable[pa.Table]) -> Iterator[Page]:
        from cs336_data.formats.parquet import table_pages

        for table in tables:
            yield from table_pages(table, self.recipe.input.text_field)

    def _sift(self, batch: Batch) -> pa.Table:
        sifted, annotate = batch.sift(self.steps, measure_all=self.recipe.annotate), self.recipe.annotate
        kept, texts = sifted.verdicts.kept, sifted.texts.arrow()
        columns = {"text": texts if annotate else texts.take(places_of(np.flatnonzero(kept), len(kept))), "kept": kept}
        columns |= sifted.verdicts.columns() | ({"verdicts": sifted.every_verdict()} if annotate else {})
        return pa.table(columns | sifted.measurements)


def _of_strings(texts: Iterable[str | None]) -> Iterator[Page]:
    for number, text in enumerate(texts):
        if not isinstance(text, str | None):
            raise UsageError(f"page {number} is a {type(text).__name__}. Give strings, an Arrow table or a dataset")
        yield Page(number, "", utf8(text or ""))

"""A page that is cut early has no later measurements, and its input may be gone. So each input leaves a sample."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cs336_data.core.kernels import Hashes
from cs336_data.formats import Page
from cs336_data.formats.batches import batches_of
from cs336_data.pipeline.batches import Batch
from cs336_data.steps.base.corpus import described
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.sieve import Verdicts

SAMPLE_FILE = "sample.parquet"
EXAMPLES = 2
"""Pages kept for each reason of removal, so that a rare one can be read too."""
WITH_TEXT = 5
"""One sampled page in this many keeps its text."""
LONGEST_TEXT = 100_000


class Drawn(NamedTuple):
    hash: int
    id: int
    page: Page


class Sampler:
    """Keeps the pages of lowest hash: of all, and for each reason of removal."""

    def __init__(self, size: int) -> None:
        self._size, self._seen = size, 0
        self._sample: list[Drawn] = []
        self._examples: dict[tuple[str | None, str | None], list[Drawn]] = {}

    def offer(self, batch: Batch, ids: Hashes, verdicts: Verdicts) -> None:
        def lowest(held: list[Drawn], rows: np.ndarray, count: int) -> list[Drawn]:
            rows = rows[batch.hashes[rows] <= held[-1].hash] if len(held) == count else rows
            new = [Drawn(int(batch.hashes[row]), int(ids[row]), batch.pages[row]) for row in rows[:count]]
            return sorted(held + new)[:count]

        self._seen += len(ids)
        if self._size:
            order = np.argsort(batch.hashes, kind="stable")
            self._sample = lowest(self._sample, order, self._size)
            for cause, code in verdicts.causes.items():
                self._examples[cause] = lowest(
                    self._examples.get(cause, []), order[verdicts.codes[order] == code], EXAMPLES
                )

    def _weights(self, sample: list[Drawn]) -> dict[int, float]:
        return {drawn.id: self._seen / len(sample) for drawn in sample}

    def write(self, path: Path, steps: Mapping[str, PageStep]) -> str:
        """Returns the file's columns.

        `weight` is how many of the input's pages a row stands for, and 0 for a page that is only an example.
        `text_weight` is the same among the rows that have their text, and null for the others.
        """
        if not self._sample:
            return described([])
        examples = [drawn for group in self._examples.values() for drawn in group]
        weights = self._weights(self._sample)
        with_text = {drawn.id: 0.0 for drawn in examples}
        with_text |= self._weights(self._sample[: -(-self._size // WITH_TEXT)])
        chosen = {drawn.id: drawn.page for drawn in self._sample + examples}

        rows, every_id = [], iter(chosen)
        for pages in batches_of(chosen.values()):
            batch, ids = Batch(pages), [next(every_id) for _ in pages]
            sifted = batch.sift(steps, measure_all=True)
            columns = {
                "id": np.array(ids, np.uint64),
                **batch.identity(),
                "weight": np.array([weights.get(each, 0.0) for each in ids]),
                "text_weight": pa.array([with_text.get(each) for each in ids], pa.float64()),
                "languages": pa.array([page.languages for page in pages], pa.string()),
                "cleaned_bytes": sifted.texts.sizes,
            }
            for name, texts in (("text", batch.texts), ("cleaned", sifted.texts)):
                shown = zip(ids, texts, strict=True)
                strings = [str(text, "utf-8")[:LONGEST_TEXT] if each in with_text else None for each, text in shown]
                columns[name] = pa.array(strings, pa.large_string())
            columns |= sifted.verdicts.columns()
            columns["evidence"] = _evidence(steps, *(columns[name].to_pylist() for name in ("step", "cleaned", "text")))
            rows.append(pa.table(columns | sifted.measurements))
        write_sample(path, table := pa.concat_tables(rows, promote_options="permissive"))
        return described([table.schema])


def _evidence(steps: Mapping[str, PageStep], removers: list[str], cleaned: list[str], raw: list[str]) -> pa.Array:
    """Asked here, where the step's models are loaded: reading a run loads none of them, and runs no user's code."""
    found = [
        (steps[step].evidence(text) or steps[step].evidence(as_read)) if step in steps and text else []
        for step, text, as_read in zip(removers, cleaned, raw, strict=True)
    ]
    return pa.array(found, pa.list_(pa.string()))


def write_sample(path: Path, table: pa.Table) -> None:
    pq.write_table(table, path, compression="zstd", use_dictionary=False, write_statistics=False)

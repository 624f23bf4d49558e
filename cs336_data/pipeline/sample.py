"""A page that is cut early has no later measurements, and its input may be gone. So each input leaves a sample."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cs336_data.core.kernels import Hashes
from cs336_data.formats import Page
from cs336_data.formats.batches import batches_of
from cs336_data.pipeline.batches import Batch
from cs336_data.steps.base.corpus import described
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.sieve import Sifted, Verdicts
from cs336_data.text import Texts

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
    passed: tuple[pa.Table, bytes] | None
    """If the page steps kept it: their measurements, as one row, and the text that they left."""


class Sampler:
    """Keeps the pages of lowest hash: of all, and for each reason of removal."""

    def __init__(self, size: int) -> None:
        self._size, self._seen = size, 0
        self._sample: list[Drawn] = []
        self._examples: dict[tuple[str | None, str | None], list[Drawn]] = {}

    def offer(self, batch: Batch, ids: Hashes, sifted: Sifted, kept_texts: Texts) -> None:
        verdicts, measurements = sifted.verdicts, pa.table({"id": ids, **sifted.measurements})
        among_kept = np.cumsum(verdicts.kept) - 1

        def lowest(held: list[Drawn], rows: np.ndarray, count: int) -> list[Drawn]:
            rows = (rows[batch.hashes[rows] <= held[-1].hash] if len(held) == count else rows)[:count]
            kept = rows[verdicts.codes[rows] == 0]
            table = measurements.take(kept) if len(kept) else measurements
            texts = zip(kept.tolist(), kept_texts.take(among_kept[kept]), strict=True)
            passed = {row: (table.slice(place, 1), bytes(text)) for place, (row, text) in enumerate(texts)}
            new = [Drawn(int(batch.hashes[row]), int(ids[row]), batch.pages[row], passed.get(row)) for row in rows]
            return sorted(held + new, key=lambda drawn: (drawn.hash, drawn.id))[:count]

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
        chosen = {drawn.id: drawn for drawn in self._sample + examples}

        rows = []
        for batch, ids, sifted in _measured(list(chosen.values()), steps):
            columns = {
                "id": np.array(ids, np.uint64),
                **batch.identity(),
                "weight": np.array([weights.get(each, 0.0) for each in ids]),
                "text_weight": pa.array([with_text.get(each) for each in ids], pa.float64()),
                "languages": pa.array(batch.languages, pa.string()),
                "cleaned_bytes": sifted.texts.sizes,
            }
            for name, texts in (("text", batch.texts), ("cleaned", sifted.texts)):
                shown = zip(ids, texts, strict=True)
                strings = [str(text, "utf-8")[:LONGEST_TEXT] if each in with_text else None for each, text in shown]
                columns[name] = pa.array(strings, pa.large_string())
            if batch.places is not None:  # An audit needs them to cut a page from HTML as the run did.
                shown = zip(ids, batch.places, strict=True)
                columns["places"] = pa.array(
                    [own.hex() if each in with_text else None for each, own in shown], "string"
                )
            columns |= sifted.verdicts.columns()
            columns["evidence"] = _evidence(steps, *(columns[name].to_pylist() for name in ("step", "cleaned", "text")))
            rows.append(pa.table(columns | sifted.measurements))
        table = pa.concat_tables(rows, promote_options="permissive")
        write_sample(path, table.take(pc.index_in(np.array(list(chosen), np.uint64), table["id"].combine_chunks())))
        return described([table.schema])


def _measured(chosen: list[Drawn], steps: Mapping[str, PageStep]) -> Iterator[tuple[Batch, list[int], Sifted]]:
    """Batches of the pages, with their ids and all measurements. Only removed pages go through the steps again."""
    removed, kept = [each for each in chosen if not each.passed], [each for each in chosen if each.passed]
    ids = (each.id for each in removed)
    for pages in batches_of(each.page for each in removed):
        yield (batch := Batch(pages)), [*islice(ids, len(pages))], batch.sift(steps, measure_all=True)
    if kept:
        tables, texts = zip(*filter(None, (each.passed for each in kept)), strict=True)
        table = pa.concat_tables(tables, promote_options="permissive").drop_columns("id").combine_chunks()
        sifted = Sifted(
            Verdicts(len(kept)), dict(zip(table.column_names, table.columns, strict=True)), {}, Texts.of(texts)
        )
        yield Batch([each.page for each in kept]), [each.id for each in kept], sifted


def _evidence(steps: Mapping[str, PageStep], removers: list[str], cleaned: list[str], raw: list[str]) -> pa.Array:
    """Asked here, where the step's models are loaded: reading a run loads none of them, and runs no user's code."""
    found = [
        (steps[step].evidence(text) or steps[step].evidence(as_read)) if step in steps and text else []
        for step, text, as_read in zip(removers, cleaned, raw, strict=True)
    ]
    return pa.array(found, pa.list_(pa.string()))


def write_sample(path: Path, table: pa.Table) -> None:
    pq.write_table(table, path, compression="zstd", use_dictionary=False, write_statistics=False)

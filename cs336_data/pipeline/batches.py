"""Pages as a reader gives them, gathered into the columns that filters and the ledger take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.kernels import Hashes, mix
from cs336_data.formats import Page
from cs336_data.pipeline.sieve import INPUT_STEP, Sifted, Verdicts, sift
from cs336_data.steps.base import Filter, Pages
from cs336_data.text import BATCH_BYTES, Texts
from cs336_data.urls import domain_of

PAGE_OVERHEAD = 100  # Bytes, so that a run of empty pages also ends a batch.


def batches_of(pages: Iterable[Page]) -> Iterator[list[Page]]:
    batch, size = [], 0
    for page in pages:
        batch.append(page)
        size += len(page.text) + len(page.metadata) + len(page.url) + PAGE_OVERHEAD
        if size >= 2 * BATCH_BYTES:  # Twice, because under half of a crawl's text gets as far as being split.
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Batch:
    def __init__(self, pages: Sequence[Page]) -> None:
        self.pages = pages
        self.records = np.array([page.record for page in pages], np.int64)
        self.urls = np.array([page.url for page in pages], object)
        self.texts = Texts.of([page.text for page in pages])

    @cached_property
    def hashes(self) -> Hashes:
        """Of URL and raw text. Random choices start from these, so the same pages in other files give the same run."""
        return mix(self.texts.hashes()) + Texts.of(self.urls).hashes()

    def identity(self) -> dict[str, Any]:
        return {
            "record": self.records,
            "url": pa.array(self.urls, pa.string()),
            "domain": pa.array([domain_of(url) for url in self.urls], pa.string()),
            "bytes": self.texts.sizes,
            "hash": self.hashes,
        }

    def sift(self, filters: Mapping[str, Filter], *, measure_all: bool = False) -> Sifted:
        verdicts, problems = Verdicts(len(self.pages)), np.array([page.problem for page in self.pages], object)
        for problem in sorted(set(problems) - {""}):
            verdicts.remove(np.flatnonzero(problems == problem), INPUT_STEP, problem)
        languages = np.array([page.languages for page in self.pages], object)
        return sift(Pages(self.texts, self.urls, languages), filters, verdicts=verdicts, measure_all=measure_all)

"""Pages as a reader gives them, gathered into the columns that page steps and the ledger take."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.kernels import Hashes, mix
from cs336_data.formats import Page
from cs336_data.formats.generated import GENERATED_BY, generator_of
from cs336_data.steps.base.page import Pages, PageStep
from cs336_data.steps.base.sieve import Sifted, Verdicts, sift
from cs336_data.steps.base.step import INPUT
from cs336_data.text import Texts
from cs336_data.urls import domain_of


class Batch:
    def __init__(self, pages: Sequence[Page]) -> None:
        self.pages = pages
        self.records = np.array([page.record for page in pages], np.int64)
        self.urls = np.array([page.url for page in pages], object)
        self.metadata = np.array([page.metadata for page in pages], object)
        self.texts = Texts.of([page.text for page in pages])

    @cached_property
    def hashes(self) -> Hashes:
        """Of URL and raw text. Random choices start from these, so the same pages in other files give the same run."""
        return mix(self.texts.hashes()) + Texts.of(self.urls).hashes()

    def identity(self) -> dict[str, Any]:
        models = [generator_of(page.metadata) for page in self.pages] if self.metadata.any() else []
        return {
            "record": self.records,
            "url": pa.array(self.urls, pa.string()),
            "domain": pa.array([domain_of(url) for url in self.urls], pa.string()),
            "bytes": self.texts.sizes,
            "hash": self.hashes,
            **({GENERATED_BY: pa.array(models, pa.string())} if any(models) else {}),
        }

    def sift(self, steps: Mapping[str, PageStep], *, measure_all: bool = False) -> Sifted:
        verdicts, problems = Verdicts(len(self.pages)), np.array([page.problem for page in self.pages], object)
        for problem in sorted(set(problems) - {""}):
            verdicts.remove(np.flatnonzero(problems == problem), INPUT, problem)
        languages = np.array([page.languages for page in self.pages], object)
        places = [page.places for page in self.pages]
        pages = Pages(self.texts, self.urls, languages, self.metadata, places=Texts.of(places) if any(places) else None)
        return sift(pages, steps, verdicts=verdicts, measure_all=measure_all)

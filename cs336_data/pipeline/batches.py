"""Pages as a reader gives them, gathered into the columns that page steps and the ledger take."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.kernels import Hashes, mix
from cs336_data.formats import Page
from cs336_data.formats.batches import Stretch
from cs336_data.formats.generated import GENERATED_BY, generator_of
from cs336_data.steps.base.page import Pages, PageStep
from cs336_data.steps.base.sieve import Sifted, Verdicts, sift
from cs336_data.steps.base.step import INPUT
from cs336_data.text import Texts
from cs336_data.urls import domain_of


class Batch:
    def __init__(self, pages: Sequence[Page]) -> None:
        self.pages = pages
        if isinstance(pages, Stretch):
            self.records, self.places = pages.first + np.arange(len(pages)), None
            self.texts = Texts(np.frombuffer(pages.data, np.uint8), np.array(pages.starts), np.array(pages.ends))
            strings: Any = pages.urls, pages.languages, [""] * len(pages), [""] * len(pages)
        else:
            records, urls, texts, languages, metadata, problems, places = zip(*pages, strict=True)
            self.records, self.places = np.array(records, np.int64), Texts.of(places) if any(places) else None
            self.texts, strings = Texts.of(texts), (urls, languages, metadata, problems)
        self.urls, self.languages, self.metadata, self.problems = (np.array(each, object) for each in strings)

    @cached_property
    def hashes(self) -> Hashes:
        """Of URL and raw text. Random choices start from these, so the same pages in other files give the same run."""
        return mix(self.texts.hashes()) + Texts.of(self.urls).hashes()

    def identity(self) -> dict[str, Any]:
        models = [*map(generator_of, self.metadata)] if self.metadata.any() else []
        return {
            "record": self.records,
            "url": pa.array(self.urls, pa.string()),
            "domain": pa.array([domain_of(url) for url in self.urls], pa.string()),
            "bytes": self.texts.sizes,
            "hash": self.hashes,
            **({GENERATED_BY: pa.array(models, pa.string())} if any(models) else {}),
        }

    def sift(self, steps: Mapping[str, PageStep], *, measure_all: bool = False) -> Sifted:
        verdicts = Verdicts(len(self.pages))
        for problem in sorted(set(self.problems) - {""}):
            verdicts.remove(np.flatnonzero(self.problems == problem), INPUT, problem)
        pages = Pages(self.texts, self.urls, self.languages, self.metadata, places=self.places)
        return sift(pages, steps, verdicts=verdicts, measure_all=measure_all)

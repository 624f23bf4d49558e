"""The select stage: how many copies of each document train.bin gets, and where."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.shards import read_table
from cs336_data.pipeline.sieve import Verdicts
from cs336_data.pipeline.stages.tokenize import Documents
from cs336_data.pipeline.tasks import Runner

VERSION = 1


@dataclass(frozen=True)
class Chosen:
    """A shard's documents, with what selection made of them."""

    documents: Documents
    token_count: int
    """With all copies."""
    folder: Path | None = None

    def choices(self) -> pa.Table:
        """For every document: step, reason, copies, and any scores, which go into the ledger as they are.

        A `position` column in [0, 1), if there is one, replaces the seeded shuffle.
        """
        if self.folder:
            return read_table(self.folder / "choices")
        return pa.table(Verdicts(self.documents.count).columns() | {"copies": np.ones(self.documents.count, np.int64)})


@dataclass(frozen=True)
class Selection:
    chosen: list[Chosen]
    steps: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def select(runner: Runner, documents: Sequence[Documents], recipe: Recipe) -> Selection:
    return Selection([Chosen(each, each.token_count) for each in documents])

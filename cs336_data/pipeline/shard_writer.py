"""Divide one task's pages into shards, and write the first layer of each."""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.kernels import Ints
from cs336_data.engine.tasks import Done
from cs336_data.steps.base.corpus import described, size_of, union_of
from cs336_data.steps.base.shard import METADATA, ROW, TEXT, Layer, Shard, Size
from cs336_data.text import Texts

# A shard ends at whichever comes first, so that a later task can hold one in memory whatever the input's size.
SHARD_BYTES, SHARD_LINES, SHARD_PAGES = 64 << 20, 2_000_000, 200_000


class ShardWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sizes: list[Size] = []
        self._schemas: list[pa.Schema] = []
        self._start()

    def _start(self) -> None:
        self._layer, self._tables = Layer(self._folder, len(self._sizes)), list[pa.Table]()
        self._size, self._rows, self._bytes = Size(0, 0, 0), 0, 0

    def add(self, columns: Mapping[str, Any], stored: Mapping[str, tuple[Ints, Texts]]) -> None:
        """Append a batch: the columns of all its pages, and by kind the rows that have something to store."""
        self._tables.append(pa.table({ROW: self._rows + np.arange(len(columns["id"])), **columns}))
        for kind, (rows, texts) in stored.items():
            self._layer.append(kind, self._rows + rows, texts)
        self._rows += len(columns["id"])
        self._size = Size(*map(sum, zip(astuple(self._size), astuple(size_of(stored[TEXT][1])), strict=True)))
        self._bytes += sum(int(stored[kind][1].sizes.sum()) for kind in (TEXT, METADATA) if kind in stored)
        self._bytes += self._tables[-1]["url"].nbytes if "url" in columns else 0
        if self._bytes >= SHARD_BYTES or self._size.lines >= SHARD_LINES or self._rows >= SHARD_PAGES:
            self._flush()

    def _flush(self) -> None:
        if self._tables:
            self._schemas.append(union_of(table.schema for table in self._tables))
            self._layer.write_table(pa.concat_tables(self._tables, promote_options="permissive").combine_chunks())
            self._sizes.append(self._size)
            self._start()

    def finish(self) -> dict[str, Any]:
        """The task's result, from which `shards_of` finds them."""
        self._flush()
        return {"sizes": list(map(astuple, self._sizes)), "schema": described(self._schemas)}


def shards_of(done: Done, first_number: int, sources: tuple[str, ...], *, earlier: bool = False) -> list[Shard]:
    return [
        Shard(first_number + part, sources, (Layer(done.folder, part),), Size(*size), earlier)
        for part, size in enumerate(done.result["sizes"])
    ]

"""A shard is a bounded stretch of one input, or of several small ones: the unit that corpus steps map over.

It is a stack of layers. The page steps write the first, and each corpus step adds one with its verdicts, its columns
and any new text. No layer is ever changed, and a shard shows the newest value for each page that is still kept.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cs336_data.core.kernels import Hashes, Ints, seeded
from cs336_data.steps.base.step import CUT_BYTES
from cs336_data.text import Texts, offsets_of, slices_of

INDEX_BITS = 32
ROW = "row"
"""In every layer: the page's place in the first layer."""
INPUT_NUMBER = "input_number"
"""In the first layer: the place of the page's input among the shard's `sources`."""
TEXT, RAW, METADATA, TOKENS = "text", "raw", "metadata", "tokens"
"""What a layer may store beside its table. `RAW` is the text as read, of the pages that a page step changed."""


@dataclass(frozen=True)
class Layer:
    folder: Path
    number: int
    """Tells it from the other layers that one task wrote."""

    def _path(self, suffix: str) -> Path:
        return self.folder / f"{self.number}.{suffix}"

    def write_table(self, table: pa.Table) -> None:
        """An Arrow file, which loads without decoding."""
        with pa.ipc.new_file(str(self._path("table")), table.schema) as writer:
            writer.write_table(table)

    def table(self) -> pa.Table:
        """A row for each page that reached this layer's step."""
        with pa.memory_map(str(self._path("table"))) as file:  # The table keeps the mapping.
            return pa.ipc.open_file(file).read_all()

    def append(self, kind: str, rows: Ints, texts: Texts) -> None:
        """Store some bytes for each of some pages, which come in order."""
        with self._path(kind).open("ab") as data, self._path(f"{kind}.index").open("ab") as index:
            for batch in texts.batches():
                data.write(batch.pack().data.data)
            index.write(np.stack([rows, texts.sizes], axis=1).astype(np.int64).tobytes())

    def stores(self, kind: str) -> bool:
        return self._path(kind).exists()

    def stored(self, kind: str) -> tuple[Ints, Texts]:
        rows, sizes = np.fromfile(self._path(f"{kind}.index"), np.int64).reshape(-1, 2).T
        return rows, Texts.packed(_mapped(self._path(kind)), offsets_of(sizes))


def _mapped(path: Path) -> NDArray[np.uint8]:
    return np.asarray(np.memmap(path, np.uint8, "r")) if path.stat().st_size else np.empty(0, np.uint8)


@dataclass(frozen=True)
class Size:
    """Of the pages that a shard still keeps. Bytes and lines only serve to divide up work, and may be too high."""

    pages: int
    bytes: int
    lines: int
    tokens: int = 0
    """With each page counted once; 0 until the corpus is tokenized."""
    written: int = 0
    """Tokens with all copies."""


@dataclass(frozen=True)
class Shard:
    """Each method gives one value for each page that is still kept, in order."""

    number: int
    sources: tuple[str, ...]
    """The inputs' paths or URLs."""
    layers: tuple[Layer, ...]
    size: Size
    earlier: bool = False
    """From an earlier run: its pages outrank all others, and are not written."""

    def __len__(self) -> int:
        return self.size.pages

    @cached_property
    def tables(self) -> list[pa.Table]:
        """Of each layer."""
        return [layer.table() for layer in self.layers]

    @cached_property
    def rows(self) -> Ints:
        """Places in the first layer."""
        table = self.tables[-1]
        return table[ROW].to_numpy()[table["step"].is_null().to_numpy()]

    def has(self, column: str) -> bool:
        return any(table.schema.get_field_index(column) >= 0 for table in self.tables)

    def arrow(self, column: str) -> pa.ChunkedArray:
        """A ledger column, such as `url`, `domain` or `gopher_words`."""
        for table in reversed(self.tables):
            if table.schema.get_field_index(column) >= 0:
                return table[column].take(np.searchsorted(table[ROW].to_numpy(), self.rows))
        if len(self):
            raise KeyError(f"no step so far has recorded {column}")
        return pa.chunked_array([], pa.null())

    def column(self, name: str) -> NDArray[Any]:
        """The same in numpy, where a missing number is NaN and a missing label is None."""
        return self.arrow(name).to_numpy()

    def by_source(self, values: Mapping[str, float], default: float) -> NDArray[Any]:
        """The value of each page's input."""
        return np.array([values.get(source, default) for source in self.sources])[self.column(INPUT_NUMBER)]

    def stored(self, kind: str, *, oldest: bool = False) -> tuple[Ints, Texts]:
        """Which of the pages have something of a kind in the newest layer that stores it, and what they have."""
        layer = next((layer for layer in self.layers[:: 1 if oldest else -1] if layer.stores(kind)), None)
        rows, texts = layer.stored(kind) if layer else (self.rows[:0], Texts.of([]))
        _, indexes, places = np.intersect1d(self.rows, rows, assume_unique=True, return_indices=True)
        return indexes, texts.take(places)

    def texts(self) -> Texts:
        """As the steps so far have left them."""
        return self.stored(TEXT)[1]

    def rewritten(self) -> Ints:
        """The indexes of the pages that any corpus step has changed."""
        columns = {name for table in self.tables[1:] for name in table.column_names if name.endswith(CUT_BYTES)}
        return np.flatnonzero(np.any([np.asarray(self.arrow(name).is_valid()) for name in columns], axis=0))

    def metadata(self) -> list[dict[str, Any]]:
        """The input's other fields."""
        return [json.loads(text or "{}") for text in self.stored(METADATA)[1].strings()]

    def draws(self, seed: int) -> Hashes:
        """A random number that follows from the page's URL and text, and not from the file that it came in."""
        return seeded(self.column("hash"), seed) | np.uint64(1)

    def serials(self, indexes: Ints) -> Hashes:
        """Numbers for pages, or for lines, that are unique in the corpus: the shard's number and then the index."""
        return (indexes + (self.number << INDEX_BITS)).astype(np.uint64)


def locations_of(shards: Sequence[Shard]) -> list[str]:
    return list(dict.fromkeys(source for shard in shards for source in shard.sources))


def serial_range(shards: Sequence[Shard]) -> tuple[int, int]:
    """The first and last serial number that consecutive shards could hold."""
    return shards[0].number << INDEX_BITS, ((shards[-1].number + 1) << INDEX_BITS) - 1


def split_by_shard(rows: Hashes, shards: Sequence[Shard]) -> Iterator[tuple[Shard, Ints, Hashes]]:
    """Rows sorted by serial number as each shard, the indexes in it, and their other columns."""
    for shard in shards:
        first, last = serial_range([shard])
        start, stop = np.searchsorted(rows[0], np.array([first, last + 1], np.uint64))
        yield shard, rows[0, start:stop].astype(np.int64) - first, rows[1:, start:stop]


def task_size(total: int, *, least: int, most: int) -> int:
    """Work for one task: enough tasks to share among workers, none too small to be worth it or too large for memory."""
    return min(max(total // 16, least), most)


def blocks_of(shards: Sequence[Shard], sizes: Sequence[int], limit: int) -> list[Sequence[Shard]]:
    """Consecutive shards, gathered into blocks of about `limit`."""
    return [shards[block] for block in slices_of(np.array(sizes, np.int64), limit)]

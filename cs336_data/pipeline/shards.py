"""A shard is a bounded stretch of one input after filtering: the unit that every later stage maps over.

Its pages that passed the filters are its survivors. A survivor or one of their lines has a serial number, unique in
the run, made of the shard's number and its own index in the shard.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cs336_data.core.kernels import Hashes, Ints, seeded
from cs336_data.text import Texts, offsets_of, slices_of

INDEX_BITS = 32


def write_table(path: Path, table: pa.Table) -> None:
    """Tables between stages are Arrow files, which load without decoding."""
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)


def read_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def mapped(path: Path, dtype: Any) -> NDArray[Any]:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)


def arrow_strings(texts: Texts) -> pa.Array:
    packed = texts.pack()
    buffers = pa.py_buffer(offsets_of(packed.sizes)), pa.py_buffer(packed.data)
    return pa.LargeStringArray.from_buffers(len(texts), *buffers)


def append_raw_texts(path: Path, raw: Texts, cleaned: Texts) -> None:
    """Keep the pages that cleaning changed as they were read, so that a later exclusion needs no second filtering."""
    same = raw.sizes == cleaned.sizes
    same[same] = raw.take(same).hashes() == cleaned.take(same).hashes()
    batch = pa.record_batch({"text": arrow_strings(Texts(raw.data, raw.starts, np.where(same, raw.starts, raw.ends)))})
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with path.open("ab") as file:
        if len(raw):
            with pa.ipc.new_stream(file, batch.schema, options=options) as writer:
                writer.write_batch(batch)


@dataclass(frozen=True)
class Shard:
    number: int
    folder: Path
    part: int
    survivor_count: int
    line_count: int
    text_bytes: int
    earlier: bool = False
    """From an earlier run: its pages outrank all others, and are not written."""

    def pages(self) -> pa.Table:
        """The ledger's first columns, for every page."""
        return read_table(self.folder / f"{self.part}.pages")

    def survivors(self) -> pa.Table:
        """Columns: id, hash, url, domain, metadata, text_hash, size."""
        return read_table(self.folder / f"{self.part}.survivors")

    def texts(self) -> Texts:
        sizes = self.survivors()["size"].to_numpy()
        return Texts.packed(mapped(self.folder / f"{self.part}.text", np.uint8), offsets_of(sizes))

    def raw_texts(self, indexes: Ints) -> Iterator[Texts]:
        """Some survivors, in rising order, as they were read, in batches. One that no filter changed is empty."""
        data, first = pa.memory_map(str(self.folder / f"{self.part}.raw")), 0
        while data.tell() < data.size():
            column = pa.ipc.open_stream(data).read_all()["text"].chunk(0)
            _, offsets, text = column.buffers()
            texts = Texts.packed(np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int64, len(column) + 1))
            start, stop = np.searchsorted(indexes, [first, first + len(texts)])
            yield texts.take(indexes[start:stop] - first)
            first += len(texts)

    def ranks(self, seed: int) -> Hashes:
        """Each survivor's draw; of duplicates the lowest stays. It follows from URL and text, not from the file."""
        if self.earlier:
            return np.zeros(self.survivor_count, np.uint64)
        return seeded(self.survivors()["hash"].to_numpy(), seed) | np.uint64(1)

    def serials(self, indexes: Ints) -> Hashes:
        return (indexes + (self.number << INDEX_BITS)).astype(np.uint64)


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


def blocks_of(shards: Sequence[Any], sizes: Sequence[int], limit: int) -> list[Any]:
    """Consecutive shards, gathered into blocks of about `limit`."""
    return [shards[block] for block in slices_of(np.array(sizes, np.int64), limit)]

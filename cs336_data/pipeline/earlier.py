"""Earlier runs as shards that outrank the new pages in deduplication."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cs336_data.core.pins import name_of
from cs336_data.core.places import place_of, remote_errors
from cs336_data.engine.tasks import Runner
from cs336_data.formats.runs import files_of
from cs336_data.pipeline.shard_writer import ShardWriter, shards_of
from cs336_data.steps.base.shard import TEXT, Shard
from cs336_data.text import Texts


def earlier_shards(runner: Runner, runs: tuple[str, ...], first_number: int) -> list[Shard]:
    arguments = [(run, ledger.name) for run in runs for ledger in files_of(place_of(name_of(run)), "ledger")]
    shards: list[Shard] = []
    for done in runner.map("earlier_runs", _load, arguments) if arguments else ():
        shards += shards_of(done, first_number + len(shards), (), earlier=True)
    return shards


def _load(folder: Path, pin: str, name: str) -> dict[str, Any]:
    """The pages that the run's corpus holds, with their text as it stands there."""
    run = place_of(name_of(pin))
    with remote_errors(run), (run / "ledger" / name).open("rb") as file:
        kept = pq.read_table(file, columns=["id", "hash"], filters=[("copies", ">", 0)])

    writer, start = ShardWriter(folder), 0
    for batch in _batches(run / "documents" / name) if len(kept) else ():
        texts = Texts.of(batch["text"].cast(pa.large_binary()).to_pylist())
        rows, count = kept.slice(start, len(batch)), len(batch)
        columns = {"id": rows["id"], "hash": rows["hash"], "step": pa.nulls(count, pa.string())}
        writer.add(columns, {TEXT: (np.arange(count), texts)})
        start += count
    return writer.finish()


def _batches(documents: Path) -> Iterator[pa.RecordBatch]:
    with remote_errors(documents), documents.open("rb") as file:
        yield from pq.ParquetFile(file).iter_batches(1000, columns=["text"])

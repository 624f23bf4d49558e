"""Earlier runs as shards that outrank the new pages in deduplication."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cs336_data.core.pins import name_of
from cs336_data.engine.tasks import Runner
from cs336_data.formats.runs import files_of
from cs336_data.pipeline.shards import Shard
from cs336_data.pipeline.stages.filter import ShardWriter, shards_of
from cs336_data.text import Texts


def earlier_shards(runner: Runner, runs: tuple[str, ...], first_number: int) -> list[Shard]:
    arguments = [(run, ledger.name) for run in runs for ledger in files_of(Path(name_of(run)), "ledger")]
    shards: list[Shard] = []
    for done in runner.map("earlier_runs", _load, arguments) if arguments else ():
        shards += shards_of(done, first_number + len(shards), earlier=True)
    return shards


def _load(folder: Path, pin: str, name: str) -> dict[str, Any]:
    """The kept pages with their text. Pages that the run found to be duplicates count too, by their hash alone."""
    run = name_of(pin)
    ledger = pq.read_table(Path(run, "ledger", name), columns=["id", "hash", "text_hash", "step"])
    kept = ledger.filter(pc.field("step").is_null()).drop_columns("step")
    duplicates = ledger.filter(pc.field("step").isin(["near_dedup", "line_dedup"])).drop_columns("step")

    writer, start = ShardWriter(folder), 0
    for batch in pq.ParquetFile(Path(run, "documents", name)).iter_batches(1000, columns=["text"]) if len(kept) else ():
        rows = pa.concat_batches(kept.slice(start, len(batch)).to_batches())
        writer.add(rows, rows, Texts.of(batch["text"].cast(pa.large_binary()).to_pylist()))
        start += len(batch)
    for rows in duplicates.to_batches():
        writer.add(rows, rows, Texts.of([b""] * len(rows)))
    writer.flush()
    return {"shards": writer.finished}

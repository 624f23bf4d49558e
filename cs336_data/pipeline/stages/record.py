"""The record stage: each shard's part of the ledger, which joins the tables of all stages, and of the documents."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cs336_data.core.kernels import Ints
from cs336_data.engine.exchange import read_rows
from cs336_data.engine.tasks import Done, Runner
from cs336_data.formats import Source
from cs336_data.pipeline.shards import arrow_strings, serial_range, split_by_shard
from cs336_data.pipeline.stages.select import Chosen
from cs336_data.text import offsets_of

FIRST_COLUMNS = ("id", "source", "record", "url", "domain", "step", "reason", "tokens", "copies", "offsets")
DOCUMENTS = pa.schema({"id": pa.uint64(), "url": pa.string(), "text": pa.large_string(), "metadata": pa.large_string()})


def record(
    runner: Runner, chosen: Sequence[Chosen], sources: Sequence[Source], places: Sequence[Done], staging: Path
) -> None:
    arguments = [(each, source.location, places, staging) for each, source in zip(chosen, sources, strict=True)]
    runner.map("record", _record, arguments)


def _join(table: pa.Table, later: pa.Table, rows: Ints) -> pa.Table:
    """Add a later stage's columns, whose rows are `rows` of the table. Its step and reason fill in the table's."""
    places = np.full(len(table), -1)
    places[rows] = np.arange(len(rows))
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name in later.column_names:
        column = later[name].take(pa.array(places, mask=places < 0))
        columns[name] = columns[name].fill_null(column) if name in columns else column
    return pa.table(columns)


def _ledger(chosen: Chosen, source: str, places: Sequence[Done]) -> pa.Table:
    documents, shard = chosen.documents, chosen.documents.shard
    ledger = shard.pages()
    survivors = np.flatnonzero(ledger["step"].is_null().to_numpy())
    ledger = _join(ledger, documents.verdicts(), survivors)
    ledger = _join(ledger, chosen.choices(), survivors[documents.indexes()])

    placed = read_rows(places, serial_range([shard])) if places else np.empty((2, 0), np.uint64)
    _, indexes, (offsets,) = next(split_by_shard(placed[:, np.lexsort(placed[::-1])], [shard]))
    copies = np.bincount(survivors[indexes], minlength=len(ledger))
    columns = dict(zip(ledger.column_names, ledger.columns, strict=True)) | {
        "source": pa.repeat(source.encode(errors="replace").decode(), len(ledger)),
        "copies": copies,
        "offsets": pa.ListArray.from_arrays(offsets_of(copies).astype(np.int32), offsets.astype(np.int64)),
    }
    return pa.table({name: columns[name] for name in FIRST_COLUMNS} | columns)


def _write_documents(chosen: Chosen, path: Path) -> None:
    documents, wanted, start = chosen.documents, chosen.choices()["copies"].to_numpy() > 0, 0
    rows = documents.shard.survivors().select(["id", "url", "metadata"]).take(documents.indexes())
    with pq.ParquetWriter(
        path, DOCUMENTS, compression="snappy", use_dictionary=False, write_statistics=["id"]
    ) as writer:
        for texts in documents.texts():
            kept = np.flatnonzero(wanted[start : start + len(texts)])
            if len(kept):
                writer.write_table(rows.take(kept + start).add_column(2, "text", arrow_strings(texts.take(kept))))
            start += len(texts)


def _record(folder: Path, chosen: Chosen, source: str, places: Sequence[Done], staging: Path) -> None:
    shard = chosen.documents.shard
    ledger, labels = _ledger(chosen, source, places), ["source", "domain", "step", "reason"]
    pq.write_table(ledger, folder / "ledger", compression="zstd", use_dictionary=labels, write_statistics=["id"])
    if chosen.token_count:
        _write_documents(chosen, folder / "documents")
    if shard.part == 0 and (shard.folder / "sample.parquet").exists():
        shutil.copyfile(shard.folder / "sample.parquet", folder / "sample")
    for file in list(folder.iterdir()):
        file.replace(staging / file.name / f"{shard.number:06}.parquet")

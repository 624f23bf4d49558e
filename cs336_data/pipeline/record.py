"""The record stage: each shard's part of the ledger, of the documents, of the sample and of the removed pages."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cs336_data.engine.exchange import read_rows
from cs336_data.engine.shared_disk import await_listing
from cs336_data.engine.tasks import Done
from cs336_data.pipeline.layers import joined_layers, removed_originals
from cs336_data.pipeline.removed import removed_pages, screened
from cs336_data.pipeline.sample import SAMPLE_FILE, write_sample
from cs336_data.steps.base.corpus import Corpus, described, schema_of, widened
from cs336_data.steps.base.shard import INPUT_NUMBER, METADATA, ROW, Shard, serial_range, split_by_shard
from cs336_data.steps.decontaminate import quote_index
from cs336_data.text import BATCH_BYTES, offsets_of, slices_of

STAGE = "record"
FIRST_COLUMNS = ("id", "source", "record", "url", "domain", "step", "reason", "tokens", "copies", "offsets")
DOCUMENTS = pa.schema({"id": pa.uint64(), "url": pa.string(), "text": pa.large_string(), "metadata": pa.large_string()})


@dataclass(frozen=True)
class Recording:
    """What all of the stage's tasks share."""

    ledger_schema: str
    sample_schema: str
    originals: Sequence[Done]
    places: Sequence[Done]
    staging: Path
    quotes: Path | None
    """The index of the protected text, if there is any."""


def record(corpus: Corpus, inputs: Mapping[int, Done], places: Sequence[Done], staging: Path) -> None:
    """`inputs` are the filter stage's tasks, by the number of their first shard."""
    schemas = described([corpus.schema]), described([widened(pa.schema([]), inputs.values(), "sample_schema")])
    recording = Recording(*schemas, removed_originals(corpus, STAGE), places, staging, quote_index(corpus))
    tasks = corpus.runner.map(STAGE, _record, [(shard, inputs.get(shard.number), recording) for shard in corpus.shards])
    await_listing(staging, {name for done in tasks for name in done.result["files"]})


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """With exactly these columns. A step that saw none of a shard's pages has left it none."""
    has = set(table.column_names)
    return pa.table([table[each.name] if each.name in has else pa.nulls(len(table)) for each in schema], schema=schema)


def _ledger(shard: Shard, schema: pa.Schema, originals: Sequence[Done], places: Sequence[Done]) -> pa.Table:
    table = conformed(joined_layers(shard, originals), schema)
    sources = pa.array([source.encode(errors="replace").decode() for source in shard.sources]).take(table[INPUT_NUMBER])
    table = table.drop_columns([ROW, INPUT_NUMBER])
    placed = read_rows(places, serial_range([shard])) if places else np.empty((2, 0), np.uint64)
    _, rows, (offsets,) = next(split_by_shard(placed[:, np.lexsort(placed[::-1])], [shard]))
    copies, tokenized = np.bincount(rows, minlength=len(table)), table["tokens"].is_valid().to_numpy()
    columns = dict(zip(table.column_names, table.columns, strict=True)) | {
        "source": sources,
        "copies": copies,
        "offsets": pa.ListArray.from_arrays(offsets_of(copies).astype(np.int32), offsets.astype(np.int64)),
        "lines_removed": table["lines_removed"].fill_null(pa.array(np.zeros_like(copies), mask=~tokenized)),
    }
    return pa.table({name: columns[name] for name in FIRST_COLUMNS} | columns)


def _write_documents(shard: Shard, path: Path) -> None:
    ids, urls, texts, (_, metadata) = shard.arrow("id"), shard.arrow("url"), shard.texts(), shard.stored(METADATA)
    with pq.ParquetWriter(path, DOCUMENTS, compression="snappy", use_dictionary=False, write_statistics=["id"]) as file:
        for rows in slices_of(texts.sizes + metadata.sizes, BATCH_BYTES):
            columns = [ids[rows], urls[rows], texts.take(rows).arrow(), metadata.take(rows).arrow()]
            file.write_table(pa.table(columns, schema=DOCUMENTS))


def _copy_sample(source: Path, path: Path, recording: Recording) -> None:
    schema = schema_of(recording.sample_schema)
    if pq.read_schema(source).equals(schema) and not recording.quotes:
        shutil.copyfile(source, path)
    else:
        write_sample(path, screened(conformed(pq.read_table(source), schema), recording.quotes))


def _record(folder: Path, shard: Shard, filtered: Done | None, recording: Recording) -> dict[str, list[str]]:
    ledger = _ledger(shard, schema_of(recording.ledger_schema), recording.originals, recording.places)
    labels = ["source", "domain", "step", "reason"]
    pq.write_table(ledger, folder / "ledger", compression="zstd", use_dictionary=labels, write_statistics=["id"])
    if len(shard):
        _write_documents(shard, folder / "documents")
    if filtered and (filtered.folder / SAMPLE_FILE).exists():
        _copy_sample(filtered.folder / SAMPLE_FILE, folder / "sample", recording)
    if len(removed := removed_pages(shard.layers[0], ledger)):
        write_sample(folder / "removed", screened(removed, recording.quotes))
    names = {file: f"{file.name}/{shard.number:06}.parquet" for file in folder.iterdir()}
    for file, name in names.items():
        file.replace(recording.staging / name)
    return {"files": list(names.values())}

"""Parquet files, a few rows at a time."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from cs336_data.formats.pages import MAX_PAGE_BYTES, Damage, Page, ReadOptions, valid_utf8
from cs336_data.formats.parquet_blocks import largest_block, row_groups
from cs336_data.formats.rows import no_text_field, page_of_row

MAX_BLOCK_BYTES = 384 << 20
BATCH_BYTES, BATCH_ROWS = 128 << 20, 1024
RUN_COLUMNS = {"id", "url", "text", "metadata"}
TEXT_TYPES = ("string", "large_string", "string_view", "binary", "large_binary", "binary_view", "null")
FAULTS = (pa.ArrowException, OSError, ValueError, OverflowError, TypeError)


def parquet_pages(file: BinaryIO, options: ReadOptions, damage: Damage) -> Iterator[Page]:
    try:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        types = {column.name: column.type for column in table.schema_arrow}
        groups = row_groups(file)
    except FAULTS as error:
        raise damage.error(f"the Parquet file is cut short or corrupt ({_cause(error)})") from error
    from_run = PurePath(damage.location).parent.name == "documents" and set(types) >= RUN_COLUMNS
    from_run = from_run and all(str(types[name]) in TEXT_TYPES[:3] for name in ("url", "metadata"))
    text_field = "text" if from_run else options.text_field
    if options.all_text and (text_field not in types or pa.types.is_nested(types[text_field])):
        text_field, types[""] = "", pa.null()
    if text_field not in types:
        raise damage.error(f"the table {no_text_field(text_field, types)}")
    text_type = types[text_field]
    if str(text_type.value_type if pa.types.is_dictionary(text_type) else text_type) not in TEXT_TYPES:
        raise damage.error(f"the column {text_field!r} holds {str(text_type)!r}, not strings")
    if len(types) < len(table.schema_arrow):
        raise damage.error("two columns have the same name")
    count = 0
    for group, entry in enumerate(groups):
        try:
            for batch in _batches(table, group, largest_block(file, entry)):
                for page in _pages(batch, count, text_field, from_run):
                    yield page
                    count += 1
        except FAULTS as error:
            damage.note(f"row group {group + 1} cannot be read ({_cause(error)})")


def _batches(table: pq.ParquetFile, group: int, largest: int) -> Iterator[pa.RecordBatch]:
    """Each within the size limit of a page, or else a single row."""
    # No value is larger than its block, but every row can repeat one value.
    if largest > MAX_BLOCK_BYTES:
        raise ValueError(f"it has a block of {largest >> 20:,} MiB, and the limit is {MAX_BLOCK_BYTES >> 20} MiB")
    for batch in table.iter_batches(min(BATCH_BYTES // (largest + 1) + 1, BATCH_ROWS), [group], use_threads=False):
        if batch.nbytes <= MAX_PAGE_BYTES:
            yield batch
        else:
            yield from (batch.slice(row, 1) for row in range(len(batch)))


def _pages(batch: pa.RecordBatch, first: int, text_field: str, from_run: bool) -> Iterator[Page]:
    if batch.nbytes > 2 * MAX_PAGE_BYTES and not any(pa.types.is_dictionary(kind) for kind in batch.schema.types):
        yield Page(first, "", b"", problem="too_large")
        return
    texts = batch[text_field].cast(pa.large_binary()).to_pylist() if text_field else [None] * len(batch)
    columns = {
        # Python's own times have no nanoseconds.
        name: (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
        if name != text_field
    }
    for row, text in enumerate(texts):
        fields, text = {name: column[row] for name, column in columns.items()}, valid_utf8(text or b"")
        if from_run:
            yield Page(first + row, fields["url"] or "", text, "", fields["metadata"] or "")
        else:
            yield page_of_row(first + row, text, fields)


def _cause(error: Exception) -> str:
    """Arrow reports corrupt data as an OSError too. Only the system's own have a number, and those are no damage."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None):
        raise error
    return ascii(str(error).strip()[:200])[1:-1]

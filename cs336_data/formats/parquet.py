"""Parquet files, a few rows at a time."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from cs336_data.core.errors import UsageError
from cs336_data.formats.columns import rows_of
from cs336_data.formats.pages import MAX_PAGE_BYTES, MAX_TEXT_BYTES, Damage, Page, ReadOptions, valid_utf8
from cs336_data.formats.parquet_blocks import largest_block, row_groups
from cs336_data.formats.rows import no_text_field, page_of_row

MAX_BLOCK_BYTES = 384 << 20
BATCH_BYTES, BATCH_ROWS = 128 << 20, 1024
RUN_COLUMNS = {"id", "url", "text", "metadata"}
STRING_TYPES = ("string", "large_string", "string_view")
TEXT_TYPES = (*STRING_TYPES, "binary", "large_binary", "binary_view", "null")
FAULTS = (pa.ArrowException, OSError, ValueError, OverflowError, TypeError)


def count_row_groups(file: BinaryIO) -> int:
    """0 if the file is damaged, which reading it will report."""
    try:
        return pq.ParquetFile(file).num_row_groups
    except FAULTS:
        return 0


def parquet_pages(file: BinaryIO, options: ReadOptions, damage: Damage, chosen: slice = slice(None)) -> Iterator[Page]:
    """The pages of the `chosen` row groups."""
    try:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        types = {column.name: column.type for column in table.schema_arrow}
        groups = row_groups(file)
    except FAULTS as error:
        raise damage.error(f"the Parquet file is cut short or corrupt ({_cause(error)})") from error
    if not table.metadata.num_rows and (not groups or options.text_field not in types):
        return
    from_run = _is_from_run(damage.location, types)
    text_field = "text" if from_run else options.text_field
    if options.all_text and (text_field not in types or pa.types.is_nested(types[text_field])):
        text_field, types[""] = "", pa.null()
    if fault := _text_fault(types, text_field):
        raise damage.error(fault)
    if text_field and table.schema_arrow.names.count(text_field) > 1:
        raise damage.error(f"two columns have the name {text_field!r}")
    count, limit = 0, MAX_TEXT_BYTES if from_run else options.max_row_mib << 20
    for group, entry in list(enumerate(groups))[chosen]:
        try:
            for batch in _batches(table, group, largest_block(file, entry)):
                for page in _pages(batch, count, text_field, from_run, limit):
                    yield page
                    count += 1
        except FAULTS as error:
            damage.note(f"row group {group + 1} cannot be read ({_cause(error)})")


def table_pages(table: pa.Table, text_field: str) -> Iterator[Page]:
    """The rows of a table in memory, read as a Parquet file's are. Their record numbers mean nothing."""
    if fault := _text_fault({column.name: column.type for column in table.schema}, text_field):
        raise UsageError(fault)
    for batch in table.to_batches(BATCH_ROWS):
        for part in _within_limit(batch):
            yield from _pages(part, 0, text_field, from_run=False, limit=MAX_PAGE_BYTES)


def _text_fault(types: dict[str, pa.DataType], text_field: str) -> str:
    if text_field not in types:
        return f"the table {no_text_field(text_field, types)}"
    text_type = types[text_field]
    if str(text_type.value_type if pa.types.is_dictionary(text_type) else text_type) not in TEXT_TYPES:
        return f"the column {text_field!r} holds {str(text_type)!r}, not strings"
    return ""


def _is_from_run(location: str, types: dict[str, pa.DataType]) -> bool:
    """Whether this is a file of a run's documents, whose `metadata` already holds a row's other fields."""
    return (
        PurePath(location.partition("::")[0]).parent.name == "documents"
        and set(types) == RUN_COLUMNS
        and pa.types.is_integer(types["id"])
        and all(str(types[name]) in STRING_TYPES for name in ("url", "metadata"))
    )


def _batches(table: pq.ParquetFile, group: int, largest: int) -> Iterator[pa.RecordBatch]:
    """The rows of a group in batches, each of a single row or within the size limit of a page."""
    if largest > MAX_BLOCK_BYTES:
        raise ValueError(f"it has a block of {largest >> 20:,} MiB, and the limit is {MAX_BLOCK_BYTES >> 20} MiB")
    # Through a dictionary, every row can hold a value as large as the largest block.
    for batch in table.iter_batches(min(BATCH_BYTES // (largest + 1) + 1, BATCH_ROWS), [group], use_threads=False):
        yield from _within_limit(batch)


def _within_limit(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    return [batch] if batch.nbytes <= MAX_PAGE_BYTES else [batch.slice(row, 1) for row in range(len(batch))]


def _pages(batch: pa.RecordBatch, first: int, text_field: str, from_run: bool, limit: int) -> Iterator[Page]:
    if batch.nbytes > 2 * limit and not any(pa.types.is_dictionary(kind) for kind in batch.schema.types):
        yield Page(first, "", b"", problem="too_large")
        return
    texts = batch[text_field].cast(pa.large_binary()).to_pylist() if text_field else [None] * len(batch)
    others = batch.remove_column(batch.schema.get_field_index(text_field)) if text_field else batch
    for row, fields in enumerate(rows_of(others.schema.names, others.columns, len(batch))):
        text = valid_utf8(texts[row] or b"")
        if from_run:
            yield Page(first + row, fields["url"] or "", text, "", fields["metadata"] or "")
        else:
            yield page_of_row(first + row, text, fields, limit)


def _cause(error: Exception) -> str:
    """The message of an error that corrupt data caused. Arrow's are OSErrors too, but without an errno."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None):
        raise error
    return ascii(str(error).strip()[:200])[1:-1]

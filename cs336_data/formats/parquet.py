"""Parquet files, a few rows at a time."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from cs336_data.formats.pages import MAX_PAGE_BYTES, Damage, Page, ReadOptions
from cs336_data.formats.rows import no_text_field, page_of_row

BATCH_ROWS = 64
RUN_COLUMNS = {"id", "url", "text", "metadata"}


def parquet_pages(file: BinaryIO, options: ReadOptions, damage: Damage) -> Iterator[Page]:
    try:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        names = table.schema_arrow.names
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damage.error(_cause(error)) from error
    from_run = PurePath(damage.location).parent.name == "documents" and set(names) >= RUN_COLUMNS
    text_field = "text" if from_run else options.text_field
    if text_field not in names:
        raise damage.error(f"the table {no_text_field(text_field, names)}")
    count = 0
    for group in range(table.num_row_groups):
        try:
            for batch in table.iter_batches(BATCH_ROWS, [group], use_threads=False):
                texts = batch[text_field].cast(pa.large_binary()).to_pylist()
                rows = batch.drop_columns(text_field).to_pylist() or [{}] * len(texts)
                for text, fields in zip(texts, rows, strict=True):
                    text = (text or b"").decode(errors="replace").encode()
                    if from_run:
                        yield Page(count, fields["url"] or "", text, "", fields["metadata"] or "")
                    else:
                        yield page_of_row(count, text, fields)
                    count += 1
        except (pa.ArrowException, OSError, ValueError) as error:
            damage.note(_cause(error))


def _cause(error: Exception) -> str:
    """Arrow reports corrupt data as an OSError too. Only the system's own have a number, and those are no damage."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None):
        raise error
    return f"the Parquet data is cut short or corrupt ({str(error).strip()[:200]!r})"

"""The sizes of Parquet blocks ("pages" in its specification), which Arrow decompresses whole and does not tell.

Each block starts with a struct in Thrift's compact encoding, whose fields 2 and 3 are its sizes after and before
decompressing.
"""

from typing import Any, BinaryIO

TRUE, FALSE, INTEGERS, BINARY, STRUCT = 1, 2, (4, 5, 6), 8, 12
MAX_DEPTH = 4
# A list of millions of equal values takes a few bytes in the file, and this much for each once it is read.
VALUE_BYTES = 32


def largest_block(file: BinaryIO, row_group: Any) -> int:
    """The most bytes that reading one block of the row group takes. ValueError if a header is corrupt."""
    largest = 0
    for column in map(row_group.column, range(row_group.num_columns)):
        largest = max(largest, VALUE_BYTES * column.num_values // max(row_group.num_rows, 1))
        at = min(column.dictionary_page_offset or column.data_page_offset, column.data_page_offset)
        end = at + column.total_compressed_size if column.num_values else at
        while at < end:
            if not 0 < at < 1 << 40:
                raise ValueError("a block lies outside the file")
            file.seek(at)
            header = _integers_of_struct(file, 0)
            largest, at = max(largest, header.get(2, 0)), file.tell() + header.get(3, 0)
    return largest


def _integers_of_struct(file: BinaryIO, depth: int) -> dict[int, int]:
    integers, field = {}, 0
    while byte := _byte(file):
        kind, field = byte & 15, field + (byte >> 4) if byte >> 4 else _varint(file) >> 1
        if kind in INTEGERS:
            integers[field] = _varint(file) >> 1
        elif kind == BINARY:
            file.seek(_varint(file) & 0xFFFFFFFF, 1)
        elif kind == STRUCT and depth < MAX_DEPTH:
            _integers_of_struct(file, depth + 1)
        elif kind not in (TRUE, FALSE):
            raise ValueError("a block's header is corrupt")
    return integers


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 35, 7):
        byte = _byte(file)
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a block's header is corrupt")


def _byte(file: BinaryIO) -> int:
    if not (byte := file.read(1)):
        raise ValueError("a block's header is cut short")
    return byte[0]

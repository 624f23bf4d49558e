"""The sizes of Parquet blocks ("pages" in its specification), which Arrow decompresses whole but does not report.

The footer and each block's header are structs in Thrift's compact encoding, whose fields go by number. Arrow could give
the footer's part, but its `RowGroupMetaData.column` aborts the process on some corrupt files.
"""

import os
from typing import Any, BinaryIO

TRUE, FALSE, BYTE, INTEGERS, DOUBLE, BINARY, LIST, STRUCT = 1, 2, 3, (4, 5, 6), 7, 8, 9, 12
MAX_DEPTH = 12
# Field numbers in the footer, a row group, a column, its metadata, and a block's header.
ROW_GROUPS = 4
COLUMNS, ROWS = 1, 3
METADATA = 3
VALUES, COLUMN_BYTES, DATA_AT, DICTIONARY_AT = 5, 7, 9, 11
BYTES, STORED_BYTES = 2, 3
# A list of millions of equal values takes a few bytes in the file, and this much for each once it is read.
VALUE_BYTES = 32
CORRUPT = "a header is corrupt"


def row_groups(file: BinaryIO) -> list[Any]:
    """The footer's entry for each row group."""
    file.seek(-8, os.SEEK_END)
    file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
    return list(_value(file, STRUCT).get(ROW_GROUPS, []))


def largest_block(file: BinaryIO, row_group: Any) -> int:
    """The most bytes that reading one block of a row group takes. ValueError if a header is corrupt."""
    largest = 0
    try:
        for column in (entry[METADATA] for entry in row_group[COLUMNS]):
            largest = max(largest, VALUE_BYTES * column[VALUES] // max(row_group[ROWS], 1))
            at = min(column.get(DICTIONARY_AT) or column[DATA_AT], column[DATA_AT])
            end = at + column[COLUMN_BYTES] if column[VALUES] else at
            while at < end:
                if at > 1 << 40:
                    raise ValueError(CORRUPT)
                file.seek(at)
                header = _value(file, STRUCT)
                largest, at = max(largest, header[BYTES]), file.tell() + header[STORED_BYTES]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(CORRUPT) from error
    return largest


def _value(file: BinaryIO, kind: int, depth: int = 0) -> Any:
    """Integers without their sign, lists, and structs as dicts. Anything else is passed over."""
    if kind in INTEGERS:
        return _varint(file) >> 1
    if kind == STRUCT and depth < MAX_DEPTH:
        fields, number = {}, 0
        while byte := _byte(file):
            number = number + (byte >> 4) if byte >> 4 else _varint(file) >> 1
            fields[number] = None if byte & 15 in (TRUE, FALSE) else _value(file, byte & 15, depth + 1)
        return fields
    if kind == LIST and depth < MAX_DEPTH:
        byte = _byte(file)
        return [_value(file, byte & 15, depth + 1) for _ in range(byte >> 4 if byte >> 4 < 15 else _varint(file))]
    if kind == BINARY:
        file.seek(_varint(file) & 0xFFFFFFFF, os.SEEK_CUR)
    elif kind in (TRUE, FALSE, BYTE, DOUBLE):
        for _ in range(8 if kind == DOUBLE else 1):
            _byte(file)
    else:
        raise ValueError(CORRUPT)
    return None


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = _byte(file)
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError(CORRUPT)


def _byte(file: BinaryIO) -> int:
    if not (byte := file.read(1)):
        raise ValueError("a header is cut short")
    return byte[0]

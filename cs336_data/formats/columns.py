"""Arrow columns of any type as values that JSON can hold without loss."""

import base64
import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

BYTES_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def rows_of(names: Iterable[str], columns: Iterable[pa.Array], count: int) -> list[dict[str, Any]]:
    """A repeated name gets an underscore added, so that both values are kept."""
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in zip(names, columns, strict=True):
        while rows and name in rows[0]:
            name += "_"
        for row, value in zip(rows, _values(column), strict=True):
            row[name] = value
    return rows


def _values(column: pa.Array) -> list[Any]:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return column.to_pylist() if kind.extension_name == "arrow.uuid" else _values(column.storage)
    if pa.types.is_dictionary(kind):
        return _values(column.dictionary_decode())
    if pa.types.is_struct(kind):
        rows = rows_of((field.name for field in kind), column.flatten(), len(column))
        return [row if valid else None for row, valid in zip(rows, column.is_valid().to_pylist(), strict=True)]
    if pa.types.is_map(kind):
        entries = _values(column.cast(pa.large_list(pa.struct([kind.key_field, kind.item_field]))))
        return [None if pairs is None else _mapping([tuple(pair.values()) for pair in pairs]) for pairs in entries]
    if pa.types.is_nested(kind):
        items = iter(_values(column.flatten()))
        return [
            None if size is None else list(islice(items, size)) for size in pc.list_value_length(column).to_pylist()
        ]
    if kind in BYTES_TYPES or pa.types.is_fixed_size_binary(kind):
        return [None if data is None else _text(data) for data in column.cast(pa.large_binary()).to_pylist()]
    if pa.types.is_temporal(kind):
        return _times(column)
    if pa.types.is_decimal(kind):
        return [None if number is None else orjson.Fragment(f"{number:f}") for number in column.to_pylist()]
    if pa.types.is_floating(kind):
        column = column.cast(pa.float64())
        if pc.all(pc.is_finite(column)).as_py() is False:  # orjson would write NaN and infinity as null.
            return [orjson.Fragment(json.dumps(number)) for number in column.to_pylist()]
    return column.to_pylist()


def _mapping(pairs: list[Any]) -> Any:
    """An object if the keys allow it, and otherwise the pairs."""
    return dict(pairs) if len({key for key, _ in pairs if isinstance(key, str)}) == len(pairs) else pairs


def _text(data: bytes) -> Any:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _times(column: pa.Array) -> list[Any]:
    """As Arrow writes them, since Python's times have no nanoseconds and end at the year 9999."""
    if pa.types.is_duration(column.type):
        return [None if n is None else f"{n} {column.type.unit}" for n in column.cast(pa.int64()).to_pylist()]
    try:
        return column.cast(pa.string()).to_pylist()
    except pa.ArrowInvalid:  # This machine does not know the time zone, or the time is too far off for it.
        return [text and text + "Z" for text in _times(column.cast(pa.timestamp(column.type.unit)))]

"""Find and replace the strings of JSON texts without parsing them, so that numbers and layout stay exactly."""

import json
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from cs336_data.text import offsets_of

_QUOTE, _COLON = b'":'
_INTEGER = re.compile(rb'":\s*(\d+)\s*[,}]')
Span = tuple[int, int]


class JsonStrings:
    """Every string of some valid JSON texts, keys too, numbered in order."""

    def __init__(self, documents: Sequence[str]) -> None:
        self._documents = documents
        encoded = [document.encode() for document in documents]
        self._data, self._offsets = b"".join(encoded), offsets_of(np.array(list(map(len, encoded)), np.int64)).tolist()
        unescaped = np.frombuffer(self._data.replace(b"\\\\", b"__").replace(b'\\"', b"__") + b" ", np.uint8)
        quotes = np.flatnonzero(unescaped == _QUOTE)
        self._starts, self._ends = quotes[0::2] + 1, quotes[1::2]
        edges = np.append(np.column_stack([self._starts, self._ends]), len(self._data))
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(self._data)]
        self.literals = pa.Array.from_buffers(pa.large_binary(), len(quotes), buffers).take(
            np.arange(0, len(quotes), 2)
        )
        """As they are written, with their escapes but without their quotes."""
        self.is_key = unescaped[self._ends + 1] == _COLON
        names = self.literals.filter(self.is_key).dictionary_encode()
        self.names = ["", *(name.decode() for name in names.dictionary.to_pylist())]
        self.name_numbers = np.append(0, names.indices.to_numpy() + 1)[np.cumsum(self.is_key)]
        """For each string, the place in `names` of the latest key."""

    def span(self, row: int) -> Span:
        return int(self._starts[row]) - 1, int(self._ends[row]) + 1

    def value(self, row: int) -> str:
        return json.loads(self._data[slice(*self.span(row))])

    def field(self, row: int) -> str:
        return "" if self.is_key[row] else self.names[self.name_numbers[row]]

    def integer_after(self, row: int) -> tuple[Span, str] | None:
        """The value of a key, if it is a whole number."""
        match = _INTEGER.match(self._data, self._ends[row])
        return (match.span(1), match[1].decode()) if match else None

    def replaced(self, values: Mapping[Span, str]) -> list[str]:
        """The texts, with a string in the place of each span."""
        changed: dict[int, bytearray] = {}
        for (start, end), value in sorted(values.items(), reverse=True):
            number = bisect_right(self._offsets, start) - 1
            base = self._offsets[number]
            if number not in changed:
                changed[number] = bytearray(self._data[base : self._offsets[number + 1]])
            literal = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
            changed[number][start - base : end - base] = literal
        return [changed[n].decode() if n in changed else text for n, text in enumerate(self._documents)]

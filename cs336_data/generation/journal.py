"""The output and its log, which between them record every reply, so that a job resumes without asking twice.

A finished document is one line of the output. Any other reply, rejected or a piece of an unfinished document, is one
line of the hidden log, whose first line holds the settings. Each reply is one write, so a kill can only cut a line.
"""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from cs336_data.core.atomic import atomic_path
from cs336_data.core.errors import UsageError
from cs336_data.core.locks import exclusive

Row = dict[str, Any]
FORMAT = "cs336-data generate 1"


@dataclass
class Generated:
    """A job's totals, with those of the earlier calls that it resumed."""

    written: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    """Documents that were asked for and left out, by reason."""
    skipped: Counter[str] = field(default_factory=Counter)
    """Pages that were not sent, by reason."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    damaged: list[str] = field(default_factory=list)

    @property
    def finished(self) -> int:
        return self.written + self.rejected.total()


class Journal:
    def __init__(self, out: Path, settings: Row) -> None:
        self.totals = Generated()
        self._out, self._log = out, out.with_name(f".{out.name}.log")
        self._settings = {"format": FORMAT, **settings}
        self._job = hashlib.sha256(json.dumps(self._settings, sort_keys=True).encode()).hexdigest()[:12]
        self._files: dict[Path, BinaryIO] = {}
        self._finished = bytearray()  # A bit for each document.
        self._pieces: dict[int, list[Row]] = {}

    def is_finished(self, number: int) -> bool:
        return number // 8 < len(self._finished) and bool(self._finished[number // 8] >> number % 8 & 1)

    def pieces(self, number: int) -> list[str]:
        return [piece["text"] for piece in self._pieces.get(number, ())]

    @property
    def is_empty(self) -> bool:
        return not (self._finished or self._pieces)

    def write(self, number: int, row: Row, tokens: Row) -> None:
        """The row gets the tokens of all its pieces."""
        pieces = self._pieces.get(number, ())
        totals = {name: count + sum(piece[name] for piece in pieces) for name, count in tokens.items()}
        self._append(self._out, number, row | totals)
        self._count(number, tokens, written=True)

    def log(self, number: int, entry: Row) -> None:
        """Record a reply's tokens, with the `text` of a piece or the reason why its document is `rejected`."""
        self._append(self._log, number, entry)
        self._count(number, entry)

    def _append(self, path: Path, number: int, row: Row) -> None:
        self._files[path].write(orjson.dumps({"id": f"{self._job}-{number}", **row}, option=orjson.OPT_APPEND_NEWLINE))
        self._files[path].flush()

    def _count(self, number: int, entry: Row, *, written: bool = False) -> None:
        self.totals.prompt_tokens += entry["prompt_tokens"]
        self.totals.completion_tokens += entry["completion_tokens"]
        if written:
            self.totals.written += 1
        elif "rejected" in entry:
            self.totals.rejected[entry["rejected"]] += 1
        else:
            self._pieces.setdefault(number, []).append(entry)
            return
        self._pieces.pop(number, None)
        self._finished.extend(bytes(max(0, number // 8 + 1 - len(self._finished))))
        self._finished[number // 8] |= 1 << number % 8

    @contextmanager
    def opened(self) -> Iterator[None]:
        """A job that ends without any reply leaves nothing, so that it can be tried again with other settings."""
        with exclusive(self._out.with_name(f".{self._out.name}.lock"), self._out):
            if not (os.path.lexists(self._out) and self._resume()):
                with atomic_path(self._log) as temporary:
                    temporary.write_text(json.dumps(self._settings) + "\n")
            try:
                with self._out.open("ab") as self._files[self._out], self._log.open("ab") as self._files[self._log]:
                    yield
                    for file in self._files.values():
                        os.fsync(file.fileno())
            finally:
                if self.is_empty:
                    self._out.unlink(missing_ok=True)
                    self._log.unlink()

    def _resume(self) -> bool:
        """Read what earlier calls recorded, if they did. Nothing is changed unless all of it is this job's."""
        earlier, header = {}, b""
        with suppress(FileNotFoundError, ValueError), self._log.open("rb") as log:
            earlier = json.loads(header := log.readline())
        if not (self._out.is_file() and isinstance(earlier, dict) and earlier.get("format") == FORMAT):
            raise UsageError(
                f"{self._out}: this file exists, and generate has no log of writing it. Choose another name"
            )
        if not self._out.stat().st_size and self._log.stat().st_size == len(header):
            return False
        if changed := [name for name in earlier | self._settings if earlier.get(name) != self._settings.get(name)]:
            raise UsageError(
                f"{self._out}: this was generated with other settings ({', '.join(changed)}). "
                "Resume it with the same ones, or choose another name"
            )
        ends = {self._out: self._replay(self._out, 0), self._log: self._replay(self._log, len(header))}
        for path, end in ends.items():
            if end < path.stat().st_size:
                os.truncate(path, end)
        return True

    def _replay(self, path: Path, end: int) -> int:
        """Count a file's lines from an offset on, and return where the last whole one ends."""
        start = f'{{"id":"{self._job}-'.encode()
        with path.open("rb") as file:
            file.seek(end)
            for line_number, line in enumerate(file, 1 + bool(end)):
                if not line.endswith(b"\n") and line.startswith(start[: len(line)]):
                    break
                try:
                    row = orjson.loads(line)
                    number = int(row["id"].removeprefix(f"{self._job}-"))
                    if not self.is_finished(number):  # The output is read first, and counts its pieces' tokens.
                        self._count(number, row, written=path == self._out)
                except (ValueError, LookupError, TypeError, AttributeError):
                    line = b""
                if not line.startswith(start):
                    raise UsageError(f"{path}: line {line_number} is not as generate left it. Choose another name")
                end += len(line)
        return end

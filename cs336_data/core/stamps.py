"""Telling cheaply whether a file still holds what was written.

While its size and times are the same it is not read. A copy has other times, and then the checksum decides.
"""
# A run has tens of thousands of files, and making a Path costs more than a stat.
# ruff: noqa: PTH116, PTH118, PTH123

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from isal.isal_zlib import crc32

Stamp = Sequence[int]
"""A file's checksum, size, modification time and change time."""


def _checksum(path: str | Path) -> int:
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 18):
            checksum = crc32(block, checksum)
    return checksum


def stamp_of(path: str | Path, checksum: int | None = None) -> Stamp:
    status = os.stat(path)
    return [_checksum(path) if checksum is None else checksum, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def matches(path: str | Path, stamp: Stamp) -> bool:
    try:
        now = stamp_of(path, stamp[0])
        return now == stamp or (now[1] == stamp[1] and _checksum(path) == stamp[0])
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return False


def names_in(folder: Path) -> Iterator[str]:
    """The relative path of every file under a folder."""
    start = len(str(folder)) + 1
    for parent, _, names in os.walk(folder):
        yield from (os.path.join(parent[start:], name) for name in names)

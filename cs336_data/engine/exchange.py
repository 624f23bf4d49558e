"""How stages pass rows between shards without holding them all.

A task writes its rows as one file of uint64 columns sorted by the first, so that column is its own range index.
The next stage's tasks each take one range of keys from every such file.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cs336_data.core.kernels import Hashes
from cs336_data.engine.tasks import Done

ROWS = "rows.npy"
KeyRange = tuple[int, int]
"""The first and the last key."""


def write_rows(folder: Path, columns: Hashes | Sequence[ArrayLike], *, stable: bool = False) -> dict[str, int]:
    order = np.argsort(columns[0], kind="stable" if stable else None)
    with (folder / ROWS).open("wb") as file:
        header = {"descr": "<u8", "fortran_order": False, "shape": (len(columns), len(order))}
        np.lib.format.write_array_header_1_0(file, header)
        for column in columns:
            file.write(np.asarray(column)[order].astype("<u8", copy=False).data)
    return {"rows": len(order)}


def locate(source: Done, keys: KeyRange) -> tuple[Hashes, slice]:
    """All of a task's rows, mapped, and where a range of keys lies in them."""
    rows = np.asarray(np.load(source.folder / ROWS, mmap_mode="r"))
    first, last = np.array(keys, np.uint64)
    return rows, slice(np.searchsorted(rows[0], first), np.searchsorted(rows[0], last, side="right"))


def read_rows(sources: Sequence[Done], keys: KeyRange, *, in_order: bool = False) -> Hashes:
    """The rows of a range of keys from several tasks, as an array of columns."""
    parts = [rows[:, found].copy() for rows, found in (locate(source, keys) for source in sources)]
    rows = np.concatenate(parts, axis=1)
    return rows[:, np.argsort(rows[0], kind="stable")] if in_order and len(parts) > 1 else rows


def hash_ranges(sources: Sequence[Done], limit: int) -> list[KeyRange]:
    """Equal ranges of uniform keys, each with about `limit` rows."""
    count = max(1, -(-sum(source.result["rows"] for source in sources) // limit))
    return [((part << 64) // count, ((part + 1) << 64) // count - 1) for part in range(count)]

"""Rows that share a key, each group in order of rank: what every kind of deduplication looks for."""

import numpy as np

from cs336_data.core.kernels import Hashes, Ints


def repeated(keys: Hashes, *ranks: Hashes) -> tuple[Ints, Ints]:
    """The rows whose key is not unique, by key and then by each rank, and each one's place in its group from 0."""
    order = np.argsort(keys)
    same = np.diff(keys[order]) == 0
    shared = np.zeros(len(keys), np.bool_)
    shared[1:] = same
    shared[:-1] |= same
    rows = order[shared]
    if ranks:
        rows = rows[np.lexsort([column[rows] for column in (*reversed(ranks), keys)])]
    steps = np.arange(len(rows))
    starts_group = np.diff(keys[rows], prepend=keys[rows[:1]]) != 0
    return rows, steps - np.maximum.accumulate(steps * starts_group)

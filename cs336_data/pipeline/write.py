"""The write stage: train.bin, in an order that spans all shards.

Every copy of a page gets a sort key. Blocks of shards write their tokens in key order. Then each range of keys
merges its stretch of every block and writes it in place, since the blocks' running totals tell where that is.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core.kernels import Bytes, Hashes, Ints, mix
from cs336_data.engine.exchange import KeyRange, locate, write_rows
from cs336_data.engine.shared_disk import open_stretch
from cs336_data.engine.tasks import Done
from cs336_data.steps.base.corpus import Corpus, copies_of
from cs336_data.steps.base.shard import TOKENS, Shard, blocks_of, task_size
from cs336_data.steps.base.tokens import tokenizer_of, tokens_of
from cs336_data.text import Texts, offsets_of

STAGE = "write"
LEAST_TOKENS, MOST_TOKENS = 8 << 20, 96 << 20
MARKS_PER_SLICE = 64
KEY, SERIAL, LENGTH, START = range(4)


def write_tokens(corpus: Corpus, order: str, staging: Path) -> list[Done]:
    """Fill `staging/train.bin`. The rows returned give each copy's serial number, by its page's row, and its offset."""
    if not (shards := [shard for shard in corpus.shards if len(shard)]):
        return []
    # A page's bookkeeping takes as much memory as some 50 tokens.
    sizes = [shard.size.written + 50 * len(shard) for shard in shards]
    limit = task_size(sum(sizes), least=LEAST_TOKENS, most=MOST_TOKENS)
    tokens_per_mark = max(1, limit * sum(shard.size.written for shard in shards) // sum(sizes) // MARKS_PER_SLICE)
    settings = order, corpus.context.seed, tokens_per_mark
    blocks = corpus.runner.map(STAGE, _arrange, [(block, *settings) for block in blocks_of(shards, sizes, limit)])

    marks = sorted(mark for block in blocks for mark in block.result["marks"])
    firsts = sorted({0, *marks[MARKS_PER_SLICE::MARKS_PER_SLICE]})
    ranges = [(first, following - 1) for first, following in zip(firsts, [*firsts[1:], 2**64], strict=True)]
    width = tokenizer_of(corpus.context).dtype.itemsize
    return corpus.runner.map(STAGE, _write_slice, [(blocks, keys, width, staging) for keys in ranges])


def sort_keys(positions: Hashes, copies: Ints) -> Hashes:
    """Copy j of c goes to (j + position) / c of the way through, which keeps copies as far apart as they can be."""
    counts = np.repeat(copies, copies).astype(np.uint64)
    numbers = (np.arange(len(counts)) - np.repeat(offsets_of(copies)[:-1], copies)).astype(np.uint64)
    return np.repeat(positions, copies) // counts + numbers * (np.uint64(2**64 - 1) // counts)


def _positions(shard: Shard, order: str, seed: int) -> Hashes:
    shuffled = mix(shard.draws(seed))
    if shard.has("position"):
        chosen = (shard.column("position").clip(0, 1 - 2.0**-40) * 2.0**40).astype(np.uint64)
        return chosen << np.uint64(24) | shuffled >> np.uint64(40)  # The seeded draw breaks ties.
    # `sort_keys` divides by the copies.
    return shard.serials(shard.rows) * copies_of(shard).astype(np.uint64) if order == "input" else shuffled


def _write_in_order(file: Any, data: Bytes, starts: Ints, ends: Ints) -> None:
    for batch in Texts(data, starts, ends).batches():
        file.write(batch.pack().data.data)


def _arrange(folder: Path, block: Sequence[Shard], order: str, seed: int, tokens_per_mark: int) -> dict[str, Any]:
    dtype, firsts = tokens_of(block[0])[0].dtype, offsets_of(np.array([shard.size.tokens for shard in block]))
    tokens, parts = np.empty(firsts[-1], dtype), []
    for shard, first in zip(block, firsts, strict=False):
        own, copies = shard.stored(TOKENS)[1].pack(), copies_of(shard)
        tokens[first : first + shard.size.tokens] = own.data.view(dtype)
        spans = (first + bounds.repeat(copies) // dtype.itemsize for bounds in (own.starts, own.ends))
        keys = sort_keys(_positions(shard, order, seed), copies)
        parts.append((keys, shard.serials(shard.rows).repeat(copies), *spans))
    keys, serials, starts, ends = (np.concatenate(column) for column in zip(*parts, strict=True))

    by_key = np.argsort(keys, kind="stable")
    keys, serials, starts, ends = keys[by_key], serials[by_key], starts[by_key], ends[by_key]
    with (folder / "tokens").open("wb") as file:
        _write_in_order(file, tokens.view(np.uint8), starts * dtype.itemsize, ends * dtype.itemsize)
    placed = offsets_of(ends - starts)
    # Each mark stands for the same number of tokens. Blocks start theirs at unrelated places, so that they interleave.
    marked = np.arange(int(mix(keys[:1])[0]) % tokens_per_mark, placed[-1], tokens_per_mark)
    marks = keys[np.searchsorted(placed, marked, side="right") - 1].tolist()
    return write_rows(folder, [keys, serials, ends - starts, placed[:-1]], stable=True) | {
        "marks": marks,
        "tokens": int(placed[-1]),
    }


def _write_slice(folder: Path, blocks: Sequence[Done], keys: KeyRange, width: int, staging: Path) -> dict[str, int]:
    parts, pieces, before = [], [], 0
    for block in blocks:
        rows, found = locate(block, keys)
        start = int(rows[START, found.start]) if found.start < rows.shape[1] else block.result["tokens"]
        parts.append(rows[:START, found].copy())
        size = int(parts[-1][LENGTH].sum())
        pieces.append(np.fromfile(block.folder / "tokens", np.uint8, size * width, offset=start * width))
        before += start
    rows, data = np.concatenate(parts, axis=1), np.concatenate(pieces)
    del pieces

    by_key, offsets = np.argsort(rows[KEY], kind="stable"), offsets_of(rows[LENGTH].astype(np.int64))
    with open_stretch(staging / "train.bin") as file:
        file.seek(before * width)
        _write_in_order(file, data, offsets[:-1][by_key] * width, offsets[1:][by_key] * width)
    return write_rows(folder, [rows[SERIAL, by_key], before + offsets_of(np.diff(offsets)[by_key])[:-1]])

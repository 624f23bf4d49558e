"""Read a supervised fastText file into the arrays that the scorer needs.

The library loads a cut file without complaint and keeps a whole 1 GB matrix in memory, so the format is read here.
"""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.classifier.scorer import HIERARCHICAL, ONE_VS_ALL, SAMPLED, SOFTMAX, index_words
from cs336_data.core.errors import DataError
from cs336_data.core.kernels import Floats, Ints

MAGIC, SUPERVISED = 793712314, 3
LABEL_PREFIX = "__label__"
# Supervised models ignore their context window, so this value of it marks a model trained on normalised words.
NORMALISED_WINDOW = 336
CENTROIDS = 256
ROWS_AT_ONCE = 1 << 14
MOST_FOLDED_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Model:
    labels: tuple[str, ...]
    normalised: bool
    loss: int
    word_ngrams: int
    min_characters: int
    max_characters: int
    buckets: int
    word_hashes: NDArray[np.uint64]
    word_slots: NDArray[np.int32]
    """An open-addressed table of positions in `word_hashes`, which are also the words' rows."""
    bucket_rows: NDArray[np.int32]
    """Each bucket's row, or 0 where pruning removed it. Empty if the model was not pruned."""
    rows: Floats
    output: Floats
    children: Ints
    """The two branches of each inner node of a hierarchical softmax."""


class _Reader:
    """A cursor over the file. Reading past the end raises `ValueError` or `struct.error`."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.at = 0

    def numbers(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self.data, self.at)
        self.at += struct.calcsize(f"<{layout}")
        return values

    def array(self, kind: str, count: int) -> NDArray[Any]:
        _require(0 <= count <= len(self.data))
        values = np.frombuffer(self.data, kind, count, self.at)
        self.at += values.nbytes
        return values

    def label(self) -> tuple[str, int]:
        end = self.data.find(b"\0", self.at)
        _require(end >= 0)
        name, self.at = self.data[self.at : end].decode(errors="replace"), end + 1
        return name.removeprefix(LABEL_PREFIX), self.numbers("qb")[0]

    def matrix(self, quantized: bool) -> Floats:
        if not quantized:
            height, width = self.numbers("2q")
            return self.array("<f4", height * width).reshape(height, width)
        has_norms, height, width, size = self.numbers("?2qi")
        codes = self.array("u1", size).reshape(height, -1)
        matrix = self.decode(codes)
        _require(matrix.shape[1] == width)
        if has_norms:
            matrix *= self.decode(self.array("u1", height).reshape(height, 1))
        return matrix

    def decode(self, codes: NDArray[np.uint8]) -> Floats:
        """Product quantization: each byte of a row names the centroid of a few adjacent columns."""
        width, parts, step, last_step = self.numbers("4i")
        _require(parts == codes.shape[1] and 0 < last_step <= step and (parts - 1) * step + last_step == width)
        centroids = np.zeros((parts, CENTROIDS, step), np.float32)
        centroids[:-1] = self.array("<f4", CENTROIDS * (width - last_step)).reshape(parts - 1, CENTROIDS, step)
        centroids[-1, :, :last_step] = self.array("<f4", CENTROIDS * last_step).reshape(CENTROIDS, -1)
        decoded = np.empty((len(codes), parts, step), np.float32)
        for rows in _chunks(len(codes)):
            centroids.reshape(-1, step).take(codes[rows] + np.arange(parts) * CENTROIDS, 0, decoded[rows], "clip")
        return np.ascontiguousarray(decoded.reshape(len(codes), -1)[:, :width])

    def fold(self, rows: Floats, output: Floats) -> Floats:
        """`rows @ output.T`, without ever holding much of a mapped matrix in memory."""
        folded = np.empty((len(rows), len(output)), np.float32)
        for chunk in _chunks(len(rows)):
            # einsum, unlike BLAS, adds in the same order whatever the number of threads.
            np.einsum("rd,ld->rl", rows[chunk].copy(), output, out=folded[chunk])
            if hasattr(mmap, "MADV_DONTNEED"):
                self.data.madvise(mmap.MADV_DONTNEED)
        return folded


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise DataError(f"{path}: no such model file")
    try:
        return _read(_Reader(path), path)
    except (ValueError, struct.error):
        raise DataError(f"{path}: this fastText model is cut short or corrupt. Fetch or train it again.") from None


def _read(reader: _Reader, path: Path) -> Model:
    magic, version = reader.numbers("2i")
    if magic != MAGIC or version not in (11, 12):
        raise DataError(f"{path}: not a fastText model")
    width, window, _, _, _, word_ngrams, loss, kind, buckets, shortest, longest, _, _ = reader.numbers("12id")
    if kind != SUPERVISED:
        raise DataError(f"{path}: this fastText file holds word vectors, not a classifier")
    longest *= version > 11  # Older classifiers recorded character n-grams that they did not use.
    _, words, label_count, _, kept_buckets = reader.numbers("3i2q")
    _require(0 < words < len(reader.data) // 10 and label_count > 0 and HIERARCHICAL <= loss <= ONE_VS_ALL)
    _require(0 <= longest < 1000 and 0 <= word_ngrams < 1000)
    _require(buckets > 0 or (buckets == 0 and longest <= 0 and word_ngrams <= 1))

    word_hashes, word_slots = np.zeros(words, np.uint64), np.full(2 << words.bit_length(), -1, np.int32)
    reader.at = index_words(np.frombuffer(reader.data, np.uint8), reader.at, word_hashes, word_slots)
    labels, counts = zip(*(reader.label() for _ in range(label_count)), strict=True)
    kept = reader.array("<i4", 2 * max(kept_buckets, 0)).reshape(-1, 2)
    _require(bool(((kept >= 0) & (kept < (buckets, kept_buckets))).all()))
    bucket_rows = np.zeros(buckets if kept_buckets >= 0 else 0, np.int32)
    bucket_rows[kept[:, 0]] = words + kept[:, 1]

    (quantized,) = reader.numbers("?")
    rows = reader.matrix(quantized)
    output = np.array(reader.matrix(reader.numbers("?")[0] and quantized))
    _require(rows.shape == (words + (kept_buckets if kept_buckets >= 0 else buckets), width))
    _require(output.shape == (label_count, width) and bool(np.isfinite(output).all()))

    # The model is linear, so with few labels the output layer can be applied to every row once, here.
    columns = label_count if loss in (SAMPLED, ONE_VS_ALL) else label_count - 1
    if 0 < columns <= MOST_FOLDED_COLUMNS:
        rows = reader.fold(rows, (output - output[-1] if loss == SOFTMAX else output)[:columns])
        output = np.eye(label_count, columns, dtype=np.float32)
    rows.flags.writeable = False
    return Model(
        labels=labels,
        normalised=window == NORMALISED_WINDOW,
        loss=loss,
        word_ngrams=word_ngrams,
        min_characters=shortest,
        max_characters=longest,
        buckets=buckets,
        word_hashes=word_hashes,
        word_slots=word_slots,
        bucket_rows=bucket_rows,
        rows=rows,
        output=np.ascontiguousarray(output.T),
        children=_huffman_tree(counts if loss == HIERARCHICAL else counts[:1]),
    )


def _huffman_tree(label_counts: tuple[int, ...]) -> Ints:
    """fastText's tree. Labels come in falling order of count, and inner node `i` is numbered `len(labels) + i`."""
    counts, leaf, node, children = list(label_counts), len(label_counts) - 1, len(label_counts), []
    for _ in range(len(label_counts) - 1):
        for _ in range(2):
            if leaf >= 0 and (node == len(counts) or counts[leaf] < counts[node]):
                children.append(leaf)
                leaf -= 1
            else:
                children.append(node)
                node += 1
        counts.append(counts[children[-2]] + counts[children[-1]])
    return np.array(children, np.int64).reshape(-1, 2)


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError

"""Deduplication of loose text files, as the assignment poses it. Compression follows each file's extension."""

# For a small file, building a Path takes as long as the work.
# ruff: noqa: PTH110, PTH113

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from xopen import xopen

from cs336_data.core.errors import DamagedInput, UsageError, require_local
from cs336_data.core.groups import repeated
from cs336_data.core.kernels import Hashes, Mask, seeded
from cs336_data.core.written import Staged, Written, blocks_of, own_files
from cs336_data.line_dedup import hash_lines
from cs336_data.minhash import (
    CROWD_LEADERS,
    LEADERS,
    Clusters,
    MinHasher,
    candidate_pairs,
    distinct_pairs,
    similar_pairs,
)
from cs336_data.text import BATCH_BYTES, NEWLINE, Texts, offsets_of

Location = str | os.PathLike[str]
Item = TypeVar("Item")
CHUNK_BYTES = 1 << 16
HELD_BATCHES = 16
"""An input of up to this many batches stays in memory, and a larger one is read twice."""


def deduplicate_lines(input_files: Iterable[Location], output_directory: Location) -> None:
    """Rewrite each file into the folder without any line that occurs more than once in all of them.

    Other bytes stay as they are. A line's ending, and a byte order mark, are not part of what is compared.
    """
    paths = _checked(input_files, Path(output_directory))
    parts, held = [np.empty(0, np.uint64)], list[_Lines]()
    for lines in _lines_of(paths):
        parts.append(lines.hashes())
        if len(held) <= HELD_BATCHES:
            held.append(lines)
    hashes = np.concatenate(parts)
    keep = np.ones(len(hashes), np.bool_)
    keep[repeated(hashes)[0]] = False
    masks = np.split(keep, np.cumsum([len(part) for part in parts]))[1:-1]
    batches = zip(held if len(held) <= HELD_BATCHES else _lines_of(paths), masks, strict=True)
    with own_files(Path(output_directory)) as staged:
        for name, chunks in groupby((chunk for lines, mask in batches for chunk in lines.kept(mask)), itemgetter(0)):
            _write(staged, name, map(itemgetter(1), chunks))


def deduplicate_documents(
    input_files: Iterable[Location],
    output_directory: Location,
    *,
    hashes: int = 112,
    bands: int = 14,
    ngram: int = 5,
    threshold: float = 0.8,
    seed: int = 0,
) -> list[Path]:
    """Copy into the folder one file, drawn by the seed, of each cluster of near-duplicates. Returns the copies."""
    hasher = MinHasher(hashes=hashes, bands=bands, ngram=ngram, seed=seed, spaces_only=True)
    if not 0 <= threshold <= 1:
        raise UsageError(f"the Jaccard threshold is {threshold}, and must be from 0 to 1")
    output = Path(output_directory)
    paths = sorted(_checked(input_files, output), key=lambda path: path.name)
    is_kept = np.zeros(len(paths), np.bool_)
    is_kept[_distinct_documents(paths, hasher, threshold)] = True
    survivors = list(compress(paths, is_kept))
    with own_files(output) as staged:
        for path in survivors:
            staged.write(path.name, blocks_of(path))
    if removed := [path.name for path, stays in zip(paths, is_kept, strict=True) if not stays]:
        for name in filter(Written(output).is_ours, removed):  # An earlier call, with other settings, kept these.
            (output / name).unlink()
    return [output / path.name for path in survivors]


def _distinct_documents(paths: list[Path], hasher: MinHasher, threshold: float) -> list[int]:
    if not paths:
        return []
    parts = [(texts.hashes(), hasher.band_keys(texts)) for texts in _documents_of(paths)]
    contents, keys = (np.concatenate(column) for column in zip(*parts, strict=True))
    ranks = seeded(contents, hasher.seed)
    # Exact copies go first, so that any number of them cost no comparison.
    distinct = np.sort(np.unique(contents, return_index=True)[1])

    def read(numbers: Hashes) -> Iterator[Texts]:
        return _documents_of(paths[number] for number in numbers)

    def pair(keys: Hashes, numbers: Hashes, leaders: int) -> tuple[Hashes, Hashes]:
        owners = np.repeat(numbers, keys.shape[1])
        return candidate_pairs(keys.ravel(), ranks[owners], owners, leaders)

    pairs, crowded = pair(keys[distinct], distinct.astype(np.uint64), LEADERS)
    if not pairs.size:
        return distinct.tolist()
    more, _ = pair(np.concatenate([hasher.crowd_keys(texts) for texts in read(crowded)]), crowded, CROWD_LEADERS)
    pairs = distinct_pairs(np.hstack([pairs, more]))
    involved = np.unique(pairs)
    shingles = [own for texts in read(involved) for own in hasher.shingle_sets(texts)].__getitem__
    members, leaders = np.searchsorted(involved, pairs)
    members, leaders, _ = similar_pairs(members, leaders, shingles, shingles, threshold)

    clusters = Clusters(ranks)
    clusters.join(involved[members].astype(np.int64), involved[leaders].astype(np.int64))
    return distinct[clusters.roots()[distinct] == distinct].tolist()


def _checked(input_files: Iterable[Location], output: Path) -> list[Path]:
    require_local(output)
    paths: dict[str, Path] = {}
    for path in (each if isinstance(each, Path) else Path(each) for each in input_files):
        if path.name in paths:
            raise UsageError(f"{paths[path.name]} and {path} would both be written as {output / path.name}")
        if not os.path.isfile(path):
            raise UsageError(f"{path}: no such file")
        paths[path.name] = path
    if output.exists() and (existing := [output / name for name in paths if os.path.exists(f"{output}/{name}")]):
        inputs = {path.resolve() for path in paths.values()}
        if clash := next((path for path in existing if path.resolve() in inputs), None):
            raise UsageError(f"{clash}: the output would overwrite an input. Give another folder")
    return list(paths.values())


def _compression_of(name: str) -> str | None:
    """Left to itself, xopen would take a text that starts with "BZh" for bzip2."""
    stem, _, extension = name.lower().rpartition(".")
    return extension if stem and extension in ("gz", "bz2", "xz", "zst") else None


def _write(staged: Staged, name: str, chunks: Iterable[memoryview]) -> None:
    if not (compression := _compression_of(name)):
        staged.write(name, chunks)
        return
    with xopen(staged.prefix + name, "wb", threads=0, format=compression) as file:
        getattr(file, "raw", file).write(b"")  # Past the buffer, or an empty .zst gets no frame and is invalid.
        for chunk in chunks:
            file.write(chunk)


def _inflated(path: Path, compression: str) -> Iterator[bytes]:
    with xopen(path, "rb", threads=0, format=compression) as file:  # With threads, it does not notice a cut .zst.
        while block := file.read(CHUNK_BYTES):
            yield block


def _chunks_of(path: Path) -> Iterator[bytes]:
    """The file in one or more pieces that end where a line does."""
    compression, held = _compression_of(path.name), list[bytes]()
    try:
        for block in _inflated(path, compression) if compression else blocks_of(path, CHUNK_BYTES):
            if not held and block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise ValueError("this is UTF-16; save the file as UTF-8")
            if held and (cut := block.find(NEWLINE) + 1):
                yield b"".join([*held, block[:cut]])
                held, block = [], block[cut:]
            held.append(block)
    except Exception as error:  # Each decompressor has errors of its own.
        raise DamagedInput(f"{path}: {error}") from error
    yield b"".join(held)


def _batches(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """At least one, which may be empty."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _documents_of(paths: Iterable[Path]) -> Iterator[Texts]:
    contents = (b"".join(_chunks_of(path)).removeprefix(codecs.BOM_UTF8) for path in paths)
    documents = (data if data.isascii() else data.decode(errors="replace").encode() for data in contents)
    return map(Texts.of, _batches(documents, len))


class _Chunk(NamedTuple):
    name: str
    opens_file: bool
    data: bytes


class _Lines:
    """The lines of some chunks, each with its ending. Small files share a batch, and so the cost of setting it up."""

    def __init__(self, chunks: list[_Chunk]) -> None:
        whole = Texts.of(chunk.data for chunk in chunks)
        edges = np.append(0, whole.ends)
        is_edge = np.append(True, whole.data == NEWLINE)
        is_edge[edges] = True
        offsets = np.flatnonzero(is_edge)
        self.lines, self.first_lines = Texts.packed(whole.data, offsets), np.searchsorted(offsets, edges)
        self.names = [chunk.name for chunk in chunks]
        self.marked = [row for row, (_, opens, data) in enumerate(chunks) if opens and data.startswith(codecs.BOM_UTF8)]

    def hashes(self) -> Hashes:
        data, starts = self.lines.data, self.lines.starts.copy()
        starts[self.first_lines[self.marked]] += len(codecs.BOM_UTF8)
        ends = self.lines.ends - (data[self.lines.ends - 1] == NEWLINE)
        ends -= (ends > starts) & (data[ends - 1] == ord("\r"))
        return hash_lines(Texts(data, starts, ends))

    def kept(self, keep: Mask) -> Iterator[tuple[str, memoryview]]:
        """Each chunk's file name, and what is left of the chunk."""
        left = self.lines.take(keep).pack().data
        return zip(self.names, Texts.packed(left, offsets_of(self.lines.sizes * keep)[self.first_lines]), strict=True)


def _lines_of(paths: list[Path]) -> Iterator[_Lines]:
    chunks = (_Chunk(path.name, not place, data) for path in paths for place, data in enumerate(_chunks_of(path)))
    return map(_Lines, _batches(chunks, lambda chunk: len(chunk.data)))

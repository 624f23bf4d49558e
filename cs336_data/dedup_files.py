"""Deduplication of loose text files, as the assignment poses it. Compression follows each file's extension."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Literal

import numpy as np
from xopen import xopen

from cs336_data.core.errors import DamagedInput, UsageError, require_local
from cs336_data.core.groups import repeated
from cs336_data.core.kernels import Hashes, seeded
from cs336_data.core.written import Written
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
from cs336_data.text import BATCH_BYTES, NEWLINE, Texts, utf8

Location = str | PathLike[str]


def deduplicate_lines(input_files: Iterable[Location], output_directory: Location) -> None:
    """Rewrite each file into the folder without any line that occurs more than once in all of them.

    Other bytes stay as they are. A line's ending, and a byte order mark, are not part of what is compared.
    """
    paths = _checked(input_files, Path(output_directory))
    parts = [_line_hashes(lines) for path in paths for lines in _lines_of(path)]
    hashes = np.concatenate([np.empty(0, np.uint64), *parts])
    keep, start = np.ones(len(hashes), np.bool_), 0
    keep[repeated(hashes)[0]] = False
    with _staged(Path(output_directory)) as folder:
        for path in paths:
            with _open(folder / path.name, "wb") as file:
                getattr(file, "raw", file).write(b"")  # Past the buffer, or an empty .zst gets no frame and is invalid.
                for lines in _lines_of(path):
                    file.write(lines.take(keep[start : start + len(lines)]).pack().data.data)
                    start += len(lines)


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
    paths = sorted(_checked(input_files, Path(output_directory)), key=lambda path: path.name)
    survivors = [paths[number] for number in _distinct_documents(paths, hasher, threshold)]
    with _staged(Path(output_directory)) as folder:
        for path in survivors:
            (folder / path.name).write_bytes(path.read_bytes())
    written = Written(Path(output_directory))
    for path in set(paths) - set(survivors):
        if written.is_ours(path.name):  # An earlier call, with other settings, kept this one.
            Path(output_directory, path.name).unlink()
    return [Path(output_directory, path.name) for path in survivors]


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
    for path in map(Path, input_files):
        if path.name in paths:
            raise UsageError(f"{paths[path.name]} and {path} would both be written as {output / path.name}")
        if not path.is_file():
            raise UsageError(f"{path}: no such file")
        paths[path.name] = path
    if existing := [output / name for name in paths if (output / name).exists()]:
        inputs = {path.resolve() for path in paths.values()}
        if clash := next((path for path in existing if path.resolve() in inputs), None):
            raise UsageError(f"{clash}: the output would overwrite an input. Give another folder")
    return list(paths.values())


@contextmanager
def _staged(output: Path) -> Iterator[Path]:
    """A folder whose files move into `output` only if all of them were written, and none replaces a user's."""
    output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output, prefix=".") as folder:
        yield Path(folder)
        Written(output).move_in({file.name: file for file in Path(folder).iterdir()})


def _open(path: Path, mode: Literal["rb", "wb"]) -> IO[bytes]:
    extension = path.suffix.lower()[1:]
    if extension not in ("gz", "bz2", "xz", "zst"):  # xopen would take a text that starts with "BZh" for bzip2.
        return path.open(mode)
    return xopen(path, mode, threads=0, format=extension)  # With threads, it does not notice a cut .zst.


def _chunks_of(path: Path) -> Iterator[bytes]:
    """The file in pieces that end where a line does."""
    with _open(path, "rb") as file:
        try:
            chunk = file.read(BATCH_BYTES)
            if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise ValueError("this is UTF-16; save the file as UTF-8")
            while chunk:
                yield chunk + file.readline()
                chunk = file.read(BATCH_BYTES)
        except Exception as error:  # Each decompressor has errors of its own.
            raise DamagedInput(f"{path}: {error}") from error


def _documents_of(paths: Iterable[Path]) -> Iterator[Texts]:
    batch, size = [], 0
    for path in paths:
        batch.append(utf8(b"".join(_chunks_of(path)).decode("utf-8-sig", "replace")))
        size += len(batch[-1])
        if size >= BATCH_BYTES:
            yield Texts.of(batch)
            batch, size = [], 0
    yield Texts.of(batch)


def _lines_of(path: Path) -> Iterator[Texts]:
    """Batches of lines, each with its ending."""
    for chunk in _chunks_of(path):
        data = np.frombuffer(chunk, np.uint8)
        ends = np.append(np.flatnonzero(data[:-1] == NEWLINE) + 1, len(data))
        yield Texts.packed(data, np.append(0, ends))


def _line_hashes(lines: Texts) -> Hashes:
    starts, ends = lines.starts.copy(), lines.ends - (lines.data[lines.ends - 1] == NEWLINE)
    starts[0] += len(codecs.BOM_UTF8) * (lines.data[:3].tobytes() == codecs.BOM_UTF8)
    ends -= (ends > starts) & (lines.data[ends - 1] == ord("\r"))
    return hash_lines(Texts(lines.data, starts, ends))

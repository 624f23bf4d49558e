"""Writing tokens as trainers' loaders read them: shards of whole documents, with a header or an index where needed."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cs336_data.core.errors import UsageError
from cs336_data.core.kernels import Ints
from cs336_data.tokenizer import Tokens

LLMC_HEADER_BYTES = 1024


@dataclass(frozen=True)
class Encoding:
    tokenizer: str
    """As `transformers.AutoTokenizer` takes it."""
    end_token: int
    width: int
    """Bytes of an id."""


@dataclass(frozen=True)
class Layout:
    suffix: str = ".bin"
    header_bytes: int = 0
    describe: Callable[[Path, Ints, Encoding], Any] | None = None
    """Writes the header or the index of a shard, given where each document ends."""


def _megatron_index(shard: Path, ends: Ints, encoding: Encoding) -> None:
    """Megatron has no uint32, and reads the same bytes as int32. Each document is one sequence."""
    starts, type_code = np.append(0, ends[:-1]), {2: 8, 4: 4}[encoding.width]
    with shard.with_suffix(".idx").open("wb") as file:
        file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, type_code, len(ends), len(ends) + 1))
        (ends - starts).astype("<i4").tofile(file)
        (starts * encoding.width).astype("<i8").tofile(file)
        np.arange(len(ends) + 1, dtype="<i8").tofile(file)


def _nanotron_index(shard: Path, ends: Ints, encoding: Encoding) -> None:
    ends.astype("<u8").tofile(f"{shard}.index")
    Path(f"{shard}.metadata").write_text(f"{encoding.tokenizer}|{encoding.width}\n{ends[-1]}\n", encoding="utf-8")


def _llmc_header(shard: Path, ends: Ints, encoding: Encoding) -> None:
    if ends[-1] >= 2**31:
        raise UsageError("a shard for llm.c must hold fewer than 2**31 tokens. Lower --shard-tokens")
    magic, version = {2: (20240520, 1), 4: (20240801, 7)}[encoding.width]
    with shard.open("r+b") as file:
        file.write(struct.pack("<3i", magic, version, ends[-1]))


LAYOUTS = {
    "tokens": Layout(),
    "megatron": Layout(describe=_megatron_index),
    "nanotron": Layout(".ds", describe=_nanotron_index),
    "llm.c": Layout(header_bytes=LLMC_HEADER_BYTES, describe=_llmc_header),
}


def write_shards(pieces: Iterator[Tokens], folder: Path, layout: Layout, encoding: Encoding, shard_tokens: int) -> None:
    """A shard ends with the first document that takes it to `shard_tokens`."""
    number, piece = 0, next(pieces, None)
    while piece is not None:
        shard = folder / f"{number:06}{layout.suffix}"
        with shard.open("wb") as file:
            file.write(bytes(layout.header_bytes))
            ends, piece = _fill(file, piece, pieces, encoding.end_token, shard_tokens)
        if layout.describe:
            layout.describe(shard, ends, encoding)
        number += 1


def _fill(
    file: BinaryIO, piece: Tokens | None, pieces: Iterator[Tokens], end_token: int, shard_tokens: int
) -> tuple[Ints, Tokens | None]:
    """Returns where the shard's documents end, and the piece with which the next shard starts."""
    ends, written, full = [], 0, False
    while piece is not None and not full:
        found = np.flatnonzero(piece == end_token) + 1
        last = int(np.searchsorted(found, shard_tokens - written))
        full = last < len(found)
        size = int(found[last]) if full else len(piece)
        file.write(piece[:size].data)
        ends.append(written + found[: last + 1])
        written, piece = written + size, piece[size:] if size < len(piece) else next(pieces, None)
    return np.concatenate(ends), piece

"""Dividing a large file into parts that can be read side by side.

Where the cuts fall depends on the file alone. A cut is found by looking at a little of it, so in a WARC or a compressed
file it may be false: a record can hold a WARC, and a member a gzip file. Reading the part before it shows that.
"""

import codecs
from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from cs336_data.formats.pages import Damage
from cs336_data.formats.streams import (
    BULK_BYTES,
    DICTIONARY_FRAME,
    HELD_BYTES,
    READ_BYTES,
    Codec,
    codec_of,
    decompress,
    peek,
)

SCAN_BYTES, MOST_TRIES = 1 << 20, 100
# By format, the end of one record and the start of the next.
SEAMS = {"JSON Lines": (b"\n", b""), "WARC": (b"\r\n\r\n", b"WARC/1.")}


class Cut(NamedTuple):
    at: int
    """A place in the file, where a member starts if it is compressed. In Parquet, the number of a row group."""
    before: int = 0
    """How much of the content from there still belongs to the part before."""


START = Cut(0)


class Part(NamedTuple):
    kind: str
    start: Cut
    end: Cut | None


def stream_cuts(file: BinaryIO, kind: str, places: list[int]) -> list[Cut]:
    """At most one cut between each place in a file and the next."""
    file.seek(0)
    codec = codec_of(head := file.read(16))
    if kind not in SEAMS or DICTIONARY_FRAME.match(head):
        return []
    content, _ = peek(_content(file, codec, 0, None, Damage("")), 4)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return []
    cuts = (_cut_between(file, codec, kind, start, end) for start, end in zip(places, places[1:], strict=False))
    return [cut for cut in cuts if cut]


def _cut_between(file: BinaryIO, codec: Codec | None, kind: str, start: int, end: int) -> Cut | None:
    last, first = SEAMS[kind]
    if not codec:
        return next((Cut(at + len(last)) for at in _find(file, last + first, start, end)), None)
    for at in islice(_find(file, codec.magic, start, end), MOST_TRIES):
        trial, content = Damage(""), b""
        for chunk in _content(file, codec, at, min(end, at + 2 * HELD_BYTES), trial):
            if trial.count or len(content := content + chunk) > SCAN_BYTES:
                break
            if first and content.startswith(first):
                return Cut(at)
            if (found := content.find(last + first)) >= 0:
                return Cut(at, found + len(last))
    return None


def _find(file: BinaryIO, marker: bytes, start: int, end: int) -> Iterator[int]:
    for offset in range(start, end, SCAN_BYTES):
        file.seek(offset)
        block, at = file.read(min(SCAN_BYTES + len(marker) - 1, end - offset)), -1
        while (at := block.find(marker, at + 1)) >= 0:
            yield offset + at


def _stored(file: BinaryIO, start: int, end: int | None, size: int) -> Iterator[bytes]:
    file.seek(start)
    while block := file.read(size if end is None else min(size, end - start)):
        start += len(block)
        yield block


def _content(
    file: BinaryIO, codec: Codec | None, start: int, end: int | None, damage: Damage, *, in_bulk: bool = False
) -> Iterator[bytes]:
    """In small chunks, for a look at its start, unless it is read `in_bulk`."""
    if codec:
        return decompress(_stored(file, start, end, READ_BYTES), codec, damage, in_bulk=in_bulk)
    return _stored(file, start, end, BULK_BYTES if in_bulk else READ_BYTES)


def part_chunks(file: BinaryIO, part: Part, damage: Damage) -> Iterator[bytes]:
    """As `chunks_of`, for one part. If its end is no true cut, `damage.overran` is set."""
    file.seek(0)
    codec = codec_of(file.read(16))
    chunks = _content(file, codec, part.start.at, part.end and part.end.at, damage, in_bulk=True)
    head, chunks = peek(chunks, part.start.before + 1)
    next(chunks, None)
    yield from filter(None, chain([head[part.start.before :]], chunks))
    if part.end and part.end.before:
        yield peek(_content(file, codec, part.end.at, None, Damage("")), part.end.before)[0][: part.end.before]

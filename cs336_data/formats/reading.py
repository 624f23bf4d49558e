"""Tell what a file holds, by its content before its name, and hand it to that format's reader."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

from cs336_data.core.errors import DamagedInput
from cs336_data.core.places import is_url
from cs336_data.formats.batches import Stretch
from cs336_data.formats.decoding import BYTE_ORDER_MARKS, not_utf8, text_pages, without_mark
from cs336_data.formats.pages import DEFAULT_OPTIONS, MAX_PAGE_BYTES, Damage, Page, ReadOptions
from cs336_data.formats.parts import START, Cut, Part, part_chunks, stream_cuts
from cs336_data.formats.responses import BINARY_START, html_text, looks_like_html, without_text
from cs336_data.formats.streams import chunks_of, is_http, open_binary, peek
from cs336_data.formats.warc import Record, records_of, warc_pages
from cs336_data.formats.whole_files import COLLECTION, whole_file

HEAD_BYTES = 4096
ARC_START = re.compile(rb"filedesc://|\S+://\S+ [\d.]+ \d{14} [^\n]* \d+\r?\nHTTP/")
MAX_COPY_BYTES = 8 << 30
COMPRESSION_SUFFIX = re.compile(r"\.(gz|gzip|zst|zstd|xz|bz2)$")
FORMAT_BY_SUFFIX = {
    **dict.fromkeys(["warc", "wet", "wat"], "WARC"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "JSON Lines"),
    **dict.fromkeys(["html", "htm", "xhtml"], "HTML"),
    **dict.fromkeys(["csv", "tsv"], "CSV"),
    **dict.fromkeys(["txt", "md"], "text"),
    "parquet": "Parquet",
}


def read_pages(location: str, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Page]:
    """Every whole page of a file or URL, in bounded memory.

    If the file is damaged, `DamagedInput` follows the last page. Other errors, such as the network's, are not damage.
    """
    for each in read_part(None, options, Damage(str(location))):
        yield from each if isinstance(each, Stretch) else [each]


def read_part(part: Part | None, options: ReadOptions, damage: Damage) -> Iterator[Page | Stretch]:
    """The same for a part of the file `damage.location`, or for all of it. Its pages count from 0."""
    with open_binary(location := damage.location) as file:
        if options.whole_files and not COLLECTION.search(location.partition("?")[0] if is_http(location) else location):
            if not part:  # No part of such a file holds a page.
                yield whole_file(file, location)
            return
        if part:
            kind, chunks = part.kind, part_chunks(file, part, damage)
            chunks = without_mark(chunks) if part.start == START and kind != "Parquet" else chunks
        else:
            kind, chunks = _identify(file, damage)
        if kind == "WARC":
            yield from warc_pages(chunks, options, damage)
        elif kind == "JSON Lines":
            from cs336_data.formats.rows import jsonl_pages

            yield from jsonl_pages(chunks, options, damage)
        elif kind == "Parquet" and part:
            from cs336_data.formats.parquet import parquet_pages

            yield from parquet_pages(file, options, damage, slice(part.start.at, part.end and part.end.at))
        elif kind == "Parquet":
            yield from _parquet_pages(file, chunks, options, damage)
        elif kind == "HTML":
            yield _html_page(chunks, options, damage)
        elif kind == "text":
            yield from text_pages(chunks, damage, by_line=options.by_line)
    damage.raise_if_any()


def find_cuts(location: str, parts: int) -> tuple[str, list[Cut]]:
    """A local file's format, and where it can be cut into at most so many parts of like size."""
    with open_binary(location) as file, suppress(DamagedInput):
        kind, _ = _identify(file, Damage(location))
        if kind != "Parquet":
            size = file.seek(0, os.SEEK_END)
            return kind, stream_cuts(file, kind, [size * (part + 1) // parts for part in range(parts)])
        from cs336_data.formats.parquet import count_row_groups

        groups = count_row_groups(file)
        return kind, [Cut(group) for group in sorted({groups * part // parts for part in range(parts)} - {0})]
    return "", []


def read_records(location: str) -> Iterator[Record]:
    """Every whole record of a WARC, WET or WAT file, and then `DamagedInput` as from `read_pages`."""
    location = str(location)
    damage = Damage(location)
    with open_binary(location) as file:
        kind, chunks = _identify(file, damage)
        if kind not in ("WARC", "empty"):
            raise damage.error(f"this is {kind}, not a WARC, WET or WAT file")
        yield from records_of(chunks, damage)
    damage.raise_if_any()


def _identify(file: BinaryIO, damage: Damage) -> tuple[str, Iterator[bytes]]:
    first, chunks = peek(chunks_of(file, damage, in_bulk=True), 4)
    kind, chunks = _kind_of(without_mark(chunks), damage)
    # A page keeps its mark, which outranks the charset that it names.
    return kind, chain([codecs.BOM_UTF8], chunks) if kind == "HTML" and first.startswith(BYTE_ORDER_MARKS) else chunks


def _kind_of(chunks: Iterator[bytes], damage: Damage) -> tuple[str, Iterator[bytes]]:
    head, chunks = peek(chunks, HEAD_BYTES)
    name = damage.location.partition("?")[0] if is_http(damage.location) else damage.location
    name, compressed = COMPRESSION_SUFFIX.subn("", name.lower())
    named = FORMAT_BY_SUFFIX.get(name.rpartition(".")[2])
    start = head.lstrip()[:HEAD_BYTES]
    if start.rstrip() in (b"", b"[]") and len(head) < HEAD_BYTES:
        return "empty", iter(())
    if ARC_START.match(start):
        raise damage.error("this is an ARC file, which is not read: convert it with `warcio recompress IN OUT.warc.gz`")
    if re.match(rb"(?i)WARC/\d+\.\d+[ \t]*[\r\n]", start):
        return "WARC", chunks
    if head.startswith(b"PAR1") and (named == "Parquet" or b"\0" in start):
        return "Parquet", chunks
    if re.match(rb'\{\s*"', start):
        return "JSON Lines", chunks
    if looks_like_html(start):
        if named not in ("HTML", "text") and (named or compressed):
            raise damage.error("this is an HTML page, perhaps a server's error message, not what its name says")
        return "HTML", chunks
    if named == "CSV" or (named != "text" and re.match(rb"\[\s*\{", start)):
        found = "CSV" if named == "CSV" else "a JSON array"
        raise damage.error(f"this is {found}, which is not read: save it as JSON Lines, one object on each line")
    if BINARY_START.match(start):
        raise damage.error("this is binary data, such as a PDF, an image or an archive, and not an input format")
    if b"\0" in start[:64] and not damage.count:
        raise damage.error(not_utf8(start))
    return named or ("WARC" if damage.count and b"WARC/1." in head else "text"), chunks


def _html_page(chunks: Iterator[bytes], options: ReadOptions, damage: Damage) -> Page:
    data, _ = peek(chunks, MAX_PAGE_BYTES + 1)
    damage.raise_if_any()
    if len(data) > MAX_PAGE_BYTES:
        return without_text("too_large")
    return html_text(data, options)


def _parquet_pages(file: BinaryIO, chunks: Iterator[bytes], options: ReadOptions, damage: Damage) -> Iterator[Page]:
    """Parquet's index is at its end, so anything but a plain local file is first copied to one."""
    from cs336_data.formats.parquet import parquet_pages

    if not is_url(damage.location) and file.seekable():
        position = file.tell()
        file.seek(0)
        if file.read(4) == b"PAR1":
            yield from parquet_pages(file, options, damage)
            return
        file.seek(position)
    with tempfile.TemporaryFile() as copy:
        for chunk in chunks:
            copy.write(chunk)
            if copy.tell() > MAX_COPY_BYTES:
                raise damage.error(f"a remote or compressed Parquet file may hold {MAX_COPY_BYTES >> 30} GiB at most")
        yield from parquet_pages(copy, options, damage)

"""WARC records, which also make up WET and WAT files: reading, writing, and turning them into pages.

FastWARC passes over cut files and wrong lengths in silence, and cannot go on after an error, so this parses by itself.
"""

import re
import uuid
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import BinaryIO, NamedTuple

import mmh3

from cs336_data.formats.pages import DEFAULT_OPTIONS, MAX_PAGE_BYTES, Damage, Page, ReadOptions, valid_utf8
from cs336_data.formats.responses import fields_of, html_text, response_text
from cs336_data.formats.streams import Buffer

START = b"WARC/1."
END = b"\r\n\r\n"
BLANK_LINES = re.compile(rb"[\r\n]*")
MAX_HEADER_BYTES = 1 << 20
# One pass picks out the four fields that every page needs. It cannot fail after the first line, so never backtracks.
HEADER = re.compile(
    rb"WARC/1\.\d(?=\r\n)(?:\r\n(?:(?i:WARC-(?:Type:[ \t]*(\w*)|Target-URI:([^\r]*)"
    rb"|Identified-Content-Language:([^\r]*))|Content-Length:[ \t]*(\d{1,18}))|)[^\r]*)*"
)
CONTENT_TYPES = {
    "conversion": "text/plain",
    "response": "application/http; msgtype=response",
    "request": "application/http; msgtype=request",
    "warcinfo": "application/warc-fields",
}


class Record(NamedTuple):
    """A record as stored. The body of one over the size limit is None."""

    kind: str
    """`conversion` in a WET file, `response` and `request` in a WARC, `metadata` in a WAT, and so on."""
    url: str
    languages: str
    head: bytes
    body: bytes | None

    @property
    def headers(self) -> dict[str, str]:
        """Every WARC header, by its name in lower case."""
        return fields_of(self.head)


def records_of(chunks: Iterator[bytes], damage: Damage) -> Iterator[Record]:
    """The whole records of a stream. After a fault, reading goes on at the next one."""
    buffer, count = Buffer(chunks, damage), 0
    while buffer.fill(1):
        if buffer.data[buffer.at] in b"\r\n":
            buffer.at = BLANK_LINES.match(buffer.data, buffer.at).end()  # type: ignore[union-attr]
            continue
        count += 1
        head_size = buffer.find(END, MAX_HEADER_BYTES)
        header = HEADER.match(buffer.data, buffer.at, buffer.at + head_size) if head_size > 0 else None
        if header is None or header[4] is None:
            cut = head_size < 0 and buffer.ended and START.startswith(buffer.data[buffer.at : buffer.at + len(START)])
            damage.note(f"record {count} is cut short" if cut else f"record {count} has no valid WARC header")
            # Of several starts before one blank line, only the last can be a record's.
            searched = buffer.at + (head_size if head_size >= 0 else MAX_HEADER_BYTES)
            buffer.at = max(buffer.data.rfind(START, buffer.at, searched), buffer.at + 1)
            buffer.skip_to(START)
            continue
        kind, url, languages, digits = header.groups(b"")
        head, size = header[0], int(digits)
        buffer.at += head_size + len(END)
        if size > MAX_PAGE_BYTES:
            body, whole = None, buffer.skip_to(END + START) in (size, size + len(END))
        elif whole := buffer.fill(size + len(END)) and buffer.data.startswith(END, buffer.at + size):
            body = buffer.data[buffer.at : buffer.at + size]
            buffer.at += size + len(END)
        if whole:
            address = url.decode(errors="replace").strip(" \t<>")
            yield Record(kind.decode().lower(), address, languages.decode("latin-1").strip(), head, body)
        else:
            buffer.skip_to(START)
            cause = "has a wrong Content-Length" if buffer.fill(1) else "is cut short, or its Content-Length is wrong"
            damage.note(f"record {count} {cause}")


def page_of(record: Record, options: ReadOptions = DEFAULT_OPTIONS, *, number: int = 0) -> Page | None:
    """The page that a record holds. None for the other records: requests, metadata, DNS answers, logs."""
    kind, url, languages, _, body = record
    if kind == "conversion" and body is not None:
        return Page(number, url, valid_utf8(body), languages)
    if kind != "conversion" and (kind not in ("response", "resource") or url.startswith(("dns:", "metadata:"))):
        return None
    if body is None:
        text, problem = b"", "too_large"
    elif kind == "response":
        text, problem = response_text(body, options, truncated="warc-truncated" in record.headers)
    else:
        text, problem = html_text(body, options, content_type=record.headers.get("content-type", ""))
    return Page(number, url, text, languages, "", problem)


def warc_pages(chunks: Iterator[bytes], options: ReadOptions, damage: Damage) -> Iterator[Page]:
    count, has_metadata = 0, False
    for record in records_of(chunks, damage):
        if page := page_of(record, options, number=count):
            yield page
            count += 1
        elif record.kind == "metadata":
            has_metadata = True
    if not count and has_metadata:
        damage.note("this is a WAT file, which describes pages but holds no text: use the WET or WARC file")
    elif not count and not damage.count:
        damage.note("none of its WARC records is a page")


def write_record(
    file: BinaryIO, kind: str, url: str, body: bytes, headers: Mapping[str, str] = MappingProxyType({})
) -> None:
    """Append a record as its own gzip member. Equal arguments give equal bytes: pass `WARC-Date` for a real date."""
    from isal import igzip

    identity = uuid.UUID(bytes=mmh3.hash_bytes(f"{kind} {url} {dict(headers)}".encode() + body), version=4)
    fields = {
        "WARC-Type": kind,
        **({"WARC-Target-URI": url} if url else {}),
        "WARC-Date": "1970-01-01T00:00:00Z",
        "WARC-Record-ID": f"<{identity.urn}>",
        "Content-Type": CONTENT_TYPES.get(kind, "application/octet-stream"),
        **headers,
        "Content-Length": str(len(body)),
    }
    lines = (f"{name}: {value}".replace("\r", "%0D").replace("\n", "%0A") for name, value in fields.items())
    head = "\r\n".join(["WARC/1.0", *lines]).encode(errors="replace")
    file.write(igzip.compress(head + END + body + END, mtime=0))

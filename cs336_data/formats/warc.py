"""WARC records, which also make up WET and WAT files: reading, writing, and turning them into pages.

The parser is our own, because FastWARC does not report cut files or wrong lengths and cannot go on after an error.
"""

import re
import uuid
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import BinaryIO, NamedTuple

import mmh3

from cs336_data.formats.batches import MOST_IN_STRETCH, STRETCH_BYTES, Stretch
from cs336_data.formats.pages import DEFAULT_OPTIONS, MAX_PAGE_BYTES, Damage, Page, ReadOptions, valid_utf8
from cs336_data.formats.responses import MAX_HEADER_BYTES, fields_of, html_text, response_text, without_text
from cs336_data.formats.streams import Buffer

START = b"WARC/"
END = b"\r\n\r\n"
BLANK_LINES = re.compile(rb"[\r\n]*")
# Picks out the four fields that every page needs, and then the blank line that ends the header. Lines may end in a bare
# line feed, and a value may go on in indented lines. All after the version is optional, so a match takes linear time.
HEADER = re.compile(
    rb"""(?ix) (WARC/\d+\.\d+ [ \t\r]*+ (?=\n)
    (?: \n (?: WARC- (?: Type %(colon)b (\w*)
                       | Target-URI %(colon)b (%(value)b)
                       | Identified-Content-Language %(colon)b (%(value)b) )
             | Content-Length %(colon)b (\d{1,18})
             | (?! [ \t\r]*+ \n ) ) .*+ )* )
    (\n [ \t\r]*+ \n)?"""
    % {b"colon": rb"[ \t]*+:[ \t]*+(?:\r?\n[ \t]++(?=\S)|)", b"value": rb".*+(?:\n[ \t]++\S.*+)*"}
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


Spans = list[tuple[bytes, bytes, int, int]]
"""For each of some records: its URL and languages as written, and where its body starts and ends."""


def records_of(chunks: Iterator[bytes], damage: Damage) -> Iterator[Record]:
    """The whole records of a stream. After a fault, reading goes on at the next one."""
    return (each for each in _read(chunks, damage, in_bulk=False) if isinstance(each, Record))


def _read(chunks: Iterator[bytes], damage: Damage, *, in_bulk: bool) -> Iterator[Record | tuple[bytes, Spans]]:
    buffer, count, standard_ends = Buffer(chunks, damage), 0, True

    def note(cause: str) -> None:
        damage.note(cause, count)
        damage.overran |= buffer.ended

    while buffer.at < len(buffer.data) or buffer.fill(1):
        if buffer.data[buffer.at] in b"\r\n":
            buffer.at = BLANK_LINES.match(buffer.data, buffer.at).end()  # type: ignore[union-attr]
            continue
        if in_bulk and (spans := _sound_conversions(buffer)):
            count += len(spans)
            yield buffer.data, spans
            continue
        count += 1
        header = HEADER.match(buffer.data, buffer.at, buffer.at + MAX_HEADER_BYTES)
        if header is None or header[6] is None:
            header = _header_across_chunks(buffer)
        if header is None or header[5] is None or header[6] is None:
            note(f"record # {_skip_bad_header(buffer, header)}")
            continue
        head, kind, url, languages, digits, blank_line = header.groups(b"")
        head, size, buffer.at = head.rstrip(b"\r"), int(digits), header.end()
        if size > MAX_PAGE_BYTES:
            end = END if b"\r" in blank_line else b"\n\n"
            body, whole = None, buffer.skip_to(end + START) in (size, size + len(end))
        elif whole := buffer.data.startswith(END, buffer.at + size) or _ends_in_later_chunk(buffer, size):
            body = buffer.data[buffer.at : buffer.at + size]
            buffer.at += size + len(END)
        elif whole := _ends_loosely(buffer, size):
            body = buffer.data[buffer.at : buffer.at + size]
            buffer.at += size
            # If the file's other records end as they should, a last one that does not was cut.
            if standard_ends and b"\r" in blank_line and not buffer.fill(len(END)):
                note("the file is cut short after record #")
            standard_ends = False
        if whole:
            yield Record(kind.decode().lower(), _address(url), _languages(languages), head, body)
        else:
            buffer.skip_to(START)
            cause = "has a wrong Content-Length" if buffer.fill(1) else "is cut short, or its Content-Length is wrong"
            note(f"record # {cause}")
    damage.passed = count


def _sound_conversions(buffer: Buffer) -> Spans:
    """Move past the well-formed WET records that lie whole in the buffer. `_read` takes any other record alone."""
    data, at, spans = buffer.data, buffer.at, Spans()
    while header := HEADER.match(data, at, at + MAX_HEADER_BYTES):
        kind, url, languages, digits, blank_line = header.group(2, 3, 4, 5, 6)
        if kind != b"conversion" or not digits or not blank_line or (size := int(digits)) > MAX_PAGE_BYTES:
            break
        if not data.startswith(END, (start := header.end()) + size):
            break
        spans.append((url or b"", languages or b"", start, start + size))
        at = start + size + len(END)
        if len(spans) == MOST_IN_STRETCH or at - buffer.at >= STRETCH_BYTES:
            break
    buffer.at = at
    return spans


def _header_across_chunks(buffer: Buffer) -> re.Match[bytes] | None:
    """Read on until the header's blank line is in the buffer, or it is clear that there is none."""
    buffer.fill(32)
    while header := HEADER.match(buffer.data, buffer.at, buffer.at + MAX_HEADER_BYTES):
        unread = len(buffer.data) - buffer.at
        if header[6] or unread >= MAX_HEADER_BYTES or buffer.ended:
            break
        buffer.fill(unread + 1)
    return header


def _skip_bad_header(buffer: Buffer, header: re.Match[bytes] | None) -> str:
    """Move to where the next record may start, and say what was wrong."""
    starts_well = START.startswith(buffer.data[buffer.at : buffer.at + len(START)])
    cut = starts_well and buffer.ended and (header[6] is None if header else len(buffer.data) - buffer.at < 32)
    # If the header holds several version lines, only the last can start a record.
    buffer.at = max(buffer.data.rfind(START, buffer.at, header.end() if header else buffer.at), buffer.at + 1)
    buffer.skip_to(START)
    return "is cut short" if cut else "has no valid WARC header"


def _ends_in_later_chunk(buffer: Buffer, size: int) -> bool:
    return buffer.fill(size + len(END)) and buffer.data.startswith(END, buffer.at + size)


def _ends_loosely(buffer: Buffer, size: int) -> bool:
    """Whether a body is followed by any number of line ends, as old writers left, and then a record or nothing."""
    buffer.fill(size + 64)
    end = buffer.at + size
    following = buffer.data[end : end + 64].lstrip(b"\r\n")
    at_boundary = HEADER.match(following) or (buffer.ended and end <= len(buffer.data) and not following)
    return bool(at_boundary) and buffer.data.find(END + START, buffer.at, end) < 0


def _address(value: bytes) -> str:
    """Old crawlers wrote URLs in Latin-1, with spaces, or between angle brackets."""
    value = value.strip(b" \t\r<>")
    try:
        url = value.decode()
    except UnicodeDecodeError:
        url = value.decode("latin-1")
    return re.sub(r"\s*\n", "", url).replace(" ", "%20") if " " in url or "\n" in url else url


def _languages(value: bytes) -> str:
    return value.decode("latin-1").strip()


def page_of(record: Record, options: ReadOptions = DEFAULT_OPTIONS, *, number: int = 0) -> Page | None:
    """The page that a record holds. None for the other records: requests, metadata, DNS answers, logs."""
    kind, url, languages, _, body = record
    if kind == "conversion" and body is not None:
        return Page(number, url, valid_utf8(body), languages)
    if kind != "conversion" and (kind not in ("response", "resource") or url.startswith(("dns:", "metadata:"))):
        return None
    if body is None:
        page = without_text("too_large")
    elif kind == "response":
        page = response_text(body, options)
    else:
        page = html_text(body, options, content_type=record.headers.get("content-type", ""))
    return page._replace(record=number, url=url, languages=languages)


def warc_pages(chunks: Iterator[bytes], options: ReadOptions, damage: Damage) -> Iterator[Page | Stretch]:
    count, is_wat, kinds = 0, False, set()
    for record in _read(chunks, damage, in_bulk=True):
        if not isinstance(record, Record):
            urls, languages, starts, ends = zip(*record[1], strict=True)
            yield Stretch(count, [*map(_address, urls)], [*map(_languages, languages)], record[0], starts, ends)
            count += len(urls)
        elif page := page_of(record, options, number=count):
            yield page
            count += 1
        else:
            is_wat |= record.kind == "metadata" and (record.body or b"").startswith(b"{")
            kinds.add(record.kind[:20] or "untyped")
    if not count and is_wat:
        damage.note("this is a WAT file, which describes pages but holds no text: use the WET or WARC file")
    elif not count and not damage.count and kinds - {"warcinfo", "metadata", "resource"}:
        damage.note(f"none of its WARC records is a page (types found: {', '.join(sorted(kinds)[:8])})")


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

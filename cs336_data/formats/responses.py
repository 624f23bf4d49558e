"""The text of a stored HTTP response, or the reason why it has none."""

import re
import zlib

from cs336_data.extract import extract_text
from cs336_data.formats.pages import MAX_PAGE_BYTES, ReadOptions
from cs336_data.formats.streams import codec_of

HTML_TYPES = ("text/html", "application/xhtml+xml")
HTML_START = re.compile(
    rb"(?i)(?:\xef\xbb\xbf)?(?:\s++|<\?xml[^>]*+>|<!--.*?-->)*+<(?:!doctype\s+html|html|head|body)\b", re.S
)
BINARY_START = re.compile(rb"%PDF-|\x89PNG|GIF8[79]a|\xff\xd8\xff|PK\x03\x04|\x1f\x8b\x08|RIFF")
CHUNK_SIZE = re.compile(rb"(?:\r?\n)?([0-9A-Fa-f]{1,8})(?:[ \t;][^\n]*)?\r?\n")


class Undecodable(Exception):
    """A body is not in the encoding that its headers claim."""


def looks_like_html(data: bytes) -> bool:
    return HTML_START.match(data, 0, 4096) is not None


def fields_of(head: bytes) -> dict[str, str]:
    """The `Name: value` lines that follow the first line of a WARC or HTTP header, by name in lower case."""
    lines = (line.partition(":") for line in head.decode(errors="replace").split("\n")[1:])
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


def response_text(response: bytes, options: ReadOptions, *, truncated: bool = False) -> tuple[bytes, str]:
    """Text and problem. A body that the crawler says it `truncated` is read up to the cut."""
    status = re.match(rb"HTTP/[\d.]+ +(\d{3})", response)
    if status and status[1] not in (b"200", b"203"):
        return b"", "http_status"
    blank_line = re.compile(rb"\n\r?\n").search(response, 0, 1 << 20)
    if not status or not blank_line:
        return b"", "undecodable"
    headers, body = fields_of(response[: blank_line.start()]), response[blank_line.end() :]
    content_type = headers.get("content-type", "")
    if content_type and not (_is_html_type(content_type) or _is_wanted_text(content_type, options)):
        return b"", "not_html"
    codings = f"{headers.get('content-encoding', '')},{headers.get('transfer-encoding', '')}".lower().split(",")
    try:
        for coding in [coding.strip() for coding in reversed(codings[-6:])]:
            body, whole = _unchunk(body) if coding == "chunked" else _decompress(body, coding)
            if len(body) > MAX_PAGE_BYTES:
                return b"", "too_large"
            if not whole and not (truncated and body):
                raise Undecodable
    except Undecodable:
        return b"", "undecodable"
    return html_text(body, options, content_type=content_type)


def html_text(html: bytes, options: ReadOptions, *, content_type: str = "text/html") -> tuple[bytes, str]:
    """Text and problem."""
    if _is_wanted_text(content_type, options):  # As a page, so that its charset is read in the same way.
        html = b"<pre>" + html.replace(b"&", b"&amp;").replace(b"<", b"&lt;")
    elif not (_is_html_type(content_type) if content_type else looks_like_html(html)) or BINARY_START.match(html):
        return b"", "not_html"
    charset = re.search(r"(?i)charset\s*=\s*[\"']?([\w.:-]+)", content_type)
    text = extract_text(html, main_content=options.main_content, encoding=charset[1] if charset else None)
    if text is None:
        return b"", "html_too_complex"
    encoded = text.encode(errors="replace")
    return (b"", "too_large") if len(encoded) > MAX_PAGE_BYTES else (encoded, "")


def _is_html_type(content_type: str) -> bool:
    return content_type.lower().startswith(HTML_TYPES)


def _is_wanted_text(content_type: str, options: ReadOptions) -> bool:
    return options.all_text and content_type.lower().startswith(("text/plain", "text/markdown"))


def _unchunk(body: bytes) -> tuple[bytes, bool]:
    joined, at = bytearray(), 0
    while line := CHUNK_SIZE.match(body, at):
        if not (size := int(line[1], 16)):
            return bytes(joined), True
        at = line.end() + size
        joined += body[line.end() : at]
    return bytes(joined), False


def _decompress(body: bytes, coding: str) -> tuple[bytes, bool]:
    """Little more than the size limit of a body, and whether that is all of it."""
    limit = MAX_PAGE_BYTES + 1
    if coding == "br":
        import brotli

        try:
            decompressor = brotli.Decompressor()
            return decompressor.process(body, output_buffer_limit=limit), decompressor.is_finished()
        except brotli.error as error:
            raise Undecodable from error
    failure: type[Exception]
    if coding == "deflate":
        # Servers send it both with and without zlib's two-byte header.
        wrapped = len(body) > 1 and body[0] & 15 == 8 and int.from_bytes(body[:2]) % 31 == 0
        decompressor, failure = zlib.decompressobj(15 if wrapped else -15), zlib.error
    elif coding in ("gzip", "x-gzip", "zstd"):
        if not (codec := codec_of(body[:16])):
            raise Undecodable
        decompressor, failure = codec.decompressor(), codec.error
    else:  # Browsers ignore what they do not know, such as "none" or "utf-8".
        return body, True
    try:
        return decompressor.decompress(body, limit), decompressor.eof
    except failure as error:
        raise Undecodable from error

"""The text of a stored HTTP response, or the reason why it has none."""

import re

from cs336_data.extract import PageText, as_utf8, page_text
from cs336_data.formats.codings import decoded
from cs336_data.formats.pages import MAX_PAGE_BYTES, Page, ReadOptions

HTML_TYPES = ("text/html", "application/xhtml+xml")
HTML_START = re.compile(
    rb"(?i)(?:\xef\xbb\xbf)?(?:\s++|<\?xml[^>]*+>|<!--.*?-->)*+<(?:!doctype\s+html|html|head|body)\b", re.S
)
BINARY_START = re.compile(
    rb"%PDF-|\x89PNG|GIF8[79]a|\xff\xd8\xff|PK\x03\x04|\x1f\x8b\x08|RIFF(?s:....)(?:WEBP|WAVE|AVI )"
)
STATUS = re.compile(rb"(?i)\s*+(?:HTTP(?:/[\d.]+)?|ICY)[ \t]+(\d{3})")
BLANK_LINE = re.compile(rb"\n[ \t\r]*+\n")
MAX_HEADER_BYTES = 1 << 20


def looks_like_html(data: bytes) -> bool:
    return HTML_START.match(data, 0, 4096) is not None


def _fields(head: bytes) -> list[tuple[str, str]]:
    unfolded = re.sub(r"\r?\n(?=[ \t])", "", head.decode(errors="replace"))
    lines = (line.partition(":") for line in unfolded.split("\n")[1:])
    return [(name.strip().lower(), value.strip()) for name, colon, value in lines if colon]


def fields_of(head: bytes) -> dict[str, str]:
    """The `Name: value` lines that follow the first line of a WARC or HTTP header, by name in lower case."""
    return dict(_fields(head))


def response_text(response: bytes, options: ReadOptions) -> Page:
    """A page without number or address."""
    at = 0
    while status := STATUS.match(response, at):
        if not status[1].startswith(b"1") and status[1] not in (b"200", b"203"):
            return without_text("http_status")
        if not (blank_line := BLANK_LINE.search(response, status.end(), MAX_HEADER_BYTES)):
            return without_text("undecodable")
        at = blank_line.end()
        if not status[1].startswith(b"1"):  # A 1xx status is interim: the real one follows.
            return _body_text(response[at:], _fields(response[status.end() : blank_line.start()]), options)
    # HTTP/0.9 has no header, and some archives store none.
    return (
        html_text(response, options)
        if looks_like_html(response)
        else without_text("http_status" if at else "undecodable")
    )


def _body_text(stored: bytes, fields: list[tuple[str, str]], options: ReadOptions) -> Page:
    content_type = dict(fields).get("content-type", "")
    if content_type and not (_is_html_type(content_type) or _is_wanted_text(content_type, options)):
        return without_text("not_html")
    declared = " ".join(value for name, value in fields if name in ("content-encoding", "transfer-encoding"))
    body = decoded(stored, re.findall(r"\w+", declared.lower()))
    if body is None:
        return without_text("undecodable")
    return (
        without_text("too_large") if len(body) > MAX_PAGE_BYTES else html_text(body, options, content_type=content_type)
    )


def html_text(html: bytes, options: ReadOptions, *, content_type: str = "text/html") -> Page:
    """A page without number or address."""
    found: PageText | None
    if _is_wanted_text(content_type, options):
        found = PageText(as_utf8(html, content_type).strip())
    elif not (_is_html_type(content_type) if content_type else looks_like_html(html)) or BINARY_START.match(html):
        return without_text("not_html")
    else:
        found = page_text(html, main_content=options.main_content, content_type=content_type)
    if found is None:
        return without_text("html_too_complex")
    return (
        without_text("too_large") if len(found.text) > MAX_PAGE_BYTES else Page(0, "", found.text, places=found.places)
    )


def without_text(problem: str) -> Page:
    return Page(0, "", b"", problem=problem)


def _is_html_type(content_type: str) -> bool:
    return content_type.lower().startswith(HTML_TYPES)


def _is_wanted_text(content_type: str, options: ReadOptions) -> bool:
    return options.all_text and content_type.lower().startswith(("text/plain", "text/markdown"))

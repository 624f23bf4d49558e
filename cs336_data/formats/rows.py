"""JSON Lines, and how a row of fields from any table becomes a page."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import orjson

from cs336_data.extract import decode_utf8
from cs336_data.formats.pages import MAX_PAGE_BYTES, Damage, Page, ReadOptions
from cs336_data.formats.streams import Buffer

URL_FIELDS = ("url", "URL", "Url", "uri")
MAX_BROKEN_IN_A_ROW = 100_000


def no_text_field(text_field: str, found: Iterable[str]) -> str:
    names = ", ".join(repr(name[:40]) for name in list(found)[:20]) or "none"
    return f"has no field {text_field!r} (fields found: {names}); name the right one with input.text_field"


def page_of_row(number: int, text: bytes, fields: dict[str, Any]) -> Page:
    """A page from a row's text and its other fields."""
    url = _take_url(fields).strip()
    if len(text) > MAX_PAGE_BYTES:
        return Page(number, url, b"", problem="too_large")
    metadata = orjson.dumps(fields, default=str, option=orjson.OPT_NON_STR_KEYS).decode() if fields else ""
    return Page(number, url, text, "", metadata)


def _take_url(fields: dict[str, Any]) -> str:
    """C4 and FineWeb keep the URL at the top. Dolma and Paloma keep it in `metadata`, or use it as the id."""
    for name in URL_FIELDS:
        if isinstance(fields.get(name), str):
            return fields.pop(name)
    for inner in (fields.get("metadata"), fields.get("meta")):
        if isinstance(inner, str) and '"url"' in inner:
            with suppress(orjson.JSONDecodeError):
                inner = orjson.loads(inner)
        if isinstance(inner, dict) and isinstance(inner.get("url"), str):
            return inner["url"]
    identity = fields.get("id")
    return identity if isinstance(identity, str) and identity.startswith(("http://", "https://")) else ""


def lines_of(chunks: Iterator[bytes], damage: Damage) -> Iterator[bytes | None]:
    """Each line, with None for one over the size limit."""
    buffer = Buffer(chunks, damage)
    while buffer.fill(1):
        size = buffer.find(b"\n", MAX_PAGE_BYTES)
        if size >= 0:
            end = buffer.data.rfind(b"\n", buffer.at, buffer.at + max(size + 1, 1 << 20))
            yield from buffer.data[buffer.at : end].split(b"\n")
            buffer.at = end + 1
        elif len(buffer.data) - buffer.at <= MAX_PAGE_BYTES:
            yield buffer.data[buffer.at :]
            return
        else:
            buffer.skip_to(b"\n")
            buffer.at = min(buffer.at + 1, len(buffer.data))
            yield None


def jsonl_pages(chunks: Iterator[bytes], options: ReadOptions, damage: Damage) -> Iterator[Page]:
    count, last_good = 0, 0
    for line_number, line in enumerate(lines_of(chunks, damage), 1):
        if line_number - last_good > MAX_BROKEN_IN_A_ROW:
            raise damage.error(f"{MAX_BROKEN_IN_A_ROW:,} lines in a row hold no page, so the rest was not read")
        if line is None:
            page = Page(count, "", b"", problem="too_large")
        elif not line or line.isspace():
            continue
        else:
            try:
                page = _page_of_line(count, line, options)
            except ValueError as error:
                damage.note(f"line {line_number} {error}")
                continue
        yield page
        count, last_good = count + 1, line_number


def _page_of_line(number: int, line: bytes, options: ReadOptions) -> Page:
    text_field = options.text_field
    try:
        fields = orjson.loads(line)
    except orjson.JSONDecodeError:
        fields = _parse_leniently(line)
    if not isinstance(fields, dict):
        raise ValueError("is not a JSON object: JSON Lines holds one {...} on each line")
    if options.all_text and not isinstance(fields.get(text_field), str):
        return page_of_row(number, b"", fields)
    if text_field not in fields:
        raise ValueError(no_text_field(text_field, fields))
    text = fields.pop(text_field)
    if not isinstance(text, str | None):
        raise ValueError(f"has a {text_field!r} that is not a string")
    try:
        return page_of_row(number, (text or "").encode(), fields)
    except orjson.JSONEncodeError as error:
        raise ValueError("is nested too deeply") from error


def _parse_leniently(line: bytes) -> Any:
    """Python's own `json` writes NaN and lone surrogates, and joining files leaves byte order marks inside."""
    text = decode_utf8(line)
    if text is None:
        raise ValueError("is not UTF-8: save the file as UTF-8")
    try:
        fields = json.loads(text.lstrip("\ufeff"), parse_constant=lambda _: None)
        return orjson.loads(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(fields, ensure_ascii=False)))
    except json.JSONDecodeError as error:
        names = ", ".join(map(repr, re.findall(r'[{,]\s*"(\w{1,40})"\s*:', text[:100_000])[:20])) or "none"
        fault = error.msg.removesuffix(" at").replace("Extra data", "Expecting a line feed")
        cause = f"{fault} at column {error.colno}; fields found: {names}"
        raise ValueError(f"is not valid JSON ({cause})") from error
    except RecursionError as error:
        raise ValueError("is nested too deeply") from error
    except ValueError as error:
        raise ValueError("holds a number that is too long") from error

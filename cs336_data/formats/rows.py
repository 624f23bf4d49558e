"""JSON Lines, and how a row of fields from any table becomes a page."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from cs336_data.formats.decoding import decode_utf8
from cs336_data.formats.pages import Damage, Page, ReadOptions
from cs336_data.formats.row_urls import take_url
from cs336_data.formats.streams import split_at

MAX_BROKEN_IN_A_ROW = 100_000
SURROGATE = re.compile("[\ud800-\udfff]")
# Numbers are kept as they were written: orjson would round a long one, and refuses the NaN that Python writes.
DECODER = json.JSONDecoder(parse_int=orjson.Fragment, parse_float=orjson.Fragment, parse_constant=orjson.Fragment)


def no_text_field(text_field: str, found: Iterable[str]) -> str:
    names = ", ".join(repr(name[:40]) for name in list(found)[:20]) or "none"
    return f"has no field {text_field!r} (fields found: {names}); name the right one with input.text_field"


def page_of_row(number: int, text: bytes, fields: dict[str, Any], limit: int) -> Page:
    """A page from a row's text and its other fields."""
    url = _utf8(take_url(fields)).decode().strip()
    if len(text) > limit:
        return Page(number, url, b"", problem="too_large")
    return Page(number, url, text, "", _json(fields).decode() if fields else "")


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        return SURROGATE.sub("\ufffd", text).encode()


def _json(value: Any) -> bytes:
    """orjson refuses lone surrogates and deep nesting, so a value that it refuses is written part by part."""
    try:
        return orjson.dumps(value, default=str)
    except orjson.JSONEncodeError:
        if isinstance(value, str):
            return orjson.dumps(_utf8(value).decode())
    if isinstance(value, dict):
        return b"{%b}" % b",".join(
            map(b"%b:%b".__mod__, zip(map(_json, value), map(_json, value.values()), strict=True))
        )
    return b"[%b]" % b",".join(map(_json, value))


def jsonl_pages(chunks: Iterator[bytes], options: ReadOptions, damage: Damage) -> Iterator[Page]:
    count, last_good, line_number = 0, 0, 0
    for line_number, (line, _) in enumerate(split_at(b"\n", chunks, options.max_row_mib << 20, damage), 1):
        if line_number - last_good > MAX_BROKEN_IN_A_ROW:
            raise damage.error(f"{MAX_BROKEN_IN_A_ROW:,} lines in a row hold no page, so the rest was not read")
        if line is None:
            page = Page(count, "", b"", problem="too_large")
        elif not line or line.isspace() or line.strip() == codecs.BOM_UTF8:
            continue
        else:
            try:
                page = _page_of_line(count, line, options)
            except (ValueError, RecursionError) as error:
                damage.note(f"line # {error if isinstance(error, ValueError) else 'is nested too deeply'}", line_number)
                continue
        yield page
        count, last_good = count + 1, line_number
    damage.passed = line_number


def _page_of_line(number: int, line: bytes, options: ReadOptions) -> Page:
    fields, text_field = _parse(line), options.text_field
    if not isinstance(fields, dict):
        raise ValueError("is not a JSON object: JSON Lines holds one {...} on each line")
    if options.all_text and not isinstance(fields.get(text_field), str):
        return page_of_row(number, b"", fields, options.max_row_mib << 20)
    if text_field not in fields:
        raise ValueError(no_text_field(text_field, fields))
    text = fields.pop(text_field)
    if not isinstance(text, str | None):
        raise ValueError(f"has a {text_field!r} that is not a string")
    return page_of_row(number, _utf8(text or ""), fields, options.max_row_mib << 20)


def _parse(line: bytes) -> Any:
    text = decode_utf8(line)
    if text is None:
        raise ValueError("is not UTF-8: save the file as UTF-8")
    try:
        return DECODER.decode(text.lstrip("\ufeff"))  # Joining files leaves byte order marks inside.
    except json.JSONDecodeError as error:
        if text.strip() == "{":
            raise ValueError("is only `{`: save the file as JSON Lines, one whole object on each line") from error
        names = ", ".join(map(repr, re.findall(r'[{,]\s*"(\w{1,40})"\s*:', text[:100_000])[:20])) or "none"
        fault = error.msg.removesuffix(" at").replace("Extra data", "Expecting a line feed")
        cause = f"{fault} at column {error.colno}; fields found: {names}"
        raise ValueError(f"is not valid JSON ({cause})") from error

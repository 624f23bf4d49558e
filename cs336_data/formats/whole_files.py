"""A file as one page, byte for byte, as source code must be read."""

import json
import re
from pathlib import PurePosixPath
from typing import BinaryIO

from cs336_data.formats.decoding import BYTE_ORDER_MARKS
from cs336_data.formats.pages import MAX_PAGE_BYTES, Page
from cs336_data.formats.responses import BINARY_START

PATH = "path"
"""The field of a page's metadata that has its file's name."""
COLLECTION = re.compile(r"(?i)\.(?:(?:jsonl|ndjson|parquet|warc|wet)(?:\.\w+)?|json\.(?:gz|gzip|zst|zstd|xz|bz2))$")
"""Names of the files that hold many pages, and are read as usual."""
HEAD_BYTES = 8192


def whole_file(file: BinaryIO, location: str) -> Page:
    """Text in another encoding is left out, since as UTF-8 it would contradict the line that names its encoding."""
    data, metadata = file.read(HEAD_BYTES), json.dumps({PATH: PurePosixPath(location).name})
    if BINARY_START.match(data) or b"\0" in data:
        return Page(0, "", b"", "", metadata, "not_utf8" if data.startswith(BYTE_ORDER_MARKS) else "binary")
    while len(data) <= MAX_PAGE_BYTES and (more := file.read(MAX_PAGE_BYTES)):
        data += more
    problem = "too_large" if len(data) > MAX_PAGE_BYTES else "binary" if b"\0" in data else _encoding_problem(data)
    return Page(0, "", b"" if problem else data, "", metadata, problem)


def _encoding_problem(data: bytes) -> str:
    try:
        data.decode()
    except UnicodeDecodeError:
        return "not_utf8"
    return ""

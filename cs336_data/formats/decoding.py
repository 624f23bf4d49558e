"""Text files as people save them: UTF-8, or UTF-16 or UTF-32 with a byte order mark, and any line ending."""

import codecs
import json
import os
from collections.abc import Iterator
from itertools import chain

from cs336_data.core.errors import DamagedInput, DataError, UsageError
from cs336_data.extract import BYTE_ORDER_MARKS, decode_utf8
from cs336_data.formats.pages import Damage
from cs336_data.formats.streams import chunks_of, open_binary, peek

MAX_TEXT_FILE_BYTES = 256 << 20


def without_mark(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The stream in UTF-8 if a byte order mark names its encoding, and otherwise as it is."""
    head, chunks = peek(chunks, 4)
    if not head.startswith(BYTE_ORDER_MARKS):
        return chunks
    if head.startswith(codecs.BOM_UTF8):
        next(chunks)
        return filter(None, chain([head.removeprefix(codecs.BOM_UTF8)], chunks))
    return (text.encode() for text in codecs.iterdecode(chunks, json.detect_encoding(head), "replace"))


def not_utf8(data: bytes) -> str:
    """Where and why some bytes are not UTF-8 text, or "" if they are."""
    if b"\0" in data:
        return "it holds NUL bytes, so it is binary data, or UTF-16 without a byte order mark: save text as UTF-8"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return f"line {line} is not UTF-8 (byte 0x{data[error.start]:02x}): save the file as UTF-8"
    return ""


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_of(data: bytes, damage: Damage) -> str:
    """A text document, without what an editor does not show: spaces that end lines, and blank lines at either end.

    It may have stray bad bytes, but another encoding is refused rather than guessed.
    """
    text = decode_utf8(data)
    if text is None or "\0" in text:
        raise damage.error(not_utf8(data))
    return "\n".join(line.rstrip(" \t") for line in with_line_feeds(text).split("\n")).strip("\n")


def read_text(path: str | os.PathLike[str]) -> str:
    """A file that a user wrote, such as a recipe or a block list, with line feeds for line endings."""
    location = os.fspath(path)
    damage = Damage(location)
    try:
        with open_binary(location) as file:
            data, _ = peek(without_mark(chunks_of(file, damage)), MAX_TEXT_FILE_BYTES + 1)
        if len(data) > MAX_TEXT_FILE_BYTES:
            raise UsageError(f"{location}: the file holds more than {MAX_TEXT_FILE_BYTES >> 20} MiB of text")
        damage.raise_if_any()
    except DamagedInput as error:
        raise UsageError(str(error)) from error
    except (FileNotFoundError, IsADirectoryError) as error:
        raise UsageError(f"{location}: {error.strerror or 'No such file'}") from error
    except OSError as error:
        raise DataError(f"{location}: {error.strerror or error}") from error
    if cause := not_utf8(data):
        raise UsageError(f"{location}: {cause}")
    return with_line_feeds(data.decode())

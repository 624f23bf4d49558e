"""Text files as people save them: UTF-8, or UTF-16 or UTF-32 with a byte order mark, and any line ending."""

import codecs
import io
import json
import os
from collections.abc import Iterator
from functools import partial
from itertools import chain

from cs336_data.core.errors import DamagedInput, DataError, UsageError
from cs336_data.formats.pages import MAX_TEXT_BYTES, Damage, Page
from cs336_data.formats.streams import chunks_of, open_binary, peek, split_at

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
END_OF_TEXT = b"<|endoftext|>"
# A document is handled in blocks, since as one string or a list of lines it can take many times its size.
BLOCK_BYTES = 1 << 20


def without_mark(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The stream in UTF-8 if a byte order mark names its encoding, and otherwise as it is."""
    head, chunks = peek(chunks, 4)
    if not head.startswith(BYTE_ORDER_MARKS):
        return chunks
    if head.startswith(codecs.BOM_UTF8):
        next(chunks)
        return filter(None, chain([head.removeprefix(codecs.BOM_UTF8)], chunks))
    return (text.encode() for text in codecs.iterdecode(chunks, json.detect_encoding(head), "replace"))


def decode_utf8(data: bytes) -> str | None:
    """The text of bytes that are UTF-8 but for stray bad ones, each replaced. None if they are in another encoding."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        text, used = codecs.utf_8_decode(data, "replace", False)  # Stops before a character cut by the end.
    bad = text.count("\ufffd") - data.count("\ufffd".encode())
    good = len(text) - len(text.encode("ascii", errors="ignore")) - bad
    return text + "\ufffd" * (used < len(data)) if good >= bad else None


def not_utf8(data: bytes, *, first_line: int = 1) -> str:
    """Where and why some bytes are not UTF-8 text, or "" if they are."""
    if b"\0" in data:
        return "it holds NUL bytes, so it is binary data, or UTF-16 without a byte order mark: save text as UTF-8"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + first_line
        return f"line {line} is not UTF-8 (byte 0x{data[error.start]:02x}): save the file as UTF-8"
    return ""


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_pages(chunks: Iterator[bytes], damage: Damage, *, by_line: bool = False) -> Iterator[Page]:
    """The documents of a text file, which `<|endoftext|>` divides, and with `by_line` each line's end too."""
    if by_line:
        chunks = (chunk.replace(b"\r", b"\r" + END_OF_TEXT).replace(b"\n", b"\n" + END_OF_TEXT) for chunk in chunks)
    count, line = 0, 1
    for data, ended in split_at(END_OF_TEXT, chunks, MAX_TEXT_BYTES, damage):
        if data is None:
            damage.note(
                f"a document holds more than {MAX_TEXT_BYTES >> 20} MiB of text: "
                f"divide it with {END_OF_TEXT.decode()}, or into several files"
            )
            continue
        if damage.end_lost and not ended:
            return
        text = _as_utf8(data)
        if text is None or b"\0" in text:
            damage.note(not_utf8(data, first_line=line))
        elif text := _without_hidden_space(text.removeprefix(codecs.BOM_UTF8)):
            yield Page(count, "", text)
            count += 1
        line += data.count(b"\n")


def _as_utf8(data: bytes) -> bytes | None:
    """With stray bad bytes replaced, or None if it is in another encoding."""
    try:
        for _ in codecs.iterdecode(iter(partial(io.BytesIO(data).read, BLOCK_BYTES), b""), "utf-8"):
            pass
    except UnicodeDecodeError:
        text = decode_utf8(data)
        return None if text is None else text.encode()
    return data


def _without_hidden_space(text: bytes) -> bytes:
    """With line feeds for line endings, and without spaces that end lines or blank lines at either end."""
    lines, trimmed = io.BytesIO(text), io.BytesIO()
    while block := lines.read(BLOCK_BYTES) + lines.readline():
        trimmed.write(b"\n".join([line.rstrip(b" \t") for line in block.splitlines()]) + b"\n")
    return trimmed.getvalue().strip(b"\n")


def read_text(path: str | os.PathLike[str]) -> str:
    """A file that a user wrote, such as a recipe or a block list, with line feeds for line endings."""
    location = os.fspath(path)
    damage = Damage(location)
    try:
        with open_binary(location) as file:
            data, _ = peek(without_mark(chunks_of(file, damage)), MAX_TEXT_BYTES + 1)
        if len(data) > MAX_TEXT_BYTES:
            raise UsageError(f"{location}: the file holds more than {MAX_TEXT_BYTES >> 20} MiB of text")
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

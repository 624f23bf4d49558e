"""Undo the chunking and compression of a stored HTTP body.

Crawlers often decode a body and keep its old headers, or drop the headers and keep the body. So the bytes decide.
"""

import re
import zlib
from collections.abc import Collection

from cs336_data.formats.decoding import BYTE_ORDER_MARKS
from cs336_data.formats.pages import MAX_PAGE_BYTES
from cs336_data.formats.streams import codec_of

MAX_LAYERS, MAX_MEMBERS = 6, 1000
COMPRESSIONS = {"gzip", "deflate", "br", "zstd", "compress"}
CHUNK_SIZE = re.compile(rb"(?:\r?\n)?([0-9A-Fa-f]{1,16})[ \t]*+(?:;[^\n]*)?\r?(?:\n|\Z)")
CONTROL_BYTE = re.compile(rb"[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")


def decoded(body: bytes, declared: Collection[str]) -> bytes | None:
    """The content, up to the cut if it is cut and to just past the size limit. None if it is corrupt."""
    for _ in range(MAX_LAYERS):
        inner = _without_a_layer(body, declared)
        if inner is None or inner is body or len(inner) > MAX_PAGE_BYTES:
            return inner
        body = inner
    return None


def _without_a_layer(body: bytes, declared: Collection[str]) -> bytes | None:
    """The body itself if it is plain."""
    if CHUNK_SIZE.match(body):
        return _unchunked(body, "chunked" in declared)
    if codec_of(body[:16]):
        return _members(body)
    if not COMPRESSIONS.intersection(declared):
        return body
    # Deflate, which servers send with and without zlib's header, and Brotli have no signature: each must be tried.
    attempts = _inflated(body, 15), _inflated(body, -15), _unbrotlied(body)
    for content, whole in attempts:
        if (content and whole) or len(content) > MAX_PAGE_BYTES:
            return content
    if _is_text(body):
        return body
    return next((content for content, _ in attempts if content and _is_text(content)), None)


def _is_text(data: bytes) -> bool:
    """A tenth of compressed bytes are control characters."""
    head = data[:2048]
    return head.startswith(BYTE_ORDER_MARKS) or len(CONTROL_BYTE.findall(head)) <= len(head) // 40


def _unchunked(body: bytes, declared: bool) -> bytes | None:
    """The body itself if its first line only looks like a chunk's size."""
    joined, at, chunks = bytearray(), 0, 0
    while line := CHUNK_SIZE.match(body, at):
        if not (size := int(line[1], 16)):
            return bytes(joined) if chunks or b"<" not in body else body
        at, chunks = min(line.end() + size, len(body)), chunks + 1
        joined += body[line.end() : at]
    is_cut = not body[at:].strip()
    if chunks == 1 and not (declared and is_cut):
        return body
    return bytes(joined) if is_cut else None


def _members(body: bytes) -> bytes | None:
    """What follows the last member is ignored, as browsers do."""
    content, members = bytearray(), 0
    while len(content) <= MAX_PAGE_BYTES and (codec := codec_of(body[:16])):
        if (members := members + 1) > MAX_MEMBERS:
            return None
        decompressor = codec.decompressor()
        try:
            content += decompressor.decompress(body, MAX_PAGE_BYTES + 1)
        except codec.error:
            return None
        if not decompressor.eof:
            return bytes(content) or None
        body = decompressor.unused_data
    return bytes(content)


def _inflated(body: bytes, window_bits: int) -> tuple[bytes, bool]:
    """The content, and whether the stream ended with the body."""
    decompressor = zlib.decompressobj(window_bits)
    try:
        return decompressor.decompress(body, MAX_PAGE_BYTES + 1), decompressor.eof and len(
            decompressor.unused_data
        ) <= 8
    except zlib.error:
        return b"", False


def _unbrotlied(body: bytes) -> tuple[bytes, bool]:
    import brotli

    decompressor = brotli.Decompressor()
    try:
        return decompressor.process(body, output_buffer_limit=MAX_PAGE_BYTES + 1), decompressor.is_finished()
    except brotli.error:
        return b"", False

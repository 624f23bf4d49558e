"""The bytes of a file, wherever it is and however it is compressed, as a stream of bounded chunks."""

import io
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from cs336_data.core.errors import UsageError
from cs336_data.core.places import is_url
from cs336_data.formats.pages import MAX_SKIPPED_BYTES, Damage

# Small, since a decompressor copies the input left over after each member, and a member is often one page.
READ_BYTES = 16 << 10
CHUNK_BYTES = 64 << 10
# How much of a plain or gzip file is read at once, and the most that it may inflate to in one call.
BULK_BYTES, MOST_IN_BULK = 4 << 20, 24 << 20
# This much of a member is held back until its checksum has passed: more than a record of Common Crawl.
HELD_BYTES = 6 << 20
# A decompressor may read past the end of a corrupt member, so the search for the next starts this many reads back.
READS_KEPT = 6
# Takes the place of corrupt data. It spoils the line or record that it falls in, so two halves never pass as one.
HOLE = b"\0\n"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# A .warc.zst may open with a skippable frame of the dictionary, plain or compressed, that its other frames need.
DICTIONARY_FRAME = re.compile(rb"(?s)\x5d\x2a\x4d\x18(....)(?:\x37\xa4\x30\xec|\x28\xb5\x2f\xfd)")
MAX_DICTIONARY_BYTES = 32 << 20


class Codec(NamedTuple):
    name: str
    magic: bytes
    decompressor: Callable[[], Any]
    error: type[Exception]


def is_http(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def filesystem_of(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    import fsspec

    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise UsageError(f"{url}: {error}") from error


@contextmanager
def open_binary(location: str) -> Iterator[BinaryIO]:
    if is_http(location):
        from cs336_data.core.http import open_url

        file = open_url(location)
    elif is_url(location):
        filesystem, path = filesystem_of(location)  # Held until the end: an archive closes with its file system.
        file = filesystem.open(path, "rb")
    else:
        file = Path(location).open("rb", buffering=CHUNK_BYTES)  # noqa: SIM115
    with file:
        yield file


def codec_of(head: bytes) -> Codec | None:
    """The compression that a file's first bytes announce."""
    if head.startswith(b"\x1f\x8b"):
        from isal import igzip_lib

        gzip = partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP)
        return Codec("gzip", b"\x1f\x8b\x08", gzip, igzip_lib.IsalError)  # type: ignore[arg-type]
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", head):
        return _zstd()
    if head.startswith(b"\xfd7zXZ\0"):
        import lzma

        return Codec("xz", b"\xfd7zXZ\0", partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, 256 << 20), lzma.LZMAError)
    if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", head):  # A first block, or the end of an empty file.
        import bz2

        return Codec("bzip2", b"BZh", bz2.BZ2Decompressor, OSError)
    return None


def _zstd(dictionary: bytes = b"") -> Codec:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    decompressor = partial(zstd.ZstdDecompressor, zstd.ZstdDict(dictionary) if dictionary else None)
    return Codec("zstd", ZSTD_MAGIC, decompressor, zstd.ZstdError)


def _zstd_with_dictionary(blocks: Iterator[bytes], size: int, damage: Damage) -> tuple[Codec, Iterator[bytes]]:
    head, blocks = peek(blocks, 8 + min(size, MAX_DICTIONARY_BYTES))
    dictionary, plain = head[8 : 8 + size], _zstd()
    try:
        if dictionary.startswith(ZSTD_MAGIC):
            dictionary = plain.decompressor().decompress(dictionary, MAX_DICTIONARY_BYTES + 1)
        if max(size, len(dictionary)) > MAX_DICTIONARY_BYTES:
            raise damage.error(f"its zstd dictionary is over the limit of {MAX_DICTIONARY_BYTES >> 20} MiB")
        codec = _zstd(dictionary)
        codec.decompressor()  # A corrupt dictionary fails only when it is first used.
    except (plain.error, ValueError) as error:
        raise damage.error(f"its zstd dictionary is corrupt ({error})") from error
    return codec, blocks


def peek(chunks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least the first `size` bytes, unless there are fewer, and the whole stream again."""
    parts = []
    while size > 0 and (chunk := next(chunks, b"")):
        parts.append(chunk)
        size -= len(chunk)
    first = b"".join(parts)
    return first, chain([first] if first else [], chunks)


def chunks_of(file: BinaryIO, damage: Damage, *, in_bulk: bool = False) -> Iterator[bytes]:
    """A file's content, decompressed if need be. No chunk is empty."""
    head, blocks = peek(iter(partial(file.read, READ_BYTES), b""), 16)
    codec = codec_of(head)
    if frame := DICTIONARY_FRAME.match(head):
        codec, blocks = _zstd_with_dictionary(blocks, int.from_bytes(frame[1], "little"), damage)
    if codec:
        return decompress(blocks, codec, damage, in_bulk=in_bulk)
    return chain([head] if head else [], iter(partial(file.read, BULK_BYTES if in_bulk else CHUNK_BYTES), b""))


def decompress(blocks: Iterator[bytes], codec: Codec, damage: Damage, *, in_bulk: bool) -> Iterator[bytes]:
    """The content of a series of members. A cut member is read up to the cut, and a corrupt one is left out.

    The libraries' file objects lose their read-ahead on an error, and cannot go on to the next member.
    `in_bulk` inflates many gzip members in one call, which is faster unless only the first few are wanted.
    """
    block, in_hole, put_back = b"", False, deque[bytes]()

    def read() -> bytes:
        return put_back.popleft() if put_back else next(blocks, b"")

    while block := block or read():
        if block[0] == 0:  # Padding between members.
            block = block.lstrip(b"\0")
            continue
        if in_bulk and codec.name == "gzip" and not put_back:
            ahead = list(islice(blocks, BULK_BYTES // READ_BYTES))
            if ahead and (inflated := _sound_members(b"".join([block, *ahead]), codec.magic)):
                (content, block), in_hole = inflated, False
                yield from filter(None, [content])
                continue
            put_back.extend(ahead)  # These are read again below, one member at a time.
        decompressor, fed, size, fault = codec.decompressor(), deque([block], READS_KEPT), 0, ""
        held: list[bytes] = []
        while True:
            try:
                chunk = decompressor.decompress(block, CHUNK_BYTES)
            except codec.error as error:
                damage.garbled |= size > sum(map(len, held))
                held, fault = [], f"the {codec.name} data is corrupt ({error})"
                break
            if chunk:
                if size > HELD_BYTES:
                    yield from held
                    held = []
                held.append(chunk)
                size += len(chunk)
            if decompressor.eof:
                break
            # A decompressor can ask for input while it still has output, so it is drained first.
            if len(chunk) == CHUNK_BYTES or not decompressor.needs_input:
                block = b""
            elif block := read():
                fed.append(block)
            else:
                fault = f"the file is cut short: its {codec.name} data has no end"
                damage.overran = True
                break
        if fault and not in_hole:
            damage.note(fault)
        yield from held
        if fault:
            block, in_hole = _from_next(codec.magic, b"".join(fed)[1:], iter(read, b"")), True
            damage.end_lost = not block
            if block:
                yield HOLE
        else:
            block, in_hole = decompressor.unused_data, False


def _sound_members(data: bytes, magic: bytes) -> tuple[bytes, bytes] | None:
    """The content of all gzip members but the last, which may be cut, and its bytes. None if damaged or too large."""
    from isal import igzip, igzip_lib

    if (last := data.rfind(magic)) <= 0:
        return None
    try:
        content = igzip.open(io.BytesIO(data[:last])).read(MOST_IN_BULK)
    except (OSError, EOFError, OverflowError, igzip_lib.IsalError):  # type: ignore[misc]
        return None
    return (content, data[last:]) if len(content) < MOST_IN_BULK else None


def _from_next(magic: bytes, block: bytes, blocks: Iterator[bytes]) -> bytes:
    while (at := block.find(magic)) < 0:
        if not (more := next(blocks, b"")):
            return b""
        block = block[-len(magic) :] + more
    return block[at:]


class Buffer:
    """The unread part of a stream is `data[at:]`, and then the chunks that `fill` has not yet taken."""

    def __init__(self, chunks: Iterator[bytes], damage: Damage) -> None:
        self.chunks, self.damage = chunks, damage
        self.data, self.at, self.ended = b"", 0, False

    def fill(self, size: int) -> bool:
        """Have `size` bytes after `at`, which may move. False if the stream ends first."""
        missing = size - (len(self.data) - self.at)
        if missing > 0 and not self.ended:
            parts = [self.data[self.at :]] if self.at < len(self.data) else []
            # Growing by a chunk at a time would copy the unread data over and over.
            wanted = max(missing, min(size - missing, 32 << 20))
            while wanted > 0 and (chunk := next(self.chunks, b"")):
                parts.append(chunk)
                wanted -= len(chunk)
            self.data, self.at, self.ended = b"".join(parts), 0, wanted > 0
        return len(self.data) - self.at >= size

    def find(self, marker: bytes, limit: int) -> int:
        """How far after `at` the marker starts, or -1 if it does not within `limit` bytes."""
        while (found := self.data.find(marker, self.at, self.at + limit + len(marker))) < 0:
            had = len(self.data) - self.at
            if had >= limit + len(marker) or not self.fill(had + 1):
                return -1
        return found - self.at

    def skip_to(self, marker: bytes) -> int:
        """Move to the marker, or to the end of the stream, keeping nothing. Returns the bytes passed."""
        passed = 0
        while (found := self.data.find(marker, self.at)) < 0:
            kept = min(len(marker) - 1, len(self.data) - self.at)
            passed += len(self.data) - kept - self.at
            self.at = len(self.data) - kept
            if passed > MAX_SKIPPED_BYTES:
                raise self.damage.error(f"a record, line or document runs on for over {MAX_SKIPPED_BYTES >> 30} GiB")
            if not self.fill(kept + 1):
                found = len(self.data)
                break
        passed, self.at = passed + found - self.at, found
        return passed


def split_at(marker: bytes, chunks: Iterator[bytes], limit: int, damage: Damage) -> Iterator[tuple[bytes | None, bool]]:
    """Each piece of a stream, or None for one over `limit` bytes, and whether a marker ended it."""
    buffer = Buffer(chunks, damage)
    while buffer.fill(1):
        size = buffer.find(marker, limit)
        if size >= 0:
            end = buffer.data.rfind(marker, buffer.at, buffer.at + max(size + len(marker), min(limit, 1 << 20)))
            yield from zip(buffer.data[buffer.at : end].split(marker), repeat(True))
            buffer.at = end + len(marker)
        elif len(buffer.data) - buffer.at <= limit:
            rest, buffer.data = buffer.data[buffer.at :], b""
            yield rest, False
            return
        else:
            buffer.skip_to(marker)
            yield None, buffer.at < len(buffer.data)
            buffer.at = min(buffer.at + len(marker), len(buffer.data))

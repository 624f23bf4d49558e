"""Lists of URLs, one a line, and seeded samples of them, in memory that does not grow with the list."""

import heapq
from collections.abc import Iterable, Iterator

import mmh3

from cs336_data.core.errors import UsageError
from cs336_data.formats.decoding import not_utf8, without_mark
from cs336_data.formats.pages import Damage
from cs336_data.formats.streams import chunks_of, open_binary, peek

MAX_LINE_BYTES = 1 << 20


def read_list(location: str) -> Iterator[bytes]:
    """The entries of a local or remote list, compressed or not. Blank lines and `#` comments are left out."""
    damage, rest = Damage(location), b""
    with open_binary(location) as file:
        head, chunks = peek(without_mark(chunks_of(file, damage)), 256)
        damage.raise_if_any()
        if b"\0" in head[:256]:
            raise UsageError(f"{location}: {not_utf8(head)}")
        for chunk in chunks:
            *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
            if len(rest) > MAX_LINE_BYTES:
                raise UsageError(f"{location}: a line is over {MAX_LINE_BYTES >> 20} MiB long; is this a list of URLs?")
            yield from _entries(lines)
    damage.raise_if_any()
    yield from _entries([rest])


def _entries(lines: list[bytes]) -> list[bytes]:
    return [line for line in map(bytes.strip, lines) if line and not line.startswith(b"#")]


def sample(entries: Iterable[bytes], count: int | None, *, seed: int = 0) -> list[str]:
    """`count` distinct entries, or all for None: those with the highest seeded hashes, highest first.

    So the order of the list does not matter, and a sample is the start of any larger one with the same seed.
    """
    if (count is not None and count < 1) or not 0 <= seed < 2**32:
        raise UsageError("a sample needs a size of at least 1, and a seed from 0 to 4,294,967,295")
    heap: list[tuple[int, bytes]] = []
    held: set[int] = set()
    bar = -1
    for entry in entries:
        if (draw := mmh3.mmh3_x64_128_uintdigest(entry, seed)) > bar and draw not in held:
            held.add(draw)
            heapq.heappush(heap, (draw, entry))
            if count is not None and len(heap) > count:
                bar = heapq.heappop(heap)[0]
                held.remove(bar)
    return [entry.decode(errors="replace") for _, entry in sorted(heap, reverse=True)]

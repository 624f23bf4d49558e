"""Read inputs that are past each limit, or built to be slow, in a process with 2 GB of address space.

Usage: python benchmarks/input_limits.py [NAME...]
"""

import gzip
import io
import lzma
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from isal import igzip

from cs336_data.core.errors import DamagedInput
from cs336_data.formats import read_pages

MIB = 1 << 20


def expanding(head: bytes, piece: bytes, mebibytes: int, tail: bytes = b"") -> bytes:
    return gzip.compress(head) + gzip.compress(piece * (MIB // len(piece))) * mebibytes + gzip.compress(tail)


def header(size: int, kind: bytes = b"conversion") -> bytes:
    return b"WARC/1.0\r\nWARC-Type: %b\r\nContent-Length: %d\r\n\r\n" % (kind, size)


def response(body: bytes, coding: bytes = b"identity") -> bytes:
    http = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: %b\r\n\r\n%b" % (coding, body)
    return header(len(http), b"response") + http + b"\r\n\r\n"


def brotli_zeros() -> bytes:
    import brotli

    compressor = brotli.Compressor(quality=2)
    return b"".join(compressor.process(bytes(64 * MIB)) for _ in range(48)) + compressor.finish()


def parquet(size: int, rows: int = 1) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file, column = io.BytesIO(), pa.DictionaryArray.from_arrays([0] * rows, ["a" * size])
    pq.write_table(pa.table({"text": column}), file, compression="zstd", store_schema=False, write_statistics=False)
    return file.getvalue()


GOOD = header(2) + b"ok\r\n\r\n"
CASES: dict[str, Callable[[], bytes]] = {
    "record-900MiB.wet": lambda: expanding(header(900 * MIB), b"a", 900, b"\r\n\r\n" + GOOD),
    "record-20GiB.wet": lambda: expanding(GOOD + header(20_480 * MIB), b"a", 20_480),
    "header-3GiB.wet": lambda: expanding(GOOD + b"WARC/1.0\r\nName: ", b"a", 3072),
    "only-starts.wet": lambda: expanding(GOOD, b"WARC/1.0\r\n", 200),
    "wrong-lengths.wet": lambda: gzip.compress(header(16 * MIB - 1) + b"a" * 100) * 300_000,
    "only-gzip-magic.wet": lambda: b"\x1f\x8b\x08\x08" * (MIB // 4),
    "gzip-body-2GiB.warc": lambda: response(igzip.compress(bytes(2 << 30)), b"gzip") + GOOD,
    "brotli-body-3GiB.warc": lambda: response(brotli_zeros(), b"br") + GOOD,
    "line-900MiB.jsonl": lambda: expanding(b'{"text": "', b"a", 900, b'"}\n{"text": "ok"}'),
    "line-20GiB.jsonl": lambda: expanding(b'{"text": "', b"a", 20_480),
    "blank-lines.jsonl": lambda: expanding(b'{"text": "ok"}', b"\n", 3072),
    "many-lists.jsonl": lambda: expanding(b'{"text": "ok", "a": [', b"[],", 15, b"1]}"),
    "many-lists-and-nan.jsonl": lambda: expanding(b'{"text": "ok", "a": [', b"[],", 15, b"NaN]}"),
    "text-3GiB.txt": lambda: lzma.compress(b"a" * MIB) * 3072,
    "value-300MiB.parquet": lambda: parquet(300 * MIB),
    "value-600MiB.parquet": lambda: parquet(600 * MIB),
    "repeated-value.parquet": lambda: parquet(40 * MIB, 100),
    "nested-lists.html": lambda: b"<ul><li>x" * 10_000,
    "unclosed-fonts.html": lambda: b"".join(b"<p><font size=%d>x" % size for size in range(5000)),
    "five-million-tags.html": lambda: b"<p>" * 5_000_000,
    "under-the-tag-limit.html": lambda: b"<p>x" * 990_000,
}


def read(path: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    start, counts, damage = time.process_time(), Counter[str](), ""
    try:
        for page in read_pages(path):
            counts[page.problem or "read"] += 1
    except DamagedInput as error:
        damage = str(error).removeprefix(f"{path}: ")
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(f"{Path(path).name:26} {time.process_time() - start:5.1f} s {int(peak) >> 10:5} MiB {dict(counts)} {damage}")


def main() -> None:
    if sys.argv[1:2] == ["--read"]:
        return read(sys.argv[2])
    failed = 0
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            path.write_bytes(CASES[name]())
            failed += subprocess.run([sys.executable, __file__, "--read", path], timeout=120).returncode != 0
    sys.exit(f"{failed} inputs crashed the reader" if failed else 0)


if __name__ == "__main__":
    main()

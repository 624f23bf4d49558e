"""Coverage-guided fuzzing of one reader. Anything but pages and `DamagedInput` is a finding, and so is a hang.

Usage: uv run --with atheris python benchmarks/fuzz_readers.py READER [-max_total_time=600] [other libFuzzer options]
"""

import bz2
import gzip
import io
import lzma
import os
import sys
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

import atheris
import brotli
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

# Kernels then raise on an index out of range. The machine code must not mix with the unchecked kind.
SCRATCH = tempfile.TemporaryDirectory()
os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=SCRATCH.name)

with atheris.instrument_imports(include=["cs336_data.formats", "cs336_data.extract"]):
    import cs336_data.formats.parquet
    import cs336_data.formats.rows  # noqa: F401
    from cs336_data.core.errors import DamagedInput
    from cs336_data.formats import ReadOptions, read_pages
    from cs336_data.formats.warc import write_record

from cs336_data.core.html_cost import share_of_limits  # noqa: E402

HTML = """<!DOCTYPE html><html><meta charset=utf-8><script>a<b</script><!-- c --><body><ul><li><a href='x'>café</a></ul>
<table><tr><td><font size=1>x<p>y</table><svg><title>t</title><path/></svg><select><option>1</select>""".encode()
ROWS = [{"text": "café\nau lait", "url": "http://a.example/", "metadata": {"url": "u", "n": [1.5]}}] * 2


def archive(kind: str, *bodies: bytes) -> bytes:
    file = io.BytesIO()
    for body in bodies:
        write_record(file, kind, "<http://a.example/>", body, {"WARC-Identified-Content-Language": "eng"})
    return file.getvalue()


def response(header: str, body: bytes) -> bytes:
    return f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=latin1\r\n{header}\r\n\r\n".encode() + body


def parquet(**options: object) -> bytes:
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS), file, **options)
    return file.getvalue()


def seeds() -> dict[str, list[bytes]]:
    wet, lines = archive("conversion", "café".encode(), b"two"), b"\n".join(map(orjson.dumps, ROWS))
    responses = [
        response("Transfer-Encoding: chunked", b"%x\r\n%b\r\n0\r\n\r\n" % (len(HTML), HTML)),
        response("Content-Encoding: gzip", gzip.compress(HTML)),
        response("Content-Encoding: deflate", zlib.compress(HTML)),
        response("Content-Encoding: br", brotli.compress(HTML)),
    ]
    compressed = [wet, lzma.compress(lines), bz2.compress(lines), pa.compress(lines, "zstd", asbytes=True) * 2]
    return {
        "warc": [*compressed, gzip.decompress(wet), *(gzip.decompress(archive("response", r)) for r in responses)],
        "jsonl": [lines, lines.decode().encode("utf-16"), b'{"text": "\\ud800", "id": "http://a", "n": NaN}\r\n'],
        "parquet": [parquet(), parquet(compression="none", use_dictionary=False, store_schema=False)],
        "html": [HTML, HTML.decode().encode("cp1252"), HTML.decode().encode("utf-16"), "café\r\ntext".encode()],
    }


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in seeds():
        sys.exit(f"{__doc__}\nREADER is one of: {', '.join(seeds())}")
    reader, corpus = sys.argv[1], Path(SCRATCH.name, "corpus")
    corpus.mkdir()
    for number, seed in enumerate(seeds()[reader]):
        (corpus / str(number)).write_bytes(seed)
    options = [ReadOptions(), ReadOptions(main_content=True)]

    def read(data: bytes) -> None:
        if reader == "html":
            share_of_limits(data)
        path = Path(SCRATCH.name, "input.txt" if reader == "html" and len(data) % 3 == 0 else f"input.{reader}")
        path.write_bytes(data)
        with suppress(DamagedInput):
            for number, page in enumerate(read_pages(str(path), options[len(data) % 2])):
                assert page.record == number and not (page.problem and page.text)
                page.text.decode(), page.url.encode(), orjson.loads(page.metadata or "{}")
        path.unlink()

    share_of_limits(HTML)
    atheris.Setup([sys.argv[0], str(corpus), "-timeout=10", "-rss_limit_mb=2048", "-max_len=8192", *sys.argv[2:]], read)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

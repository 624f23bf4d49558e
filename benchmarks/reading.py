"""CPU time to read WET files, beside inflating alone and FastWARC (which checks neither records nor UTF-8).

Usage: python benchmarks/reading.py WET_GZ...
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from fastwarc.warc import ArchiveIterator
from isal import igzip

from cs336_data.formats import find_sources, read_pages
from cs336_data.formats.warc import write_record


def inflate(path: str) -> None:
    with igzip.open(path) as file:
        while file.read(1 << 18):
            pass


def fastwarc(path: str) -> None:
    with Path(path).open("rb") as file:
        for record in ArchiveIterator(file, parse_http=False):
            record.headers.get("WARC-Target-URI"), record.headers.get("WARC-Identified-Content-Language")
            record.reader.read()


def ours(path: str) -> None:
    for _ in read_pages(path):
        pass


def cpu_time(reader: Callable[[str], None], paths: list[str]) -> float:
    start = time.process_time()
    for path in paths:
        reader(path)
    return time.process_time() - start


def compare(title: str, paths: list[str]) -> None:
    readers = (inflate, fastwarc, ours)
    rounds = [[cpu_time(reader, paths) for reader in readers] for _ in range(5)]
    best = map(min, zip(*rounds, strict=True))
    print(
        title, *(f"{reader.__name__} {seconds:.3f} s" for reader, seconds in zip(readers, best, strict=True)), sep="; "
    )


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    compare("the given files", [source.location for source in find_sources(sys.argv[1:])])
    with tempfile.NamedTemporaryFile() as file:
        for number in range(50_000):
            write_record(file, "conversion", f"http://a.example/{number}", b"A tiny page, number %d." % number)
        file.flush()
        compare("50,000 tiny pages", [file.name])


if __name__ == "__main__":
    main()

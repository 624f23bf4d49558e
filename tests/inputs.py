"""Input files for the readers' tests."""

import bz2
import gzip
import io
import lzma
from functools import partial

import pyarrow as pa

from cs336_data.core.errors import DamagedInput
from cs336_data.formats import ReadOptions, read_pages
from cs336_data.formats.warc import write_record

TEXTS = ["Un café très serré.\nDeuxième ligne.", "WARC/1.0 is named here.\n\nAnd 日本語 too.\n", "", "The last page."]
URLS = [f"http://site{number}.example/page?n={number}" for number in range(len(TEXTS))]
PAGES = list(zip(URLS, TEXTS, strict=True))
COMPRESSORS = {
    "plain": bytes,
    "gzip": partial(gzip.compress, compresslevel=1, mtime=0),
    "zstd": partial(pa.compress, codec="zstd", asbytes=True),
    "xz": partial(lzma.compress, preset=0),
    "bzip2": bz2.compress,
}


def member(kind, url, body, **headers):
    """One record as a gzip member."""
    file = io.BytesIO()
    write_record(file, kind, url, body, {name.replace("_", "-"): value for name, value in headers.items()})
    return file.getvalue()


def wet_members():
    return [member("conversion", url, text.encode()) for url, text in PAGES]


def wet_records():
    return [gzip.decompress(record) for record in wet_members()]


def save(folder, name, data):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten.
    path.write_bytes(data)
    return str(path)


def read(location, **options):
    """The pages, and the message about damage or ""."""
    pages = []
    try:
        for page in read_pages(location, ReadOptions(**options)):
            pages.append(page)
    except DamagedInput as error:
        assert location in str(error)
        return pages, str(error).removeprefix(location)
    return pages, ""


def contents(location, **options):
    """URL and text of each page, and the message about damage."""
    pages, damage = read(location, **options)
    assert [page.record for page in pages] == list(range(len(pages)))
    return [(page.url, page.text.decode()) for page in pages], damage

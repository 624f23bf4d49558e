"""Find input files and read their pages, whatever the format, compression or place."""

from cs336_data.formats.decoding import read_text
from cs336_data.formats.pages import Page, ReadOptions
from cs336_data.formats.reading import read_pages, read_records
from cs336_data.formats.sources import Source, find_sources
from cs336_data.formats.warc import Record, page_of

__all__ = [
    "Page",
    "ReadOptions",
    "Record",
    "Source",
    "find_sources",
    "page_of",
    "read_pages",
    "read_records",
    "read_text",
]

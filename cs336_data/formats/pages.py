"""What every reader takes and gives: options, pages, limits and a note of damage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

from pydantic import Field

from cs336_data.core.errors import DamagedInput, GarbledInput
from cs336_data.core.settings import Settings

# Of one record, JSON line, row, HTML file or decoded body. Common Crawl cuts pages at 5 MiB.
MAX_PAGE_BYTES = 16 << 20
# Of one document in a text file, and of a file that is read whole, such as a block list.
MAX_TEXT_BYTES = 256 << 20
# How far a reader looks for the end of something too large, before it gives up on the file.
MAX_SKIPPED_BYTES = 1 << 30
LEAST_FOR_KERNEL = 500  # Python checks a shorter text in less time than it takes to call one.


class ReadOptions(Settings):
    """How input files become pages."""

    text_field: str = Field(default="text", min_length=1)
    """The JSON Lines field or Parquet column that holds the text."""
    main_content: bool = False
    """From HTML, read only Resiliparse's main content. The main_text step is faster and more precise without this."""
    whole_files: bool = False
    """Take each file as one page, byte for byte, unless its name says JSON Lines, Parquet, WARC or WET."""
    by_line: bool = False
    """Take each line of a text file as a page."""
    max_row_mib: int = Field(default=MAX_PAGE_BYTES >> 20, ge=1, le=MAX_TEXT_BYTES >> 20)
    """A JSON line or Parquet row of more MiB than this is left out. A finished run's documents have no limit."""
    all_text: ClassVar[bool] = False


class AllText(ReadOptions):
    """For text to keep out of a corpus: a row needs no text field, and a WARC's plain text records are pages too."""

    all_text: ClassVar[bool] = True


DEFAULT_OPTIONS = ReadOptions.model_construct()


class Page(NamedTuple):
    """One document of an input file."""

    record: int
    """Counts the file's pages from 0."""
    url: str
    text: bytes
    """Valid UTF-8."""
    languages: str = ""
    """Common Crawl's language header, such as `zho,eng`."""
    metadata: str = ""
    """A JSON object of a row's other fields."""
    problem: str = ""
    """Why there is no text: `too_large`, `http_status`, `not_html`, or another of the input step's reasons."""
    places: bytes = b""
    """Of a page that was read from HTML: for each line, where the markup puts it."""


def valid_utf8(text: bytes) -> bytes:
    """The same bytes, with each bad sequence replaced."""
    if text.isascii() or (len(text) >= LEAST_FOR_KERNEL and is_valid_utf8(text)):
        return text
    return text.decode(errors="replace").encode()


def is_valid_utf8(text: bytes | memoryview) -> bool:
    """For three bytes or more."""
    return _utf8_check()(text)


@cache
def _utf8_check() -> Callable[[bytes | memoryview], bool]:
    import numpy as np

    from cs336_data.core.utf8 import is_utf8

    return lambda text: is_utf8(np.frombuffer(text, np.uint8))


@dataclass
class Damage:
    """The faults of one file. A reader notes each and reads on, so that no whole page is lost."""

    location: str
    first: str = ""
    count: int = 0
    end_lost: bool = False
    """The decompressed data stops before the file's real end."""
    overran: bool = False
    """A member or a record may go on past the end of what was read."""
    garbled: bool = False
    """Data that was already handed on has failed its checksum."""
    last: str = ""
    """The fault that ended the reading."""
    number: int = 0
    """Of the line or record that `first` names with a #."""
    passed: int = 0
    """The lines or records that were read."""

    def note(self, cause: str, number: int = 0) -> None:
        if not self.count:
            self.first, self.number = cause, number
        self.count += 1

    def error(self, cause: str) -> DamagedInput:
        """For a fault that ends the reading."""
        self.last = cause
        return self._exception()

    def raise_if_any(self) -> None:
        if self.count:
            raise self._exception()

    def extend(self, later: "Damage") -> None:
        """Add the faults of the file's next part."""
        if not self.count:
            self.first, self.number = later.first, later.number and self.passed + later.number
        self.count, self.passed = self.count + later.count, self.passed + later.passed
        self.garbled, self.last = self.garbled or later.garbled, later.last

    def describe(self) -> str:
        cause = self.first.replace("#", str(self.number), 1) if self.number else self.first
        if self.last:  # An earlier fault is its likely cause, so that comes first.
            cause = f"{cause}; then {self.last}" if cause else self.last
        elif self.count > 1:
            cause += f" (the first of {self.count:,} faults)"
        return f"{cause}. Any of its pages may be garbled: fetch it again" if self.garbled else cause

    def _exception(self) -> DamagedInput:
        return (GarbledInput if self.garbled else DamagedInput)(f"{self.location}: {self.describe()}")

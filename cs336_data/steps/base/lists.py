"""Lists that a recipe gives inline or in files."""

from collections.abc import Iterator
from pathlib import Path

from cs336_data import formats
from cs336_data.core.pins import name_of, pin_file


def entries(inline: tuple[str, ...], files: tuple[str, ...]) -> Iterator[tuple[str, int, str]]:
    """(source, line number, entry) for every line that is not blank or a `#` comment."""
    for number, entry in enumerate(inline, 1):
        if entry := entry.strip():
            yield "the recipe's list", number, entry
    for reference in files:
        path = name_of(pin_file(reference))  # Fails if the file has changed since it was pinned.
        for number, line in enumerate(formats.read_text(Path(path)).splitlines(), 1):
            # Joining two files leaves a byte order mark in the middle.
            entry = line.replace("\t", " ").partition(" #")[0].lstrip("\ufeff").strip()
            if entry and entry[0] != "#":
                yield path, number, entry


def pinned_files(files: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(pin_file, files))

"""Which loose files are ours to replace: a list, a plot, a model or a deduplicated text, in a folder of the user's.

The record is in the user's state folder, so that the output folder holds nothing but outputs. If it is lost, or cannot
be written, the files count as the user's.
"""

# For a small file, building a Path takes as long as the work.
# ruff: noqa: PTH105, PTH113, PTH114, PTH118

import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from cs336_data.core.atomic import temporary_beside
from cs336_data.core.errors import UsageError, require_local


class Written:
    """The files that we wrote into one folder, by name and content."""

    def __init__(self, folder: Path) -> None:
        require_local(folder)
        self._prefix = os.path.join(folder, "")
        self._log = platformdirs.user_state_path("cs336-data") / "written" / _short_hash(str(folder.resolve()))
        self._entries: set[str] = set()
        with suppress(OSError):
            self._entries.update(self._log.read_text("ascii", "replace").split())

    def is_ours(self, name: str) -> bool:
        path = self._prefix + name
        return os.path.isfile(path) and not os.path.islink(path) and _entry(_digest(path), name) in self._entries

    def require_replaceable(self, name: str) -> None:
        """Refuse if the name is taken by a file that is not ours."""
        self._needs(name, None)

    def _needs(self, name: str, digest: str | None) -> bool:
        """Whether new content is to take the name. A user's file stays if it has that content, or else we refuse."""
        path = self._prefix + name
        try:
            status = os.lstat(path)
        except OSError:
            return True
        if stat.S_ISREG(status.st_mode):
            # An empty file, such as `mktemp` makes, holds nothing to lose.
            if not status.st_size or _entry(present := _digest(path), name) in self._entries:
                return True
            if present == digest:
                return False
        raise UsageError(
            f"{Path(path)}: this file exists, and is not as cs336-data left it. Move it, or write elsewhere"
        )

    def note(self, files: Mapping[str, Path]) -> None:
        """Record each file as the content of its name."""
        self._record({name: _digest(file) for name, file in files.items()})

    def _record(self, digests: Mapping[str, str]) -> None:
        entries = {_entry(digest, name) for name, digest in digests.items()} - self._entries
        with suppress(OSError):
            self._log.parent.mkdir(parents=True, exist_ok=True)
            with self._log.open("ab") as log:
                log.write("".join(f"{entry}\n" for entry in entries).encode())

    def move_in(self, files: Mapping[str, str | Path]) -> None:
        """Give each file its name in the folder, or none of them if that would cost the user a file."""
        digests = {name: digest for name, file in files.items() if self._needs(name, digest := _digest(file))}
        self._record(digests)  # First, so that a kill leaves no file of ours unrecorded.
        for name in digests:
            os.replace(files[name], self._prefix + name)


def require_replaceable(path: Path) -> None:
    """For a command to call before its work, so that the refusal does not come at the end."""
    Written(path.parent).require_replaceable(path.name)


@contextmanager
def own_file(destination: Path) -> Iterator[Path]:
    """Like `atomic_path`, but it replaces only a file that it wrote itself."""
    written = Written(destination.parent)
    with temporary_beside(destination) as temporary:
        yield temporary
        written.move_in({destination.name: temporary})


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _entry(digest: str, name: str) -> str:
    return _short_hash(digest + name)


def _digest(path: str | Path) -> str:
    """SHA-256 without a file object or `hashlib.file_digest`'s buffer, which cost more than a small file does."""
    digest, descriptor = hashlib.sha256(), os.open(path, os.O_RDONLY)
    try:
        while block := os.read(descriptor, 1 << 16):
            digest.update(block)
    finally:
        os.close(descriptor)
    return digest.hexdigest()

"""Which loose files are ours to replace: a list, a plot, a model or a deduplicated text, in a folder of the user's.

The record is in the user's state folder, so that the output folder holds nothing but outputs. If it is lost, or cannot
be written, the files count as the user's.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from cs336_data.core.atomic import temporary_beside
from cs336_data.core.errors import UsageError, require_local
from cs336_data.core.pins import sha256


class Written:
    """The files that we wrote into one folder, by name and content."""

    def __init__(self, folder: Path) -> None:
        require_local(folder)
        self.folder = folder
        self._log = platformdirs.user_state_path("cs336-data") / "written" / _short_hash(str(folder.resolve()))
        self._entries: set[str] = set()
        with suppress(OSError):
            self._entries.update(self._log.read_text("ascii", "replace").split())

    def is_ours(self, name: str) -> bool:
        path = self.folder / name
        return path.is_file() and not path.is_symlink() and _entry(path, name) in self._entries

    def _is_free(self, name: str) -> bool:
        """An empty file, such as `mktemp` makes, holds nothing to lose."""
        path = self.folder / name
        return self.is_ours(name) or (path.is_file() and not path.is_symlink() and not path.stat().st_size)

    def require_replaceable(self, name: str, new: Path | None = None) -> None:
        """Refuse if the name is taken by a file that is not ours, unless it has the bytes of `new` already."""
        path = self.folder / name
        if not os.path.lexists(path) or self._is_free(name):
            return
        if not (new and path.is_file() and not path.is_symlink() and sha256(new) == sha256(path)):
            raise UsageError(f"{path}: this file exists, and is not as cs336-data left it. Move it, or write elsewhere")

    def note(self, files: dict[str, Path]) -> None:
        """Record each file as the content of its name."""
        with suppress(OSError):
            self._log.parent.mkdir(parents=True, exist_ok=True)
            with self._log.open("a") as log:
                log.writelines(f"{_entry(file, name)}\n" for name, file in files.items())

    def move_in(self, files: dict[str, Path]) -> None:
        """Give each file its name in the folder, or none of them if that would cost the user a file."""
        for name, file in files.items():
            self.require_replaceable(name, file)
        files = {name: file for name, file in files.items() if self._is_free(name) or not (self.folder / name).exists()}
        self.note(files)  # First, so that a kill leaves no file of ours unrecorded.
        for name, file in files.items():
            file.replace(self.folder / name)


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


def _entry(file: Path, name: str) -> str:
    return _short_hash(sha256(file) + name)

"""Which loose files are ours to replace: a list, a plot, a model or a deduplicated text, in a folder of the user's.

The record is in the user's state folder, so that the output folder holds nothing but outputs. If it is lost, or cannot
be written, the files count as the user's.
"""

# For a small file, building a Path takes as long as the work.
# ruff: noqa: PTH105, PTH113, PTH114, PTH118, PTH208

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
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

    def move_in(self, files: Mapping[str, str | Path], known_digests: Mapping[str, str] = {}) -> None:
        """Give each file its name in the folder, or none of them if that would cost the user a file."""
        digests = {name: known_digests.get(name) or _digest(file) for name, file in files.items()}
        digests = {name: digest for name, digest in digests.items() if self._needs(name, digest)}
        self._record(digests)  # First, so that a kill leaves no file of ours unrecorded.
        for name in digests:
            os.replace(files[name], self._prefix + name)


class Staged:
    """Files on their way into a folder. Each is made by `write`, or at `prefix` and its name."""

    def __init__(self, folder: Path) -> None:
        self.prefix, self.digests = os.path.join(folder, ""), dict[str, str]()

    def write(self, name: str, pieces: Iterable[bytes | memoryview]) -> None:
        digest, descriptor = hashlib.sha256(), os.open(self.prefix + name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            for piece in pieces:
                digest.update(piece)
                while piece:
                    piece = piece[os.write(descriptor, piece) :]
        finally:
            os.close(descriptor)
        self.digests[name] = digest.hexdigest()


@contextmanager
def own_files(folder: Path) -> Iterator[Staged]:
    """The files move into the folder only if all were written and none replaces a user's."""
    written, is_new = Written(folder), not os.path.lexists(folder) and folder.name != ".."
    (staging := (folder.parent if is_new else folder) / f".{os.urandom(6).hex()}.tmp").mkdir(parents=True)
    try:
        yield (staged := Staged(staging))
        digests = {name: staged.digests.get(name) or _digest(staged.prefix + name) for name in os.listdir(staging)}
        if is_new:
            written._record(digests)
            with suppress(OSError):  # Another process may have made the folder meanwhile.
                staging.rename(folder)
                return
        written.move_in({name: staged.prefix + name for name in digests}, digests)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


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
    digest = hashlib.sha256()
    for block in blocks_of(path):
        digest.update(block)
    return digest.hexdigest()


def blocks_of(path: str | Path, size: int = 1 << 16) -> Iterator[bytes]:
    """A file's bytes without a file object, which costs more than a small file does."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        while block := os.read(descriptor, size):
            yield block
    finally:
        os.close(descriptor)

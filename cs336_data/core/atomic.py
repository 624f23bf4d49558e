"""Outputs appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cs336_data.core.errors import DataError


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """A path to write in place of `destination`, whose name it takes if the block ends without an error.

    It is `.NAME.RANDOM.tmp` in the same folder, which is made if missing. The name is unique, so when several
    processes write one destination, the last to finish wins and none sees another's half.
    """
    with temporary_beside(destination) as temporary:
        yield temporary
        temporary.replace(destination)


@contextmanager
def temporary_beside(destination: Path) -> Iterator[Path]:
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Cut, so that a name near the file system's limit still leaves room.
    temporary = destination.with_name(f".{destination.name[:50]}.{os.urandom(6).hex()}.tmp")
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def private_temporary_folder() -> Path:
    """A place for caches where the home is not writable. It outlasts the process, and no other user can write to it."""
    folder = Path(tempfile.gettempdir(), f"cs336-data-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if (status := folder.lstat()).st_uid != os.getuid() or status.st_mode & 0o022:
        raise DataError(f"{folder}: other users can write to it. Set TMPDIR to a folder of your own")
    return folder

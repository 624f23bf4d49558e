"""Outputs appear whole or not at all."""

import itertools
import os
import tempfile
import time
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


@contextmanager
def exclusive(lock: Path, guarded: Path) -> Iterator[None]:
    """Hold a lock file while writing `guarded`, or refuse at once if another process does. A crash releases it."""
    from filelock import FileLock, Timeout

    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout as error:
        raise DataError(f"{guarded}: another cs336-data command is writing here") from error
    with held:
        yield


@contextmanager
def one_of(count: int, locks: Path) -> Iterator[None]:
    """Wait until fewer than `count` processes are in such a block. They hold the lock files `locks.0`, `locks.1`..."""
    from filelock import FileLock, Timeout

    for number in itertools.cycle(range(count)):
        try:
            held = FileLock(f"{locks}.{number}").acquire(blocking=False)
            break
        except Timeout:
            time.sleep(0.02)
    with held:
        yield

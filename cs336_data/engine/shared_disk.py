"""What tasks need on a network file system, where one machine sees late what another wrote."""

import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.stamps import names_in
from cs336_data.engine.tasks import Task

ON_NODE = "CS336_DATA_IN_JOB"
"""Set in a process that runs tasks for a driver elsewhere."""
PATIENCE_SECONDS = 90.0  # NFS remembers for up to a minute that a name was absent.

Found = TypeVar("Found")


def once_visible(look: Callable[[], Found], folders: Iterable[Path]) -> Found | None:
    """What `look` finds in some folders, as soon as that is true. None if it does not become so."""
    start, folders = time.monotonic(), list(folders)
    while True:
        with suppress(OSError):  # Such as a stale handle.
            if found := look():
                return found
        if (waited := time.monotonic() - start) > PATIENCE_SECONDS:
            return None
        time.sleep(min(0.02 + waited / 5, 2))
        refresh(folders)


def refresh(folders: Iterable[Path]) -> None:
    """Opening a folder makes an NFS client forget which names it found absent."""
    for folder in folders:
        with suppress(OSError):
            os.scandir(folder).close()


def await_result(task: Task) -> None:
    """In the driver, wait for the folder of a task that a node has finished."""
    once_visible(task.is_done, [task.folder.parent, task.folder])


def await_listing(folder: Path, names: set[str]) -> None:
    """Wait until a folder lists the files that nodes put there. Otherwise the results would lack them, unnoticed."""
    if not once_visible(lambda: names <= set(names_in(folder)), [folder]):
        raise DataError(f"{folder}: files that tasks wrote here cannot be seen from this machine. Repeat the run")


def await_inputs(task: Task) -> None:
    """On a node, wait until the folders among a task's arguments are visible, so that no file seems missing."""
    for folder in {task.folder.parent, *_paths_in(task.arguments, set())}:
        if not once_visible(folder.exists, folder.parents[:2]):
            raise FileNotFoundError(f"{os.uname().nodename} cannot see {folder}, which must be on a shared file system")


def _paths_in(value: Any, seen: set[int]) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif id(value) not in seen:
        parts: Iterable[Any] = ()
        if isinstance(value, list | tuple | Mapping):
            parts = value.values() if isinstance(value, Mapping) else value
        elif dataclasses.is_dataclass(value):
            parts = [getattr(value, each.name) for each in dataclasses.fields(value) if each.metadata.get("key", True)]
        seen.add(id(value))
        for part in parts:
            yield from _paths_in(part, seen)


def open_stretch(path: Path) -> BinaryIO:
    """Open a file of which other machines are writing other stretches.

    Unless it writes synchronously, an NFS client sends whole memory pages, with zeros where a neighbour's bytes belong.
    """
    flags = os.O_DSYNC if ON_NODE in os.environ else 0
    return open(path, "r+b", opener=lambda name, mode: os.open(name, mode | flags))


def require_driver() -> None:
    if ON_NODE in os.environ:
        raise UsageError('Nodes import the file of a filter, so start the run under `if __name__ == "__main__":`')

"""The work folder: the tasks' folders, and which runs use them.

It may hold a user's files and serve several runs at once. So each run lists its tasks before it starts them, and only
a listed task that no other run lists is ever deleted.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from isal.isal_zlib import crc32

from cs336_data.core.atomic import atomic_path
from cs336_data.core.locks import acquire
from cs336_data.core.stamps import matches, names_in, stamp_of

RESULT = "result.json"
# What a task keeps beside its folder until it ends: an attempt, or a training's state.
_UNFINISHED = re.compile(r"([0-9a-f]{24})\.(?:[0-9a-f]{12}\.tmp|state)")


def seal(folder: Path, result: dict[str, Any]) -> None:
    """Store a task's result with a stamp of each of its files, and a checksum of both."""
    body = json.dumps({"result": result, "files": {name: stamp_of(folder / name) for name in names_in(folder)}})
    (folder / RESULT).write_text(f'{{"checksum": "{crc32(body.encode()):08x}", {body[1:]}')


def _read_seal(folder: Path) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        head, _, body = (folder / RESULT).read_bytes().partition(b", ")
        if head == b'{"checksum": "%08x"' % crc32(b"{" + body):
            return json.loads(b"{" + body)
    return None


def result_in(folder: Path) -> dict[str, Any] | None:
    """A task's result, unless it has not run or one of its files is missing or has changed."""
    sealed = _read_seal(folder)
    if sealed and all(matches(f"{folder}/{name}", stamp) for name, stamp in sealed["files"].items()):
        return sealed["result"]
    return None


def install(scratch: Path, folder: Path) -> None:
    """Give a sealed folder its task's name."""
    try:
        scratch.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
        if result_in(folder) is None:  # Otherwise another run's worker got there first.
            for name in sorted(names_in(scratch), key=RESULT.__eq__):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).replace(folder / name)


def _delete_task(folder: Path) -> int:
    """Delete the files that the task wrote, and return their bytes."""
    try:
        latest = (folder / RESULT).stat().st_mtime_ns
    except (FileNotFoundError, NotADirectoryError):
        return 0
    if sealed := _read_seal(folder):
        names = [*sealed["files"], RESULT]
    elif not re.search(rb'"checksum"|"cpu_seconds"', (folder / RESULT).read_bytes()):
        return 0
    else:  # Without a readable list, what is newer than the result is not the task's.
        names = [name for name in names_in(folder) if (folder / name).lstat().st_mtime_ns <= latest + 250_000_000]
    freed = 0
    for name in names:
        with suppress(FileNotFoundError):
            freed += (path := folder / name).lstat().st_size
            path.unlink()
    for parent in sorted({parent for name in names for parent in Path(name).parents}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
    return freed


def _delete_whole(folder: Path) -> int:
    freed = 0
    with suppress(FileNotFoundError):  # A job left from a killed run may be moving it.
        freed = sum((folder / name).lstat().st_size for name in names_in(folder))
    shutil.rmtree(folder, ignore_errors=True)
    return freed


class WorkFolder:
    """One run's view of a work folder. `owner` is a folder of that run's own: once it is gone, so is the run."""

    def __init__(self, path: Path, owner: Path) -> None:
        self.path, self.logs = path, owner / "logs"
        self._lists = path / owner.name
        # Relative, so that a copy of a run folder owns the work inside it.
        self._owner = os.path.relpath(owner.resolve(), path.resolve())
        self._list = self._lists / f"{hashlib.sha256(os.fsencode(self._owner)).hexdigest()[:24]}.tasks"

    def lock(self, name: str = "lists") -> ExitStack:
        self._lists.mkdir(parents=True, exist_ok=True)
        return acquire(self._lists / f"{name}.lock")

    def use(self, tasks: Iterable[str]) -> None:
        """List tasks, each as `STAGE/KEY`, as this run's."""
        with self.lock():
            if not self._list.exists():
                self._write_list([])
            with self._list.open("a") as file:
                file.write("".join(f"\n{task}" for task in tasks))

    def _write_list(self, tasks: Iterable[str]) -> None:
        with atomic_path(self._list) as temporary:
            temporary.write_text("\n".join([json.dumps(self._owner), *tasks]))

    def _read_lists(self) -> tuple[set[str], set[str], list[Path]]:
        """The tasks of this run and of deleted ones, the tasks of other runs, and the lists of the former."""
        ours, theirs, lists = set[str](), set[str](), []
        for path in self._lists.glob("*.tasks"):
            owner, *lines = path.read_text(errors="replace").split("\n")
            tasks = {line for line in lines if re.fullmatch(r"\w[^/]*/[0-9a-f]{24}", line)}
            if path == self._list or self._is_gone(owner):
                ours |= tasks
                lists.append(path)
            else:
                theirs |= tasks
        return ours, theirs, lists

    def _is_gone(self, owner: str) -> bool:
        try:
            (self.path.resolve() / json.loads(owner)).stat()
        except (OSError, ValueError, TypeError) as error:
            return isinstance(error, FileNotFoundError)
        return False

    def _delete_unfinished(self, tasks: set[str], suffixes: tuple[str, ...]) -> int:
        return sum(
            _delete_whole(path)
            for stage in {task.partition("/")[0] for task in tasks}
            for path in (self.path / stage).glob("*.*")
            if path.suffix in suffixes
            if (found := _UNFINISHED.fullmatch(path.name)) and f"{stage}/{found[1]}" in tasks
        )

    def clear_attempts(self) -> None:
        """What killed tasks left takes room that this run may need."""
        if self._list.exists():
            with self.lock():
                ours, theirs, _ = self._read_lists()
                self._delete_unfinished(ours - theirs, (".tmp",))

    def release(self, *, keep: Collection[str] = ()) -> int:
        """Give up this run's tasks but for some, delete those that no other run uses, and return the bytes freed."""
        if not self._lists.is_dir():
            return 0
        with self.lock():
            ours, theirs, lists = self._read_lists()
            freed = self._delete_unfinished(ours - theirs, (".tmp", ".state"))
            freed += sum(_delete_task(self.path / task) for task in ours.difference(theirs, keep))
            if keep:
                self._write_list(keep)
            for path in lists:
                if not (keep and path == self._list):
                    path.unlink()
            if not theirs:
                for path in self._lists.glob("*.lock"):
                    if not (keep and path.stem == "lists"):
                        path.unlink(missing_ok=True)
        return freed

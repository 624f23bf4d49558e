"""The run folder: claiming it, publishing results into it, and clearing what is stale."""

import errno
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cs336_data.core.errors import DataError, UsageError, require_utf8
from cs336_data.formats.runs import MARKER, SUMMARY, TABLES, files_of, is_run, read_summary

REPORT = "report.html"
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
# The summary is last: while it is absent, the other results do not count as a run.
RESULTS = (*TABLES, "recipe.toml", "train.bin", SUMMARY)


def count_files(run: Path) -> dict[str, int]:
    return {table: len(files_of(run, table)) for table in TABLES}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / "work"
        self._ready = self.work / "ready"

    def holds(self, key: str) -> bool:
        """Whether the results here are whole, and are those of the run with this key."""
        if not (is_run(self.path) and all((self.path / name).exists() for name in RESULTS)):
            return False
        summary = read_summary(self.path)
        size = summary["tokens"] * (2 if summary["dtype"] == "uint16" else 4)
        whole = summary["files"] == count_files(self.path) and (self.path / "train.bin").stat().st_size == size
        return whole and summary["key"] == key

    def staging(self, key: str) -> Path:
        """Where tasks put the results. Its name is new each time it is made, so no task's work is assumed in it."""
        staging = next(self.work.glob(f"staging/{key}-*"), self.work / "staging" / f"{key}-{os.urandom(6).hex()}")
        for name in TABLES:
            (staging / name).mkdir(parents=True, exist_ok=True)
        (staging / "train.bin").touch()
        return staging

    def publish(self, staging: Path) -> None:
        staging.rename(self._ready)
        self.finish_publishing()

    def finish_publishing(self) -> None:
        """Move the results into place. After a kill at any point, doing it again completes it."""
        if (self._ready / SUMMARY).exists():
            (self.path / SUMMARY).unlink(missing_ok=True)
            (self.path / REPORT).unlink(missing_ok=True)
            for name in RESULTS:
                if (self._ready / name).is_dir():
                    shutil.rmtree(self.path / name, ignore_errors=True)
                if (self._ready / name).exists():
                    (self._ready / name).replace(self.path / name)
        shutil.rmtree(self._ready, ignore_errors=True)

    def clear_work(self, *, keep: Collection[Path] = ()) -> None:
        """Delete the tasks' folders but for some."""
        _discard([folder for folder in self.work.glob("*/*") if folder not in keep and folder.is_dir()])


def _discard(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(FileNotFoundError):  # A job left from a killed run may have moved it.
            # Renamed first, so that a kill cannot leave half a folder that passes for a finished task.
            shutil.rmtree(folder.rename(folder.with_name(f"{os.urandom(6).hex()}.tmp")), ignore_errors=True)


def bytes_in(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir())


def prune(run: str | os.PathLike[str]) -> int:
    """Delete a finished run's intermediate files, and return the bytes freed.

    The results stay, and repeating the run still does nothing. But after any change it starts again from the inputs.
    """
    path = Path(run).expanduser()
    read_summary(path)
    with claim(path) as folder:
        size = bytes_in(folder.work)
        folder.clear_work()
        return size - bytes_in(folder.work)


@contextmanager
def claim(path: Path) -> Iterator[RunFolder]:
    """Take a folder for one run at a time. It must be new, empty, or ours."""
    require_utf8(str(path))
    if path.exists() and not path.is_dir():
        raise UsageError(f"{path}: this is a file, and a run needs a folder")
    path.mkdir(parents=True, exist_ok=True)
    ours = (path / MARKER).is_dir() or (is_run(path) and "rules" in read_summary(path))  # A copy may lack the marker.
    if not ours and (other := next((p for p in path.iterdir() if p.name[0] != "."), None)):
        raise UsageError(f"{path}: it holds other files, such as {other.name}. Give a new or empty folder")
    (path / MARKER).mkdir(exist_ok=True)
    # The wait covers the moment that a killed run's workers take to notice.
    lock = FileLock(path / MARKER / "lock", timeout=1)
    try:
        lock.acquire()
    except Timeout:
        raise DataError(f"{path}: another run is using this folder") from None
    try:
        folder = RunFolder(path)
        folder.finish_publishing()
        _discard(list(folder.work.glob("*/*.tmp")))  # What killed tasks left takes room that this run may need.
        yield folder
    except Exception as error:
        if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
            raise KeyboardInterrupt from None
        # By its words, since DuckDB's error has no number.
        full = [words for words in map(os.strerror, NO_ROOM) if words in str(error)]
        if not full or isinstance(error, DataError):
            raise
        raise DataError(f"{path}: {full[0]}. Make room, and the same command continues from here") from error
    finally:
        lock.release()

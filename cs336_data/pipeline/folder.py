"""The run folder: claiming it, publishing results into it, and clearing what is stale."""

import errno
import os
import shutil
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from cs336_data.core.errors import DataError, UsageError, require_utf8
from cs336_data.core.locks import Busy, acquire
from cs336_data.core.places import Location, is_remote, place_of
from cs336_data.core.stamps import names_in, stamp_of
from cs336_data.engine.work import WorkFolder
from cs336_data.formats.runs import MARKER, SUMMARY, TABLES, files_of, is_run, read_summary
from cs336_data.pipeline.remote_folder import RemoteRun, default_work, local_twin
from cs336_data.pipeline.written import RECIPE, REPORT, WORK, Written

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def count_files(run: Path) -> dict[str, int]:
    return {table: len(files_of(run, table)) for table in TABLES}


class RunFolder:
    def __init__(self, path: Path, work: Path | None = None, remote: RemoteRun | None = None) -> None:
        self.path, self.written, self._remote = path, Written.load(path), remote
        self.work = WorkFolder(work or path / WORK, path / MARKER)
        # Beside the results, so that publishing copies nothing when the work is on another disk.
        self._staging = path / MARKER / "staging"

    def holds(self, key: str) -> bool:
        """Whether the results here are whole, and are those of the run with this key.

        If they are not, a file of the user's that is in the way of new ones is refused now, before any work.
        """
        if self._remote and self._remote.holds(key):
            self.written.delete_results()  # Local results can only be left over from an interrupted upload.
            return True
        written, tables = self.written, self._table_files()
        results = [name for name in written.files if name != REPORT]
        if written.key == key and written.files.keys() >= tables and all(map(written.is_intact, results)):
            return True
        self._require_room()
        if (work := os.path.relpath(self.work.path.resolve(), self.path.resolve())) not in written.work:
            written.work.append(work)
            written.save()
        self.work.clear_attempts()
        return False

    def _table_files(self) -> set[str]:
        """Whatever would be read as part of a table."""
        return {f"{table}/{path.name}" for table in TABLES for path in files_of(self.path, table)}

    def _require_room(self) -> None:
        not_folders = [table for table in TABLES if not (self.path / table).is_dir()]
        for name in (*not_folders, *sorted(self._table_files()), RECIPE, REPORT, "train.bin", SUMMARY):
            self.written.require_ours(name)

    def staging(self, key: str) -> Path:
        """Where tasks put the results. Its name is new each time, so no task's work is assumed in it."""
        staging = self._staging / f"{key}-{os.urandom(6).hex()}"
        for name in TABLES:
            (staging / name).mkdir(parents=True)
        (staging / "train.bin").touch()
        return staging

    def publish(self, staging: Path) -> None:
        """Replace the results. The summary goes first and comes last: without it, the others do not count as a run."""
        written, names = self.written, sorted(names_in(staging), key=SUMMARY.__eq__)
        with ThreadPoolExecutor(4) as threads:
            stamps = dict(zip(names, threads.map(stamp_of, (f"{staging}/{name}" for name in names)), strict=True))
        self._require_room()
        for name in stamps.keys() - written.files.keys():
            written.require_ours(name)
        written.delete_results()
        written.key, written.files = read_summary(staging)["key"], stamps
        written.save()
        for folder in {*TABLES, *map(os.path.dirname, names)}:
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.move(f"{staging}/{name}", path := f"{self.path}/{name}")
            stamps[name] = stamp_of(path, stamps[name][0])  # Moving a file changes its times.
        written.save()
        self.clear_staging()

    def clear_staging(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)

    def clear_work(self, *, keep: Collection[Path] = ()) -> None:
        """Give up the tasks' folders but for some."""
        self.work.release(keep=[f"{folder.parent.name}/{folder.name}" for folder in keep])
        shutil.rmtree(self.work.logs, ignore_errors=True)


def bytes_in(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir())


def prune(run: Location, *, work: Location | None = None) -> int:
    """Delete a finished run's intermediate files, unless another run uses them, and return the bytes freed.

    The results stay, and repeating the run still does nothing. But after any change it starts again from the inputs.
    A run at a URL needs the `work` that it was given.
    """
    read_summary(path := place_of(run))
    if is_remote(path):
        folder_of_work = Path(work).expanduser().resolve() if work else default_work()
        if not (path := local_twin(path, folder_of_work)).is_dir():
            raise UsageError(f"{folder_of_work}: it holds no work of {run}. Give the --work that the run had")
    elif work:
        raise UsageError("--work is for a run at a URL: a local run knows where its work is")
    with claim(path) as folder:
        shutil.rmtree(folder.work.logs, ignore_errors=True)
        return sum(WorkFolder((path / work).resolve(), path / MARKER).release() for work in folder.written.work)


@contextmanager
def claim(path: Path, work: Path | None = None, remote: RemoteRun | None = None) -> Iterator[RunFolder]:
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
    try:
        lock = acquire(path / MARKER / "lock", wait=1)
    except Busy:
        raise DataError(f"{path}: another run is using this folder") from None
    try:
        folder = RunFolder(path, work, remote)
        folder.clear_staging()
        yield folder
    except Exception as error:
        if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
            raise KeyboardInterrupt from None
        # A full disk is told by the message, since DuckDB's errors have no errno.
        full = [words for words in map(os.strerror, NO_ROOM) if words in str(error)]
        if not full or isinstance(error, DataError):
            raise
        raise DataError(f"{path}: {full[0]}. Make room, and the same command continues from here") from error
    finally:
        lock.close()

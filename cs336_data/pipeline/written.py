"""The record of what runs wrote into a run folder. Nothing outside it is ever deleted or replaced."""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cs336_data.core.atomic import atomic_path
from cs336_data.core.errors import UsageError
from cs336_data.core.stamps import Stamp, matches, stamp_of
from cs336_data.engine.work import RESULT, WorkFolder
from cs336_data.formats.runs import MARKER, SUMMARY, TABLES, files_of, is_run, read_summary

RECIPE, REPORT, WORK = "recipe.toml", "report.html", "work"
# People edit these, which makes the file theirs. A change to any other result is damage.
EDITABLE = RECIPE, REPORT


@dataclass
class Written:
    run: Path
    key: str = ""
    """Of the inputs, recipe and code behind the files."""
    files: dict[str, Stamp] = field(default_factory=dict)
    work: list[str] = field(default_factory=lambda: [WORK])
    """The work folders that list tasks of this run."""

    @classmethod
    def load(cls, run: Path) -> Self:
        with suppress(FileNotFoundError, ValueError, TypeError):
            return cls(run, **json.loads((run / MARKER / "written.json").read_bytes()))
        written = cls(run)
        _adopt_results(written)
        _adopt_work(run)
        written.save()
        return written

    def save(self) -> None:
        with atomic_path(self.run / MARKER / "written.json") as temporary:
            temporary.write_text(json.dumps({"key": self.key, "files": self.files, "work": self.work}))

    def is_intact(self, name: str) -> bool:
        return name in self.files and matches(f"{self.run}/{name}", self.files[name])

    def require_ours(self, name: str) -> None:
        """Refuse if writing a result of this name would replace a file of the user's."""
        path = self.run / name
        if not os.path.lexists(path):
            return
        if name not in self.files or path.is_dir():
            raise UsageError(
                f"{path}: no run wrote this, and it is in the way of a result. Move it, or use another folder"
            )
        if name in EDITABLE and not self.is_intact(name) and path.read_bytes()[-1:].strip(b"\0"):
            raise UsageError(f"{path}: it has been edited, and would be replaced. Move it, or use another folder")

    def delete_results(self) -> None:
        """The summary goes first: without it, the others do not count as a run."""
        for name in (SUMMARY, *self.files):
            (self.run / name).unlink(missing_ok=True)

    def write(self, name: str, content: bytes) -> Path:
        """Add one file to the results, or replace it."""
        self.require_ours(name)
        with atomic_path(self.run / name) as temporary:
            temporary.write_bytes(content)
            (self.run / name).unlink(missing_ok=True)  # So that a kill leaves no file that differs from its stamp.
            self.files[name] = stamp_of(temporary)
            self.save()
        return self.run / name


def _adopt_results(written: Written) -> None:
    """Recognise the results in a folder with no record: version 0.1.0 kept none, and a copy may lack it."""
    run = written.run
    publishing = is_run(run / WORK / "ready")
    if not (publishing or is_run(run)):
        return
    shards = 10**6 if publishing else read_summary(run).get("files", {}).get("ledger", 0)
    tables = [path for table in TABLES for path in files_of(run, table) if re.fullmatch("[0-9]{6}", path.stem)]
    paths = [run / SUMMARY, run / "train.bin", *(path for path in tables if int(path.stem) < shards)]
    paths = [path for path in paths if path.is_file()]
    # The recipe was written with the other results, so a later one has been edited.
    latest = max((path.stat().st_mtime for path in paths), default=0) + 0.25
    if (run / RECIPE).is_file() and (publishing or (run / RECIPE).stat().st_mtime <= latest):
        paths.append(run / RECIPE)
    if (run / REPORT).is_file() and re.search(rb"(?s)script-src 'sha256-.*</html>\s*\Z", (run / REPORT).read_bytes()):
        paths.append(run / REPORT)
    for path in paths:
        name = str(path.relative_to(run))
        written.files[name] = stamp_of(path, None if name in EDITABLE else 0)
        if name in EDITABLE:  # Without a record an edit may have been missed, so a copy is kept.
            (run / MARKER / "adopted").mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, run / MARKER / "adopted" / name)


def _adopt_work(run: Path) -> None:
    """Likewise for tasks, which are known by their hashed names."""
    work, tasks = run / WORK, []
    for path in work.glob("*/*"):
        name = str(path.relative_to(work))
        if re.fullmatch(r"staging/[0-9a-f]{24}-[0-9a-f]{12}|slurm/[0-9a-f]{12}|\w+/[0-9a-f]{12}\.tmp", name):
            shutil.rmtree(path, ignore_errors=True)
        elif found := re.fullmatch(r"(\w+/[0-9a-f]{24})(\.state|\.[0-9a-f]{12}\.tmp)?", name):
            with suppress(FileNotFoundError, NotADirectoryError):
                if found[2] or b'"cpu_seconds"' in (path / RESULT).read_bytes():
                    tasks.append(found[1])
    if is_run(work / "ready") and not is_run(run):
        shutil.rmtree(work / "ready")
    if tasks:
        WorkFolder(work, run / MARKER).use(tasks)

"""A task turns its arguments into one folder of files, which appears whole or not at all.

The folder is named by a hash of the arguments and of this package's code. So a task whose folder exists is done,
and resuming, caching and retrying need nothing else.
"""

import dataclasses
import hashlib
import json
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from cs336_data.core.errors import DataError

ONLY_READERS = ("cli", "report", "web", "demo")
RESULT = "result.json"
TaskFunction = Callable[..., dict[str, Any] | None]
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, its finished tasks and all its tasks; and likewise for the steps of a training."""


@dataclass(frozen=True)
class Done:
    """A finished task: its folder, and the small dictionary that its function returned."""

    folder: Path
    result: dict[str, Any]


@dataclass(frozen=True)
class Crashed:
    """A task that kept killing its worker, or raised something that is neither a `DataError` nor an `OSError`."""

    cause: str


@dataclass(frozen=True)
class Task:
    function: TaskFunction
    arguments: tuple[Any, ...]
    folder: Path

    def __call__(self) -> None:
        if self.folder.exists():
            return
        scratch = self.folder.with_name(f"{self.folder.name}.{os.urandom(6).hex()}.tmp")
        scratch.mkdir()
        try:
            start = time.process_time()
            result = self.function(scratch, *self.arguments) or {}
            (scratch / RESULT).write_text(json.dumps(result | {"cpu_seconds": time.process_time() - start}))
            scratch.rename(self.folder)
        except OSError:
            if not self.folder.exists():  # Otherwise a job left over from a killed run got there first.
                raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


class Executor(Protocol):
    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        """Yield each task as it ends, after any retries. A task's `DataError` or `OSError` is raised."""

    def close(self) -> None:
        """Stop whatever is still running."""


@cache
def code_version() -> str:
    """A hash of the code that decides what tasks write. A version number would be forgotten when a kernel changes."""
    package = Path(__file__).parents[1]
    files = (path for path in sorted(package.rglob("*.py")) if path.relative_to(package).parts[0] not in ONLY_READERS)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=_describe).encode()).hexdigest()[:24]


def _describe(part: Any) -> Any:
    if isinstance(part, Done):
        return part.folder.name
    if isinstance(part, Path):
        return part.name  # A path names a task's folder. Outside files come as pins or sources, with their identity.
    if isinstance(part, BaseModel):
        return part.model_dump()
    if dataclasses.is_dataclass(part):
        return [getattr(part, item.name) for item in dataclasses.fields(part)]
    if callable(part):
        return f"{part.__module__}.{part.__qualname__}"
    raise TypeError(f"a {type(part).__name__} cannot be part of a task's key")


@dataclass
class Runner:
    """Runs the tasks of each stage that are not done yet."""

    work: Path
    executor: Executor
    progress: Progress | None = None
    used: set[Path] = field(default_factory=set)
    stages: dict[str, Counter[str]] = field(default_factory=dict)
    """For each stage: tasks, how many were reused, their CPU seconds whenever they ran, and this run's seconds."""

    def map(self, stage: str, function: TaskFunction, arguments: Iterable[tuple[Any, ...]]) -> list[Done]:
        """Call `function(folder, *each)` for each tuple of arguments. Results come in the same order."""
        finished = []
        for outcome in self.attempt(stage, function, arguments):
            if isinstance(outcome, Crashed):
                raise DataError(f"a task of the {stage} stage keeps failing: {outcome.cause}")
            finished.append(outcome)
        return finished

    def attempt(self, stage: str, function: TaskFunction, arguments: Iterable[tuple[Any, ...]]) -> list[Done | Crashed]:
        """As `map`, but a task that crashes does not stop the others."""
        start = time.monotonic()
        (self.work / stage).mkdir(parents=True, exist_ok=True)
        arguments = list(arguments)
        # Tasks share long lists of earlier tasks, and each such object is hashed only once.
        parts = {id(part): part for each in arguments for part in each}
        keys = {identity: key_of(part) for identity, part in parts.items()}
        tasks = [
            Task(
                function, each, self.work / stage / key_of(function, code_version(), [keys[id(part)] for part in each])
            )
            for each in arguments
        ]
        self.used.update(task.folder for task in tasks)
        missing = [task for task in tasks if not task.folder.exists()]

        crashes, report = {}, self.progress or (lambda *_: None)
        report(stage, len(tasks) - len(missing), len(tasks))
        for count, (task, crash) in enumerate(self.executor.run(stage, missing), len(tasks) - len(missing) + 1):
            crashes[task.folder] = crash
            report(stage, count, len(tasks))
        outcomes = [
            crashes.get(task.folder) or Done(task.folder, json.loads((task.folder / RESULT).read_bytes()))
            for task in tasks
        ]
        self.stages.setdefault(stage, Counter()).update(
            {
                "tasks": len(tasks),
                "reused": len(tasks) - len(missing),
                "cpu_seconds": sum(done.result["cpu_seconds"] for done in outcomes if isinstance(done, Done)),
                "seconds": time.monotonic() - start,
            }
        )
        return outcomes

"""A task turns its arguments into one folder of files, which appears whole or not at all.

The folder is named by a hash of the arguments and of the code that the task uses. So a task whose folder is intact is
done, and resuming, caching, retrying and sharing work between runs need nothing else.
"""

import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import cloudpickle

from cs336_data.core.errors import DataError
from cs336_data.engine.keys import Keys
from cs336_data.engine.user_code import load_scripts, scripts_used_by
from cs336_data.engine.work import WorkFolder, install, result_in, seal

TaskFunction = Callable[..., dict[str, Any] | None]
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, its finished tasks and all its tasks; and likewise for the steps of a training."""


@dataclass(frozen=True)
class Done:
    """A finished task: its folder, and the small dictionary that its function returned."""

    folder: Path
    result: dict[str, Any] = field(metadata={"key": False})


@dataclass(frozen=True)
class Crashed:
    """A task that kept killing its worker."""

    cause: str


@dataclass(frozen=True)
class Task:
    function: TaskFunction
    arguments: tuple[Any, ...]
    folder: Path
    logs: Path
    """A folder for logs, which no other run uses."""
    may_crash: bool = False
    """It handles input that nothing has read before, so its time and memory are unknown."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A user's classes and functions go too: by value from the running script, and from other files by path."""
        pickled = cloudpickle.dumps((self.function, self.arguments, self.folder, self.logs, self.may_crash))
        return _unpickle, (scripts_used_by(pickled), pickled)

    def is_done(self) -> bool:
        return result_in(self.folder) is not None

    def __call__(self) -> None:
        if self.is_done():
            return
        scratch = self.folder.with_name(f"{self.folder.name}.{os.urandom(6).hex()}.tmp")
        scratch.mkdir()
        try:
            start, began = time.process_time(), time.time()
            result = self.function(scratch, *self.arguments) or {}
            seal(scratch, result | {"cpu_seconds": time.process_time() - start, "clock": [began, time.time()]})
            install(scratch, self.folder)
        except OSError:
            if not self.is_done():  # Otherwise a job left over from a killed run got there first.
                raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _unpickle(scripts: list[tuple[str, str]], pickled: bytes) -> Task:
    load_scripts(scripts)
    return Task(*cloudpickle.loads(pickled))


class Executor(Protocol):
    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        """Yield each task as it ends, after any retries. A task's `DataError` or `OSError` is raised."""

    def close(self) -> None:
        """Stop whatever is still running."""


@dataclass
class Runner:
    """Runs the tasks of each stage that are not done yet."""

    work: WorkFolder
    executor: Executor
    progress: Progress | None = None
    used: set[Path] = field(default_factory=set)
    stages: dict[str, Counter[str]] = field(default_factory=dict)
    """For each stage: tasks, how many were reused, their CPU and clock time whenever they ran, and this run's."""
    keys: Keys = field(default_factory=Keys)

    def map(self, stage: str, function: TaskFunction, arguments: Iterable[tuple[Any, ...]]) -> list[Done]:
        """Call `function(folder, *each)` for each tuple of arguments. Results come in the same order."""
        finished = []
        for outcome in self._run(stage, self._tasks(stage, function, list(arguments), may_crash=False)):
            if isinstance(outcome, Crashed):
                raise DataError(f"a task of the {stage} stage keeps failing: {outcome.cause}")
            finished.append(outcome)
        return finished

    def attempt(self, stage: str, function: TaskFunction, arguments: Iterable[tuple[Any, ...]]) -> list[Done | Crashed]:
        """As `map`, but a task that crashes does not stop the others."""
        return self._run(stage, self._tasks(stage, function, list(arguments), may_crash=True))

    def _tasks(
        self, stage: str, function: TaskFunction, arguments: list[tuple[Any, ...]], *, may_crash: bool
    ) -> list[Task]:
        # Tasks share long lists of earlier tasks, and each such object is hashed only once.
        parts = {id(part): part for each in arguments for part in each}
        keys = {identity: self.keys.of(part) for identity, part in parts.items()}
        names = [self.keys.of(function, [keys[id(part)] for part in each]) for each in arguments]
        self.work.use(f"{stage}/{name}" for name in names)
        (folder := self.work.path / stage).mkdir(exist_ok=True)
        return [
            Task(function, each, folder / name, self.work.logs, may_crash)
            for each, name in zip(arguments, names, strict=True)
        ]

    def _run(self, stage: str, tasks: list[Task]) -> list[Done | Crashed]:
        start, report = time.monotonic(), self.progress or (lambda *_: None)
        self.used.update(task.folder for task in tasks)
        # Of two runs with the same tasks, one waits and then finds them done.
        with self.work.lock(self.keys.of([task.folder for task in tasks])):
            found: dict[Path, Done | Crashed | None] = {task.folder: _done(task) for task in tasks}
            missing = [task for task in tasks if not found[task.folder]]
            report(stage, len(tasks) - len(missing), len(tasks))
            for count, (task, crash) in enumerate(self.executor.run(stage, missing), len(tasks) - len(missing) + 1):
                found[task.folder] = crash or _done(task)
                report(stage, count, len(tasks))
        outcomes = []
        for task in tasks:
            if not (outcome := found[task.folder]):
                raise DataError(f"{task.folder}: its files changed as the task ended. Repeat the run")
            outcomes.append(outcome)
        self.stages.setdefault(stage, Counter()).update(
            {
                "tasks": len(tasks),
                "reused": len(tasks) - len(missing),
                "cpu_seconds": sum(done.result["cpu_seconds"] for done in outcomes if isinstance(done, Done)),
                "busy_seconds": _covered(
                    done.result.get("clock", (0, 0)) for done in outcomes if isinstance(done, Done)
                ),
                "seconds": time.monotonic() - start,
            }
        )
        return outcomes


def _covered(spans: Iterable[Sequence[float]]) -> float:
    """The time that lies in at least one of the spans."""
    total = reached = 0.0
    for start, end in sorted(map(tuple, spans)):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total


def _done(task: Task) -> Done | None:
    result = result_in(task.folder)
    return None if result is None else Done(task.folder, result)

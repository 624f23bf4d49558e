"""The executor of tasks that use torch: one at a time, in a new interpreter on the driver's machine.

A forked worker will not do. If the driver has used torch, as a notebook may have, its thread pool and CUDA are broken
in a fork. And one process means one model on the GPU, however many workers the run has.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe

from cs336_data.engine.pool import Pool, death_by, follow_driver
from cs336_data.engine.retries import Outcome, Retries, attempt, final
from cs336_data.engine.tasks import Crashed, Progress, Runner, Task

_driver: ContextVar[Connection] = ContextVar("driver")


class FreshProcess:
    """Not multiprocessing's `spawn`, which would run a user's script again unless it has a main guard."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress = progress or (lambda *_: None)
        self._started: tuple[subprocess.Popen[bytes], Connection] | None = None

    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        retries = Retries()
        for task in tasks:
            while outcome := self._attempt(task):
                self.close()
                if not retries.again(task, outcome):
                    break
            yield task, final(outcome)

    def _attempt(self, task: Task) -> Outcome:
        process, connection = self._started = self._started or _start()
        for message in _replies(connection, task):
            if not isinstance(message, tuple):
                return message
            self._progress(*message)
        return death_by(process.wait())

    def close(self) -> None:
        if self._started:
            (process, connection), self._started = self._started, None
            process.kill()
            process.wait()
            connection.close()


@contextmanager
def runner_for(runner: Runner, *, needs_torch: bool, here: bool = False) -> Iterator[Runner]:
    """A cluster's workers are new processes already, so it keeps such tasks unless they must run `here`."""
    if needs_torch and (here or isinstance(runner.executor, Pool)):
        with closing(FreshProcess(runner.progress)) as process:
            yield replace(runner, executor=process)
    else:
        yield runner


def _replies(connection: Connection, task: Task) -> Iterator[Outcome | tuple[str, int, int]]:
    """Any progress, and then the outcome. They end if the process dies."""
    with suppress(EOFError, ConnectionError):
        connection.send(task)
        while True:
            yield connection.recv()


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    # Under torchrun, the trainer would otherwise take this process for one of the ranks.
    environment = {name: value for name, value in os.environ.items() if name != "TORCHELASTIC_RUN_ID"}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # A new process inherits it: Ctrl-C is ours.
    try:
        with theirs:
            return subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    f"from {__name__} import _serve; _serve({theirs.fileno()}, {os.getpid()})",
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
            ), ours
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def report_progress(name: str, done: int, total: int) -> None:
    """For a task in the new process: one training can take an hour."""
    _driver.get().send((name, done, total))


def _serve(descriptor: int, driver: int) -> None:
    follow_driver(driver)
    with Connection(descriptor) as connection, suppress(EOFError):
        _driver.set(connection)
        while True:
            connection.send(attempt(connection.recv()))

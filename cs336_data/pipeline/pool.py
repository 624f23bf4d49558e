"""The local executors."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from cs336_data.errors import DataError
from cs336_data.pipeline.tasks import Crashed, Task

ATTEMPTS = 3
Outcome = Crashed | DataError | OSError | None


def available_cpus() -> int:
    """The CPUs this process may use. In a Slurm job the affinity mask can show more than were granted."""
    visible = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(visible, int(os.environ.get("SLURM_CPUS_PER_TASK", visible)))


class Pool:
    """Each worker has a pipe of its own, so that a death is traced to its task and costs the others nothing."""

    def __init__(self, workers: int | None = None, *, attempts: int = ATTEMPTS) -> None:
        self._size, self._attempts = workers or available_cpus(), attempts
        self._workers: dict[Connection, multiprocessing.process.BaseProcess] = {}

    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        waiting, failures, busy = deque(tasks), Counter[Path](), dict[Connection, Task]()
        while waiting or busy:
            while waiting and len(busy) < self._size:
                pipe = next((pipe for pipe in self._workers if pipe not in busy), None) or self._start()
                busy[pipe] = waiting.popleft()
                with suppress(ConnectionError):  # The worker is dead, as reading will show.
                    pipe.send(busy[pipe])
            for pipe in filter(wait(list(busy)).__contains__, list(busy)):
                task, outcome = busy.pop(pipe), self._receive(pipe)
                if isinstance(outcome, Exception):
                    raise outcome
                if outcome:
                    failures[task.folder] += 1
                    # What killed one worker may have killed the idle ones, which must not use up the task's attempts.
                    for idle in self._workers.keys() - busy:
                        self._stop(idle)
                if outcome and failures[task.folder] < self._attempts:
                    waiting.append(task)
                else:
                    yield task, outcome

    def _start(self) -> Connection:
        # A forked worker has the imports and the tokenizer already, and a user's script needs no main guard.
        context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context()
        pipe, theirs = context.Pipe()
        worker = context.Process(target=_serve, args=(theirs, os.getpid()), daemon=True)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # The worker inherits it: Ctrl-C is ours.
        try:
            with theirs:
                worker.start()
            self._workers[pipe] = worker
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return pipe

    def _receive(self, pipe: Connection) -> Outcome:
        try:
            return pipe.recv()
        except (EOFError, OSError):
            status = self._stop(pipe)
        if status == -signal.SIGKILL:
            return Crashed("its worker was killed, perhaps for lack of memory")
        return Crashed(f"its worker died ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})")

    def _stop(self, pipe: Connection) -> int:
        worker = self._workers.pop(pipe)
        worker.kill()
        worker.join()
        pipe.close()
        return worker.exitcode or 0

    def close(self) -> None:
        for pipe in list(self._workers):
            self._stop(pipe)


class InProcess:
    """Runs tasks in this process: for debuggers and profilers, and so that workers forked later start warm."""

    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        for task in tasks:
            task()
            yield task, None

    def close(self) -> None:
        pass


def _serve(pipe: Connection, driver: int) -> None:
    def follow_driver() -> None:
        while os.getppid() == driver:
            time.sleep(0.05)
        os._exit(1)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=follow_driver, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            outcome = _attempt(pipe.recv())
            with suppress(OSError, AttributeError):
                sys.stdout.flush()  # What a user's filter printed: a worker ends by being killed.
            pipe.send(outcome)


def _attempt(task: Task) -> Outcome:
    """An error that the user can fix is passed on as it is, and any other is the task's crash."""
    try:
        task()
    except (DataError, OSError) as error:
        return error
    except BaseException as error:  # A panic in a Rust library is no Exception.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Crashed(f"{error!r} at {Path(place.filename).name}:{place.lineno}")
    return None

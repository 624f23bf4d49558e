"""The local executor."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from cs336_data.errors import DataError
from cs336_data.pipeline.tasks import Crashed, Task

ATTEMPTS = 3


def available_cpus() -> int:
    """The CPUs this process may use. In a Slurm job the affinity mask can show more than were granted."""
    visible = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(visible, int(os.environ.get("SLURM_CPUS_PER_TASK", visible)))


def attempt(task: Task) -> Crashed | None:
    """Run a task in a worker. An error that the user can fix is raised, and any other is the task's crash."""
    try:
        task()
    except (DataError, OSError):
        raise
    except BaseException as error:  # A panic in a Rust library is no Exception.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Crashed(f"{error!r} at {Path(place.filename).name}:{place.lineno}")
    return None


class Pool:
    """Each worker is a process pool of one, so that a death is traced to its task and costs the others nothing."""

    def __init__(self, workers: int | None = None) -> None:
        self._workers = workers or available_cpus()
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future[Crashed | None], tuple[Task, ProcessPoolExecutor]] = {}
        self._pids: dict[ProcessPoolExecutor, int] = {}

    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        waiting, deaths = deque(tasks), Counter[Path]()
        while waiting or self._busy:
            while waiting and len(self._busy) < self._workers:
                try:
                    worker = self._idle.pop() if self._idle else self._start()
                    self._busy[worker.submit(attempt, waiting[0])] = waiting[0], worker
                    waiting.popleft()
                except BrokenProcessPool:
                    continue  # It was killed while idle.
            for future in wait(self._busy, return_when=FIRST_COMPLETED).done:
                task, worker = self._busy.pop(future)
                if not isinstance(future.exception(), BrokenProcessPool):
                    self._idle.append(worker)
                    yield task, future.result()
                    continue
                deaths[task.folder] += 1
                if deaths[task.folder] < ATTEMPTS:
                    waiting.append(task)
                else:
                    yield task, Crashed(f"its worker died {ATTEMPTS} times, perhaps for lack of memory")

    def _start(self) -> ProcessPoolExecutor:
        # A forked worker has the imports and the tokenizer already, and a user's script needs no main guard.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        worker = ProcessPoolExecutor(1, context, initializer=_follow_driver, initargs=(os.getpid(),))
        self._pids[worker] = worker.submit(os.getpid).result()
        return worker

    def close(self) -> None:
        busy = {self._pids[worker] for _, worker in self._busy.values()}
        for child in multiprocessing.active_children():
            if child.pid in busy:
                child.kill()
        for worker in self._pids:
            worker.shutdown()
        self._idle, self._busy, self._pids = [], {}, {}


def _follow_driver(driver: int) -> None:
    """Leave Ctrl-C to the driver, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.05)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()

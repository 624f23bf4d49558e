"""The local executors."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from cs336_data.engine.retries import ATTEMPTS, Outcome, Retries, attempt, final
from cs336_data.engine.tasks import Crashed, Task


def available_cpus() -> int:
    """The CPUs this process may use. In a Slurm job the affinity mask can show more than were granted."""
    visible = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(visible, int(os.environ.get("SLURM_CPUS_PER_TASK", visible)))


class Worker(ProcessPoolExecutor):
    """A process pool of one, so that a death is traced to its task and costs the other workers nothing."""

    def __init__(self) -> None:
        # A forked worker has the imports and the tokenizer already, and a user's script needs no main guard.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        super().__init__(1, context, initializer=follow_driver, initargs=(os.getpid(),))

    def give(self, task: Task) -> Future[Outcome]:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # A new process inherits it: Ctrl-C is ours.
        try:
            return self.submit(attempt, task)
        except BrokenProcessPool as error:  # It was killed while idle.
            (failed := Future[Outcome]()).set_exception(error)
            return failed
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def kill(self) -> None:
        for process in self._processes.values():
            process.kill()

    def cause_of_death(self) -> Crashed:
        (process,) = self._processes.values()
        process.join()
        if process.exitcode is None:  # The pool's own thread collected the status, and has yet to store it.
            time.sleep(0.2)
        return death_by(process.exitcode or 0)


def death_by(status: int) -> Crashed:
    if status == -signal.SIGKILL:
        return Crashed("its worker was killed, perhaps for lack of memory")
    return Crashed(f"its worker died ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})")


class Pool:
    """Runs tasks on local processes, and tries a task that crashes again."""

    def __init__(self, workers: int | None = None, *, attempts: int = ATTEMPTS) -> None:
        self._size, self._attempts = workers or available_cpus(), attempts
        self._started: list[Worker] = []
        self._idle: list[Worker] = []

    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        waiting, retries, busy = deque(tasks), Retries(self._attempts), dict[Future[Outcome], tuple[Task, Worker]]()
        while waiting or busy:
            while waiting and len(busy) < self._size:
                if not self._idle:
                    self._started.append(Worker())
                task, worker = waiting.popleft(), self._idle.pop() if self._idle else self._started[-1]
                busy[worker.give(task)] = task, worker
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                task, worker = busy.pop(future)
                self._idle.append(worker)
                outcome: Outcome
                try:
                    outcome = future.result()
                except BrokenProcessPool:
                    outcome = worker.cause_of_death()
                if isinstance(outcome, Crashed):
                    # What killed one worker may have killed the idle ones, which must not use up the task's attempts.
                    while self._idle:
                        self._idle.pop().kill()
                if retries.again(task, outcome):
                    waiting.append(task)
                else:
                    yield task, final(outcome)

    def close(self) -> None:
        started, self._started, self._idle = self._started, [], []
        for worker in started:
            worker.kill()
        for worker in started:
            worker.shutdown()


class InProcess:
    """Runs tasks in this process: for debuggers and profilers, and so that workers forked later start warm."""

    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        for task in tasks:
            task()
            yield task, None

    def close(self) -> None:
        pass


def follow_driver(driver: int) -> None:
    """Do not outlive the driver."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.05)
        os._exit(1)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()

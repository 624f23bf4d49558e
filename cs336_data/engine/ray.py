"""The Ray executor. Ray only places the tasks: their files go through a shared file system, and retries are ours."""

import gc
import importlib.util
import logging
import math
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cs336_data.core.errors import DataError, UsageError
from cs336_data.engine.pool import available_cpus
from cs336_data.engine.retries import Outcome, Retries, attempt, final
from cs336_data.engine.shared_disk import ON_NODE, await_inputs, await_result, require_driver
from cs336_data.engine.tasks import Crashed, Task

OBJECT_STORE_BYTES = 200_000_000  # Only tasks' arguments go there. Ray would set aside a third of the memory.
LOOK_SECONDS = 2
FORWARDED = ("CS336_DATA_HOME", "NUMBA_CACHE_DIR")


@dataclass(kw_only=True)
class Ray:
    """Runs tasks on a Ray cluster, each on one CPU. The run's folders must be on a file system that all nodes share."""

    address: str | None = None
    """By default the cluster that this process has joined, `RAY_ADDRESS`, or the one that `ray start` last started on
    this machine. Without any, a cluster is started here for as long as the run takes."""
    workers: int | None = None
    """The most tasks at a time. By default, all that the cluster can run."""

    _running: dict[Any, tuple[Task, Path]] = field(default_factory=dict, init=False, repr=False)
    """Each attempt, with the file in which it notes its node."""
    _dead: set[str] = field(default_factory=set, init=False, repr=False)
    _connected: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        require_driver()
        if self.workers is not None and self.workers < 1:
            raise UsageError("workers must be at least 1")
        if not importlib.util.find_spec("ray"):
            raise UsageError("Ray is not installed. Install cs336-data with its extra `ray`")

    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        if not tasks:
            return
        ray = self._connect()
        remote = ray.remote(num_cpus=1, max_retries=0)(_attempt_on_node).options(name=f"cs336-data {stage}")
        environment = {name: os.environ[name] for name in FORWARDED if name in os.environ}
        (notes := tasks[0].logs / "ray").mkdir(parents=True, exist_ok=True)
        waiting, retries, limit, last_look = deque(tasks), Retries(many_machines=True), 0.0, -math.inf
        while waiting or self._running:
            ended: list[tuple[Task, Outcome, bool]] = []
            if time.monotonic() - last_look >= LOOK_SECONDS:
                nodes, last_look = ray.nodes(), time.monotonic()
                ended += self._give_up_on(ray, {node["NodeID"] for node in nodes if not node["Alive"]})
                limit = self._most_submitted(sum(node["Resources"].get("CPU", 0) for node in nodes if node["Alive"]))
            while waiting and len(self._running) < limit:
                task, note = waiting.popleft(), notes / os.urandom(8).hex()
                self._running[remote.remote(pickle.dumps(task), note, sys.path, environment)] = task, note
            for each in ray.wait(list(self._running), timeout=LOOK_SECONDS)[0]:
                task, note = self._running.pop(each)
                note.unlink(missing_ok=True)
                ended.append((task, _outcome(ray, each), False))
            for task, outcome, blameless in ended:
                if outcome is None:
                    await_result(task)
                if retries.again(task, outcome, preempted=blameless):
                    waiting.append(task)
                else:
                    yield task, final(outcome)

    def _most_submitted(self, cpus: float) -> float:
        """More than can run, so that no CPU waits for us and a cluster that can grow sees a reason to."""
        if self.workers:
            return self.workers if cpus > self.workers else self.workers + cpus
        return 8 + 2 * cpus

    def _give_up_on(self, ray: Any, dead: set[str]) -> Iterator[tuple[Task, Outcome, bool]]:
        """Ray waits for minutes on a task whose node fell silent. One that has not begun may be bound for that node."""
        lost, self._dead = dead - self._dead, dead
        for each, (task, note) in list(self._running.items()) if lost else ():
            node = ""
            with suppress(OSError):
                node = note.read_text()
            if not node or node in lost:
                ray.cancel(each, force=True)
                del self._running[each]
                yield task, Crashed("its node was lost"), not node

    def _connect(self) -> Any:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # Or `uv run` makes Ray ship the whole folder.
        import ray
        from ray._private import ray_constants, services

        if ray.is_initialized():
            return ray
        address = self.address or os.environ.get("RAY_ADDRESS") or services.find_bootstrap_address(None)
        options: dict[str, Any] = {"address": address}
        if not address:
            ray_constants.ENABLE_RAY_CLUSTER = False  # The only way to make Ray keep to loopback.
            options = {
                "address": "local",
                "_node_ip_address": "127.0.0.1",
                "num_cpus": self.workers or available_cpus(),
                "object_store_memory": OBJECT_STORE_BYTES,
                "include_dashboard": False,
            }
        on_kill, self._connected = signal.getsignal(signal.SIGTERM), True
        try:
            ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise DataError(f"cannot {f'join Ray at {address}' if address else 'start Ray'}: {_cause(error)}") from None
        finally:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_kill)
        return ray

    def close(self) -> None:
        running, self._running = self._running, {}
        if running or self._connected:
            import ray

            for each in running:
                ray.cancel(each, force=True)
            if self._connected:
                self._connected = False
                ray.shutdown()


def _cause(error: BaseException) -> str:
    return " ".join(str(getattr(error, "cause", None) or error).split())[:300]


def _outcome(ray: Any, ended: Any) -> Outcome:
    errors = ray.exceptions
    try:
        return ray.get(ended)
    except errors.OutOfMemoryError:
        return Crashed("Ray killed its worker for lack of memory")
    except (errors.WorkerCrashedError, errors.NodeDiedError):
        return Crashed("its worker or its node died")
    except errors.RayError as error:  # No input is to blame.
        return OSError(f"a task could not start on Ray: {_cause(error)}. The nodes need this environment and its files")


def _attempt_on_node(pickled: bytes, note: Path, path: list[str], environment: dict[str, str]) -> Outcome:
    import ray

    gc.set_threshold(100_000)  # As the command does, for the workers that it forks.
    with suppress(OSError):
        note.write_text(ray.get_runtime_context().get_node_id())
    sys.path += [each for each in path if each not in sys.path]  # For a user's own filter.
    os.environ.update(environment | {ON_NODE: "1"})
    task = pickle.loads(pickled)
    await_inputs(task)
    return attempt(task)

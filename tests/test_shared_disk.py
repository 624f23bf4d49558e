"""Several machines on one file system, whose faults are staged here: locks that fail, files that show late."""

import errno
import fcntl
import os
import pickle
import socket
import subprocess
import sys
import threading
import time

import pytest
import submitit

from cs336_data import run
from cs336_data.core import locks
from cs336_data.engine import shared_disk, slurm
from cs336_data.engine.pool import InProcess
from cs336_data.engine.tasks import Done, Task
from tests.corpora import numbered, write_jsonl


@pytest.fixture(params=["refused", "only on one machine"])
def broken_locks(request, monkeypatch):
    def flock(*_):
        if request.param == "refused":
            raise OSError(errno.ENOLCK, "No locks available")

    machines = (f"node{number}" for number in range(10**6))
    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(socket, "gethostname", lambda: next(machines))
    monkeypatch.setattr(locks, "TOUCH_SECONDS", 0.01)
    monkeypatch.setattr(locks, "PAUSE_SECONDS", 0.001)


def test_a_lock_keeps_other_machines_out_where_flock_does_not(broken_locks, tmp_path):
    with locks.acquire(tmp_path / "lock"), pytest.raises(locks.Busy):
        locks.acquire(tmp_path / "lock", wait=0)
    inside, most = [], []

    def connect():
        with locks.one_of(2, tmp_path / "connection"):
            inside.append(1)
            time.sleep(0.01)
            most.append(len(inside))
            inside.pop()

    for thread in (threads := [threading.Thread(target=connect) for _ in range(8)]):
        thread.start()
    for thread in threads:
        thread.join()
    assert len(most) == 8 and max(most) <= 2 and not list(tmp_path.glob("*.lease"))


def test_the_lock_of_a_machine_that_crashed_lapses(broken_locks, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.1)
    (tmp_path / "lock.lease").write_text("crashed")
    with locks.acquire(tmp_path / "lock", wait=0):
        assert (tmp_path / "lock.lease").read_text().startswith("node")


KERNEL = """

from numba.core.caching import IndexDataCacheFile
from cs336_data.core import kernels

IndexDataCacheFile._load_index = lambda self: {}  # As on a node that does not yet see what another wrote.

@kernels.kernel
def double(number): return 2 * number

print(double(21), len(double.stats.cache_hits))
"""


@pytest.mark.slow
def test_nodes_with_different_cpus_each_keep_their_own_machine_code(tmp_path):
    (tmp_path / "main.py").write_text(KERNEL)
    generic = {"NUMBA_CPU_NAME": "generic"}
    for cpu, printed in (({}, b"42 0\n"), (generic, b"42 0\n"), ({}, b"42 1\n"), (generic, b"42 1\n")):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | cpu
        assert subprocess.check_output([sys.executable, tmp_path / "main.py"], env=environment) == printed
    assert len(list(tmp_path.glob("cache/*/*.nbc"))) == 2


def show_later(path):
    """Take a file or folder away for a moment."""
    hidden = path.rename(path.parents[2] / f"hidden-{path.name}")
    threading.Timer(0.15, hidden.rename, [path]).start()


def write_number(folder, number):
    (folder / "number").write_text(str(number))


def test_a_finished_job_whose_files_show_late_is_not_taken_for_a_crash(tmp_path):
    task = Task(write_number, (1,), tmp_path / "work/stage/task", tmp_path / "logs")
    task.folder.parent.mkdir(parents=True)
    task()
    job = submitit.SlurmJob(tmp_path / "logs/slurm", "1")
    job.paths.folder.mkdir(parents=True)
    job.paths.result_pickle.write_bytes(pickle.dumps(("success", {task.folder: None})))
    for late in (job.paths.result_pickle, task.folder):
        show_later(late)
        assert list(slurm._outcomes(job, [task], "COMPLETED")) == [(task, None)]


def test_a_node_waits_for_what_another_wrote_and_names_what_it_never_sees(tmp_path, monkeypatch):
    (earlier := tmp_path / "work/stage/earlier").mkdir(parents=True)
    task = Task(write_number, ({"blocks": [Done(earlier, {})]},), earlier.with_name("task"), tmp_path)
    show_later(earlier)
    shared_disk.await_inputs(task)
    earlier.rmdir()
    monkeypatch.setattr(shared_disk, "PATIENCE_SECONDS", 0)
    with pytest.raises(OSError, match=f"cannot see {earlier}"):
        shared_disk.await_inputs(task)


def test_results_that_show_late_are_not_left_out(tmp_path):
    class Lagging(InProcess):
        def run(self, stage, tasks):
            yield from super().run(stage, tasks)
            for path in tmp_path.glob("run/.cs336-data/staging/*/ledger/000001.parquet"):
                show_later(path)

    inputs = [write_jsonl(tmp_path / f"{text}.jsonl", numbered([text])) for text in "ab"]
    assert run(inputs, tmp_path / "run", recipe="tokenize-only", executor=Lagging()).summary["documents_in"] == 2

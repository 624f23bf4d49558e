"""Several machines on one file system, whose faults are staged here: locks that fail, files that show late."""

import errno
import fcntl
import os
import socket
import subprocess
import sys
import threading
import time

import pytest

from cs336_data.core import locks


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

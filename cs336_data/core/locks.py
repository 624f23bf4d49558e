"""Locks that also hold where a shared file system's own do not.

`flock` is exact, and a crash frees it. But NFS and Lustre can be mounted so that it fails, or so that it succeeds on
every machine at once. So a holder also makes a lease file, which only one can make, and keeps touching it. Another
machine takes over a lease that has not been touched for a while.
"""

import fcntl
import itertools
import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cs336_data.core.errors import DataError

TOUCH_SECONDS, LEASE_SECONDS = 2.0, 30.0
PAUSE_SECONDS = 0.02


class Busy(DataError):
    """A live process holds the lock."""


class _Leased(Busy):
    """Another machine holds the lock, or did until it crashed."""

    def __init__(self, touched: int) -> None:
        self.touched = touched


def _flock(descriptor: int) -> bool:
    """False if the file system has no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Busy from None
    except OSError:
        return False
    return True


def _take_lease(lease: Path, lock: int, *, alone_here: bool) -> int:
    host = socket.gethostname().encode()
    while True:
        with suppress(FileExistsError):
            os.write(descriptor := os.open(lease, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), host)
            return descriptor
        with suppress(FileNotFoundError), lease.open("rb") as file:  # Opening makes NFS fetch its times anew.
            touched, holder = os.fstat(file.fileno()).st_mtime_ns, file.read()
            if not (alone_here and holder == host):
                os.utime(lock)  # Tells the time by the file server's clock.
                if os.fstat(lock).st_mtime_ns - touched < LEASE_SECONDS * 1e9:
                    raise _Leased(touched)
            lease.unlink()


def _acquire(path: Path) -> ExitStack:
    lease, released = path.with_name(f"{path.name}.lease"), threading.Event()

    def keep_touching() -> None:
        while not released.wait(TOUCH_SECONDS):
            with suppress(OSError):
                os.utime(descriptor)

    def give_up() -> None:
        released.set()
        toucher.join()
        with suppress(OSError):
            if os.path.samestat(lease.stat(), os.fstat(descriptor)):  # Otherwise it lapsed, and is another's now.
                lease.unlink()
        os.close(descriptor)

    with ExitStack() as held:
        held.callback(os.close, lock := os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
        if alone_here := _flock(lock):
            held.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # Closing is not enough once workers have been forked.
        descriptor = _take_lease(lease, lock, alone_here=alone_here)
        (toucher := threading.Thread(target=keep_touching, daemon=True)).start()
        held.callback(give_up)
        return held.pop_all()


def acquire(path: Path, *, wait: float = math.inf) -> ExitStack:
    """Take a lock, for a `with` block. `Busy` if its holder is alive after `wait` seconds."""
    deadline, touches = time.monotonic() + wait, set[int]()
    while True:
        try:
            return _acquire(path)
        except _Leased as leased:
            touches.add(leased.touched)
            if len(touches) > 1 and time.monotonic() >= deadline:
                raise Busy from None
        except Busy:
            if time.monotonic() >= deadline:
                raise
        time.sleep(PAUSE_SECONDS)


def exclusive(lock: Path, guarded: Path) -> ExitStack:
    """Hold a lock file while writing `guarded`, or refuse if another process does. A crash releases it."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        return acquire(lock, wait=0)
    except Busy:
        raise DataError(f"{guarded}: another cs336-data command is writing here") from None


@contextmanager
def one_of(count: int, locks: Path) -> Iterator[None]:
    """Wait until fewer than `count` processes are in such a block. They hold the lock files `locks.0`, `locks.1`..."""
    for number in itertools.cycle(range(count)):
        try:
            held = _acquire(Path(f"{locks}.{number}"))
            break
        except Busy:
            time.sleep(PAUSE_SECONDS)
    with held:
        yield

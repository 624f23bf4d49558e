"""What the benchmarks share: the cost of a command, environments for other tools, and tables."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import psutil
from rich import box
from rich.console import Console
from rich.table import Table

CS336_DATA = (sys.executable, "-m", "cs336_data")
CACHE = platformdirs.user_cache_path("cs336-data-benchmarks")
_SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    """User and system time of the command and all its descendants."""
    wall_seconds: float
    largest_process_bytes: int
    """The peak resident size of any one process."""
    tree_bytes: int
    """The peak sum of resident sizes, sampled. Memory that processes share counts once for each."""
    output: str


def measure(command: Sequence[str | Path], *, env: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end, on Linux. If it fails, stop the benchmark and show what it printed."""
    _adopt_orphans()
    earlier = set(psutil.Process().children(recursive=True))
    start, tree_bytes, usages = time.perf_counter(), 0, list[resource.struct_rusage]()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={**os.environ, **(env or {})}
        )
        wall_seconds, sampled = 0.0, 0.0
        while children := set(psutil.Process().children()) - earlier:
            for child in children:
                pid, status, usage = os.wait4(child.pid, os.WNOHANG)
                if pid:
                    usages.append(usage)
                if pid == process.pid:
                    process.returncode, wall_seconds = os.waitstatus_to_exitcode(status), time.perf_counter() - start
            if time.perf_counter() - sampled > _SAMPLE_SECONDS:
                tree = set(psutil.Process().children(recursive=True)) - earlier
                tree_bytes, sampled = max(tree_bytes, sum(map(_resident_bytes, tree))), time.perf_counter()
            time.sleep(_SAMPLE_SECONDS / 2)
        log.seek(0)
        output = log.read()
    if process.returncode:
        sys.exit(f"{output[-4000:]}\n{' '.join(map(str, command))}: exit status {process.returncode}")
    cpu_seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return Cost(cpu_seconds, wall_seconds, max(usage.ru_maxrss for usage in usages) * 1024, tree_bytes, output)


def _adopt_orphans() -> None:
    """A fork server outlives its parent, and would take its workers' CPU time with it, unless we wait for it."""
    import ctypes

    set_child_subreaper = 36
    if ctypes.CDLL(None, use_errno=True).prctl(set_child_subreaper, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl failed")


def _resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss
    return 0


def peer_python(name: str, requirements: Sequence[str], *, without_dependencies: Sequence[str] = ()) -> Path:
    """The interpreter of an environment that holds another tool. uv makes it once, in the cache folder."""
    folder = CACHE / name
    python, stamp = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join([*requirements, *without_dependencies])
    if not (stamp.exists() and stamp.read_text() == wanted):
        subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", str(python)]
        subprocess.run([*install, *requirements], check=True)
        if without_dependencies:
            subprocess.run([*install, "--no-deps", *without_dependencies], check=True)
        stamp.write_text(wanted)
    return python


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, ready for the docs."""
    table = Table(*headings, box=box.MARKDOWN)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*map(_cell, row))
    Console(width=200, markup=False, highlight=False).print(table)


def _cell(value: object) -> str:
    return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)

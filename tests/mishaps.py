"""Runs that go wrong on cue. A real custom filter does the harm when it meets one marked page."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

from cs336_data import run
from cs336_data.cli import main
from cs336_data.core import pins
from cs336_data.demo import article
from cs336_data.engine.pool import InProcess
from cs336_data.formats.runs import read_summary
from tests.corpora import numbered, write_wet

TRAP = """
import ctypes, faulthandler, os, pathlib, signal, time

def keep(text, url):
    cue = pathlib.Path(__file__).with_name("cue")
    if "trap" in url and cue.exists():
        action = cue.read_text()
        with cue.with_name("sprung").open("a") as file:
            print(os.getpid(), os.environ.get("SLURM_JOB_ID", 0), file=file)
        if action == "segfault":
            if "SLURM_JOB_ID" not in os.environ:
                faulthandler.disable()  # pytest's, which would fill the terminal.
            ctypes.string_at(0)
        if action == "kill the job":
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        if action == "panic":
            raise BaseException("panicked")
        while cue.exists():
            time.sleep(0.02)
    return "site3." not in url
"""


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def kill_node_of(worker):
    """Cut a node of scripts/private_network.sh off, as a power cut would, and kill all that runs on it."""
    node = subprocess.check_output(["ip", "netns", "identify", str(worker)], text=True).strip()
    assert node in ("node1", "node2")
    subprocess.run(["ip", "link", "set", node, "down"], check=True)
    for process in subprocess.check_output(["ip", "netns", "pids", node]).split():
        with suppress(ProcessLookupError):
            os.kill(int(process), signal.SIGKILL)


def results(folder):
    """Everything in a run that must not depend on how it was run."""
    files = [folder / "train.bin", folder / "recipe.toml", *folder.glob("*/*.parquet")]
    return {file.relative_to(folder): pins.sha256(file) for file in files} | read_summary(folder) | {"stages": None}


def reused(folder):
    return {stage["name"]: stage["reused"] for stage in read_summary(folder)["stages"]}


class Scene:
    """Small inputs, of which the third holds the marked page, and the results of an unbroken run on them."""

    def __init__(self, folder, files):
        self.folder, self.crawl = folder, folder / "crawl"
        pages = numbered(map(article, range(8 * files)))
        pages[2] = ("https://trap.example/", pages[2][1])
        pages[-1] = (pages[-1][0], pages[0][1] + "\nThis page copies the first one.")
        self.files = [write_wet(self.crawl / f"{n}.warc.wet.gz", pages[n::files]) for n in range(files)]
        (folder / "trap.py").write_text(TRAP)
        self.overrides = {"custom.trap.function": f"{folder / 'trap.py'}:keep"}
        self.expected = results(self.run(folder / "unbroken", executor=InProcess()).folder)

    def run(self, out, **options):
        return run(self.crawl, out, overrides=self.overrides | options.pop("overrides", {}), **options)

    def arguments(self, out, *options):
        return [str(self.crawl), f"--out={out}", *(f"--set={k}={v}" for k, v in self.overrides.items()), *options]

    def arm(self, action):
        (self.folder / "sprung").write_text("")
        (self.folder / "cue").write_text(action)

    def disarm(self):
        (self.folder / "cue").unlink(missing_ok=True)

    def sprung(self, times=1):
        """The process and the Slurm job that met the marked page for this time."""
        until(lambda: (self.folder / "sprung").read_text().count("\n") >= times)
        return tuple(map(int, (self.folder / "sprung").read_text().splitlines()[times - 1].split()))


class Command:
    """`cs336-data run` in a process group of its own. It is forked, which saves the imports."""

    def __init__(self, arguments, log, *, largest_file=None):
        self.log = log
        self.process = multiprocessing.get_context("fork").Process(target=self._main, args=(arguments, largest_file))
        self.process.start()
        self.pid = self.process.pid

    def _main(self, arguments, largest_file):
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.stdout = sys.stderr = self.log.open("w", buffering=1)
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        main(["run", *arguments])

    def finish(self):
        """The exit status and what it printed, which is never a traceback."""
        until(lambda: self.process.exitcode is not None, 600)
        output = self.log.read_text()
        assert "Traceback" not in output, output
        return self.process.exitcode, output

"""Kill a run or one of its workers at random moments, resume it, and compare every result with an unbroken run's.

    uv run benchmarks/kills.py --kills 100

Runs are forked from this process after a first run, so that the moments fall in the work and not in Python's imports.
"""

import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click
import psutil
from measure import print_table

import cs336_data
from cs336_data import demo
from cs336_data.core import pins
from cs336_data.engine.pool import InProcess
from cs336_data.formats.runs import SUMMARY, read_summary

FAULTS = ("SIGKILL to the driver", "SIGKILL to all", "SIGKILL to a worker", "Ctrl-C")


def job(folder: Path, out: Path) -> None:
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        cs336_data.run(folder / "crawl", out, target=folder / "target.jsonl", workers=2)
    except KeyboardInterrupt:
        sys.exit(130)


def start(folder: Path, out: Path) -> multiprocessing.process.BaseProcess:
    driver = multiprocessing.get_context("fork").Process(target=job, args=(folder, out))
    driver.start()
    return driver


def results(run: Path) -> dict[str, object]:
    files = [run / "train.bin", run / "recipe.toml", *run.glob("*/*.parquet")]
    return {str(file.relative_to(run)): pins.sha256(file) for file in files} | read_summary(run) | {"stages": None}


def strike(driver: int, fault: str, rng: random.Random) -> bool:
    """Whether there was still a process to hit."""
    with suppress(ProcessLookupError, psutil.NoSuchProcess, IndexError):
        if psutil.Process(driver).status() == psutil.STATUS_ZOMBIE:
            return False
        if fault == "SIGKILL to a worker":
            rng.choice(psutil.Process(driver).children()).kill()
        elif fault == "SIGKILL to the driver":
            os.kill(driver, signal.SIGKILL)
        else:
            os.killpg(driver, signal.SIGINT if fault == "Ctrl-C" else signal.SIGKILL)
        return True
    return False


def check_recovery(folder: Path, out: Path, fault: str, status: int | None, expected: dict[str, object]) -> list[str]:
    problems = []
    if (out / "train.bin").exists() and pins.sha256(out / "train.bin") != expected["train.bin"]:
        problems.append("a partial train.bin")
    if fault == "SIGKILL to a worker" and status:
        problems.append("the run did not survive")
    if fault == "Ctrl-C" and status == 1:
        problems.append("the interrupt became an error")
    finished = [] if (out / SUMMARY).exists() else list(out.glob("work/*/*/result.json"))
    stamps = {file: file.stat().st_mtime_ns for file in finished if not file.parent.suffix}
    (resumed := start(folder, out)).join()
    if resumed.exitcode or results(out) != expected:
        problems.append("other results")
    if any(file.exists() and file.stat().st_mtime_ns != stamp for file, stamp in stamps.items()):
        problems.append("a finished task was redone")
    return problems


@click.command(help=__doc__)
@click.option("--kills", default=100, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(kills: int, seed: int) -> None:
    rng, hits, failures, stages = random.Random(seed), Counter[str](), Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name, "run")
        demo.write_crawl(folder / "crawl")
        demo.write_target(folder / "target.jsonl")
        cs336_data.run(folder / "crawl", folder / "unbroken", target=folder / "target.jsonl", executor=InProcess())
        expected, began = results(folder / "unbroken"), time.monotonic()
        start(folder, out).join()
        seconds = time.monotonic() - began
        while hits.total() < kills:
            shutil.rmtree(out)
            fault, driver = FAULTS[hits.total() % len(FAULTS)], start(folder, out)
            time.sleep(rng.uniform(0, seconds))
            hit = strike(driver.pid or 0, fault, rng)
            driver.join()
            if hit:
                hits[fault] += 1
                latest = max(out.glob("work/*"), key=lambda stage: stage.stat().st_mtime_ns, default=Path("start"))
                stages["end" if (out / SUMMARY).exists() else latest.name] += fault != "SIGKILL to a worker"
                if problems := check_recovery(folder, out, fault, driver.exitcode, expected):
                    failures[fault] += 1
                    print(f"{fault}: {', '.join(problems)}")
    print_table(["fault", "times", "same results"], [[f, hits[f], hits[f] - failures[f]] for f in FAULTS])
    print(f"Stopped in: {dict(stages)}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()

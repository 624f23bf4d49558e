"""How the executor meets a site that refuses or delays. Scripts on the PATH stand in for Slurm's commands."""

import os
import time
from contextlib import closing
from itertools import pairwise

import pytest

from cs336_data import DataError
from cs336_data.engine import slurm
from cs336_data.engine.tasks import Task
from cs336_data.engine.work import seal

# Jobs are lines of `queue`. Each call of squeue gives them the next line of `states`, and the last ends them.
SBATCH = r"""
echo >>calls; refusal=$(sed -n "$(wc -l <calls)p" refusals)
[[ $refusal ]] && { echo "sbatch: error: $refusal" >&2; exit 1; }
last=$(sed -n 's/.*--array=0-\([0-9]*\).*/\1/p' "$1"); id=$(wc -l <calls)
(($(wc -l <queue) + last >= $(cat limit))) && { echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1; }
if [[ $last ]]; then seq -f "${id}_%g" 0 $last; else echo $id; fi | tee -a taken >>queue
echo "Submitted batch job $id"
"""
SQUEUE = """
sed "s/$/|$(head -1 states)/" queue
sed -i 1d states
[[ -s states ]] || { : >queue; echo 'COMPLETED||None' >states; }
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    scripts = {"sbatch": SBATCH, "squeue": SQUEUE, "scontrol": "echo MaxArraySize = 99", "scancel": "", "srun": ""}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\ncd '{tmp_path}'\n{script}\nexit 0")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    # Sleeping moves the clock on at once.
    slept, monotonic, wall, looks, ask = [], time.monotonic, time.time, [], slurm._ask
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(slept))
    monkeypatch.setattr(time, "time", lambda: wall() + sum(slept))
    monkeypatch.setattr(slurm, "_ask", lambda *command: looks.append(time.monotonic()) or ask(*command))

    def run(tasks=2, *, jobs=16, limit=99, refusals=(), states=()):
        lists = {"refusals": refusals, "states": [*states, "COMPLETED||None"], "limit": [limit], "queue": []}
        for name, lines in lists.items():
            (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        folders = [tmp_path / "work/filter" / str(number) for number in range(tasks)]
        for folder in folders:
            folder.mkdir(parents=True)
            seal(folder, {})
        with closing(slurm.Slurm(jobs=jobs, tasks_per_job=1)) as executor:
            ended = list(executor.run("filter", [Task(print, (), folder, tmp_path, True) for folder in folders]))
        assert sorted(task.folder for task, _ in ended) == sorted(folders)
        assert len((tmp_path / "taken").read_text().split()) == tasks
        return [moment - looks[0] for moment in looks[:-1]]  # The last call is scancel.

    return run


@pytest.mark.parametrize(
    "reason",
    [
        "PartitionConfig",
        "BadConstraints",
        "MaxMemPerLimit",
        "QOSMinCpuNotSatisfied",
        "QOSMinGRES",
        "QOSMaxMemoryPerNode",
        "AssocMaxCpuPerNode",
        "QOSMaxWallDurationPerJobLimit",
        "launch failed requeued held",
        "JobHoldMaxRequeue",
    ],
)
def test_a_job_that_can_never_start_stops_the_run(site, reason):
    with pytest.raises(DataError, match=reason):
        site(states=[f"PENDING||{reason}"])


def test_a_job_that_waits_its_turn_is_waited_for(site):
    reasons = [
        "Priority",
        "Resources",
        "QOSMaxCpuPerUserLimit",
        "QOSMaxNodePerUserLimit",
        "AssocGrpCpuLimit",
        "JobHeldUser",
    ]
    site(states=[f"PENDING||{reason}" for reason in [*reasons, "PartitionDown", "ReqNodeNotAvail, Reserved"]])


def test_refusals_that_pass_are_outlasted(site, capsys):
    refusals = ["Socket timed out on send/recv operation", "Unable to contact slurm controller (connect failure)"]
    site(refusals=refusals + ["AssocMaxSubmitJobLimit"] * 5)
    assert capsys.readouterr().err.count("Trying again") == 1


def test_an_array_is_cut_to_the_sites_limit_on_submitted_jobs(site):
    site(10, limit=3)


def test_a_site_that_never_takes_a_job_is_given_up(site, monkeypatch):
    monkeypatch.setattr(slurm, "LONGEST_OUTAGE", 30)
    with pytest.raises(DataError, match="QOSMaxSubmitJobPerUserLimit"):
        site(limit=0)


def test_after_the_first_minute_the_queue_is_read_once_in_ten_seconds(site):
    looks = site(6, jobs=1, states=["RUNNING||None"] * 36)
    late = [after - before for before, after in pairwise(looks) if after > 61]
    assert len(late) >= 5 and min(late) >= 10

"""The Slurm executor, on the two real nodes of scripts/with_slurm.sh. Its array limit is 4."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cs336_data import DataError, run
from cs336_data.engine.slurm import Slurm
from tests import own_steps
from tests.mishaps import Command, Scene, kill_node_of, results, reused, until

pytestmark = [
    pytest.mark.slurm,
    # Having sbatch is not enough: the tests must not submit to, or cancel on, a cluster that others use.
    pytest.mark.skipif(
        "CS336_DATA_TEST_SLURM" not in os.environ,
        reason="needs a private Slurm: scripts/with_slurm.sh pytest -m slurm",
    ),
]
# One job filters all inputs and the later stages run here, which keeps a test to a few jobs.
FEW_JOBS = "--executor=slurm", "--workers=1", "--slurm-local-tasks=9"


@pytest.fixture(scope="module")
def shared_scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"), files=5)


@pytest.fixture
def scene(shared_scene):
    yield shared_scene
    shared_scene.disarm()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "the user's run"


def queue(*options):
    return subprocess.check_output(["squeue", "--noheader", "--array", *options], text=True).splitlines()


def test_a_users_own_page_and_corpus_steps_run_in_jobs(tmp_path, out):
    executor = Slurm(jobs=2, local_tasks=0)
    overrides = own_steps.OVERRIDES | {
        "url_dedup.enabled": False,
        "near_dedup.enabled": False,
        "line_dedup.enabled": False,
    }
    own_steps.check(run(own_steps.write_inputs(tmp_path), out, overrides=overrides, executor=executor))


def test_the_script_gives_the_local_bytes_with_a_killed_job_and_more_tasks_than_an_array_holds(scene, out):
    scene.arm("wait")
    script, options = Path(__file__).parents[1] / "scripts/filter_wet.py", ["--executor=slurm", "--workers=5"]
    options += ["--slurm-account=lab", "--slurm-partition=main", "--slurm-minutes=7", "--slurm-memory=3G"]
    driver = subprocess.Popen([sys.executable, script, *scene.arguments(out, *options)])
    _, job = scene.sprung()
    assert queue(f"--jobs={job}", "--format=%a %P %l %m")[0] == "lab main 7:00 3G"
    until(lambda: len(queue("--states=all")) >= 5)
    subprocess.run(["scancel", "--signal=KILL", "--full", str(job)], check=True)
    assert scene.sprung(2)[1] != job
    scene.disarm()
    assert driver.wait() == 0 and results(out) == scene.expected
    assert {"3"} == {max(index for index in queue("--states=all", "--format=%K") if index.isdigit())}


def test_every_stage_can_run_as_a_job(scene, out):
    options = {"overrides": {"select.target": [str(scene.files[0])]}}
    before = len(queue("--states=all"))
    stages = scene.run(out, executor=Slurm(jobs=1, cpus=2, local_tasks=0), **options).summary["stages"]
    assert len(queue("--states=all")) - before >= len(stages)
    assert results(out) == results(scene.run(out.with_name("local"), **options).folder)


def test_a_job_that_times_out_is_retried(scene, out, tmp_path):
    scene.arm("wait")
    command = Command(scene.arguments(out, *FEW_JOBS), tmp_path / "log")
    _, job = scene.sprung()
    subprocess.run(["scontrol", "update", f"JobId={job}", "EndTime=now+2"], check=True)
    scene.sprung(2)
    assert queue(f"--jobs={job}", "--states=all", "--format=%T") == ["TIMEOUT"]
    scene.disarm()
    assert command.finish()[0] == 0 and results(out) == scene.expected


@pytest.mark.parametrize(("action", "cause"), [("segfault", 'trap.py", line 13 in keep'), ("kill the job", "FAILED")])
def test_an_input_that_crashes_is_named_with_its_log_and_spares_its_neighbours(scene, out, tmp_path, action, cause):
    scene.arm(action)
    code, output = Command(scene.arguments(out, *FEW_JOBS), tmp_path / "log").finish()
    assert code == 3 and f"damaged input {scene.files[2]}" in output and cause in output
    assert len(results(out)["damaged"]) == 1 and results(out)["documents_in"] == 32


def test_ctrl_c_cancels_the_jobs(scene, out, tmp_path):
    scene.arm("wait")
    command = Command(scene.arguments(out, *FEW_JOBS), tmp_path / "log")
    _, job = scene.sprung()
    os.killpg(command.pid, signal.SIGINT)
    assert command.finish()[0] == 130
    until(lambda: not queue())
    assert queue(f"--jobs={job}", "--states=all", "--format=%T") == ["CANCELLED"]


@pytest.mark.parametrize("again_on_slurm", [True, False])
def test_the_jobs_of_a_killed_driver_do_no_harm(scene, out, tmp_path, again_on_slurm):
    scene.arm("wait")
    command = Command(scene.arguments(out, *FEW_JOBS), tmp_path / "log")
    worker, job = scene.sprung()
    os.killpg(command.pid, signal.SIGKILL)
    os.kill(worker, signal.SIGSTOP)
    scene.disarm()
    scene.run(out, executor=Slurm(jobs=1, local_tasks=9) if again_on_slurm else None)
    assert reused(out)["filter"] == 2
    if again_on_slurm:
        assert queue(f"--jobs={job}", "--states=all", "--format=%T")[0] in ("CANCELLED", "COMPLETING")
    else:
        os.kill(worker, signal.SIGCONT)
    until(lambda: not queue())
    assert results(out) == scene.expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partition": "absent"}, "(?i)invalid partition"),
        ({"minutes": 999}, "Partition(TimeLimit|Config)"),  # Slurm gives the second until its scheduler has looked.
        ({"cpus": 5}, "PartitionConfig"),
    ],
)
def test_settings_that_the_site_rejects_are_an_error(scene, out, settings, message):
    with pytest.raises(DataError, match=message):
        scene.run(out, executor=Slurm(**settings))
    until(lambda: not queue())


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_job_that_slurm_took_without_an_answer_is_not_submitted_again(scene, out, tmp_path, monkeypatch, jobs):
    (tmp_path / "sbatch").write_text(
        f"""#!/bin/sh
{shutil.which("sbatch")} "$@" >>{tmp_path}/taken
echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2
exit 1"""
    )
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    scene.run(out, executor=Slurm(jobs=jobs, local_tasks=9))
    assert results(out) == scene.expected and (tmp_path / "taken").read_text().count("Submitted") == 1


def test_jobs_that_cannot_start_stop_the_run_and_blame_no_input(scene, out, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/absent/python")
    with pytest.raises(OSError, match="(?s)could not start.*/absent/python: No such file"):
        scene.run(out, executor=Slurm(jobs=1))


@pytest.mark.parametrize("guard", ['__name__ == "__main__"', "True"])
def test_a_filter_in_the_users_script_runs_in_jobs_if_the_script_has_a_main_guard(scene, out, tmp_path, guard):
    (tmp_path / "neighbour.py").write_text("WANTED = 'trap'")
    (script := tmp_path / "script.py").write_text(
        f"""import cs336_data, neighbour
def keep(text, url): return neighbour.WANTED in url
if {guard}:
    slurm = cs336_data.Slurm(jobs=1, local_tasks=9)
    cs336_data.run({str(scene.crawl)!r}, {str(out)!r}, overrides={{"custom.mine.function": keep}}, executor=slurm)
"""
    )
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True)
    if guard == "True":
        assert ended.returncode and "start the run under `if __name__" in ended.stderr
    else:
        assert ended.returncode == 0 and results(out)["documents_out"] == 1


def test_two_nodes_give_the_local_bytes_although_one_is_lost(scene, out, tmp_path):
    """Last, since the node stays down."""
    scene.arm("wait")
    command = Command(
        scene.arguments(out, "--executor=slurm", "--workers=2", "--slurm-local-tasks=9"), tmp_path / "log"
    )
    worker, job = scene.sprung()
    name = queue(f"--jobs={job}", "--format=%j")[0]
    until(lambda: {"node1", "node2"} <= {*queue(f"--name={name}", "--states=all", "--format=%N")})
    kill_node_of(worker)
    scene.sprung(2)
    assert "NODE_FAIL" in queue(f"--name={name}", "--states=all", "--format=%T")
    scene.disarm()
    assert command.finish()[0] == 0 and results(out) == scene.expected

"""Kills, full disks, crashes and changes between runs, with the local executor."""

import itertools
import os
import resource
import shutil
import signal

import psutil
import pytest

from cs336_data import DataError, UsageError, run, tokenizer
from cs336_data.core import assets
from cs336_data.engine import pool
from cs336_data.pipeline.folder import claim, prune
from cs336_data.pipeline.ledger import connect
from tests.corpora import numbered, write_wet
from tests.mishaps import Command, Scene, results, reused, until
from tests.network import exit_status


@pytest.fixture(scope="module")
def shared_scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"), files=4)


@pytest.fixture
def scene(shared_scene):
    yield shared_scene
    shared_scene.disarm()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def finished(scene, out):
    return shutil.copytree(scene.folder / "unbroken", out)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.kill, signal.SIGKILL, -9), (os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130)],
)
def test_a_stopped_run_resumes_without_redoing_tasks(scene, out, tmp_path, send, number, status):
    scene.arm("wait")
    command = Command(scene.arguments(out, "--workers=1"), tmp_path / "log")
    worker, _ = scene.sprung()
    send(command.pid, number)
    code, output = command.finish()
    assert code == status and ("same command continues" in output) == (status == 130)
    until(lambda: is_gone(worker))
    assert not (out / "train.bin").exists()
    scene.disarm()
    assert results(scene.run(out).folder) == scene.expected and reused(out)["filter"] == 2
    assert not list(out.rglob("*.tmp"))


def test_a_second_run_is_refused_and_a_killed_worker_is_replaced(scene, out, tmp_path):
    scene.arm("wait")
    command = Command(scene.arguments(out, "--workers=2"), tmp_path / "log")
    worker, _ = scene.sprung()
    with pytest.raises(DataError, match="another run is using this folder"):
        scene.run(out)
    os.kill(worker, signal.SIGKILL)
    scene.sprung(2)
    scene.disarm()
    assert command.finish()[0] == 0 and results(out) == scene.expected


def test_workers_killed_as_they_start_or_while_idle_are_replaced(scene, out, monkeypatch):
    give, gifts = pool.Worker.give, itertools.count()

    def give_and_kill(worker, task):
        future = give(worker, task)
        if next(gifts) < 2:
            worker.kill()
        return future

    def kill_idle(stage, done, total):
        if stage in ("urls", "write") and not done:
            for worker in executor._idle:
                worker.kill()

    monkeypatch.setattr(pool.Worker, "give", give_and_kill)
    executor = pool.Pool(4)
    assert results(scene.run(out, executor=executor, progress=kill_idle).folder) == scene.expected


@pytest.mark.parametrize(("action", "cause"), [("segfault", "Segmentation fault"), ("panic", "panicked")])
def test_an_input_that_crashes_is_named_and_tried_again_by_the_next_run(scene, out, action, cause):
    scene.arm(action)
    summary = scene.run(out).summary
    (damage,) = summary["damaged"]
    assert damage["file"] == str(scene.files[2]) and cause in damage["cause"] and summary["documents_in"] == 24
    scene.disarm()
    assert results(scene.run(out).folder) == scene.expected and reused(out)["filter"] == 3


def test_a_full_disk_is_one_line_and_loses_nothing(scene, out, tmp_path):
    """The limit on a file's size rises, so the writers of several stages fail in turn."""
    for limit in (3000, 9000, 2 * scene.expected["tokens"] - 1):
        code, output = Command(scene.arguments(out), tmp_path / "log", largest_file=limit).finish()
        assert code == 1 and f"Error: {out}" in output and "File too large. Make room" in output
        assert not (out / "train.bin").exists()
    assert results(scene.run(out).folder) == scene.expected


def test_a_full_disk_under_duckdb_is_explained_too(out):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(DataError, match="File too large. Make room"), claim(out), connect(out) as database:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            database.execute(f"COPY (FROM range(99)) TO '{out}/spill.csv'")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_ctrl_c_in_a_query_is_still_an_interrupt(out):
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), claim(out), connect(out) as database:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            database.execute("SELECT sum(hash(range)) FROM range(1_000_000_000)").fetchall()
    finally:
        signal.signal(signal.SIGALRM, handler)


@pytest.mark.parametrize("moves", [0, 2, 13])
def test_a_stop_while_results_are_replaced_leaves_no_mixture_that_counts_as_a_run(scene, out, monkeypatch, moves):
    scene.run(out, overrides={"seed": 1})
    move, count = shutil.move, itertools.count()

    def stop_midway(source, target):
        if next(count) == moves:
            raise KeyboardInterrupt
        return move(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", stop_midway)
        scene.run(out)
    assert not (out / "summary.json").exists()
    assert results(scene.run(out).folder) == scene.expected


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"gopher.min_words": 200}, set()),
        ({"near_dedup.threshold": 1.0}, {"filter", "url_dedup"}),
        ({"output.order": "input"}, {"filter", "url_dedup", "near_dedup", "line_dedup", "tokenize"}),
    ],
)
def test_a_changed_setting_reruns_just_the_stages_after_it(scene, finished, tmp_path, change, kept):
    stages = scene.run(finished, overrides=change).summary["stages"]
    assert {stage["name"] for stage in stages if stage["reused"] == stage["tasks"]} == kept
    fresh = scene.run(tmp_path / "fresh", overrides=change).folder
    assert results(finished) == results(fresh) != scene.expected
    assert len(list(finished.rglob("result.json"))) == len(list(fresh.rglob("result.json")))


def test_changed_inputs_and_models_leave_nothing_stale(scene, out, tmp_path):
    crawl, model = shutil.copytree(scene.crawl, tmp_path / "crawl"), tmp_path / "model.py"
    options = {"overrides": {"custom.model.function": f"{model}:keep"}}
    model.write_text("def keep(text, url): return True")
    run(crawl, out, **options)
    (crawl / scene.files[3].name).unlink()
    write_wet(crawl / scene.files[0].name, numbered(["Too short."], site="new"))
    assert results(run(crawl, out, **options).folder) == results(run(crawl, tmp_path / "fresh", **options).folder)
    assert reused(out)["filter"] == 2
    model.write_text("def keep(text, url): return 'trap' in url")
    assert run(crawl, out, **options).summary["documents_out"] == 1


def test_nothing_of_the_users_is_touched(scene, out, tmp_path):
    (out / "work").mkdir(parents=True)
    (out / "train.bin").write_text("mine")
    for call in (lambda: scene.run(out), lambda: prune(out), lambda: scene.run(out / "train.bin")):
        with pytest.raises(UsageError):
            call()
    assert sorted(path.name for path in out.iterdir()) == ["train.bin", "work"]
    assert (out / "train.bin").read_text() == "mine"
    with pytest.raises(UsageError, match="input"):
        run(scene.files, scene.crawl)
    assert sorted(scene.crawl.iterdir()) == scene.files


def test_eight_workers_and_a_cold_cache_fetch_the_tokenizer_once(scene, out, tmp_path, monkeypatch):
    log = tmp_path / "fetches"

    def logged(*arguments, **options):
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return cached

    cached = assets.GPT2.path
    monkeypatch.setenv("CS336_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(assets, "hub_file", logged)
    tokenizer._pinned.cache_clear()
    tokenizer._read.cache_clear()
    assert results(scene.run(out, workers=8).folder) == scene.expected
    assert log.read_text().split() == [str(os.getpid())]


def test_a_step_that_removes_nearly_everything_is_named(scene, out, tmp_path, capsys):
    (tmp_path / "picky.py").write_text("def keep(text, url): return 'trap' in url")
    assert exit_status("run", scene.crawl, "--out", out, f"--set=custom.picky.function={tmp_path}/picky.py:keep") == 0
    assert "Warning: the picky step removed" in capsys.readouterr().err


def test_pruning_keeps_the_results_and_the_run_finished(scene, finished, capsys):
    assert exit_status("prune", finished) == 0 and "Freed" in capsys.readouterr().out
    assert not [path for path in (finished / "work").rglob("*") if path.is_file()] and prune(finished) == 0
    stamp = (finished / "summary.json").stat().st_mtime_ns
    assert results(scene.run(finished).folder) == scene.expected
    assert (finished / "summary.json").stat().st_mtime_ns == stamp
    with connect(finished) as database:
        assert database.sql("SELECT count(*) FROM documents").fetchall() == [(scene.expected["documents_out"],)]
    assert scene.run(finished, overrides={"seed": 1}).summary["tokens"] and reused(finished)["filter"] == 0


def test_slurm_settings_need_slurm(scene, out, monkeypatch, capsys):
    assert exit_status("run", *scene.arguments(out, "--slurm-qos=low")) == 2
    assert "--slurm-qos needs --executor slurm" in capsys.readouterr().err
    monkeypatch.setenv("PATH", "")
    assert exit_status("run", *scene.arguments(out, "--executor=slurm")) == 2
    assert "not on the PATH" in capsys.readouterr().err and not out.exists()

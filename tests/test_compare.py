"""`compare` trains real, tiny models."""

import json
import math
import shutil
import statistics
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from cs336_data.cli import cli
from cs336_data.compare import compare
from cs336_data.compare.ranking import gap
from cs336_data.core.errors import UsageError
from cs336_data.job import run
from tests.corpora import numbered, write_jsonl
from tests.topics import PLAIN, pages_about

TINY = {"train_steps": 20, "d_model": 4, "d_ff": 8, "context_length": 16, "train_batch_size": 4}
QUICK = {"seeds": [0, 1], "model": "window", "settings": TINY}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    write_jsonl(folder / "target.jsonl", numbered(pages_about("sea", 30, seed=0)))
    rows = [(f"https://{t}.example/", text) for t in ("sea", "farm") for text in pages_about(t, 3, seed=9)]
    write_jsonl(folder / "other.jsonl", rows)
    sea, farm = (write_jsonl(folder / f"{t}.jsonl", numbered(pages_about(t, 20, seed=1))) for t in ("sea", "farm"))
    run(sea, folder / "sea", **PLAIN, target=folder / "target.jsonl")
    run(farm, folder / "farm", **PLAIN)
    return folder


@pytest.fixture
def two(folder):
    return [folder / "farm", folder / "sea"]


def with_recipe(run_folder, copy, old, new):
    recipe = (shutil.copytree(run_folder, copy) / "recipe.toml").read_text()
    assert old in recipe
    (copy / "recipe.toml").write_text(recipe.replace(old, new))
    return copy


def test_the_corpus_on_the_targets_topic_wins(folder, two, tmp_path):
    arguments = ["compare", *map(str, two), "--seeds=2", "--model=window", "--workers=1", f"--cache={tmp_path}"]
    arguments += ["--plot", str(tmp_path / "losses.png"), *(f"--set={key}={value}" for key, value in TINY.items())]
    done = CliRunner().invoke(cli, [*arguments, "--json"], catch_exceptions=False)
    result = json.loads(done.stdout)
    best, other = result["runs"]
    assert best["run"] == str(folder / "sea")
    assert other["behind_best"] == other["loss"] - best["loss"] > 2 * other["behind_best_error"] > 0
    assert best["against"][other["run"]]["gap"] == pytest.approx(-other["behind_best"])
    assert best["standard_error"] == pytest.approx(statistics.stdev(best["losses"]) / math.sqrt(2))
    held_out = json.loads((folder / "sea" / "summary.json").read_text())["selection"]["target"]["held_out_tokens"]
    assert result["scored"][0]["tokens"] == held_out
    assert f"{folder / 'farm'} may contain the scored text" in done.stderr
    assert f"{folder / 'sea'} may contain" not in done.stderr
    assert (tmp_path / "losses.png").read_bytes().startswith(b"\x89PNG")
    printed = CliRunner().invoke(cli, [*arguments, "--by-host"]).stdout
    assert f"{best['loss']:.4f}" in printed and result["hosts"][0]["host"] in printed


def test_each_corpus_wins_on_its_own_host(folder, two, tmp_path):
    result = compare(two, on=[folder / "other.jsonl"], cache=tmp_path, **QUICK)
    order = [row["run"] for row in result["runs"]]
    winners = {row["host"]: order[np.argmin(row["loss"])] for row in result["hosts"]}
    assert winners == {"sea.example": str(folder / "sea"), "farm.example": str(folder / "farm")}
    losses, tokens = ([row[key] for row in result["hosts"]] for key in ("loss", "tokens"))
    assert np.average(losses, 0, tokens) == pytest.approx([row["loss"] for row in result["runs"]])
    # The seeds agree, but which corpus is ahead depends on the documents.
    errors = result["runs"][1]["against"][order[0]]
    assert errors["error"] > errors["text_error"] > 3 * errors["seed_error"]


@pytest.mark.parametrize(("of_seeds", "of_documents"), [(0.1, 0), (0, 0.5), (0.1, 0.5)])
def test_the_error_of_a_gap_is_its_spread_over_repeats(of_seeds, of_documents):
    random, found = np.random.default_rng(0), []
    for _ in range(400):
        lengths = random.integers(50, 1000, 40)
        found.append(
            gap((1 + random.normal(0, of_seeds, (5, 1)) + random.normal(0, of_documents, 40)) * lengths, lengths)
        )
    spread = np.std([each["gap"] for each in found])
    assert np.mean([each["error"] ** 2 for each in found]) ** 0.5 == pytest.approx(spread, rel=0.1)


def test_an_interrupted_comparison_goes_on(two, tmp_path):
    def interrupt(_stage, done, _total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(two, cache=tmp_path / "a", progress=interrupt, **QUICK)
    next((tmp_path / "a").iterdir()).write_bytes(b"")
    resumed, unbroken = (compare(two, cache=tmp_path / name, **QUICK) for name in "ab")
    assert (resumed["cached_trainings"], unbroken["cached_trainings"]) == (2, 0)
    assert resumed["runs"] == unbroken["runs"]


def test_results_are_kept_by_content(folder, tmp_path):
    def cached(run_folder, **changes):
        return compare([run_folder], cache=tmp_path / "cache", **QUICK | changes)["cached_trainings"]

    moved = shutil.copytree(folder / "sea", tmp_path / "moved")
    assert [cached(folder / "sea"), cached(moved), cached(moved, seeds=[1, 2])] == [0, 2, 1]
    assert cached(moved, settings=TINY | {"lr": 0.1}) == cached(moved, on=[folder / "other.jsonl"]) == 0
    ids = np.fromfile(moved / "train.bin", "<u2")
    ids[len(ids) // 2] ^= 1
    ids.tofile(moved / "train.bin")
    assert cached(moved) == 0


def test_a_curriculum_under_random_windows_and_an_unused_setting_are_pointed_out(folder, tmp_path):
    ordered = with_recipe(folder / "sea", tmp_path / "ordered", 'curriculum = "none"', 'curriculum = "easy_to_hard"')
    for sampler, count in (("random", 1), ("in_order", 0)):
        settings = TINY | {"sampler": sampler, "num_heads": 3, "device": "cpu"}
        warnings = compare([ordered], cache=tmp_path, **QUICK | {"settings": settings})["warnings"]
        assert sum("has a curriculum" in warning for warning in warnings) == count
        assert [each for each in warnings if "not use" in each] == [
            "the window model does not use the setting num_heads"
        ]


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        (["farm"], {}, "no target"),
        (["sea", "sea"], {}, "named twice"),
        (["sea", "."], {}, "not a finished run"),
        (["sea"], {"on": ["target.jsonl"]}, "fitted on this text"),
        (["sea"], {"seeds": [1]}, "two or more"),
        (["sea"], {"cache": "target.jsonl"}, "must be a local folder"),
        (["sea"], {"model": "lstm"}, "no model is named"),
        (["sea"], {"settings": {"train_step": 3}}, "no setting is named"),
        (["sea"], {"settings": {"train_steps": "many"}}, "needs a value such as"),
        (["sea"], {"settings": {"seed": 3}}, "cannot be set"),
    ],
)
def test_what_cannot_be_compared_is_refused(runs, options, message, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(UsageError, match=message):
        compare(runs, **{"model": "window"} | options)


def test_runs_with_different_targets_are_refused(folder, tmp_path):
    other = with_recipe(folder / "sea", tmp_path / "other", "target.jsonl@sha256:", "target.jsonl@sha256:0")
    with pytest.raises(UsageError, match="different targets"):
        compare([folder / "sea", other])


@pytest.mark.slow
def test_without_torch_the_default_judge_runs_and_workers_change_nothing(two, tmp_path):
    (tmp_path / "script.py").write_text(
        "import json, sys\nsys.modules['torch'] = None\nfrom cs336_data.compare import compare\n"
        "if __name__ == '__main__':\n"
        f"    print(json.dumps(compare(sys.argv[1:], seeds=[0, 1], settings={TINY}, workers=2, cache='cache')))"
    )
    printed = subprocess.run([sys.executable, "script.py", *two], cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(printed) == compare(two, cache=tmp_path / "other", **QUICK)


@pytest.mark.slow
def test_the_proxy_is_trained_by_the_trainer(folder, two, tmp_path):
    settings = TINY | {"d_model": 8, "num_layers": 1, "lr": 0.1, "device": "cpu", "resume_interval": 15}
    best, other = compare(two, seeds=[0, 1], model="proxy", settings=settings, cache=tmp_path)["runs"]
    assert best["run"] == str(folder / "sea") and other["behind_best"] > 2 * other["behind_best_error"]
    assert [path.suffix for path in tmp_path.iterdir()] == [".json"] * 4

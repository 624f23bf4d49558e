"""`compare` trains real, tiny models."""

import json
import math
import shutil
import statistics

import pytest
from click.testing import CliRunner

from cs336_data.cli import cli
from cs336_data.compare import compare
from cs336_data.core.errors import UsageError
from cs336_data.job import run
from tests.corpora import numbered, write_jsonl
from tests.topics import PLAIN, pages_about

TINY = {"train_steps": 25, "d_model": 8, "num_layers": 1, "d_ff": 8, "context_length": 16, "train_batch_size": 2}
TINY |= {"lr": 0.1, "device": "cpu"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for name, seed in (("target", 0), ("other", 9)):
        write_jsonl(folder / f"{name}.jsonl", numbered(pages_about("sea", 30, seed=seed)))
    sea, farm = (write_jsonl(folder / f"{t}.jsonl", numbered(pages_about(t, 20, seed=1))) for t in ("sea", "farm"))
    run(sea, folder / "sea", **PLAIN, target=folder / "target.jsonl")
    run(farm, folder / "farm", **PLAIN)
    run(farm, folder / "elsewhere", **PLAIN, target=folder / "other.jsonl")
    return folder


def test_the_corpus_on_the_targets_topic_wins(folder, tmp_path):
    arguments = ["compare", str(folder / "farm"), str(folder / "sea"), "--seeds", "2", "--model", "laptop"]
    arguments += ["--plot", str(tmp_path / "losses.png"), *(f"--set={key}={value}" for key, value in TINY.items())]
    done = CliRunner().invoke(cli, [*arguments, "--json"], catch_exceptions=False)
    result = json.loads(done.stdout)
    best, other = result["runs"]
    assert best["run"] == str(folder / "sea")
    assert other["behind_best"] == other["loss"] - best["loss"] > 2 * other["behind_best_error"] > 0
    assert best["standard_error"] == pytest.approx(statistics.stdev(best["losses"]) / math.sqrt(2))
    held_out = json.loads((folder / "sea" / "summary.json").read_text())["selection"]["target"]["held_out_tokens"]
    assert result["scored"][0]["tokens"] == held_out
    assert f"{folder / 'farm'} may contain the scored text" in done.stderr
    assert f"{folder / 'sea'} may contain" not in done.stderr
    assert (tmp_path / "losses.png").read_bytes().startswith(b"\x89PNG")
    assert f"{best['loss']:.4f}" in CliRunner().invoke(cli, arguments).stdout


def test_a_curriculum_under_random_windows_is_pointed_out(folder, tmp_path):
    ordered = shutil.copytree(folder / "sea", tmp_path / "ordered")
    recipe = (ordered / "recipe.toml").read_text()
    (ordered / "recipe.toml").write_text(recipe.replace('curriculum = "none"', 'curriculum = "easy_to_hard"'))
    for sampler, count in (("random", 1), ("in_order", 0)):
        settings = TINY | {"train_steps": 1, "sampler": sampler}
        warnings = compare([folder / "sea", ordered], seeds=[0, 1], model="laptop", settings=settings)["warnings"]
        assert sum("has a curriculum" in warning for warning in warnings) == count


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        (["farm"], {}, "no target"),
        (["sea", "elsewhere"], {}, "different targets"),
        (["sea", "sea"], {}, "named twice"),
        (["sea", "."], {}, "not a finished run"),
        (["sea"], {"on": ["target.jsonl"]}, "fitted on this text"),
        (["sea"], {"seeds": [1]}, "two or more"),
        (["sea"], {"settings": {"train_step": 3}}, "no setting is named"),
        (["sea"], {"settings": {"train_steps": "many"}}, "needs a value such as"),
        (["sea"], {"settings": {"seed": 3}}, "cannot be set"),
    ],
)
def test_what_cannot_be_compared_is_refused(runs, options, message, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(UsageError, match=message):
        compare(runs, model="laptop", **options)

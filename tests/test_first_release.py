"""What users stored with release 0.1.0 still opens. That release wrote the archive of samples, from synthetic pages."""

import json
import tarfile

import pyarrow.parquet as pq
import pytest

from cs336_data import export_run, load_recipe, prune, run
from cs336_data.classifier import load_classifier
from cs336_data.report.page import report_data
from tests.common import FIXTURES_PATH
from tests.corpora import decoded, numbered, removed, rows_of, write_jsonl
from tests.inspection import as_json, command

WRITTEN_IN = "/tmp/example"
TINY = {"vocab_size": 32, "context_length": 8, "d_model": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
TRAINING = {"train_steps": 24, "train_batch_size": 4, "eval_interval": 50, "eval_iterations": 2, "log_interval": 2}


@pytest.fixture
def old(tmp_path, monkeypatch):
    with tarfile.open(FIXTURES_PATH / "first_release.tar.xz") as archive:
        archive.extractall(folder := tmp_path / "old", filter="data")
    for path in (folder / "run/recipe.toml", folder / "run/summary.json"):
        path.write_text(path.read_text().replace(WRITTEN_IN, str(folder)))
    monkeypatch.chdir(folder)
    return folder


def test_why_and_look_explain_every_removal(old):
    for url, cause, fix in (
        ("short.example", "below the minimum of 50", "gopher.min_words=19"),
        ("digits.example", "above the maximum of 0.02", "custom.digits.max=0.0"),
        ("site7.example", "quotes the target", ""),
    ):
        (page,) = as_json("why", "run", url)["pages"]
        assert cause in page["cause"] and " ".join(page["keep_with"]).startswith(fix)
    assert len(as_json("look", "run", "--removed", "-n", 20)["pages"]) == 6
    assert "|||EMAIL_ADDRESS|||" in command("why", "run", "mail.example", "--show").stdout
    assert as_json("why", "run", "--text", "Too short to keep.")["kept"] is False


def test_the_report_the_writeup_and_exports_are_made(old):
    report = report_data("run")
    assert (report["documents_in"], report["documents_out"]) == (14, 8)
    assert {"c4", "gopher", "digits", "decontaminate"} <= {page["step"] for page in report["examples"]}
    command("report", "run")
    command("submission", "run")
    assert "2 of 3" in (old / "run/submission/writeup.md").read_text()
    assert export_run("run", "as-jsonl")["train"]["documents"] == 8
    shown = as_json("look", "export/train/000000.bin", "-n", 8)["documents"]
    assert sorted(each["text"] for each in shown) == sorted(decoded(old / "run/train.bin"))


@pytest.mark.parametrize(("step", "answers"), [("gopher", 3), ("harm", 2)])
def test_an_audit_resumes_with_its_answers(old, step, answers):
    before = json.loads((path := old / f"run/audits/{step}-run-seed0.json").read_bytes())["pages"]
    assert f"{answers} of {answers} pages answered" in command("audit", "run", "--filter", step, "-n", answers).stdout
    assert [page["answer"] for page in json.loads(path.read_bytes())["pages"]] == [page["answer"] for page in before]


def test_a_run_is_an_input_an_earlier_run_and_can_be_compared(old):
    texts = decoded(old / "run/train.bin")
    again = run("run", "again", recipe="tokenize-only", workers=1)
    assert sorted(decoded(again.train_bin)) == sorted(texts)
    path, overrides = write_jsonl(old / "new.jsonl", numbered([texts[0], "New."])), {"near_dedup.enabled": True}
    later = run(path, "later", recipe="tokenize-only", overrides=overrides | {"earlier_runs": ["run"]}, workers=1)
    assert [row["reason"] for row in rows_of(later)] == ["earlier_runs", None]
    assert as_json("diff", "run", "again")["totals"]["documents_out"] == [8, 8]
    prune("run")
    assert decoded(old / "run/train.bin") == texts


def test_the_recipe_means_what_it_meant(old):
    recipe = load_recipe(old / "run/recipe.toml")
    assert list(recipe.steps()) == [
        *("url", "language_header", "c4", "language", "gopher", "repetition", "bad_words", "harm", "quality", "digits"),
        *("pii", "decontaminate", "url_dedup", "near_dedup", "line_dedup", "select"),
    ]
    assert (recipe.gopher.max_bullet_lines, recipe.gopher.max_ellipsis_lines) == (0.9, 0.3)
    match = recipe.select.match
    assert (match.method, match.steps, match.bigrams, recipe.select.dsir.prior_tokens) == ("em", 5, 0, 0)
    result = run("pages.jsonl", "again", recipe=recipe, workers=1)
    # Two different texts at one URL both stay now.
    assert removed(result) == {"c4": 1, "gopher": 1, "digits": 1, "decontaminate": 1, "near_dedup": 1}
    assert set(decoded(old / "run/train.bin")) < set(decoded(result.train_bin))


def test_harm_scores_with_the_models_that_the_recipe_pins(old):
    again = run("pages.jsonl", "again", recipe=old / "run/recipe.toml", workers=1)
    then, now = (pq.read_table(folder / "ledger").to_pylist() for folder in (old / "run", again.folder))
    assert sorted(filter(None, (row["harm_score"] for row in now))) == pytest.approx(
        sorted(filter(None, (row["harm_score"] for row in then)))
    )


def test_a_classifier_scores(old):
    model = load_classifier("classifier.bin")
    assert [model.predict(text)[0] for text in ("a granite harbour", "buy cheap deals")] == ["wiki", "cc"]


def test_a_checkpoint_loads_and_a_stopped_training_resumes(old):
    import torch

    from cs336_basics.checkpoint import load_model
    from cs336_basics.config import preset
    from cs336_basics.train import train

    files = {"train_bin": "tokens.bin", "valid_bin": "valid.bin", "model_output": "stopped", "device": "cpu"}
    steps = []
    resumed = train(preset("laptop", **TINY, **TRAINING, **files), on_metric=lambda metric: steps.append(metric.step))
    assert min(steps) > 2
    for ours, theirs in zip(resumed.model.parameters(), load_model(old / "model").parameters(), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-4)

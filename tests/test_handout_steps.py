"""What the handout has a student do, and what needs an extra."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from cs336_basics.errors import TrainerError
from cs336_data import classify_quality
from cs336_data.core.errors import UsageError
from cs336_data.demo import article
from cs336_data.quality import own_model_in
from cs336_data.steps.quality import Quality
from tests.corpora import decoded, numbered, write_jsonl
from tests.inspection import command
from tests.inspection import demo_run as demo_run

ROOT = Path(__file__).resolve().parent.parent


def script(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(ROOT / "scripts" / name), run_name="__main__")
    return ended.value.code


def test_a_students_classifier_answers_from_the_zip_and_changes_no_run(demo_run, tmp_path, monkeypatch):
    project, before = tmp_path / "project", Quality().pinned()
    for name in ("tests/adapters.py", "scripts/zip_project.py"):
        (project / name).parent.mkdir(parents=True)
        shutil.copy(ROOT / name, project / name)
    monkeypatch.chdir(project)
    shop = "Buy cheap deals now and save on every order in our cart"
    good = write_jsonl(tmp_path / "good.jsonl", numbered(f"{shop} {at}." for at in range(30)))
    bad = write_jsonl(tmp_path / "bad.jsonl", numbered(map(article, range(30))))
    command("train-classifier", "--positive", good, "--negative", bad, "--no-clean", "--out", "tests/quality.bin")
    command("submission", demo_run.folder, "--out", "submission")
    assert Quality().pinned() == before

    subprocess.run([sys.executable, "scripts/zip_project.py", tmp_path / "a.zip"], check=True, capture_output=True)
    zipfile.ZipFile(tmp_path / "a.zip").extractall(unzipped := tmp_path / "unzipped")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(project)
    adapter = runpy.run_path(str(unzipped / "tests/adapters.py"))["run_classify_quality"]
    assert (adapter(shop)[0], classify_quality(shop)[0]) == ("wiki", "cc")
    text = (unzipped / "submission/writeup.md").read_text()
    assert "my own fastText model, `tests/quality.bin`" in text and "The run did not use it" in text
    assert (unzipped / "submission/snapshot/recipe.toml").exists()


def test_a_classifier_that_cannot_be_the_answer_is_refused(tmp_path):
    assert own_model_in(tmp_path) is None
    shutil.copy(ROOT / "cs336_data/models/toxic.ftz", tmp_path / "quality.ftz")
    with pytest.raises(UsageError, match="no label 'wiki'"):
        own_model_in(tmp_path)
    (tmp_path / "quality.bin").touch()
    with pytest.raises(UsageError, match="both"):
        own_model_in(tmp_path)


def test_lines_are_tokenized_into_one_file(tmp_path, monkeypatch, capsys):
    (lines := tmp_path / "lines.txt").write_bytes("One café.\r\n\r\nTwo.<|endoftext|>\nTwo.".encode("utf-8-sig"))
    assert script(monkeypatch, "tokenize_data.py", lines, "--out", out := tmp_path / "a.bin", "--workers", 1) == 0
    assert decoded(out) == ["One café.", "Two.", "Two."] and set(tmp_path.iterdir()) == {lines, out}
    assert f"{out.stat().st_size // 2} tokens of 3 documents" in capsys.readouterr().out
    out.write_text("mine")
    assert "this file exists" in script(monkeypatch, "tokenize_data.py", lines, "--out", out)
    assert script(monkeypatch, "tokenize_data.py", tmp_path / "none.txt", "--out", tmp_path / "b.bin") == 2
    assert out.read_text() == "mine" and set(tmp_path.iterdir()) == {lines, out}


def test_sampling_starts_from_the_root(tmp_path, monkeypatch):
    assert "is not a checkpoint folder" in script(monkeypatch, "generate_with_gpt2_tok.py", "--model_path", tmp_path)


def test_a_missing_extra_is_named_before_any_work(demo_run, tmp_path, monkeypatch):
    from cs336_basics.commands.train import _train
    from tests.training import small_config

    for module in ("aiohttp", "fasttext", "matplotlib", "nltk", "tokenizers", "wandb"):
        monkeypatch.setitem(sys.modules, module, None)
    (export := tmp_path / "a.csv").write_text("Step,eval_loss\n1,2\n")
    (other := tmp_path / "tokenizer.json").write_text("{}")
    out, crawl = tmp_path / "out", demo_run.folder.parent / "crawl"
    for extra, arguments in (
        ("plot", ["submission", demo_run.folder, "--out", out, "--metrics", export]),
        ("plot", ["compare", demo_run.folder, demo_run.folder, "--plot", out / "a.png"]),
        ("nltk", ["run", crawl, "--out", out, "--set", "gopher.words=nltk"]),
        ("fasttext", ["train-classifier", "--positive", crawl, "--negative", crawl, "--out", out / "a.bin"]),
        ("fasttext", ["run", crawl, "--out", out, "--target", crawl, "--set", 'select.scorers=["classifier"]']),
        ("generate", ["generate", "stories", "--out", out / "a.jsonl", "--server", "unused", "--model", "a"]),
        ("tokenizers", ["run", crawl, "--out", out, "--set", f"output.tokenizer={other}"]),
    ):
        (line,) = command(*arguments, status=2).stderr.splitlines()
        assert f"--extra {extra}" in line and not out.exists()
    with pytest.raises(TrainerError, match="--extra wandb"):
        _train(small_config(tmp_path, wandb_project="a", model_output=out))
    command("submission", demo_run.folder, "--out", out)


@pytest.mark.slow
def test_weights_and_biases_gets_the_losses_offline(tmp_path):
    from tests.training import small_settings

    sections = {"train_bin": "paths", "valid_bin": "paths", "train_steps": "training", "device": "training"}
    settings = [f"{sections[key]}.{key}={value}" for key, value in small_settings(tmp_path).items() if key in sections]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    environment |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "OMP_NUM_THREADS": "1"}
    environment |= {f"WANDB_{name}DIR": str(tmp_path) for name in ("", "CONFIG_", "CACHE_", "DATA_")}
    arguments = [
        ROOT / "scripts/train.py",
        "-cn=laptop",
        "model.vocab_size=257",
        "training.wandb_project=a",
        *settings,
    ]
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
    (record,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert b"val_loss" in record.read_bytes() and b"train_loss" in record.read_bytes()

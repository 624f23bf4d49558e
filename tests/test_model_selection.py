"""Scorers that ask a small model, from a recipe to the ledger and train.bin."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import tokenizers
import torch

from cs336_basics.checkpoint import load_model
from cs336_basics.records import read_metrics
from cs336_basics.score import token_losses
from cs336_data.core.errors import DataError, UsageError
from cs336_data.forecast import forecast
from cs336_data.job import run
from cs336_data.pipeline.recipe_files import load_recipe, to_toml
from cs336_data.selection.scorers.student import rank_correlation
from cs336_data.selection.target import held_out
from cs336_data.text import Texts
from cs336_data.tokenizer import load_tokenizer
from tests.corpora import numbered, rows_of, write_jsonl
from tests.inspection import as_json, command
from tests.topics import SHARED, TOPICS, pages_about

pytestmark = pytest.mark.slow
RARE = [f"w{number}" for number in range(300)]
WORDS = [*f"{SHARED} {TOPICS['sea']} {TOPICS['farm']} . unknown".split(), *RARE]
TINY = {"d_model": 16, "d_ff": 32, "context_length": 16, "train_batch_size": 16, "train_steps": 150}
ALL = ["reducible_loss", "self_influence", "model_perplexity"]


def settings_in(folder, **select):
    chosen = {"model.preset": "laptop", "model.settings": TINY, "scorers": ALL} | select
    output = {"output.tokenizer": folder / "tokenizer.json", "output.order": "shuffled"}
    return output | {f"select.{key}": value for key, value in chosen.items()}


def selected(folder, out="run", *, target="target.jsonl", **select):
    aim = folder / target if target else ()
    overrides = settings_in(folder, **select)
    return run(folder / "crawl.jsonl", folder / out, recipe="tokenize-only", overrides=overrides, target=aim, workers=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel(dict(zip(WORDS, itertools.count())), unk_token="unknown"))
    made.normalizer, made.pre_tokenizer = tokenizers.normalizers.Lowercase(), tokenizers.pre_tokenizers.Whitespace()
    made.add_special_tokens(["<|endoftext|>"])
    made.save(str(folder / "tokenizer.json"))
    rng = random.Random(0)
    noise = [" ".join(rng.choices(RARE, k=120)) for _ in range(10)]
    kinds = {"sea": pages_about("sea", 30, seed=1), "farm": pages_about("farm", 260), "noise": noise}
    write_jsonl(folder / "crawl.jsonl", [page for kind, texts in kinds.items() for page in numbered(texts, kind)])
    write_jsonl(folder / "target.jsonl", numbered(pages_about("sea", 60)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "2")  # A thread pool, but a small one.
        patch.setenv("OMP_WAIT_POLICY", "passive")
        yield folder


@pytest.fixture(scope="module")
def first(folder):
    torch.ones(1 << 20).exp().sum()  # Starts torch's threads, as a notebook may have: a fork of this would hang.
    return selected(folder)


@pytest.fixture
def again(first, folder, tmp_path):
    """Changes a copy of the first run."""
    shutil.copytree(first.folder, tmp_path / "run")
    return lambda **select: selected(folder, tmp_path / "run", **select)


def column(result, name, kind=""):
    return np.array([row[name] for row in rows_of(result) if kind in row["url"]])


def checkpoints(result):
    """The base model's folder, and those of its copies for reducible loss and self-influence."""
    return [
        path.parent for path in sorted(result.folder.glob("work/train/*/model.pt"), key=lambda p: p.stat().st_mtime)
    ]


def new_tasks(result):
    return {stage["name"]: stage["tasks"] - stage["reused"] for stage in result.summary["stages"]}


PLANTED = ("reducible_loss", "sea", "farm"), ("self_influence", "farm", "noise"), ("model_perplexity", "farm", "noise")


@pytest.mark.parametrize(("scorer", "better", "worse"), PLANTED)
def test_planted_pages_are_found(scorer, better, worse, first):
    high, low = (column(first, f"select_{scorer}", kind) for kind in (better, worse))
    assert (high[:, None] > low).mean() >= 0.9
    assert first.summary["selection"]["models"][scorer]["training_seconds"] > 0


def test_a_judge_finds_them_too(folder, tmp_path):
    result = selected(folder, tmp_path, **{"model.preset": "window"})
    for scorer, better, worse in PLANTED:
        high, low = (column(result, f"select_{scorer}", kind) for kind in (better, worse))
        assert (high[:, None] > low).mean() >= 0.9, scorer


@pytest.mark.parametrize("judge", ["ngram", "window", "recurrent"])
def test_a_judge_finds_the_targets_topic_with_the_libraries_that_it_says(judge, folder, tmp_path, monkeypatch):
    if judge in ("ngram", "window"):
        (tmp_path / "torch.py").write_text("raise ImportError")
        monkeypatch.syspath_prepend(tmp_path)  # The process that trains gets this path.
    select = {"model.preset": judge, "model.settings": {"context_length": 16}, "scorers": ["reducible_loss"]}
    result = selected(folder, tmp_path / "run", **select)
    sea, farm = (column(result, "select_reducible_loss", kind) for kind in ("sea", "farm"))
    assert (sea[:, None] > farm).mean() >= 0.9


def test_a_small_pool_is_read_twice_at_most_in_smaller_batches(folder, tmp_path):
    shape = {key: value for key, value in TINY.items() if key != "train_steps"} | {"train_batch_size": 512}
    overrides = settings_in(folder, scorers=["model_perplexity"], **{"model.settings": shape})
    told = []
    result = run(
        folder / "crawl.jsonl",
        tmp_path,
        recipe="tokenize-only",
        overrides=overrides,
        progress=lambda *a: told.append(a),
    )
    trained = result.summary["selection"]["models"]["model_perplexity"]["trained_tokens"]
    assert trained == pytest.approx(2 * result.summary["selection"]["copies"]["pool_tokens"], rel=0.02)
    steps = [(done, total) for name, done, total in told if name == "training steps"]
    assert len(steps) > 5 and steps[-1][0] == steps[-1][1] > 90
    assert (
        column(result, "select_model_perplexity", "farm")[:, None] > column(result, "select_model_perplexity", "noise")
    ).all()


def test_the_ledger_holds_the_checkpoints_losses(first, folder):
    tokenizer = load_tokenizer(str(folder / "tokenizer.json"))
    ids = np.insert(tokenizer.encode(Texts.of(pages_about("sea", 1, seed=1)))[0], 0, tokenizer.end_token)
    base, tuned = (token_losses(load_model(path, device="cpu"), ids).mean() for path in checkpoints(first)[:2])
    assert column(first, "select_model_perplexity", "sea0.") == pytest.approx([-base], abs=2e-3)
    assert column(first, "select_reducible_loss", "sea0.") == pytest.approx([base - tuned], abs=2e-3)


def test_a_student_ranks_like_its_teacher_and_never_sees_the_held_out_fifth(first, folder, again):
    # Only the held-out fifth differs in this target, and it is all about farms.
    sea, farm = pages_about("sea", 60), pages_about("farm", 100, seed=7)
    pages = [*itertools.compress(sea, ~held_out(Texts.of(sea))), *itertools.compress(farm, held_out(Texts.of(farm)))]
    write_jsonl(folder / "other.jsonl", numbered(pages))
    result = again(target="other.jsonl", **{"reducible_loss.distil": True})
    tuned, retuned = (load_model(checkpoints(each)[1], device="cpu").lm_head.weight for each in (first, result))
    assert torch.allclose(tuned, retuned, atol=1e-3)
    teacher, student = (column(each, "select_reducible_loss") for each in (first, result))
    assert 0.8 < rank_correlation(teacher, student) < 1
    assert np.abs(teacher - student).mean() < 0.1 * teacher.std()
    told = result.summary["selection"]["models"]["reducible_loss"]
    assert told["checked_pages"] == 30 and told["rank_correlation"] > 0.8


def test_rank_correlation():
    assert rank_correlation(np.array([1.0, 2, 2, 9]), np.array([4.0, 3, 2, 1])) == pytest.approx(-(0.9**0.5))
    assert rank_correlation(np.ones(3), np.arange(3.0)) is None


def in_file_order(result, name):
    placed = sorted((offset, row[name]) for row in rows_of(result) for offset in row["offsets"])
    return [value for _, value in placed]


ONCE_EACH = {"tiers": [[1, 1]], "oversize": 1}


def test_easy_to_hard_needs_no_new_training_or_scoring(again):
    result = again(curriculum="easy_to_hard", **ONCE_EACH)
    assert [new_tasks(result)[stage] for stage in ("train", "fit", "score")] == [0, 0, 0]
    scores = in_file_order(result, "select_model_perplexity")
    assert len(scores) == 300 and scores == sorted(scores, reverse=True)


def test_high_influence_comes_first_and_each_stage_is_shuffled(again):
    scores = np.array(in_file_order(again(curriculum="influence_stages", **ONCE_EACH), "select_self_influence"))
    assert scores[:130].max() < scores[170:].min()
    assert abs(rank_correlation(scores[:130], np.arange(130))) < 0.3


def test_the_stages_are_halves_of_what_was_selected(again):
    select = {"scorers": ["self_influence"], "tiers": [[0.45, 1]], "oversize": 1, "tokens": "1M"}
    result = again(curriculum="influence_stages", **select)
    scores = np.array(in_file_order(result, "select_self_influence"))
    assert scores[: len(scores) * 2 // 5].max() < scores[len(scores) * 3 // 5 :].min()
    assert any("start the curriculum again" in warning for warning in result.summary["warnings"])


def test_the_advice_for_a_page_that_was_not_drawn_works_with_a_curriculum(again, folder):
    result = again(curriculum="easy_to_hard", oversize=1)
    url = next(row["url"] for row in rows_of(result) if row["reason"] == "not_drawn")
    advice = as_json("why", result.folder, url)["pages"][0]["keep_with"]
    options = [f"--recipe={result.folder / 'recipe.toml'}", *(f"--set={each}" for each in advice)]
    command("run", folder / "crawl.jsonl", "--out", result.folder, *options)
    assert as_json("why", result.folder, url)["pages"][0]["kept"]


def test_copies_stay_apart_in_a_curriculum(again):
    urls = in_file_order(again(curriculum="easy_to_hard", oversize=1), "url")
    assert len(set(urls)) < len(urls)
    assert all(one != following for one, following in itertools.pairwise(urls))


def test_a_given_checkpoint_filters_without_a_target_and_is_pinned(first, folder, tmp_path):
    model = shutil.copytree(checkpoints(first)[0], tmp_path / "model")
    select = {"scorers": ["model_perplexity"], "model.checkpoint": model, "tiers": [[0.9, 1]]}
    result = selected(folder, tmp_path / "run", target=None, **select)
    name = "select_model_perplexity"
    assert column(result, name) == pytest.approx(column(first, name), abs=1e-3)
    assert not column(result, "copies", "noise").any() and column(result, "copies", "farm").mean() > 0.9
    shutil.copyfile(checkpoints(first)[1] / "model.pt", model / "model.pt")
    with pytest.raises(DataError, match="the recipe pins sha256"):
        run(folder / "crawl.jsonl", tmp_path / "run", recipe=result.folder / "recipe.toml")


def test_a_checkpoint_must_fit_the_tokenizer(first, folder, tmp_path):
    overrides = {"select.scorers": ["model_perplexity"], "select.model.checkpoint": checkpoints(first)[0]}
    with pytest.raises(UsageError, match="the run's tokenizer has 50,257"):
        run(folder / "crawl.jsonl", tmp_path / "run", overrides=overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_heads": 3}, "a multiple of twice"),
        ({"context_length": 0}, "above 0"),
        ({"rope_theta": None}, "rope_theta cannot be None"),
        ({"num_layers": 1}, "no layer 1"),
    ],
)
def test_a_checkpoints_shape_is_checked_before_any_work(change, message, first, folder, tmp_path):
    path = shutil.copytree(checkpoints(first)[0], tmp_path / "model") / "model_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UsageError, match=message):
        selected(folder, tmp_path / "run", **{"model.checkpoint": path.parent, "self_influence.layers": [1]})
    assert not (tmp_path / "run").exists()


def test_a_given_checkpoints_self_influence_is_its_plain_gradient(first, folder, tmp_path):
    select = {"scorers": ["self_influence"], "model.checkpoint": checkpoints(first)[0]}
    result = selected(folder, tmp_path / "run", **select, **{"self_influence.page_tokens": 16})
    tokenizer, model = load_tokenizer(str(folder / "tokenizer.json")), load_model(checkpoints(first)[0], device="cpu")
    ids = [tokenizer.end_token, *tokenizer.encode(Texts.of(pages_about("sea", 1, seed=1)))[0][:16].tolist()]
    gradients = torch.autograd.grad(model.loss(torch.tensor([ids])), model.layers[-1].parameters())
    squared = sum(each.square().sum().item() for each in gradients)
    assert column(result, "select_self_influence", "sea0.") == pytest.approx([-np.log(16 * squared)], abs=1e-3)


def test_forgetting_exposes_noise_that_the_model_has_learnt(folder, tmp_path):
    rng, leads = random.Random(0), []
    noise = [" ".join(rng.choices(RARE[:100], k=120)) for _ in range(50)]
    pool = write_jsonl(tmp_path / "a.jsonl", [*numbered(pages_about("farm", 260), "farm"), *numbered(noise, "noise")])
    for forget in (0, 0.2):
        overrides = settings_in(folder, scorers=["self_influence"], **{"self_influence.forget": forget})
        result = run(pool, tmp_path / "run", recipe="tokenize-only", overrides=overrides)
        farm, found = (column(result, "select_self_influence", kind) for kind in ("farm", "noise"))
        leads.append(farm.mean() - found.mean())
    assert leads[1] > leads[0] + 1


def test_a_named_scorer_without_its_target_is_refused(folder, tmp_path):
    with pytest.raises(UsageError, match="reducible_loss, which needs a --target"):
        selected(folder, tmp_path / "run", target=None)


def test_a_forecast_counts_the_training_once(folder, tmp_path):
    for number in range(20):
        write_jsonl(tmp_path / f"{number}.jsonl", numbered(pages_about("farm", 15, seed=number), f"farm{number}"))
    wide = TINY | {"d_model": 512, "train_steps": 2}
    overrides = settings_in(folder, scorers=["model_perplexity"], **{"model.settings": wide})
    one, all_files = (
        forecast(tmp_path, files=files, recipe="tokenize-only", overrides=overrides).estimates[0] for files in (1, 20)
    )
    assert one.disk_bytes == pytest.approx(all_files.disk_bytes, rel=0.5)


def test_the_trainers_errors_reach_the_user(folder, tmp_path):
    with pytest.raises(DataError, match="^the device is cuda:99"):
        selected(folder, tmp_path / "run", **{"model.device": "cuda:99"})


def test_a_killed_training_goes_on_and_the_driver_never_imports_torch(folder, tmp_path):
    select = {"scorers": ["model_perplexity"], "model.settings": TINY | {"train_steps": 300}}
    (tmp_path / "recipe.toml").write_text(to_toml(load_recipe("tokenize-only", settings_in(folder, **select))))
    # A script without a main guard.
    (tmp_path / "script.py").write_text(
        "import sys, cs336_data\n"
        f"cs336_data.run({str(folder / 'crawl.jsonl')!r}, 'run', recipe='recipe.toml', workers=1)\n"
        "assert 'torch' not in sys.modules"
    )
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path) as driver:
        while not (saved := next(tmp_path.glob("run/work/train/*.state/*/resume.pt"), None)):
            assert driver.poll() is None
            time.sleep(0.01)
        driver.kill()
    time.sleep(0.5)  # The trainer's process notices.
    assert read_metrics(saved.parent)[-1].step < 300
    # Marked, to tell going on from starting again: no page holds this word, so training barely moves its weights.
    state = torch.load(saved)
    state["model"]["token_embeddings.weight"][WORDS.index("unknown")] = 1000
    torch.save(state, saved)
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    (weights,) = tmp_path.glob("run/work/train/*/model.pt")
    assert torch.load(weights)["token_embeddings.weight"][WORDS.index("unknown")].min() > 100


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ({"curriculum": "easy_to_hard", "scorers": ["match"]}, "needs model_perplexity in select.scorers"),
        ({"curriculum": "influence_stages"}, "needs select.oversize = 1"),
        ({"model.settings": {"train_stepz": 3}}, "no setting is named 'train_stepz'"),
        ({"self_influence.layers": [2]}, "the model has layers 0 to 1, and no layer 2"),
        ({"model.preset": "ngram", "model.settings": {}}, "self_influence needs gradients"),
        ({"model.preset": "window", "model.settings": {"num_heads": 2}}, "does not use the setting num_heads"),
        ({"model.preset": "window", "model.device": "cuda"}, "no GPU"),
        ({"model.checkpoint": "absent"}, "absent: not a checkpoint"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(select, message, folder, tmp_path):
    with pytest.raises(UsageError, match=message):
        selected(folder, tmp_path / "run", **select)
    assert not (tmp_path / "run").exists()


def test_without_torch_the_error_names_the_extra(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UsageError, match=r"cs336-data\[train\]"):
        selected(folder, tmp_path / "run")

"""From a target and a budget to copies in train.bin."""

import itertools
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from cs336_data.core.errors import UsageError
from cs336_data.job import run
from cs336_data.pipeline.recipe_files import load_recipe
from cs336_data.pipeline.write import sort_keys
from cs336_data.selection.copies import final_cap
from cs336_data.selection.settings import parse_tokens
from cs336_data.steps.select import step as select_stage
from tests.corpora import decoded, numbered, removed, rows_of, write_jsonl
from tests.topics import PLAIN, pages_about

ROOT = Path(__file__).parents[1]
SEA, FARM = numbered(pages_about("sea", 100, seed=1), "sea"), numbered(pages_about("farm", 300), "farm")


@pytest.fixture
def crawl(tmp_path):
    write_jsonl(tmp_path / "crawl" / "sea.jsonl", SEA)
    return write_jsonl(tmp_path / "crawl" / "farm.jsonl", FARM).parent


@pytest.fixture
def target(tmp_path):
    return write_jsonl(tmp_path / "target.jsonl", numbered(pages_about("sea", 100), "www.farm"))


def selected(crawl, *, target=(), tokens=None, **settings):
    overrides = {f"select.{key}": value for key, value in settings.items()} | {"output.order": "shuffled"}
    return run(crawl, crawl.parent / "run", **PLAIN, target=target, tokens=tokens, overrides=overrides)


def by_topic(result, column="copies"):
    rows = rows_of(result)
    return [np.array([row[column] for row in rows if topic in row["url"]]) for topic in ("sea", "farm")]


@pytest.mark.parametrize("scorer", ["match", "dsir", "perplexity", "cross_entropy", "classifier"])
def test_each_scorer_prefers_the_targets_topic(scorer, crawl, target):
    result = selected(crawl, target=target, scorers=[scorer])
    sea, farm = by_topic(result, f"select_{scorer}")
    assert (sea[:, None] > farm).mean() > 0.95
    sea, farm = by_topic(result)
    assert sea.mean() > 1.5 * farm.mean()
    scores = result.summary["selection"]["scores"]
    pool, chosen, wanted = (np.dot(scores[name], scores["edges"][1:]) for name in ("pool", "selected", "target"))
    assert pool < chosen < wanted


def test_scorers_with_equal_settings_are_not_confused(crawl, target):
    result = selected(crawl, target=target, scorers=["perplexity", "cross_entropy"])
    assert (by_topic(result, "select_perplexity")[0] < 0).all()
    assert by_topic(result, "select_cross_entropy")[0].mean() > 0


@pytest.mark.parametrize(("tokens", "max_views"), [(10_000, 4), (50_000, 4), (50_000, 1.5), (150_000, 4)])
def test_the_budget_is_met_under_the_cap(tokens, max_views, crawl, target):
    result = selected(crawl, target=target, tokens=tokens, max_views=max_views)
    pages, size = decoded(result.train_bin), result.summary["tokens"]
    told = result.summary["selection"]["copies"]
    assert size == told["written_tokens"]
    assert 0.7 < size / (2 * min(tokens, told["pool_tokens"])) < 1.35
    assert max(Counter(pages).values()) * tokens / size == pytest.approx(told["most_views"])
    assert told["most_views"] <= max_views
    assert all(first != second for first, second in itertools.pairwise(pages))
    assert Counter(pages) == {
        text: row["copies"] for (_, text), row in zip(FARM + SEA, rows_of(result), strict=True) if row["copies"]
    }


def test_a_pool_too_small_for_the_budget_is_kept_whole(crawl, target):
    result = selected(crawl, target=target, tokens="13.1B")
    assert {row["copies"] for row in rows_of(result)} == {1}
    assert any("too small for 13,100,000,000 tokens" in warning for warning in result.summary["warnings"])


def test_a_budget_without_a_target_only_thins(crawl):
    assert selected(crawl, tokens=10_000, oversize=1).summary["tokens"] == pytest.approx(10_000, rel=0.25)
    assert {row["copies"] for row in rows_of(selected(crawl, tokens=100_000))} == {1}


def test_copies_are_never_side_by_side():
    rng = random.Random(0)
    for _ in range(500):
        copies = np.array([rng.choice([0, 1, 1, 2, 3, 9]) for _ in range(rng.randint(1, 5))])
        pages = np.bincount(copies)
        copies = np.minimum(copies, final_cap(pages, pages, 0, 4))
        positions = np.array([rng.getrandbits(64) for _ in copies], np.uint64)
        order = np.repeat(np.arange(len(copies)), copies)[np.argsort(sort_keys(positions, copies), kind="stable")]
        assert np.diff(order).all()


def test_a_lone_heavy_page_is_cut_to_its_nearest_rival(tmp_path):
    for name, pages in (("a", SEA[:1]), ("b", FARM[:1]), ("c", FARM[1:2])):
        write_jsonl(tmp_path / "crawl" / f"{name}.jsonl", pages)
    result = selected(tmp_path / "crawl", input_weights={"a.jsonl": 9, "b.*": 2})
    assert [row["copies"] for row in rows_of(result)] == [2, 2, 1]


def test_tiers_give_copies_by_share_of_tokens(crawl, target):
    tied = selected(crawl, target=target, tiers=[[0.1, 3], [0.4, 1]], match={"strength": 0.0}).summary
    assert tied["tokens"] / tied["selection"]["copies"]["pool_tokens"] == pytest.approx(0.7, abs=0.07)
    result = selected(crawl, target=target, tiers=[[0.1, 3], [0.4, 1]], scorers=["dsir"])
    table = result.summary["selection"]["copies"]
    shares = {row["copies"]: row["tokens"] / table["pool_tokens"] for row in table["table"]}
    assert [shares[copies] for copies in (0, 1, 3)] == pytest.approx([0.5, 0.4, 0.1], abs=0.02)
    assert result.summary["steps"][-1]["reasons"].keys() == {"tiers"}


def test_gumbel_noise_draws_in_proportion_to_weight(crawl, target):
    plain = selected(crawl, target=target, tiers=[[0.25, 1]])
    assert by_topic(plain)[0].mean() > 0.9
    noisy = selected(crawl, target=target, tiers=[[0.25, 1]], gumbel=True, match={"strength": 0.0})
    assert [each.mean() for each in by_topic(noisy)] == pytest.approx([0.25, 0.25], abs=0.12)


def test_inputs_and_hosts_can_be_weighted(crawl, target, tmp_path):
    assert [set(each) for each in by_topic(selected(crawl, input_weights={str(crawl / "sea.jsonl"): 3}))] == [{3}, {1}]
    assert removed(selected(crawl, input_weights={"farm*": 0})) == {"select": 300}
    with pytest.raises(UsageError, match="names none of the inputs"):
        selected(crawl, input_weights={"forest.jsonl": 2})
    (tmp_path / "hosts.txt").write_text("# more\nWWW.sea3.example\n")
    sea, farm = by_topic(selected(crawl, target=target, scorers=[], host_weight=2, host_files=[tmp_path / "hosts.txt"]))
    assert (np.flatnonzero(sea == 2).tolist(), farm.tolist()) == ([3], [2] * 100 + [1] * 200)


def test_a_sites_pages_can_stay_together(tmp_path):
    pages = [(f"https://site{number % 5}.example/{number}", text) for number, (_, text) in enumerate(FARM[:50])]
    result = selected(write_jsonl(tmp_path / "crawl.jsonl", pages), sites_together=True)
    domains = [row["domain"] for row in sorted(rows_of(result), key=lambda row: row["offsets"])]
    assert len(list(itertools.groupby(domains))) == 5


def test_the_result_does_not_depend_on_files_or_workers(crawl, target, tmp_path, monkeypatch):
    overrides = {"select.sample_tokens": 20_000, "select.scorers": ["match", "cross_entropy", "dsir"]}
    options = {"recipe": "tokenize-only", "target": target, "overrides": overrides | {"output.order": "shuffled"}}
    first = run(crawl, tmp_path / "first", workers=1, **options)
    pages = random.Random(0).sample(SEA + FARM, 400)
    files = [write_jsonl(tmp_path / f"{part}.jsonl", pages[part::7]) for part in range(7)]
    monkeypatch.setattr(select_stage, "LEAST_TOKENS", 1000)
    second = run(files, tmp_path / "second", workers=2, **options)
    assert first.train_bin.read_bytes() == second.train_bin.read_bytes()
    assert first.summary["selection"] == second.summary["selection"]


def test_no_fit_sees_the_held_out_fifth(crawl, target, tmp_path):
    from cs336_data.selection.target import held_out
    from cs336_data.text import Texts

    documents = pages_about("sea", 100)
    seen = list(itertools.compress(documents, ~held_out(Texts.of(documents))))
    assert 65 < len(seen) < 95
    whole = selected(crawl, target=target).train_bin.read_bytes()
    assert selected(crawl, target=write_jsonl(tmp_path / "seen.jsonl", numbered(seen))).train_bin.read_bytes() == whole

    only = write_jsonl(tmp_path / "held.jsonl", numbered(sorted(set(documents) - set(seen))))
    result = selected(crawl, target=only)
    assert {row["copies"] for row in rows_of(result)} == {1}
    assert any("too small to fit on" in warning for warning in result.summary["warnings"])


def test_a_change_of_selection_redoes_little(crawl, target):
    def redone(**settings):
        stages = selected(crawl, target=target, **settings).summary["stages"]
        return {stage["name"] for stage in stages if stage["reused"] < stage["tasks"]} - {"write", "record"}

    selected(crawl)
    assert redone() == {"target", "decontaminate", "tokenize", "fit", "score", "select"}
    assert redone(match={"strength": 2.0}) == {"select"}
    assert redone(tokens="20k") == {"fit", "score", "select"}
    redone(scorers=["perplexity"])
    assert redone(scorers=["perplexity"], tokens="20k") == {"select"}


def test_a_short_pages_score_is_drawn_to_the_mean(crawl, target):
    plain, drawn = (
        rows_of(selected(crawl, target=target, scorers=["perplexity"], perplexity={"prior_tokens": tokens}))
        for tokens in (0, 100)
    )
    expected = [row["select_score"] * row["tokens"] / (row["tokens"] + 100) for row in plain]
    assert [row["select_score"] for row in drawn] == pytest.approx(expected)


def test_the_2026_recipe_has_its_trainers_budget():
    from cs336_basics.config import EDITIONS, preset, tokens_trained

    select = load_recipe("leaderboard-2026").select
    assert select.budget == tokens_trained(preset("frozen-2026")) * EDITIONS["frozen-2026"]
    assert select.exclude_paloma and select.target == ("paloma",)


def test_a_filter_that_fights_the_target_is_named(crawl, target):
    lengths = sorted(len(text.split()) for text in pages_about("sea", 100))
    overrides = {"gopher.enabled": True, "gopher.min_words": lengths[30], "gopher.min_stop_words": 0}
    summary = run(crawl, crawl.parent / "run", **PLAIN, target=target, overrides=overrides).summary
    share = lengths.index(lengths[30]) / 100
    assert {"step": "gopher", "share": share, "settings": {"min_words": share}} in summary["selection"][
        "target_filters"
    ]
    assert summary["selection"]["target"]["kept_by_filters"] == pytest.approx(1 - share)
    assert any("gopher filter is fighting the target" in warning for warning in summary["warnings"])


def test_token_counts():
    written = ["13.1B", "500m", "6e6", "1,000,000", "2_000", "1.5 K"]
    assert list(map(parse_tokens, written)) == [13_100_000_000, 500_000_000, 6_000_000, 1_000_000, 2000, 1500]
    assert load_recipe(overrides={"select.tokens": 6e6}).select.budget == 6_000_000
    for wrong in ("lots", "-5", "0", "13,1B", "nan", "1e99", True):
        with pytest.raises(UsageError, match="select.tokens"):
            load_recipe(overrides={"select.tokens": wrong})


def test_leaderboard_says_how_to_get_its_target(crawl, tmp_path, monkeypatch):
    monkeypatch.setenv("CS336_DATA_HOME", str(tmp_path / "home"))
    with pytest.raises(UsageError, match="cs336-data assets paloma.*--target"):
        load_recipe("leaderboard").select.pinned_for(50257)
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "tokenized_paloma_c4_100_domains_validation.bin").write_bytes(b"ab")
    assert "validation.bin@sha256:" in load_recipe("leaderboard").select.pinned_for(50257).target[0]


@pytest.mark.parametrize("recipe", ["leaderboard", ROOT / "examples/dsir.toml", ROOT / "examples/second-place.toml"])
def test_recipes_run_from_the_command_without_torch(recipe, crawl, target):
    code = "import sys, atexit, cs336_data.cli as c; atexit.register(lambda: print('torch' in sys.modules)); c.main()"
    arguments = ["run", crawl, "--out", crawl.parent / "run", "--recipe", recipe, "--target", target, "--tokens", "50k"]
    done = subprocess.run([sys.executable, "-c", code, *arguments, "--workers", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Decontamination removed 0 pages" in done.stdout
    assert done.stdout.endswith("False\n")


def test_borderline_pages_are_weighted_down(tmp_path):
    rude = "\n".join(["You stupid idiot, shut up, you pathetic moron, nobody wants your stupid crap here."] * 9)
    kind = "The council met on Tuesday to discuss the budget for the library, and agreed to repair its roof in May."
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered([rude, kind]))
    overrides = {"harm.enabled": True, "harm.max_run": 1, "harm.max_share": 1, "select.harm_weight": 0.25}
    assert [row["select_weight"] for row in rows_of(run(crawl, tmp_path / "run", **PLAIN, overrides=overrides))] == [
        0.25,
        1,
    ]


def test_likely_spam_is_weighted_down(tmp_path):
    spam = (
        "Casino Bonus Slots Online Best Free Spins No Deposit. Casino slot machine game are play the bonus of gambling "
        "site win. Viagra online cheap buy casino poker deposit slots payday loans essay writing service."
    )
    kind = "The council met on Tuesday to discuss the budget for the library, and agreed to repair its roof in May."
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered([spam, kind]))
    overrides = {"spam.enabled": True, "spam.max_score": 1, "select.spam_weight": 0.25}
    rows = rows_of(run(crawl, tmp_path / "run", **PLAIN, overrides=overrides))
    assert [row["select_weight"] for row in rows] == [0.25, 1]

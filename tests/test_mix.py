"""Finished runs and other inputs, mixed in given shares."""

import random

import numpy as np
import pytest

from cs336_data.cli.selection import print_selection
from cs336_data.core.errors import UsageError
from cs336_data.job import run
from cs336_data.selection.shares import Growth
from tests.corpora import decoded, numbered, write_jsonl
from tests.topics import PLAIN, pages_about

SHARES = {"web": 0.2, "code": 0.1, "books": 0.7}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Every page starts with its run's name. The books are few and long, and the web comes in two files."""
    folder = tmp_path_factory.mktemp("mix")
    books = ["\n".join(pages_about("sea", random.Random(n).randint(10, 60), seed=n)) for n in range(4)]
    parts = {"web": [pages_about("farm", 150), pages_about("sea", 150)], "code": [pages_about("farm", 20, seed=1)]}
    for name, files in (parts | {"books": [books]}).items():
        for number, texts in enumerate(files):
            write_jsonl(folder / "in" / name / f"{number}.jsonl", numbered([f"{name} {text}" for text in texts], name))
        run(folder / "in" / name, folder / name, **PLAIN)
    write_jsonl(folder / "target.jsonl", numbered(pages_about("sea", 60, seed=99)))
    return folder


def mix(runs, out, shares, **options):
    overrides = {"select.input_shares": shares, "select.max_views": 6}
    return run([runs / name for name in SHARES], out, recipe="mix", workers=1, overrides=overrides, **options)


def written_shares(result):
    pages = np.split(ids := np.fromfile(result.train_bin, np.uint16), np.flatnonzero(ids == 50256)[:-1] + 1)
    names = [text.split()[0] for text in decoded(result.train_bin)]
    return {name: sum(len(p) for p, n in zip(pages, names, strict=True) if n == name) / len(ids) for name in SHARES}


@pytest.mark.parametrize(("tokens", "aimed"), [(None, False), ("20k", False), (None, True), ("90k", True)])
def test_each_run_gets_its_share(runs, tmp_path, tokens, aimed, capsys):
    result = mix(runs, tmp_path, SHARES, tokens=tokens, target=[runs / "target.jsonl"] * aimed)
    written, rows = written_shares(result), result.summary["selection"]["shares"]
    assert written == pytest.approx(SHARES, abs=0.01)
    assert {row["input"]: row["share"] for row in rows} == pytest.approx(written)
    assert max(row["views"] for row in rows) <= 6 and not result.summary["warnings"]
    print_selection(result.summary)
    assert f"{rows[1]['views']:.2f}" in capsys.readouterr().out


def test_inputs_without_a_key_get_the_rest_and_a_share_may_be_nothing(runs, tmp_path):
    result = mix(runs, tmp_path, {str(runs / "code"): 0.1, "books/": 0})
    assert written_shares(result) == pytest.approx({"web": 0.9, "code": 0.1, "books": 0}, abs=0.01)
    assert result.summary["steps"][-1]["reasons"]["zero_weight"] == 4


def test_a_share_that_cannot_be_filled_is_refused_with_a_budget_that_fits(runs, tmp_path):
    shares = {"web": 0.3, "code": 0.7, "books": 0}
    with pytest.raises(UsageError, match=r"code has .* over select\.max_views=6") as refusal:
        mix(runs, tmp_path, shares)
    tokens = str(refusal.value).split("select.tokens=")[1].split()[0]
    assert written_shares(mix(runs, tmp_path, shares, tokens=tokens)) == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize(
    ("shares", "tokens", "message"),
    [
        ({"web": 0.7, "code": 0.7}, None, "more than 1"),
        ({"web": 0.5, "code": 0.5}, None, "no share for .*books"),
        ({"web": 0.1, "code": 0.1, "books": 0.1}, None, "add up to 0.3"),
        ({"web": 0.1, "*.parquet": 0.1}, None, "both name"),
        ({"papers": 0.1}, None, "names none"),
        ({"books": 0.05}, "300", "books has pages too long"),
    ],
)
def test_shares_that_make_no_sense_are_refused(runs, tmp_path, shares, tokens, message):
    with pytest.raises(UsageError, match=message):
        mix(runs, tmp_path, shares, tokens=tokens)


def test_a_growth_foretells_the_tokens_at_any_scale():
    rng = np.random.default_rng(0)
    weights, rounding, lengths = rng.lognormal(0, 3, 500), rng.random(500), rng.integers(1, 999, 500)
    halves = [Growth.of(weights[half], rounding[half], lengths[half], 5) for half in (slice(200), slice(200, None))]
    for scale, tokens in zip(*Growth.joined(halves).nearest(np.linspace(0, 6 * lengths.sum(), 50)), strict=True):
        assert np.minimum(np.floor(weights * scale + rounding), 5) @ lengths == tokens

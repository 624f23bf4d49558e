import math
import re
from pathlib import Path

import pytest

from cs336_data import DataError, Recipe, UsageError, load_recipe, run
from cs336_data.core.assets import model_path
from cs336_data.demo import article
from cs336_data.pipeline.recipe_files import built_in_recipes, parse_override, to_toml
from tests.corpora import decoded, fates, numbered, rows_of, write_jsonl
from tests.network import exit_status

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.toml"))
KEPT = (
    "The ferry leaves the north pier at noon, and the crossing takes about an hour when the sea is calm. "
    "Most passengers stay on deck to watch for seals near the outer rocks. In winter there are two sailings a week, "
    "so islanders plan their shopping with some care and often carry parcels for their neighbours."
)


def is_secure(text, url):
    return url.startswith("https://site1.")


@pytest.mark.parametrize("name", [*built_in_recipes(), *EXAMPLES], ids=lambda name: Path(name).stem)
def test_a_written_recipe_loads_as_itself(tmp_path, name):
    overrides = {"custom.mine.function": "a.py:b", "language.keep.fr": 0.4, "url.block": ['a"b\\\n', "é"]}
    recipe = load_recipe(name, overrides | {"url.enabled": True, "language.enabled": True})
    (tmp_path / "r.toml").write_text(to_toml(recipe))
    assert load_recipe(tmp_path / "r.toml") == recipe
    assert recipe.custom["mine"].max == math.inf


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("tokenize-only", ""),
        ("mix", ""),
        ("curated", "near_dedup"),
        ("code", "source_code credentials near_dedup"),
        ("fineweb.toml", "url language repetition gopher c4 line_shape pii near_dedup"),
        ("dclm.toml", "url language gopher repetition near_dedup line_dedup keep_best"),
    ],
)
def test_a_recipe_runs_only_its_own_steps(name, steps):
    """A new step that is on by default must be turned off in tokenize-only, which these extend."""
    recipe = load_recipe(EXAMPLES[0].with_name(name) if name.endswith(".toml") else name)
    assert [step.name for step in recipe.built_in_steps() if step.active] == steps.split()


@pytest.mark.parametrize("order", [["gopher", "gofer"], ["gopher", "gopher"], ["select", "gopher"]])
def test_an_order_names_each_step_once(order):
    with pytest.raises(UsageError, match="order may name"):
        load_recipe("default", {"order": order})


def test_extending_merges_sections_and_replaces_values(tmp_path):
    (tmp_path / "base.toml").write_text("language.keep = {en = 0.5}\n[gopher]\nmin_words = 7\nmax_words = 70")
    (tmp_path / "r.toml").write_text('extends = "base.toml"\nlanguage.keep = {fr = 0.4}\ngopher.max_words = 9')
    recipe = load_recipe(tmp_path / "r.toml")
    assert (recipe.gopher.min_words, recipe.gopher.max_words, recipe.language.keep) == (7, 9, {"fr": 0.4})
    assert recipe.page_steps()["language_header"].keep == ["fr"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows(tmp_path, encoding):
    (tmp_path / "r.toml").write_bytes("# café\r\n\r\n[gopher]\r\n  min_words = 7 \r\n".encode(encoding))
    assert load_recipe(tmp_path / "r.toml") == Recipe(gopher={"min_words": 7})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gopher.min_word = 3", "unknown setting gopher.min_word; did you mean gopher.min_words?"),
        ("[Gopher]\nMin_Words = 3", "did you mean gopher.min_words?"),
        ("min_words = 3", "did you mean gopher.min_words?"),
        ("gopher.min_words = 'many'", "gopher.min_words: Input should be a valid integer"),
        ("gopher.min_words = 200000", "min_words is above max_words"),
        ("near_dedup.threshold = 80", "near_dedup.threshold: Input should be less than or equal to 1"),
        ("near_dedup.threshold = nan", "near_dedup.threshold"),
        ("near_dedup.bands = 13", "112 hashes cannot be divided evenly into 13 bands"),
        ("custom.c4.function = 'a.py:b'", "has the name of a built-in step"),
        ("gopher = ", "not valid TOML"),
        ("extends = 'r.toml'", "extends itself"),
    ],
)
def test_a_wrong_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(UsageError, match=f"r.toml.*{re.escape(message)}"):
        load_recipe(tmp_path / "r.toml")


def test_overrides_are_toml_or_text():
    assignments = ["c4.enabled=false", "url.block=a.example", "line_dedup.keep = none", "language.keep.en=0.5"]
    recipe = load_recipe("default", dict(map(parse_override, assignments)))
    assert (recipe.c4.enabled, list(recipe.url.block), recipe.line_dedup.keep) == (False, ["a.example"], "none")
    assert recipe.language.keep == {"en": 0.5}


@pytest.mark.parametrize(
    "option", [["--set", "nonsense"], ["--set", "c4.enable=1"], ["--recipe", "missing"], ["--set", "seed.x=1"]]
)
def test_bad_usage_exits_with_2_before_any_work(tmp_path, option):
    assert exit_status("run", write_jsonl(tmp_path / "a.jsonl", numbered("a")), "--out", tmp_path / "out", *option) == 2
    assert not (tmp_path / "out").exists()


def test_a_filter_of_the_users_own(tmp_path):
    path, code = write_jsonl(tmp_path / "a.jsonl", numbered(["a", "bb", "cccc"])), tmp_path / "mine.py"
    overrides = {"custom.size.function": f"{code}:size", "custom.size.max": 2}
    code.write_text("def size(text):\n    return 1 * len(text)\n")
    result = run(path, tmp_path / "out", recipe="tokenize-only", overrides=overrides)
    assert [(row["size_value"], row["step"], row["reason"]) for row in rows_of(result)] == [
        (1, None, None),
        (2, None, None),
        (4, "size", "max"),
    ]

    pinned = load_recipe(result.folder / "recipe.toml")
    code.write_text("def size(text):\n    return 2 * len(text)\n")
    assert decoded(run(path, tmp_path / "out", recipe="tokenize-only", overrides=overrides).train_bin) == ["a"]
    with pytest.raises(DataError, match="the recipe pins"):
        run(path, tmp_path / "out", recipe=pinned)

    code.write_text("def size(text):\n    return 1 / (len(text) - 2)\n")
    with pytest.raises(DataError, match="mine.py:size failed on https://site1.example/: ZeroDivisionError"):
        run(path, tmp_path / "out", recipe="tokenize-only", overrides=overrides)


def test_a_function_can_be_the_filter(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", numbered("ab"))
    result = run(path, tmp_path / "out", recipe="tokenize-only", overrides={"custom.secure.function": is_secure})
    assert list(fates(result).values()) == [("secure", "function"), (None, None)]


def test_a_users_filter_never_sees_an_emptied_page_and_must_be_able_to_cut(tmp_path):
    path, code = write_jsonl(tmp_path / "a.jsonl", numbered([article(0), "Home\nMenu"])), tmp_path / "mine.py"
    code.write_text("def inverse(text):\n    return 1 / len(text)\ndef unknown(text):\n    return float('nan')\n")
    overrides = {"custom.mine.function": f"{code}:inverse", "custom.mine.max": 1}
    assert decoded(run(path, tmp_path / "out", overrides=overrides).train_bin) == [article(0)]
    with pytest.raises(DataError, match="set min or max"):
        run(path, tmp_path / "out", overrides={"custom.mine.function": f"{code}:inverse"})
    with pytest.raises(DataError, match="NaN"):
        run(path, tmp_path / "out", overrides=overrides | {"custom.mine.function": f"{code}:unknown"})


def test_exclusions_add_to_the_recipes_and_match_without_citation_marks(tmp_path):
    cited = re.sub(r"((?:\S+ ){5}\S+)", r"\1[7]", article(1))
    path = write_jsonl(tmp_path / "a.jsonl", numbered([article(0), cited, KEPT]))
    one, other = (write_jsonl(tmp_path / f"{n}.jsonl", numbered([text])) for n, text in enumerate([article(0), cited]))
    result = run(path, tmp_path / "out", overrides={"select.exclude": one}, exclude=other)
    assert [step for step, _ in fates(result).values()] == ["decontaminate", "decontaminate", None]


def test_the_dclm_example_keeps_the_best_tenth_of_the_distinct_pages(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", numbered([*map(article, range(20)), *[article(0)] * 10]))
    overrides = {"custom.dclm.model": model_path("quality"), "custom.dclm.label": "wiki"}
    rows = rows_of(
        run(path, tmp_path / "out", recipe=EXAMPLES[0].with_name("dclm.toml"), overrides=overrides, workers=1)
    )
    kept, cut = ([row["dclm_value"] for row in rows if row["step"] == step] for step in (None, "keep_best"))
    assert len(kept) == 2 and len(cut) > 14 and min(kept) >= max(cut)


def test_a_setting_for_a_step_that_is_off_is_never_ignored_in_silence(tmp_path, caplog):
    (path := tmp_path / "r.toml").write_text("c4.min_sentences = 3")
    for recipe, overrides in [
        (path, {}),
        ("default", {"c4.line_words": 2}),
        ("tokenize-only", {"language.keep.fr": 0.5}),
        (Recipe(line_shape={"max_short": 0.5}), {}),
    ]:
        with pytest.raises(UsageError, match=r"has no effect, because the (\w+) step is off. Set \1.enabled=true"):
            load_recipe(recipe, overrides)
    assert load_recipe(path, {"c4.enabled": True}).c4.active
    assert not load_recipe(load_recipe("leaderboard", {"c4.enabled": False})).c4.active

    path.write_text(to_toml(Recipe()))
    assert load_recipe(path) == Recipe() and not caplog.text
    path.write_text(to_toml(Recipe()).replace("line_words = 5", "line_words = 2"))
    assert not load_recipe(path).c4.active and "c4.line_words has no effect" in caplog.text

"""Steps that users bring: classes, functions, metadata fields and models."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cs336_data import DataError, PageFilter, UsageError, demo, load_recipe, run
from cs336_data.classifier import load_classifier
from cs336_data.core.assets import BUNDLED
from cs336_data.demo import article
from cs336_data.engine.pool import InProcess
from cs336_data.text import Texts
from tests import own_steps
from tests.corpora import decoded, fates, numbered, removed, rows_of, write_jsonl

OFF = {name: {"enabled": False} for name in load_recipe().page_steps()}


@pytest.fixture
def bare(tmp_path):
    """Runs some texts through nothing but a step made from some code."""

    def go(texts, code="", *, recipe="tokenize-only", **settings):
        overrides = {key.replace("__", "."): value for key, value in settings.items() if "__" in key}
        overrides |= {f"custom.mine.{key}": value for key, value in settings.items() if "__" not in key}
        if code:
            (tmp_path / "mine.py").write_text(code)
            overrides[f"custom.mine.{'step' if 'class f' in code else 'function'}"] = f"{tmp_path}/mine.py:f"
        rows = [each if isinstance(each, dict) else {"text": each} for each in texts]
        path = tmp_path / "a.jsonl"
        if not path.exists() or path.read_text() != "\n".join(map(json.dumps, rows)):
            path.write_text("\n".join(map(json.dumps, rows)))
        return run(path, tmp_path / "out", recipe=recipe, overrides=overrides, executor=InProcess())

    return go


def reasons(result):
    return [row["reason"] for row in rows_of(result)]


def test_a_rewriting_step_and_a_corpus_step_need_only_their_own_files(tmp_path):
    result = run(own_steps.write_inputs(tmp_path), tmp_path / "out", overrides=own_steps.OVERRIDES, workers=2)
    own_steps.check(result)
    again = run(own_steps.write_inputs(tmp_path), tmp_path / "again", recipe=result.folder / "recipe.toml")
    assert again.train_bin.read_bytes() == result.train_bin.read_bytes()


def test_a_function_takes_a_batch_and_metadata_and_returns_scores_and_text(bare):
    code = """def f(texts, metadata):
    return {"text": [t.upper() for t in texts], "size": [len(t) for t in texts], "tag": [m["tag"] for m in metadata]}"""
    result = bare([{"text": text, "tag": text[0]} for text in ("a", "bb", "cccc")], code, min_size=2)
    assert decoded(result.train_bin) == ["BB", "CCCC"]
    assert [(row["mine_size"], row["mine_tag"], row["reason"]) for row in rows_of(result)] == [
        (1, "a", "min_size"),
        (2, "b", None),
        (4, "c", None),
    ]


def test_false_removes_a_page_whatever_the_bounds_and_true_with_a_bound_is_refused(bare):
    assert reasons(bare("abc", "def f(text): return text != 'b' and ord(text)", max=98)) == [None, "function", "max"]
    with pytest.raises(DataError, match="returned True, but min or max is set"):
        bare("abc", "def f(text): return text != 'b'", max=98)


@pytest.mark.parametrize(
    ("code", "settings", "message"),
    [
        ("def f(texts): return [True]", {}, "1 results for 2 texts"),
        ("def f(text): return {'a': 1}", {"min_b": 0}, "a bound is set on b"),
        ("def f(text): pass", {}, "it returned None"),
        ("def f(text): return True", {"mn": 0}, "unknown setting mn"),
        ("def f(text): return True", {"after": "gofer"}, "no step gofer"),
        ("def f(text): return True", {"after": "near_dedup"}, "cannot follow near_dedup"),
        ("class f: pass", {}, "not a subclass"),
        ("import cs336_data\nclass f(cs336_data.PageStep): pass", {"colour": 1}, "colour: Extra inputs"),
    ],
)
def test_a_mistake_in_a_step_is_explained(bare, code, settings, message):
    with pytest.raises(DataError, match=message):
        bare("ab", code, **settings)


def test_a_function_may_rely_on_the_steps_before_it(bare):
    texts = [article(0), "This page is far too short. It has only three sentences in it. That is all that it has."]
    result = bare(texts, "def f(text): return len(text.split()[49])", recipe="default", min=0)
    assert decoded(result.train_bin) == [article(0)]
    assert sorted(row["mine_value"] is None for row in rows_of(result, "sample")) == [False, True]


def test_after_places_a_step_and_the_rest_see_its_text(bare):
    result = bare([article(0)[::-1]], "def f(text): return text[::-1]", recipe="default", after="input")
    assert decoded(result.train_bin) == [article(0)]


def test_an_edit_of_a_module_that_a_step_imports_counts(bare, tmp_path):
    code = "import limits\ndef f(text): return len(text) > limits.LEAST"
    for least, kept in ((1, ["bb", "ccc"]), (2, ["ccc"])):
        (tmp_path / "limits.py").write_text(f"LEAST = {least}")
        assert decoded(bare(["a", "bb", "ccc"], code).train_bin) == kept


def test_a_corpus_step_can_rewrite_and_give_copies(bare):
    code = """from cs336_data import CorpusStep, Outcome, Texts
class f(CorpusStep):
    def run(self, corpus):
        return corpus.apply(change)
def change(shard):
    texts = Texts.of(text.replace("x", "") for text in shard.texts().strings())
    return Outcome(columns={"copies": [row["times"] for row in shard.metadata()]}, texts=texts)"""
    result = bare([{"text": text, "times": n} for text, n in (("ax", 2), ("x", 1), ("b", 0), ("c", 1))], code)
    assert decoded(result.train_bin) == ["a", "c", "a"]
    assert reasons(result) == [None, "empty", "no_copies", None]


def test_a_metadata_field_needs_no_code(bare):
    rows = [{"text": "a", "meta": {"score": score}} for score in (2.9, 3, "4.5", None, "high")] + [{"text": "a"}]
    assert reasons(bare(rows, field="meta.score", min=3)) == ["min", None, None, *["drop_missing"] * 3]


def test_a_fasttext_file_needs_no_code(bare):
    texts, model = [article(0), "Le bac quitte le quai nord à midi, et la traversée dure une heure."], "language.ftz"
    result = bare(texts, model=BUNDLED / model, label="__label__fr", min=0.5)
    expected = load_classifier(BUNDLED / model).probability(Texts.of(texts), "fr").tolist()
    assert [row["mine_value"] for row in rows_of(result)] == expected and reasons(result) == ["min", None]


@pytest.mark.slow
def test_a_hugging_face_classifier_filters_the_demo_from_a_recipe_alone(tmp_path):
    (tmp_path / "r.toml").write_text(
        '[custom.mood]\nmodel = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"\n'
        'label = "POSITIVE"\nmin = 0.5\n'
    )
    moods = ["I loved every wonderful minute of it.", "It was a dull, miserable waste of time."]
    pages = [(page.url, page.text) for page in list(demo.crawl.pages())[:12]]
    path = write_jsonl(tmp_path / "a.jsonl", numbered(moods) + pages)
    result = run(path, tmp_path / "out", recipe=load_recipe(tmp_path / "r.toml", OFF))
    good, bad, *others = rows_of(result)
    assert good["mood_value"] > 0.99 > 0.01 > bad["mood_value"] and (good["step"], bad["step"]) == (None, "mood")
    assert all((row["mood_value"] < 0.5) == (row["step"] == "mood") for row in others)
    assert "@sha256:" in result.summary["models"]["mood.model"]
    with pytest.raises(UsageError, match="set label to one of NEGATIVE, POSITIVE"):
        run(path, tmp_path / "out", recipe=tmp_path / "r.toml", overrides={"custom.mood.label": "good"})


@pytest.mark.parametrize("lowest", [False, True])
def test_the_best_tenth_is_exact_across_files_and_ties(tmp_path, lowest):
    rng = random.Random(0)
    scores = [rng.choice([rng.uniform(-1, 1), 0.8, -0.8, 0.0]) for _ in range(300)]
    for part in range(3):
        rows = [{"text": f"page {at}", "score": scores[at]} for at in range(part, 300, 3)]
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"{part}.parquet")
    overrides = {"custom.edu.field": "score", "keep_best.score": "edu_value", "keep_best.lowest": lowest}
    result = run(tmp_path / "*.parquet", tmp_path / "out", recipe="tokenize-only", overrides=overrides)
    kept = [row["edu_value"] for row in rows_of(result) if row["step"] is None]
    assert sorted(kept, reverse=not lowest) == sorted(scores, reverse=not lowest)[:30]


def test_keep_best_names_the_scores_that_there_are(bare):
    with pytest.raises(UsageError, match="no earlier step records edu.*mine_size"):
        bare("ab", "def f(text): return {'size': len(text)}", keep_best__score="edu")
    with pytest.raises(UsageError, match="no earlier step records tokens"):
        bare("ab", "def f(text): return True", keep_best__score="tokens")


def test_a_flag_or_label_may_be_missing_from_a_whole_input(tmp_path):
    (code := tmp_path / "f.py").write_text(
        "def f(text): return {'a': {'flag': True, 'topic': 'x', 'long': False}, 'b': {'topic': None, 'long': False}}"
        ".get(text, False)"
    )
    paths = [write_jsonl(tmp_path / f"{texts}.jsonl", numbered(texts)) for texts in ("a", "ac", "b", "c")]
    overrides = {"custom.f.function": f"{code}:f", "custom.f.drop_long": True}
    ledger = rows_of(run(paths, tmp_path / "out", recipe="tokenize-only", overrides=overrides, workers=1))
    assert [(row["f_flag"], row["f_topic"]) for row in ledger] == [(True, "x")] * 2 + [(None, None)] * 3


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    pages = [(page.url, page.text) for page in demo.crawl.pages()] + [("https://blank.example/", " ")]
    path = write_jsonl((folder := tmp_path_factory.mktemp("crawl")) / "a.jsonl", pages)
    return pages, path, run(path, folder / "out", workers=1)


def test_annotating_records_the_verdicts_of_a_real_run_and_removes_nothing(crawl, tmp_path):
    pages, path, real = crawl
    result = run(path, tmp_path, overrides={"annotate": True}, workers=1)
    assert sorted(decoded(result.train_bin)) == sorted(text for _, text in pages[:-1])
    assert removed(result) == {"input": 1} and result.summary["verdicts"] == real.summary["steps"]
    for row, wanted in zip(rows_of(result), rows_of(real), strict=True):
        assert all(row[f"verdict_{name}"] == wanted[name] for name in ("step", "reason", "duplicate_of"))
        assert row["gopher_words"] is not None
    assert max(len(row["verdicts"]) for row in rows_of(result)) > 2


def test_the_call_in_memory_agrees_with_a_run(crawl):
    import datasets

    pages, _, real = crawl
    table, page_filter = pa.Table.from_pylist([{"url": url, "text": text} for url, text in pages]), PageFilter()
    result = page_filter(table)
    final = {row["id"]: row["text"] for row in rows_of(real, "documents")}
    for got, row in zip(result.to_pylist(), rows_of(real), strict=True):
        assert got["step"] == (row["step"] if row["step"] in ("input", *page_filter.steps) else None)
        assert got["gopher_words"] == row["gopher_words"] and got["kept"] == (got["text"] is not None)
        assert row["lines_removed"] != 0 or got["text"] == final[row["id"]]
    assert page_filter(text for _, text in pages).equals(page_filter(table.select(["text"])))
    assert page_filter(datasets.Dataset(table)).to_list() == result.to_pylist()
    assert page_filter([]).num_rows == 0


def test_the_call_takes_a_function_that_has_no_file_and_a_run_refuses_it(tmp_path):
    overrides = {"custom.long.function": lambda text, metadata: len(text) > metadata["least"]}
    table = pa.table({"text": ["a", "bbb", None], "least": [2, 2, 2]})
    assert PageFilter("tokenize-only", overrides)(table)["step"].to_pylist() == ["long", None, "input"]
    with pytest.raises(UsageError, match="top level of a .py file"):
        run(write_jsonl(tmp_path / "a.jsonl", numbered("a")), tmp_path / "out", overrides=overrides)


def test_the_recorded_stop_word_rule_is_the_one_that_ran(tmp_path):
    pages = numbered([article(0), "\n".join(f"Cats chase mice near old barn number {n} today." for n in range(9))])
    path, overrides = write_jsonl(tmp_path / "a.jsonl", pages), OFF | {"gopher": {"enabled": True}}
    for given, used in (({}, 2), ({"gopher.min_stop_words": 0}, 0)):
        result = run(path, tmp_path / "out", overrides=overrides | given, executor=InProcess())
        assert load_recipe(result.folder / "recipe.toml").gopher.min_stop_words == used
        assert fates(result)[pages[1][0]][1] == ("min_stop_words" if used else None)

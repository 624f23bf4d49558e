"""Pages in other languages than English, and in scripts without spaces."""

import pytest

from cs336_data import PageFilter
from cs336_data.cli.summary import finish
from cs336_data.core.assets import model_path
from cs336_data.demo import article
from cs336_data.job import run
from cs336_data.sentences import count_sentences, ends_sentence
from cs336_data.text import Texts
from tests.corpora import fates, numbered, rows_of, write_jsonl
from tests.inspection import command
from tests.translations import REPORTS, SENTENCES

GERMAN = REPORTS["de"]


def test_what_suits_only_english_stands_aside_page_by_page_and_says_so(tmp_path, capsys):
    pages = numbered([article(0), GERMAN])
    overrides = {"language.keep": {"en": 0.65, "de": 0.65}, "select.harm_weight": 0.5}
    result = run(write_jsonl(tmp_path / "a.jsonl", pages), tmp_path / "out", overrides=overrides, workers=1)
    english, german = sorted(rows_of(result), key=lambda row: row["url"])
    for column in ("harm_score", "quality_score", "gopher_stop_words", "gopher_word_length"):
        assert english[column] is not None and german[column] is None
    assert german["copies"] == 1 and german["gopher_words"] > 50
    assert {"gopher", "harm", "quality"} <= result.summary["stood_aside"].keys()
    assert all(pages == {"de": 1} for pages in result.summary["stood_aside"].values())
    finish(result.folder, result.summary)
    assert "word length, stop words" in capsys.readouterr().out
    told = [command("why", result.folder, url).output for url, _ in pages]
    assert "stood aside" not in told[0] and "reads as de, so harm stood aside" in told[1]


def test_a_run_without_any_english_has_every_column_and_a_report(tmp_path):
    overrides = {"language.keep": {"de": 0.65}}
    result = run(
        write_jsonl(tmp_path / "a.jsonl", numbered([GERMAN])), tmp_path / "out", overrides=overrides, workers=1
    )
    assert {rule["column"] for rule in result.summary["rules"]} <= rows_of(result)[0].keys()
    assert (result.folder / "report.html").exists() and not result.summary["warnings"]


@pytest.mark.parametrize("language", [{"language.enabled": False}, {"language.keep": {"en": 0.65, "de": 0.65}}])
def test_english_is_judged_whether_or_not_the_language_step_runs(language):
    table = PageFilter("default", language | {"quality.min_score": 1.0})([article(0), GERMAN])
    assert table["step"].to_pylist() == ["quality", None]


def test_a_model_or_a_list_of_ones_own_judges_every_language():
    own = {"quality.model": str(model_path("quality")), "quality.min_score": 1.0}, {"gopher.stop_words": ["le", "la"]}
    fates = [PageFilter("default", {"language.keep": {"de": 0.65}} | each)([GERMAN])["reason"] for each in own]
    assert [each[0].as_py() for each in fates] == ["min_score", "min_stop_words"]


@pytest.mark.parametrize("c4", [False, True])
@pytest.mark.parametrize("language", REPORTS)
def test_naming_the_language_keeps_its_prose_whole_and_removes_a_repeated_phrase(language, c4):
    report, phrase = REPORTS[language], SENTENCES[language][0]
    page_filter = PageFilter("default", {"language.keep": {language: 0.65}, "c4.enabled": c4})
    texts = page_filter([report, phrase * 200, phrase[:9] * 200, phrase])["text"].to_pylist()
    assert texts == [report, None, None, None]


def test_near_copies_are_found_in_every_script(tmp_path):
    reports = [f"{report}\n{report[::-1]}" for report in REPORTS.values()]
    pages = numbered([*reports, *(text[:70] + text[3] + text[71:] for text in reports)])
    path, overrides = write_jsonl(tmp_path / "a.jsonl", pages), {"near_dedup.enabled": True}
    found = list(fates(run(path, tmp_path / "out", recipe="mix", overrides=overrides, workers=1)).values())
    assert [{*found[at :: len(reports)]} for at in range(len(reports))] == [
        {(None, None), ("near_dedup", "threshold")}
    ] * len(reports)


def test_sentences_end_in_every_script():
    for language, sentences in SENTENCES.items():
        assert ends_sentence(Texts.of(sentences)).all()
        if language != "th":
            joined = ("" if language in ("zh", "ja") else " ").join(sentences)
            assert count_sentences(Texts.of([joined, REPORTS[language]])).tolist() == [len(sentences)] * 2
    assert count_sentences(Texts.of(["真的吗？！「是的。」好!走吧", "สวัสดี ลาก่อน "])).tolist() == [4, 2]
    assert ends_sentence(Texts.of(["「是的。」", 'A "title"', "首页", ""])).tolist() == [True, False, False, False]


def test_keeping_the_best_by_an_english_score_spares_other_languages(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", numbered([GERMAN, *map(article, range(4))]))
    overrides = {"quality.enabled": True, "keep_best.score": "quality_score", "keep_best.share": 0.5}
    steps = [
        step for step, _ in fates(run(path, tmp_path / "out", recipe="mix", overrides=overrides, workers=1)).values()
    ]
    assert steps[0] is None and steps.count("keep_best") == 2

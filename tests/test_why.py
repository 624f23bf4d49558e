"""`why` and `diff`."""

import pytest

from cs336_data import demo, run
from cs336_data.demo import article
from cs336_data.report.results import open_run
from cs336_data.report.why import by_token, by_url, explain
from tests.corpora import fates, numbered, rows_of, write_jsonl, write_wet
from tests.inspection import HOSTILE_URL, as_json, command, rerun
from tests.inspection import demo_run as demo_run
from tests.inspection import hostile_run as hostile_run

URL = "https://www.news.example/Caf%C3%A9/story_(2)?a=1&b=2"


def test_a_url_is_found_as_people_paste_it(tmp_path):
    urls = [
        URL,
        "https://www.news.example/",
        "https://www.news.example/other/",
        "https://www.news.example/Other/",
        "doc 7",
    ]
    pages = write_jsonl(tmp_path / "pages.jsonl", [(url, article(at)) for at, url in enumerate(urls)])
    spellings = {
        URL: [
            *(URL, f"  <{URL}>\n", f'"{URL}".', f"({URL})", f"[a story]({URL})", f"{URL}&utm_source=x#top"),
            *(URL.replace("https://www.", ""), URL.replace("%C3%A9", "é"), URL.replace("&", "&amp;"), URL.upper()),
        ],
        urls[1]: ["news.example", "http://NEWS.example:80"],
        **{url: [url] for url in urls[2:]},
    }
    with open_run(run(pages, tmp_path / "run", workers=1).folder) as results:
        for url, pasted in spellings.items():
            for each in pasted:
                assert [page["url"] for page in by_url(results, each)["pages"]] == [url], each
        assert by_url(results, URL.replace("a=1", "a=3"))["suggestions"][0] == URL
        assert by_url(results, "news.exampel/story")["suggestions"] == ["news.example"]
        assert by_url(results, "\udcff%")["found"] == 0
    assert "It read 4 from news.example" in command("why", tmp_path / "run", "news.example/gone", status=1).stderr


def test_the_settings_it_names_get_each_page_past_the_rule_that_removed_it(demo_run, tmp_path):
    # All the settings go into one rerun, where switching off a step that cuts would change every later measurement.
    rows = [row for row in rows_of(demo_run) if row["reason"] not in (None, "empty")]
    one_of_each = {(row["step"], row["reason"]): row["id"] for row in rows}
    with open_run(demo_run.folder) as results:
        pages = explain(results, list(one_of_each.values()))
    assert len(pages) > 15 and all(page["cause"] and page["keep_with"] for page in pages)
    loosest = {}
    for key, _, value in (each.partition("=") for page in pages for each in page["keep_with"]):
        values = [value, loosest.get(key, value)]
        loosest[key] = value if value == "false" else (max if ".max_" in key else min)(values, key=float)
    after = rerun(demo_run, tmp_path, [f"{key}={value}" for key, value in loosest.items()])
    now = {str(row["id"]): (row["step"], row["reason"]) for row in rows_of(after)}
    assert [page["url"] for page in pages if now[page["id"]] == (page["step"], page["reason"])] == []


def test_a_page_that_selection_passed_over(tmp_path):
    pages = write_wet(tmp_path / "pages.gz", numbered(map(article, range(40))))
    demo.write_target(tmp_path / "target.jsonl")
    first = run(pages, tmp_path / "run", target=tmp_path / "target.jsonl", tokens=2000, workers=1)
    url = next(url for url, (step, _) in fates(first).items() if step == "select")
    (page,) = as_json("why", first.folder, url)["pages"]
    assert "select_score" in page["measurements"]
    assert (
        fates(rerun(first, first.folder, [f"select.target={tmp_path / 'target.jsonl'}", *page["keep_with"]]))[url][0]
        is None
    )


def test_a_duplicate_leads_to_the_page_that_stayed(demo_run):
    copies = [row for row in rows_of(demo_run) if row["duplicate_of"]]
    with open_run(demo_run.folder) as results:
        for row, page in zip(copies, explain(results, [row["id"] for row in copies]), strict=True):
            assert page["duplicate_of"][0]["id"] == str(row["duplicate_of"])
            assert page["duplicate_of"][-1]["step"] not in ("url_dedup", "near_dedup")
    near = next(row for row in copies if row["reason"] == "threshold")
    assert f"({near['similarity']:.1%} similar), which was kept" in command("why", demo_run.folder, near["url"]).stdout


def test_a_copy_of_an_earlier_run_says_so(tmp_path):
    first = run(write_wet(tmp_path / "a.gz", numbered([article(0)])), tmp_path / "first", workers=1)
    pages = write_wet(tmp_path / "b.gz", numbered([article(0), article(1)], "new"))
    run(pages, tmp_path / "second", overrides={"earlier_runs": [first.folder]}, workers=1)
    assert "a page of an earlier run" in command("why", tmp_path / "second", "new0.example").stdout


def test_a_token_leads_back_to_its_page(demo_run):
    row = next(row for row in rows_of(demo_run) if row["step"] is None and row["offsets"][0])
    start = row["offsets"][0]
    with open_run(demo_run.folder) as results:
        found = [by_token(results, at)["pages"][0]["id"] for at in (start - 1, start, start + row["tokens"] - 1)]
    assert [each == str(row["id"]) for each in found] == [False, True, True]
    page = as_json("why", demo_run.folder, "--token", start + 3, "--show")["pages"][0]
    for form in ("d", "016x"):
        assert as_json("why", demo_run.folder, "--id", format(row["id"], form))["pages"][0]["offsets"] == [start]
    assert page["text"] == as_json("look", demo_run.train_bin, "--token", start + 3)["documents"][0]["text"]
    assert (
        "holds tokens 0 to" in command("why", demo_run.folder, "--token", demo_run.summary["tokens"], status=2).stderr
    )


def test_a_text_of_ones_own_is_judged_as_a_run_would(demo_run, tmp_path):
    row = next(row for row in rows_of(demo_run, "sample") if row["text"] and row["reason"] == "min_words")
    (tmp_path / "page.txt").write_bytes(row["text"].replace("\n", "\r\n").encode("utf-16"))
    fate = as_json("why", demo_run.folder, "--file", tmp_path / "page.txt")
    assert (fate["step"], fate["measurements"]["gopher_words"]) == ("gopher", row["gopher_words"])
    fixes = [part for each in fate["keep_with"] for part in ("--set", each)]
    assert as_json("why", "--file", "-", *fixes, keys=row["text"])["kept"]
    assert "holds no text" in command("why", "--text", " ").stdout


def test_hostile_urls_and_text_stay_text_in_queries_and_the_terminal(hostile_run, demo_run):
    assert as_json("why", hostile_run.folder, HOSTILE_URL)["found"] == 2
    printed = command("why", hostile_run.folder, HOSTILE_URL, "--show").output
    printed += command("diff", demo_run.folder, hostile_run.folder, "-n", 20).output
    printed += command("why", hostile_run.folder, "evil.example/\x1b[2J'", status=1).output
    assert "[bold]loud[/bold]" in printed and "\\x1b[31m[red]" in printed
    assert not any(each in printed for each in ("\x1b[2J", "\x1b]", "\x1b[31m[red]", "\x07", "\u202e"))


def test_diff_finds_the_settings_and_exactly_the_pages_that_changed(demo_run, tmp_path):
    other = rerun(demo_run, tmp_path, ["gopher.min_words=10", "repetition.enabled=false"])
    result = as_json("diff", demo_run.folder, other.folder, "-n", 1000)
    assert result["settings"] == {"gopher.min_words": [50, 10], "repetition.enabled": [True, False]}
    assert result["removed"]["repetition"][1] is None
    before, after = ({row["id"]: (row["step"], row["reason"]) for row in rows_of(each)} for each in (demo_run, other))
    listed = {
        int(page["id"]) for each in result["changes"] if each["first"] != each["second"] for page in each["examples"]
    }
    assert listed == {each for each in before if before[each] != after[each]} != set()
    assert sum(each["tokens"] for each in result["changes"]) == other.summary["tokens"] - demo_run.summary["tokens"]
    assert "Every page had the same fate" in command("diff", other.folder, other.folder).stdout


def test_diff_knows_the_same_pages_in_other_files(tmp_path):
    pages = numbered([*map(article, range(5)), "Too short."])
    one = run(write_wet(tmp_path / "a.gz", pages), tmp_path / "one", workers=1)
    run(write_jsonl(tmp_path / "b.jsonl", pages[-2::-1]), tmp_path / "other", workers=1)
    (change,) = as_json("diff", one.folder, tmp_path / "other")["changes"]
    assert (change["first"], change["second"]) == (".".join(fates(one)[pages[-1][0]]), "absent")


@pytest.mark.parametrize("arguments", [[], ["x", "--token", 1], ["x", "--set", "seed=1"], [" "]])
def test_unclear_requests_are_refused(demo_run, arguments):
    assert "Error" in command("why", demo_run.folder, *arguments, status=2).stderr


def test_measurements_of_zero_are_shown_only_if_they_break_a_rule():
    printed = command("why", "--text", "Red kites soar high. " * 30).stdout
    assert "breaks gopher.min_stop_words" in printed and "gopher_words" in printed
    assert "gopher_hash_signs" not in printed and "more measurements are 0" in printed


def test_advice_for_a_page_without_text_names_the_step_that_cut_it(tmp_path):
    pages = write_jsonl(tmp_path / "pages.jsonl", numbered([article(0), "Home\nLog in\nContact"]))
    folder = run(pages, tmp_path / "run", overrides={"url.block": ["site1.example"]}, workers=1).folder
    (page,) = as_json("why", folder, "site1.example")["pages"]
    assert page["step"] == "url" and page["keep_with"][-1] == "main_text.enabled=false"

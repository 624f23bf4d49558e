"""report.html, as a browser shows it."""

import shutil

import pytest

from cs336_data import demo, run
from cs336_data.demo import article
from cs336_data.report import what_if
from cs336_data.report.excerpts import excerpt, mark_lines
from cs336_data.report.page import report_data
from cs336_data.report.sharing import for_sharing, masked_urls
from cs336_data.report.texts import Versions
from tests.browsers import DEBRIS, assignments, estimates, text_of_every_tab
from tests.browsers import browser as browser
from tests.browsers import visit as visit
from tests.corpora import numbered, rows_of, write_jsonl
from tests.inspection import CONTACTS, MARKUP, abuse, as_json, command, copy_of, rerun
from tests.inspection import demo_run as demo_run
from tests.inspection import hostile_run as hostile_run


def test_the_page_shows_the_run_and_fits_a_phone(demo_run, visit):
    page = visit(demo_run.folder)
    for step in demo_run.summary["steps"]:
        shown = page.locator(f"[data-step={step['name']}] .removed").all_inner_texts()
        assert shown == [f"{step['removed']} removed"] or not (step["removed"] or shown)
    assert demo.crawl.DOMINANT_SITE in page.inner_text("header")
    page.click("#funnel a:text-is('gopher')")
    assert set(page.locator("#pages .chip").all_inner_texts()) == {"gopher"}
    page.click("#pages button:text-is('Changed')")
    assert page.locator("#pages p.cut").count() and page.locator("#pages mark").count()
    assert not DEBRIS.search(text_of_every_tab(page))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("sample_pages", [1000, 70])
def test_sliders_agree_with_a_rerun(demo_run, visit, tmp_path, sample_pages):
    sampled = rerun(demo_run, tmp_path / "run", [f"output.sample_pages={sample_pages}"])
    page = visit(sampled.folder)
    page.click("#thresholds summary")
    page.uncheck("[data-key='main_text.drop_lorem_ipsum'] input")
    page.fill("[data-key='language.keep.en'] [type=number]", "0.5")
    words = sorted(row["gopher_words"] for row in rows_of(sampled) if row["step"] is None)
    page.fill("[data-key='gopher.min_words'] [type=number]", str(words[len(words) // 3]))
    guessed = estimates(page)

    actual = rerun(demo_run, tmp_path / "run", assignments(page))
    passed = sum(row["text_hash"] is not None for row in rows_of(actual))
    assert passed < 0.8 * sum(row["text_hash"] is not None for row in rows_of(demo_run))
    truths = {"passed": passed, "pages": actual.summary["documents_out"], "tokens": actual.summary["tokens"]}
    for name, (value, error) in guessed.items():
        assert abs(value - truths[name]) <= error < 0.1 * value
    assert guessed["passed"][1] == 0 or sample_pages == 70

    page.click("text=Reset")  # The ledger has the exact answer to a stricter setting, however small the sample.
    page.fill("[data-key='gopher.min_words'] [type=number]", "200")
    assert estimates(page)["passed"] == (
        sum(row["gopher_words"] >= 200 for row in rows_of(demo_run) if row["text_hash"]),
        0,
    )
    for row in page.query_selector_all(".step:has(.only)"):
        assert int(row.query_selector(".only").inner_text().split()[1]) <= int(
            row.query_selector(".removed").inner_text().split()[0]
        )


def test_dragging_and_resetting(demo_run, visit):
    page = visit(demo_run.folder)
    page.focus("[data-key='language.keep.en'] [type=range]")
    page.keyboard.press("End")
    assert estimates(page)["pages"][0] < demo_run.summary["documents_out"]
    page.click("text=Reset")
    assert estimates(page)["pages"] == (demo_run.summary["documents_out"], 0)


def test_hostile_text_stays_text_and_harmful_text_stays_folded(hostile_run, visit):
    page = visit(hostile_run.folder)
    shown = text_of_every_tab(page)
    assert MARKUP in shown and "<script>alert(1)</script>" in shown
    assert "hacked" not in page.title() and page.locator("main img, main script, a[href^=http]").count() == 0

    insult = max(abuse().split("\n")[-6:], key=len)[:30]
    assert insult not in shown and "rude.example/" not in shown
    step = next(row["step"] for row in rows_of(hostile_run) if "rude" in row["url"])
    page.click(f"#pages button:text-is('{step or 'Kept'}')")
    page.click(".harmful summary")
    page.wait_for_selector(".harmful >> text=rude.example/")


@pytest.mark.parametrize("recipe", ["default", "tokenize-only"])
def test_no_contact_detail_is_anywhere_in_the_file(hostile_run, tmp_path, recipe):
    finished = run(hostile_run.summary["inputs"][0]["location"], tmp_path, recipe=recipe, workers=1)
    source = (finished.folder / "report.html").read_text()
    assert [each for each in CONTACTS if each in source] == []
    assert "|||EMAIL_ADDRESS|||" in source and str(tmp_path.parent) not in source


def odd_score(text):
    return {0: -float("inf"), 1: float("inf")}.get(len(text) % 7, -len(text) / 1000)


def test_unusual_runs_get_a_page(visit, tmp_path):
    pages = write_jsonl(tmp_path / "pages.jsonl", numbered([*map(article, range(40)), "Too short."]))
    demo.write_target(tmp_path / "target.jsonl")
    custom = {"custom.odd.function": odd_score, "custom.odd.max": -1.2}
    for name, options, expected in [
        ("plain", {"recipe": "tokenize-only"}, "Domains"),
        ("unsampled", {"overrides": {"output.sample_pages": 0}}, "did not keep its text"),
        ("custom", {"overrides": custom}, "--set custom.odd.max="),
        ("selected", {"target": tmp_path / "target.jsonl", "tokens": 5000}, "Copies in train.bin"),
    ]:
        shown = text_of_every_tab(visit(run(pages, tmp_path / name, workers=1, **options).folder))
        assert expected in shown and not DEBRIS.search(shown)


def test_the_command_rebuilds_the_same_page_from_the_ledger_alone(demo_run, tmp_path):
    folder = copy_of(demo_run, tmp_path)
    shutil.rmtree(folder / "work")
    (folder / "report.html").unlink()
    command("report", folder)
    assert (folder / "report.html").read_bytes() == (demo_run.folder / "report.html").read_bytes()
    assert sum(step["share_of_discards"] for step in as_json("report", folder)["funnel"]) == pytest.approx(1)

    next((folder / "ledger").iterdir()).write_bytes(b"PAR1 but cut")
    assert "cannot read its Parquet files" in command("report", folder, status=1).stderr
    assert "not a finished run" in command("report", tmp_path, status=2).stderr


@pytest.mark.parametrize("large", [0, 10**6])
def test_a_thinned_sample_still_stands_for_every_page(demo_run, monkeypatch, large):
    monkeypatch.setattr(what_if, "MOST_ROWS", 200)
    monkeypatch.setattr(what_if, "LARGE_LEDGER", large)
    weights = report_data(demo_run.folder)["what_if"]["pages"]["weight"]
    assert len(weights) == 200 and sum(weights) == pytest.approx(demo_run.summary["documents_in"], rel=0.05)


def test_lines_are_marked_by_what_took_them_out():
    raw = "Menu\n  Cited[1] here.\nRing 415-555-0182 ext. 5 today.\n\nTwice.\nTwice.\nFooter 2020"
    cleaned = "Cited here.\nRing |||PHONE_NUMBER||| today.\nTwice.\nTwice."
    marks = [mark for mark, _ in mark_lines(Versions(raw, cleaned, cleaned.removesuffix("\nTwice.")))]
    assert marks == ["cut", "kept", "kept", "kept", "repeated", "cut"]


def test_an_excerpt_gets_past_long_menus():
    lines = excerpt(Versions("Menu\n" * 5000 + "Prose.", "Prose."), 500)
    assert lines[2:] == [("skipped", "4,998 more cut lines"), ("kept", "Prose.")]


@pytest.mark.parametrize("padding", range(175, 205, 3))
def test_cutting_a_line_never_shows_part_of_a_contact(padding):
    text = f"{'a' * padding} jo.bloggs@mail.example.org and more words\nPhone:\n55 12 34 56"
    (page,) = for_sharing([{"url": ""}], [Versions(text)], 200)
    assert "jo" not in str(page["lines"]) and page["lines"][0][1].count("|") in (0, 6)
    assert for_sharing([{"url": ""}], [Versions(text)], 900)[0]["lines"][-1][1] == "|||PHONE_NUMBER|||"


def test_urls_are_masked_only_where_they_hold_contacts():
    plain = ["https://a.example/2020/01/02/caf%C3%A9?page=12&id=4155550199", "https://a.example/@name"]
    assert masked_urls(plain) == plain
    assert masked_urls(["http://a.example/u/jo@mail.org/?tel=415+555+0182"]) == [
        "http://a.example/u/|||EMAIL_ADDRESS|||/?tel=|||PHONE_NUMBER|||"
    ]

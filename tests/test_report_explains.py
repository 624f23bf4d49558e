"""What the report says of steps, pages, clusters and selection, and that its advice holds."""

import json
from collections import Counter

import pytest

from cs336_data import run
from cs336_data.core.errors import DataError
from cs336_data.demo import article
from cs336_data.formats import find_sources
from cs336_data.pipeline.recipe_files import parse_override
from cs336_data.pipeline.sample import EXAMPLES
from cs336_data.report.page import report_data
from cs336_data.report.sharing import for_sharing
from cs336_data.report.texts import Versions
from tests.browsers import DEBRIS, assignments, estimates, text_of_every_tab
from tests.browsers import browser as browser
from tests.browsers import visit as visit
from tests.corpora import numbered, rows_of, write_jsonl
from tests.inspection import selected_run as selected_run


def test_each_step_and_reason_is_explained_and_has_pages_to_read(selected_run, visit):
    page, summary = visit(selected_run.folder), selected_run.summary
    for step in (step for step in summary["steps"] if step["removed"]):
        row = page.text_content(f"[data-step={step['name']}]")
        assert summary["declarations"][step["name"]]["about"].replace("`", "") in row and "{" not in row
    reasons = page.locator("#funnel .reasons span").all_text_contents()
    assert {"Words in the page: below 50 (min_words)", "It is at least 80% similar to another page (threshold)"} < {
        *reasons
    }
    shown = text_of_every_tab(page)
    assert "did not keep its text" not in shown and not DEBRIS.search(shown)
    cards = report_data(selected_run.folder)["examples"]
    assert {card["step"] for card in cards if card["lines"]} == {row["step"] for row in rows_of(selected_run)}

    urls = {row["id"]: row["url"] for row in rows_of(selected_run)}
    originals = {str(row["id"]): urls.get(row["duplicate_of"]) for row in rows_of(selected_run)}
    assert all(card["gave_way_to"] == originals[card["id"]] for card in cards) and "It gave way to" in shown

    fates = {row["id"]: (row["source"], row["step"], row["reason"]) for row in rows_of(selected_run)}
    assert max(Counter(fates[row["id"]] for row in rows_of(selected_run, "removed")).values()) == EXAMPLES


def test_a_harm_card_shows_its_passages_only_when_unfolded(selected_run, visit):
    page = visit(selected_run.folder)
    page.click("#funnel a:text-is('harm')")
    assert page.locator("#pages .evidence, #pages .text").count() == 0
    page.click("#pages .harmful summary")
    card = page.locator("#pages article", has=page.locator(".evidence"))
    passage = card.locator(".evidence li").last.text_content()
    (text,) = (
        row["text"] for row in rows_of(selected_run, "sample") if str(row["id"]) == card.get_attribute("data-id")
    )
    assert " ".join(passage.split()) in " ".join(text.split())


def test_a_cluster_opens_and_says_what_became_of_its_page(selected_run, visit):
    page, rows = visit(selected_run.folder), rows_of(selected_run)
    by_id, sizes = {row["id"]: row for row in rows}, Counter(row["duplicate_of"] for row in rows if row["duplicate_of"])
    clusters = report_data(selected_run.folder)["clusters"]
    assert clusters[0]["removed"] == max(size for each, size in sizes.items() if not by_id[each]["step"])
    for cluster, summary in zip(clusters, page.locator(".cluster > summary").all_inner_texts(), strict=True):
        step = by_id[int(cluster["id"])]["step"]
        assert (f"{step} then removed" if step else "This page stayed") in summary
    page.click(".cluster > summary")
    page.wait_for_selector(".cluster article")
    members = {row["url"] for row in rows if str(row["duplicate_of"]) == clusters[0]["id"]}
    assert set() < set(page.locator(".cluster td .url").all_inner_texts()) <= members


def test_selection_is_told_in_words_that_agree_with_the_ledger(selected_run, visit):
    page, pool = visit(selected_run.folder), [row for row in rows_of(selected_run) if row["tokens"]]
    text, several = page.inner_text("#selection"), sum(row["copies"] > 1 for row in pool)
    assert "300 documents" in text and "in target.jsonl" in text and f"gave {several} several copies" in text
    assert "2 pages went for quoting" in text and "target.jsonl, record" in text
    assert f"{max(row['copies'] for row in pool)} copies" in page.inner_text("#selection article h3")
    assert "tokens before selection" in page.inner_text(".readout") and "counting copies" in page.inner_text("header")

    def shares(test):
        amounts = (lambda row: row["tokens"]), (lambda row: row["tokens"] * row["copies"])
        return [sum(map(amount, filter(test, pool))) / sum(map(amount, pool)) for amount in amounts]

    data = report_data(selected_run.folder)["selection"]
    changes = {site: shares(lambda row, site=site: row["domain"] == site) for site in {row["domain"] for row in pool}}
    order = sorted(changes, key=lambda site: changes[site][1] - changes[site][0])
    assert (data["sites"]["lost"][0]["name"], data["sites"]["gained"][0]["name"]) == (order[0], order[-1])
    short = next(kind for kind in data["kinds"] if kind["name"].startswith("Short"))
    assert [short["before"], short["after"]] == pytest.approx(shares(lambda row: row["tokens"] < 300))
    assert order[0] in text and short["name"] in text


@pytest.mark.parametrize("annotate", [False, True])
def test_protected_text_is_never_shown_whichever_step_removed_the_page(tmp_path, visit, annotate):
    secret = "Quokkas zealously juggle xylophones beside the jetty while vexed wizards quiz them about it."
    wrapped = secret.replace(" beside ", "\nbeside ")
    texts = [*map(article, range(5)), secret, f"{article(5)}\n{secret}", f"{wrapped}\n{article(6)}", f"{secret}\n" * 9]
    pages, protected = write_jsonl(tmp_path / "pages.jsonl", numbered(texts)), tmp_path / "protected.txt"
    protected.write_text(secret)
    finished = run(pages, tmp_path / "run", exclude=protected, overrides={"annotate": annotate}, workers=1)
    source, page = (finished.folder / "report.html").read_text(), visit(finished.folder)
    assert "uokkas" not in source and "wizards" not in source
    shown = text_of_every_tab(page)
    assert shown.count("quotation of protected text") == 4 and not DEBRIS.search(shown)
    assert "2 pages went for quoting" in shown and ("only annotated" in shown) == annotate
    assert page.inner_text("[data-step=decontaminate] .removed") == "2 removed"
    page.fill("[data-key='quality.min_score'] [type=number]", "1")
    assert estimates(page)["passed"] == (0, 0) and ("annotate=false" in assignments(page)) == annotate


def test_a_number_that_the_run_does_not_mask_is_hidden_and_not_called_masked(tmp_path, visit):
    lines = ["Обадете се на колцентъра", "0900 630 10"]
    pages = write_jsonl(tmp_path / "pages.jsonl", numbered(["\n".join([*lines, article(0)])]))
    finished = run(pages, tmp_path / "run", recipe="tokenize-only", workers=1)
    page = visit(finished.folder)
    assert "630" not in page.inner_text("#pages .text") and page.inner_text("#pages mark") == "number"
    assert "masked" not in page.inner_text("#pages") and "hidden in this report" in page.inner_text("#pages")

    plain = "On 2020-01-02 and 12.03.1999, in 1914-1918, 3.1415926 of 12 000 000"
    plain += " or 1,234,567 at $1 299 499; 1 2 3 4 5 6 7 8"
    assert for_sharing([{"url": ""}], [Versions(plain)], 900)[0]["lines"] == [("kept", plain)]


@pytest.mark.slow
def test_each_cards_advice_holds_in_a_rerun(selected_run, tmp_path):
    folder, cards = selected_run.folder, {}
    for card in report_data(folder)["examples"]:
        cards.setdefault((card["step"], card["also_fails"] is None and card["reason"]), card)
    advised = [card for card in cards.values() if card["certain_with"]]
    assert len(advised) > 10

    def step_with(card, settings):
        overrides = dict(map(parse_override, settings))
        again = run(folder / "summary.json", tmp_path, recipe=folder / "recipe.toml", overrides=overrides, workers=1)
        return next(row["step"] for row in rows_of(again) if str(row["id"]) == card["id"])

    assert [card["certain_with"] for card in advised if step_with(card, card["certain_with"])] == []
    for card in (card for card in advised if card["also_fails"] is not None):
        assert step_with(card, card["keep_with"]) in (None, *card["unjudged_by"])


def test_a_summary_stands_for_its_runs_inputs(selected_run, tmp_path):
    summary = selected_run.folder / "summary.json"
    assert [source.location for source in find_sources([summary])] == [
        each["location"] for each in selected_run.summary["inputs"]
    ]
    listed = {
        "location": "https://data.commoncrawl.org/crawl-data/a.gz",
        "size": 0,
        "fingerprint": 1,
        "stamp": "listed",
    }
    (tmp_path / "summary.json").write_text(json.dumps(selected_run.summary | {"inputs": [listed]}))
    assert [vars(source) for source in find_sources([tmp_path / "summary.json"])] == [listed]
    gone = listed | {"location": str(tmp_path / "gone.gz"), "stamp": ""}
    (tmp_path / "summary.json").write_text(json.dumps(selected_run.summary | {"inputs": [gone]}))
    with pytest.raises(DataError, match=r"gone\.gz: No such file"):
        find_sources([tmp_path / "summary.json"])

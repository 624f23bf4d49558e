"""A run with the two example steps, for the tests of each executor."""

from pathlib import Path

from cs336_data.demo import article
from cs336_data.report.page import report_data
from cs336_data.report.results import open_run
from cs336_data.report.why import by_url
from tests.corpora import decoded, removed, rows_of, write_jsonl

STEPS = Path(__file__).parents[1] / "examples/steps"
OVERRIDES = {
    "custom.quotes.step": f"{STEPS}/straight_quotes.py:StraightQuotes",
    "custom.quotes.max_marks": 4,
    "custom.sites.step": f"{STEPS}/small_sites.py:SmallSites",
}
SAID = "The keeper said, “Wind the clock before noon,” and went down to the {} boats."


def write_inputs(folder):
    """The large site has one page in each file, so only a step that sees them all can keep it."""
    first = [("https://large.example/1", f"{article(0)}\n{SAID.format('red')}"), ("https://small.example/", article(1))]
    loud = "\n".join([article(3), *(SAID.format(colour) for colour in ("blue", "green", "white"))])
    second = [("https://large.example/2", article(2)), ("https://large.example/loud", loud)]
    return [write_jsonl(folder / "a.jsonl", first), write_jsonl(folder / "b.jsonl", second)]


def check(result):
    assert removed(result) == {"quotes": 1, "sites": 1}
    assert any('said, "Wind the clock before noon," and' in text for text in decoded(result.train_bin))
    assert [row["sites_pages"] for row in rows_of(result)] == [2, 1, 2, None]
    assert result.summary["cut_bytes"]["quotes"] == 4

    with open_run(result.folder) as results:
        (small,), (loud,) = (by_url(results, url)["pages"] for url in ("small.example", "large.example/loud"))
    assert (small["cause"], small["keep_with"]) == ("its site has too few pages", ["custom.sites.least_pages=0"])
    assert (loud["cause"], loud["keep_with"]) == ("marks = 6, above the maximum of 4", ["custom.quotes.max_marks=6"])
    report = report_data(result.folder)
    assert {step["name"] for step in report["funnel"] if step["removed"]} == {"quotes", "sites"}
    assert {small["cause"], loud["cause"]} <= {page["cause"] for page in report["examples"]}
    assert "Drop a page with more curly marks than this." in [rule["about"] for rule in report["what_if"]["rules"]]

"""Compare the report's sliders, moved in Chromium, with real reruns.

python benchmarks/slider_error.py CRAWL SCRATCH
"""

import argparse
import shutil
from pathlib import Path

from measure import print_table
from playwright.sync_api import sync_playwright

from cs336_data import run
from cs336_data.pipeline.ledger import connect

TRIALS: list[dict[str, float]] = [
    {"language.keep.en": 0.5},
    {"language.keep.en": 0.98},
    {"gopher.min_words": 20},
    {"gopher.min_words": 300},
    {"quality.min_score": 0.5},
    {"repetition.max_duplicate_10grams": 0.02, "gopher.min_words": 200},
    {"harm.max_run": 0.2},
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("crawl")
    parser.add_argument("scratch", type=Path)
    arguments = parser.parse_args()
    base, rows, inside = run(arguments.crawl, arguments.scratch / "base"), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for trial in TRIALS:
            page.goto((base.folder / "report.html").as_uri())
            page.click("#thresholds summary")
            for key, value in trial.items():
                page.fill(f"[data-key='{key}'] [type=number]", str(value))
                page.wait_for_selector(f".readout >> text={key}={value}")
            rerun = run(arguments.crawl, arguments.scratch / "rerun", overrides=trial)
            with connect(rerun.folder) as database:
                truths = database.sql("SELECT count(text_hash), count(tokens), sum(tokens) FROM ledger").fetchall()[0]
            cells = []
            for figure, truth in zip(page.locator("[data-estimate]").all(), truths, strict=True):
                value, error = (float(figure.get_attribute(f"data-{name}") or "") for name in ("value", "error"))
                cells += [f"{value:,.0f} ± {error:,.0f}", truth]
                inside.append(abs(value - truth) <= error)
            rows.append([", ".join(f"{key}={value}" for key, value in trial.items()), *cells])
    print_table(["setting", "pass the filters", "rerun", "pages kept", "rerun", "tokens", "rerun"], rows)
    print(f"{sum(inside)} of {len(inside)} reruns lie within the 95% error shown")


if __name__ == "__main__":
    main()

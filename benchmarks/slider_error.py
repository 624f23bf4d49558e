"""Compare the report's sliders, moved in Chromium, with real reruns, on settings drawn at random.

python benchmarks/slider_error.py SCRATCH [CRAWL] [--settings 40] [--seed 0]

Without a crawl it uses the demo, with its cap on domains and its target.
"""

import argparse
import random
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from measure import print_table
from playwright.sync_api import Page, sync_playwright

from cs336_data import run
from cs336_data.job import run_demo
from cs336_data.pipeline.ledger import connect
from cs336_data.pipeline.recipe_files import parse_override
from cs336_data.report.page import report_data

FIGURES = ("pass the filters", "pages", "tokens")
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
Setting = dict[str, float | None]
"""By key, a new bound, or None to switch a rule off."""


def draw_setting(sliders: dict[str, Any], chance: random.Random) -> Setting:
    """One to three rules. Each lets in some pages that fail it, or else removes up to half of those that passed."""
    passed = np.array([sliders["groups"][group]["passed"] for group in sliders["pages"]["group"]])
    setting: Setting = {}
    wanted = chance.choice([1, 1, 2, 3])
    while len(setting) < wanted:
        looser = chance.random() < 0.5
        # Rules that remove more are loosened more often, as a user would.
        removed = [sum(g["pages"] for g in sliders["groups"] if g["rule"] == at) for at in range(len(sliders["rules"]))]
        (rule,) = chance.choices(sliders["rules"], np.sqrt(removed) if looser else None)
        if rule["switch"]:
            setting |= {rule["key"]: None} if looser else {}
            continue
        sign, bound = (1, rule["low"]) if rule["low"] is not None else (-1, rule["high"])
        values = sign * np.array(sliders["columns"][rule["column"]], float)
        values = values[values < sign * bound] if looser else values[passed & ~np.isnan(values)]
        value = float(f"{sign * np.quantile(values, chance.uniform(0.02, 0.5)):.2g}") if len(values) else bound
        if (value := round(value) if rule["whole_numbers"] else value + 0.0) != bound:
            setting[rule["key"]] = value
    return setting


def estimates(page: Page, report: Path, setting: Setting) -> tuple[list[str], list[tuple[float, float]]]:
    """The assignments that the page offers, and each figure with its error."""
    page.goto(report.resolve().as_uri())
    page.click("#thresholds summary")
    for key, value in setting.items():
        if value is None:
            page.uncheck(f"[data-key='{key}'] input")
        else:
            page.fill(f"[data-key='{key}'] [type=number]", str(value))
    page.evaluate("new Promise(requestAnimationFrame)")
    shown = page.eval_on_selector_all("[data-estimate]", "all => all.map(({dataset: d}) => [+d.value, +d.error])")
    return [each.strip() for each in (page.text_content(".readout code") or "").split("--set")[1:]], shown


def truths(base: Path, out: Path, assignments: list[str]) -> tuple[int, ...]:
    overrides = dict(map(parse_override, assignments))
    run(base / "summary.json", out, recipe=base / "recipe.toml", overrides=overrides, workers=1)
    with connect(out) as database:
        return database.sql("SELECT count(text_hash), count(tokens), sum(tokens) FROM ledger").fetchall()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("crawl", nargs="?")
    parser.add_argument("--settings", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    scratch, chance = arguments.scratch, random.Random(arguments.seed)
    base = (run(arguments.crawl, scratch / "base") if arguments.crawl else run_demo(scratch / "demo")).folder
    sliders, rows, inside, widths = report_data(base)["what_if"], [], [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        while len(rows) < arguments.settings:
            assignments, shown = estimates(page, base / "report.html", draw_setting(sliders, chance))
            if assignments and shown[0][0] >= 1:  # Else the page refused the setting, or said that nothing is left.
                pairs = list(zip(shown, truths(base, scratch / "rerun", assignments), strict=True))
                inside.append([abs(value - truth) <= error + 1e-6 for (value, error), truth in pairs])
                widths.append([error / truth for (_, error), truth in pairs])
                cells = [cell for (value, error), truth in pairs for cell in (f"{value:,.0f} ± {error:,.0f}", truth)]
                rows.append([" ".join(assignments), *cells, "" if all(inside[-1]) else "missed"])
    print_table(["setting", *(name for figure in FIGURES for name in (figure, "rerun")), ""], rows)
    for name, hits, width in zip(FIGURES, np.sum(inside, 0), np.median(widths, 0), strict=True):
        print(f"{name}: {hits} of {len(rows)} reruns lie within the error shown, whose median is ±{width:.1%}")
    print(f"all three: {np.all(inside, 1).sum()} of {len(rows)}")


if __name__ == "__main__":
    main()

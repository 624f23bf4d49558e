"""The report by keyboard, on a phone, for a screen reader, and in Firefox."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cs336_data.formats.runs import read_summary
from cs336_data.pipeline.recipe_files import load_recipe, parse_override
from tests.browsers import DEBRIS, PHONE, assignments, estimates, in_every_tab
from tests.browsers import browser as browser
from tests.browsers import visit as visit
from tests.inspection import command
from tests.inspection import selected_run as selected_run

ENGLISH = "[data-key='language.keep.en']"
AXE = "axe-core@4.14.1"


def test_no_control_offers_what_the_command_refuses(selected_run, visit):
    page = visit(selected_run.folder)
    page.click("#thresholds summary")
    for key, value, message in [
        ("gopher.max_words", "10", "at least min_words, which is 50"),
        ("language.keep.en", "50", "at most 1"),
        ("gopher.min_words", "-1", "at least 0"),
        ("gopher.min_words", "2.5", "a whole number"),
    ]:
        page.fill(f"[data-key='{key}'] [type=number]", value)
        assert message in page.inner_text(f"[data-key='{key}'] .problem") and assignments(page) == []
    for end in (0, 100):
        page.eval_on_selector_all(
            "[type=range]",
            "(all, end) => all.map((each) => (each.value = end, each.dispatchEvent(new Event('input'))))",
            end,
        )
        assert len(offered := assignments(page)) > 15
        load_recipe(overrides=dict(map(parse_override, offered)))
    page.goto(f"{page.url.partition('?')[0]}?language.keep.en=50")
    assert assignments(page) == []


def test_turning_a_step_off_lifts_its_other_rules_too(selected_run, visit):
    page = visit(selected_run.folder)
    page.click("#thresholds summary")
    page.uncheck("[data-key='language_header.keep'] input")
    page.uncheck("[data-key='language_header.drop_little_english'] input")
    both = assignments(page), estimates(page), page.inner_text(f"{ENGLISH} .overlap")
    page.check("[data-key='language_header.drop_little_english'] input")
    assert both == (["language_header.enabled=false"], estimates(page), page.inner_text(f"{ENGLISH} .overlap"))
    assert assignments(page) == both[0]


def test_the_keyboard_moves_a_slider_and_copies_a_command_that_runs(selected_run, visit, tmp_path):
    folder = shutil.copytree(
        selected_run.folder, tmp_path / "it's a run" / "run", ignore=shutil.ignore_patterns("work")
    )
    page = visit(folder)
    page.focus(f"{ENGLISH} [type=range]")
    for key in ("PageDown", *["ArrowLeft"] * 5):
        page.keyboard.press(key)
    assert assignments(page) == ["language.keep.en=0.5"]
    page.reload()
    assert assignments(page) == ["language.keep.en=0.5"] and page.input_value(f"{ENGLISH} [type=number]") == "0.5"

    page.fill("[data-key='quality.min_score'] [type=number]", "0.05")
    passed, _ = estimates(page)["passed"]
    page.focus(f"{ENGLISH} [type=number]")
    while page.evaluate("document.activeElement.textContent") != "Copy command":
        page.keyboard.press("Shift+Tab")
        assert page.locator("#thresholds :focus").count()
    page.keyboard.press("Enter")
    page.wait_for_selector(".readout >> text=Copied")
    program, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    command(*arguments, "--workers", 1)
    summary = read_summary(folder.with_name("run-rerun"))
    filtered = sum(
        step["removed"] for step in summary["steps"] if "after_cutting" not in summary["declarations"][step["name"]]
    )
    assert program == "cs336-data" and summary["documents_in"] - filtered == passed
    assert summary["selection"]["target"]["tokens"] == selected_run.summary["selection"]["target"]["tokens"]


def test_a_phone_hides_neither_the_focus_nor_any_text(selected_run, visit):
    page = visit(selected_run.folder)
    page.set_viewport_size(PHONE)
    page.fill(f"{ENGLISH} [type=number]", "0.5")
    page.focus("#thresholds summary")
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate("""async () => {
            await new Promise(requestAnimationFrame);
            const {x, y, width} = document.activeElement.getBoundingClientRect();
            return document.elementFromPoint(x + width / 2, y + 2) === document.activeElement}""")
    clipped = """(part) => [document.documentElement, ...part.querySelectorAll(".text p, .reasons li, .card")]
        .filter((each) => each.scrollWidth > each.clientWidth + 1).length"""
    assert not any(in_every_tab(page, clipped))
    assert all(each.is_visible() for each in page.query_selector_all("[data-step=gopher] .reasons li"))


@pytest.mark.slow
def test_axe_finds_nothing_in_light_or_dark(selected_run, visit, tmp_path):
    if not shutil.which("npm"):
        pytest.skip("npm is not on the PATH")
    subprocess.run(
        ["npm", "install", "--silent", "--no-audit", "--ignore-scripts", "--prefix", tmp_path, AXE], check=True
    )
    page = visit(selected_run.folder)
    page.evaluate((tmp_path / "node_modules/axe-core/axe.min.js").read_text() + "; null")
    page.fill(f"{ENGLISH} [type=number]", "0.5")
    page.fill("[data-key='quality.min_score'] [type=number]", "7")
    check = """async (part) => (await axe.run(part === document.body ? document : part, {resultTypes: ["violations"]}))
        .violations.map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""
    for scheme, size in (("light", {"width": 1200, "height": 900}), ("dark", PHONE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        assert {each for found in in_every_tab(page, check) for each in found} == set()


@pytest.mark.slow
def test_firefox_shows_what_chromium_does(selected_run, visit, tmp_path):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if not (shutil.which("firefox-esr") and shutil.which("unshare")) or subprocess.call([*isolated, "true"]):
        pytest.skip("it needs firefox-esr, and a network namespace to keep Firefox from its services")
    driver = [sys.executable, "-m", "tests.firefox", (selected_run.folder / "report.html").as_uri(), tmp_path]
    environment = os.environ | {"HOME": str(tmp_path)}
    printed = subprocess.check_output([*isolated, *driver], cwd=Path(__file__).parents[1], env=environment, timeout=300)
    seen, page = json.loads(printed), visit(selected_run.folder)
    page.fill(f"{ENGLISH} [type=number]", "0.5")
    values = [value for value, _ in estimates(page).values()]
    assert seen["moved"] == seen["reloaded"] == [page.text_content(".readout code"), pytest.approx(values)]
    assert seen["messages"] == [] and not any(seen["overflow"])
    text = "\n".join(seen["text"])
    assert "The pages with most copies" in text and "Removed for it" in text and not DEBRIS.search(text)

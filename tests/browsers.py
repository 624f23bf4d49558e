"""Reports in real browsers, which reach no network."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
DEBRIS = re.compile(r"NaN|undefined|null|Infinity|\[object")
PHONE = {"width": 390, "height": 700}
# Shows every tab in turn with all its folds open, and calls `each` on the section.
EVERY_TAB = """async (each) => {
    const results = [];
    for (const button of [null, ...document.querySelectorAll(".tabs button")]) {
        button?.click();
        const part = button?.closest("section") ?? document.body;
        part.querySelectorAll("details:not(.harmful)").forEach((fold) => (fold.open = true));
        await new Promise((done) => setTimeout(done));
        results.push(await each(part));
    }
    return results;
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a run's report offline, and fails the test on any console message, dialog or request."""
    context, trouble = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]), []

    def open_page(folder):
        page, address = context.new_page(), (folder / "report.html").as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("request", lambda request: request.url.partition("?")[0] == address or trouble.append(request.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert trouble == []


def in_every_tab(page, function):
    return page.evaluate(f"({EVERY_TAB})({function})")


def text_of_every_tab(page):
    return "\n".join(in_every_tab(page, "(part) => part.innerText"))


def estimates(page):
    """By name, each figure of the bar above the sliders and its error."""
    script = """async () => (await new Promise(requestAnimationFrame), [...document.querySelectorAll("[data-estimate]")]
        .map(({dataset}) => [dataset.estimate, +dataset.value, +dataset.error]))"""
    return {name: (value, error) for name, value, error in page.evaluate(script)}


def assignments(page):
    """Those of the command in that bar."""
    page.evaluate("new Promise(requestAnimationFrame)")
    return [each.strip() for each in page.text_content(".readout code").split("--set")[1:]]

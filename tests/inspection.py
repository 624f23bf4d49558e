"""Runs to inspect, made once for all the tests that read them, and the command in this process."""

import json
import shutil
from functools import cache

import click
import pytest
from click.testing import CliRunner

from cs336_data import demo, run
from cs336_data.cli import main
from cs336_data.demo import article
from cs336_data.job import run_demo
from tests.corpora import write_jsonl

MARKUP = "</script><script>document.title='hacked'</script><img src=x onerror=alert(1)> <!-- $data"
TERMINAL = "\x1b[2J\x1b]0;title\x07 [bold]loud[/bold] \u202eturned"
MARKDOWN = "| cell | ![x](http://x.example/x.png) `code` **strong** &amp; $x$ # end \\"
HOSTILE_URL = "https://evil.example/'; DROP VIEW ledger; --\"><script>alert(1)</script>\x1b[31m[red]|$(id)"
CONTACTS = ("jo.bloggs", "555-0182", "4155550199", "203.0.113.9", "hunter2")
CONTACT_URLS = (
    "https://shop.example/unsubscribe?email=jo.bloggs%40mail.example.org&x=1",
    "https://shop.example/call/4155550199",
    "http://203.0.113.9/page",
    "https://admin:hunter2@shop.example/private",
)
CONTACT_LINE = "You can write to jo.bloggs@mail.example.org or ring (415) 555-0182 during the week."


def abuse():
    return next(page.text for page in demo.crawl.pages() if page.kind == "abuse")


def hostile_pages():
    lines = [
        f"This is a sentence that holds {text} and then goes on to its end." for text in (MARKUP, TERMINAL, MARKDOWN)
    ]
    return [
        (HOSTILE_URL, "\n".join([*lines, CONTACT_LINE, article(0)])),
        (HOSTILE_URL, "\n".join([*lines, CONTACT_LINE, article(1)])),
        ("=HYPERLINK(1)", f"=1+1 {MARKUP} {TERMINAL}"),
        *((url, f"{CONTACT_LINE}\n{article(2)}") for url in CONTACT_URLS),
        # The placeholder has it removed before the harm filter sees it.
        ("https://rude.example/", f"Lorem ipsum. {abuse()}"),
    ]


@cache
def _made(base, name):
    folder = base / f"inspected-{name}"
    if name == "selected":
        return run_demo(folder, workers=1)
    if name == "demo":
        return run(demo.write_crawl(folder / "crawl"), folder / "run", workers=1)
    return run(write_jsonl(folder / "pages.jsonl", hostile_pages()), folder / "run", workers=1)


@pytest.fixture
def demo_run(tmp_path_factory):
    return _made(tmp_path_factory.getbasetemp(), "demo")


@pytest.fixture
def selected_run(tmp_path_factory):
    """The demo as its command runs it, with a target and a cap on domains."""
    return _made(tmp_path_factory.getbasetemp(), "selected")


@pytest.fixture
def hostile_run(tmp_path_factory):
    return _made(tmp_path_factory.getbasetemp(), "hostile")


def copy_of(finished, tmp_path):
    """For a test that writes into the run folder."""
    return shutil.copytree(finished.folder, tmp_path / "run")


def rerun(finished, out, assignments):
    from cs336_data.pipeline.recipe_files import parse_override

    inputs = [source["location"] for source in finished.summary["inputs"]]
    return run(inputs, out, overrides=dict(map(parse_override, assignments)), workers=1)


def command(*arguments, keys=None, status=0):
    result = CliRunner().invoke(
        click.command()(lambda: main(list(map(str, arguments)))), input=keys, catch_exceptions=False, color=True
    )
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments, **options):
    return json.loads(command(*arguments, "--json", **options).stdout, parse_constant=pytest.fail)

"""`submission`."""

import json
import os
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from cs336_basics.config import VALIDATION_FILE
from cs336_basics.records import Metric, RunRecord, metric_line
from cs336_basics.tokens import TokenFile
from cs336_data import run
from cs336_data.demo import article
from cs336_data.report.markdown import escaped
from cs336_data.report.questions import QUESTIONS
from tests.corpora import numbered, write_jsonl, write_wet
from tests.inputs import member
from tests.inspection import CONTACT_LINE, CONTACTS, MARKDOWN, MARKUP, abuse, as_json, command, copy_of
from tests.inspection import demo_run as demo_run
from tests.inspection import hostile_run as hostile_run

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
EXPORT = (
    '"Step","go - eval_loss","go - eval_loss__MIN"\n"2000","4.1","4.1"\n"98000","3.25","3.25"\n"100000","3.3","3.3"\n'
)


def trained(folder, train_bin, **changes):
    folder.mkdir(exist_ok=True)
    settings = {"train_bin": TokenFile(train_bin, vocab_size=50257, at_least=1).fingerprint}
    record = RunRecord(True, [], settings, {"paths": {"valid_bin": VALIDATION_FILE}}, 1, "cpu", "2", finished=True)
    (folder / "run.json").write_text(json.dumps(asdict(record) | changes))
    metrics = [
        Metric(step, step / 10, train_loss=loss, val_loss=loss) for step, loss in ((10, 5), (20, 3.5), (30, 3.6))
    ]
    (folder / "metrics.jsonl").write_bytes(b"".join(map(metric_line, metrics)))
    return folder


def test_the_writeup_has_every_problem_with_the_runs_figures_and_audits(demo_run, tmp_path):
    folder, wet = copy_of(demo_run, tmp_path), write_wet(tmp_path / "a.wet.gz", [("http://a.example/", "It is here")])
    for step, keys in {"language": "en plain English\n", "pii": "1\n", "harm": "y\n", "repetition": "n\n"}.items():
        command("audit", folder, "--filter", step, "-n", 1, keys=keys)
    command("audit", wet, "--run", folder, "-n", 1, keys="a local paper\n")
    command("audit", folder, "--changed", "-n", 1, keys="only menus went\n")
    html = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<html><body><p>It is <b>there</b></p></body></html>"
    (warc := tmp_path / "a.warc.gz").write_bytes(member("response", "http://a.example/", html))
    command("submission", folder, "--warc", warc, "--wet", wet)

    text = (folder / "submission/writeup.md").read_text()
    assert set(re.findall(r"## Problem \((\w+)\)", text)) == {key.split(".")[0] for key in QUESTIONS} | {
        "tokenize_data"
    }
    assert text.count("**To write") == len(QUESTIONS) - 2  # Two are optional.
    assert re.search(r"look_at_cc.b.*\(3-4 sentences\)", text) and re.search(r"mask_pii.5.*\(2-5 sentences\)", text)
    for step in demo_run.summary["steps"]:
        assert bool(re.search(rf"\| {step['name']} \| \d+ \| {step['removed']} \|", text)) == (step["removed"] > 0)
    for expected in ("plain English", "a local paper", "only menus went", "> It is there", "in the WET text above"):
        assert expected in text
    assert f"**{demo_run.summary['tokens']:,} tokens**" in text and text.count("1 of 1 pages answered") == 4
    assert "not the run's" not in text
    command("audit", folder, "--filter", "language", "-n", 1, "--set", "language.keep.en=0.2")
    command("submission", folder)
    assert "not the run's" in (folder / "submission/writeup.md").read_text()


def test_answers_are_merged_and_no_edit_is_lost(demo_run, tmp_path):
    arguments = ["submission", demo_run.folder, "--out", tmp_path]
    command(*arguments)
    answers = (
        (tmp_path / "answers.md").read_text().replace("## mask_pii.4\n", "## mask_pii.4 \nIt may *print* masks.\n")
    )
    (tmp_path / "answers.md").write_bytes(mine := answers.replace("\n", "\r\n").encode("utf-16"))
    assert "mask_pii.4" not in as_json(*arguments)["unanswered"]
    assert "It may *print* masks." in (tmp_path / "writeup.md").read_text()
    assert (tmp_path / "answers.md").read_bytes() == mine

    (tmp_path / "writeup.md").write_text("My own words")
    assert "your edits" in command(*arguments, status=2).stderr
    assert (tmp_path / "writeup.md").read_text() == "My own words"


def test_a_run_off_the_frozen_settings_is_marked(demo_run, hostile_run, tmp_path):
    def entry(metrics):
        result = as_json("submission", demo_run.folder, "--out", tmp_path / "out", "--metrics", metrics, "--name", "Al")
        return result["training"], (tmp_path / "out/leaderboard.md").read_text()

    training, text = entry(trained(tmp_path / "model", demo_run.train_bin))
    assert training["frozen"] and "| Al | 3.50000 |" in text
    assert (tmp_path / "out/learning_curve.png").read_bytes().startswith(b"\x89PNG")
    changes = {
        "departures": ["processes is 1, not 2"],
        "config": {"paths": {"valid_bin": "/x/mine.bin"}},
        "finished": False,
    }
    training, text = entry(trained(tmp_path / "model", hostile_run.train_bin, **changes))
    assert len(training["departures"]) == 4 and "| Al, NOT THE FROZEN SETTINGS |" in text


def test_it_remembers_its_inputs(demo_run, tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}

    monkeypatch.chdir(tmp_path)
    arguments = ["submission", demo_run.folder, "--out", tmp_path / "out"]
    wet = write_wet(tmp_path / "a.wet.gz", [("http://a.example/", "Hello")])
    trained(tmp_path / "model", demo_run.train_bin)
    command(*arguments, "--metrics", "model", "--wet", wet.name, "--name", "Al", "--seed", 3)
    before = files()
    monkeypatch.chdir(tmp_path / "out")
    wet.unlink()
    command(*arguments)
    assert files() == before
    (tmp_path / "model").rename(tmp_path / "moved")
    assert "earlier --metrics is gone" in command(*arguments, status=2).stderr and files() == before

    (tmp_path / "out/.given.json").unlink()  # As 0.1.0 left the folder.
    command(*arguments)
    assert {"leaderboard.md", "learning_curve.png"} <= {path.name for path in files()}
    command(*arguments, "--metrics", tmp_path / "moved")


def test_weights_and_biases_exports(demo_run, tmp_path):
    def training(*exports, status=0):
        for number, export in enumerate(exports):
            (tmp_path / f"{number}.csv").write_bytes(export)
        options = [part for number in range(len(exports)) for part in ("--metrics", tmp_path / f"{number}.csv")]
        return command("submission", demo_run.folder, "--out", tmp_path / "out", *options, "--json", status=status)

    history = b"_step;_runtime;train_loss\r\n\r\n20; 3600 ;NaN\r\n"
    facts = json.loads(training(EXPORT.encode("utf-8-sig"), history).stdout)["training"]
    assert [facts[name] for name in ("frozen", "best_val_loss", "best_step", "hours")] == [None, 3.25, 98000, 1]
    assert "Settings not verified" in (tmp_path / "out/writeup.md").read_text()
    assert "2,000 steps" in training(b"Step,eval_loss\n2000,4\n").stderr
    assert "several runs" in training(b"Step,a - eval_loss,b - eval_loss\n1,2,3\n", status=2).stderr
    assert "It has: Step, lr" in training(b"Step,lr\n1,2\n", status=2).stderr
    assert "line 2" in training(b"Step,eval_loss\n1,high\n", status=2).stderr


def test_the_snapshot_reproduces_the_corpus(demo_run, tmp_path):
    command("submission", demo_run.folder, "--out", tmp_path)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "snapshot/reproduce.sh", "again"], cwd=tmp_path, env=environment, capture_output=True)
    assert b"train.bin: OK" in done.stdout
    assert (tmp_path / "again/train.bin").read_bytes() == demo_run.train_bin.read_bytes()


def test_hostile_text_stays_text_and_nothing_private_or_harmful_is_handed_in(hostile_run, tmp_path):
    folder = copy_of(hostile_run, tmp_path)
    command("audit", folder, keys=f"{MARKDOWN}\n" * 20)
    command("audit", folder, "--removed", keys="a note\n" * 20)
    command("submission", folder, "--name", MARKUP)
    source = (folder / "submission/writeup.md").read_text()
    html = PARSER.render(source)
    assert not re.search(r"<(script|img|a|!--)\b|<strong>strong|<code>code|\x1b", html)
    assert "&lt;script&gt;document.title" in html and "**strong** &amp;amp;" in html and "withheld" in html
    assert [each for each in (*CONTACTS, max(abuse().split("\n")[-6:], key=len)[:30]) if each in html] == []


def written_after(demo_run, tmp_path, pages, *audit, keys):
    """The write-up, after an audit of these pages. `keys` gives the answer for a page's text."""
    folder, file = copy_of(demo_run, tmp_path), write_jsonl(tmp_path / "pages.jsonl", pages)
    path = Path(as_json("audit", file, "--run", folder, *audit, keys="")["file"])
    answers = "".join(f"{keys(page['text'])}\n" for page in json.loads(path.read_text())["pages"])
    command("audit", file, "--run", folder, *audit, keys=answers)
    command("submission", folder)
    return (folder / "submission/writeup.md").read_text()


def test_only_disagreements_are_listed_and_none_quotes_what_may_be_adult(demo_run, tmp_path):
    pages = {
        "http://agreed.example/": "We agree on this one.",
        "http://differs.example/": "A short but useful notice.",
        "http://late.example/": f"An innocent start.\n{article(0)[:900]}\n{abuse()}",
        "http://freepornclips.example/": "Welcome to our home.",
        "http://word.example/": "See our xxx list.",
        "http://chinese.example/": "欢迎来到我们的网站，这里有最新的视频和图片，每天更新。",
        "http://german.example/": "Der Zug fährt heute nicht, weil die Brücke über den Fluss gesperrt ist.",
    }
    verdicts = {text: "n" if "agreed" in url or "late" in url else "y" for url, text in pages.items()}
    text = written_after(demo_run, tmp_path, pages.items(), "--filter", "gopher", keys=verdicts.get)
    assert "Agreement: 1 of 7" in text and "agreed.example" not in text and "> A short but useful notice." in text
    assert "chinese.example" in text and "german.example" in text and text.count("(withheld).**") == 3
    assert [each for each in ("innocent start", "freeporn", "xxx", "欢迎", "Brücke") if each in text] == []


def test_masks_stand_in_their_context_without_any_detail(demo_run, tmp_path):
    verdicts = {
        CONTACT_LINE: "ok",
        "We saw that the server at 10.2.3.4 was the version we wanted to have.": "1",
        "Please do write to al@shop.org, or else to bob chez hotmail if that fails.": "+1",
    }
    text = written_after(demo_run, tmp_path, numbered(verdicts), "--filter", "pii", keys=verdicts.get)
    assert re.search(r"can write to \*\*«\S+EMAIL\S+»\*\* or ring", text)
    assert "the server at **«10.2.3.4»** was the version" in text and "Details missed: 1." in text
    assert [
        each for each in (*CONTACTS, "415", "shop.org", "hotmail") if each in text.split("(harmful_content)")[0]
    ] == []


def test_the_harm_table_has_both_classifiers(demo_run, tmp_path):
    pages = numbered([article(0), abuse(), "Der Zug fährt heute nicht, weil die Brücke gesperrt ist."])
    text = written_after(demo_run, tmp_path, pages, "--filter", "harm", keys=lambda text: "ny"[text != abuse()])
    assert re.search(r"\| non-nsfw [\d.]+ \| non-toxic [\d.]+ \| keep \| keep \|", text)
    assert re.search(r"\(withheld\) \| \S+ [\d.]+ \| \S+ [\d.]+ \| drop \| drop \|", text)
    assert "The toxic classifier alone flags" in text


def test_a_run_that_masks_only_keys_has_a_writeup(tmp_path):
    (tmp_path / "main.py").write_text("def double(number):\n    return 2 * number\n")
    command("submission", folder := run(tmp_path / "main.py", tmp_path / "run", recipe="code", workers=1).folder)
    assert "email addresses" not in (folder / "submission/writeup.md").read_text()
    assert "main.py, record 0" in command("look", folder).stdout


def test_elapsed_time_survives_a_rerun(tmp_path):
    pages = write_jsonl(tmp_path / "pages.jsonl", numbered(map(article, range(3))))
    first, second = (
        run(pages, tmp_path / "run", overrides={"output.order": order}, workers=1).summary["stages"][0]
        for order in ("shuffled", "input")
    )
    assert second["reused"] == second["tasks"] and 0 < first["busy_seconds"] <= first["seconds"]
    assert second["busy_seconds"] == first["busy_seconds"]
    summary = json.loads((path := tmp_path / "run/summary.json").read_text())
    summary["stages"][0]["busy_seconds"] = 36_000
    path.write_text(json.dumps(summary))
    command("submission", tmp_path / "run")
    assert "took 10.0 hours on the clock" in (tmp_path / "run/submission/writeup.md").read_text()


@pytest.mark.parametrize(
    "text", ["1. one", "- two", "# x", "a_b _c_ __d__", "===", "a | b", "~~x~~ <b>", "[a]: b", "\\"]
)
def test_escaped_text_reads_back_as_itself(text):
    _, inline, _ = PARSER.parse(escaped(text))
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]

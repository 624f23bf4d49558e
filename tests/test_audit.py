import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from cs336_data import classify_nsfw, classify_toxic_speech, passes_gopher, run
from cs336_data.demo import article
from cs336_data.report.agreement import interval
from tests.corpora import numbered, write_jsonl
from tests.inspection import CONTACT_LINE, as_json, command, copy_of
from tests.inspection import demo_run as demo_run
from tests.inspection import hostile_run as hostile_run


def saved(folder):
    (path,) = folder.glob("audits/*.json")
    return json.loads(path.read_text())["pages"]


def test_at_a_terminal_each_answer_is_saved_at_once_and_a_killed_audit_resumes(demo_run, tmp_path):
    folder = copy_of(demo_run, tmp_path)
    arguments = ["audit", folder, "--filter", "gopher", "-n", "3"]
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "cs336_data", *arguments], stdin=theirs, stdout=theirs, stderr=theirs
    ) as process:
        os.close(theirs)
        screen = b""
        for prompts, keys in enumerate([b"Y fine prose\n", b""], 1):
            while screen.count(b"y or n: ") < prompts:
                screen += os.read(ours, 4096)
            os.write(ours, keys)
        assert "another cs336-data command" in command(*arguments, status=1).stderr
        process.kill()
    os.close(ours)
    assert [page["answer"] for page in saved(folder)] == [{"keep": True, "note": "fine prose"}, None, None]
    resumed = command(*arguments, keys="what\ny\nu\nm\nn\ns\n")
    assert "[1/3]" not in resumed.stderr and "“what” is not an answer" in resumed.stderr
    assert [page["answer"] for page in saved(folder)][1:] == [{"keep": False, "note": ""}, {"skipped": True}]


def test_errors_are_counted_and_the_best_threshold_removes_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = " ".join(map(article, range(3))).split()
    pages = write_jsonl(
        tmp_path / "pages.jsonl", numbered(" ".join(words[:count]) for count in (20, 30, 40, 45, 60, 80))
    )
    arguments = ["audit", pages, "--filter", "gopher"]
    assert as_json(*arguments, keys="")["answered"] == 0
    keys = "".join("y\n" if page["measurements"]["gopher_words"] >= 40 else "n\n" for page in saved(tmp_path))
    result = as_json(*arguments, keys=keys)
    assert (result["agreed"], result["false_positives"], result["false_negatives"]) == (4, 2, 0)
    best = result["thresholds"][0]
    assert (best["setting"], best["best"], best["errors_now"], best["errors_at_best"]) == ("gopher.min_words", 40, 2, 0)
    assert as_json(*arguments, "--set", "gopher.min_words=40")["agreement"] == 1
    assert as_json(*arguments, "--set", "gopher.min_words=25")["false_negatives"] == 1


def test_true_languages_outlast_a_rerun_and_the_inputs(tmp_path):
    german = (
        "Der Zug fährt heute nicht, weil die Brücke über den Fluss gesperrt ist und niemand sie reparieren kann.\n" * 4
    )
    pages = write_jsonl(tmp_path / "pages.jsonl", numbered([article(0), article(1), german]))
    folder = run(pages, tmp_path / "run", workers=1).folder
    command("audit", folder, "--filter", "language", keys="q\n")
    keys = "".join("DEU\n" if "Zug" in page["text"] else "zz\nen\n" for page in saved(folder))
    assert (
        as_json("audit", folder, "--filter", "language", keys="\ufeff" + keys.replace("\n", "\r\n"))["agreement"] == 1
    )

    run(pages, folder, overrides={"language.keep.en": 0}, workers=1)
    pages.unlink()
    result = as_json("audit", folder, "--filter", "language")
    assert (result["languages"], result["right_labels"], result["false_negatives"]) == ({"en": 2, "de": 1}, 3, 1)
    assert 0 < result["thresholds"][0]["best"] < 1 and result["thresholds"][0]["errors_at_best"] == 0


def test_masks_are_judged_one_by_one(demo_run, tmp_path):
    folder = copy_of(demo_run, tmp_path)
    pages = write_jsonl(tmp_path / "pages.jsonl", numbered([article(0), CONTACT_LINE, f"Also: {CONTACT_LINE}"]))
    result = command("audit", pages, "--filter", "pii", "--run", folder, "--json", keys="3\n2, +1 a fax\nok\n")
    assert "2. phone: " in result.stderr and "“3” is not an answer" in result.stderr
    counts = json.loads(result.stdout)
    assert [counts[name] for name in ("answered", "masks", "false_positives", "false_negatives")] == [2, 4, 1, 1]
    assert counts["notes"][0]["note"] == "a fax" and len(saved(folder)) == 2


def test_notes_need_no_filter_and_more_pages_can_be_added(hostile_run, tmp_path):
    folder = copy_of(hostile_run, tmp_path)
    command("audit", folder, "-n", 2, keys="one\ntwo\n")
    result = command("audit", folder, "--json", keys="later\n" * 20)
    notes = [each["note"] for each in json.loads(result.stdout)["notes"]]
    assert notes == ["one", "two"] + ["later"] * (hostile_run.summary["documents_in"] - 2)
    assert "\x1b[2J" not in result.output and "\x1b[31m[red]" not in result.output


def test_a_spoilt_audit_is_not_overwritten(demo_run, tmp_path):
    folder = copy_of(demo_run, tmp_path)
    path = as_json("audit", folder, keys="a note\n")["file"]
    os.truncate(path, 100)
    assert "not an audit" in command("audit", folder, status=1).stderr
    assert os.lstat(path).st_size == 100
    assert "Did you mean harm?" in command("audit", folder, "--filter", "harmful", status=2).stderr


def test_gopher_is_judged_as_the_adapter_judges_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [article(0), "Red kites soar high. " * 30, f"{article(1)}\n" + "12 34 56\n" * 200, article(2)[:150]]
    # A run's looser step keeps these two.
    texts += ["The kite flew in 1999 and with 12 " * 20, "The kite rose...\nIt went with the wind.\n" * 20]
    pages = write_jsonl(tmp_path / "pages.jsonl", numbered(texts))
    folder = run(
        pages, tmp_path / "run", overrides={"language.enabled": False, "main_text.enabled": False}, workers=1
    ).folder

    def verdicts(*arguments):
        file = as_json("audit", *arguments, "--filter", "gopher", keys="")["file"]
        return {page["text"]: page["kept"] for page in json.loads(Path(file).read_text())["pages"]}

    expected = dict(zip(texts, [True, True, False, False, False, False], strict=True))
    assert verdicts(pages) == expected == {text: passes_gopher(text) for text in texts}
    assert verdicts(folder).items() <= expected.items() and verdicts(folder)[texts[1]]
    assert not verdicts(pages, "--recipe", "default")[texts[1]]  # It has no stop words.


def test_harm_shows_both_classifiers_after_the_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = write_jsonl(tmp_path / "pages.jsonl", numbered([article(0)]))
    assert "classifiers say" not in command("audit", pages, "--filter", "harm", keys="").stderr
    shown = command("audit", pages, "--filter", "harm", keys="y\n").stderr
    for label, confidence in (classify_nsfw(article(0)), classify_toxic_speech(article(0))):
        assert f"{label} {confidence:.2f}" in shown


def test_removed_pages_come_from_each_step_in_turn(demo_run, tmp_path):
    command("audit", folder := copy_of(demo_run, tmp_path), "--removed", "-n", 5, keys="")
    assert len({page["step"] for page in saved(folder)}) == 5


def test_the_interval_is_wilsons():
    assert interval(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)

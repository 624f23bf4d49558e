"""Outside a run too, a file that the product did not write never changes."""

import random
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from cs336_data import UsageError, deduplicate_documents, deduplicate_lines
from cs336_data.core.written import Written, own_files
from tests.corpora import write_wet
from tests.inspection import command, copy_of
from tests.inspection import demo_run as demo_run

FILE = "crawl-data/a/b.warc.wet.gz"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def test_verbs_that_write_only_locally_refuse_a_url(demo_run, tmp_path):
    crawl, out = demo_run.folder.parent / "crawl", "s3://bucket/x"
    for arguments in (
        ["submission", demo_run.folder, "--out", out],
        ["download", "absent.paths", "--out", out],
        ["download", "absent.paths", "--list", f"{out}.paths"],
        ["fetch-pages", "absent.txt", "--out", f"{out}.warc.gz"],
        ["train-classifier", "--labelled", crawl, "--out", f"{out}.bin"],
        ["compare", demo_run.folder, "--plot", f"{out}.png"],
    ):
        assert "cannot write to s3://" in command(*arguments, status=2).stderr
    for deduplicate in (deduplicate_lines, deduplicate_documents):
        with pytest.raises(UsageError, match="s3://"):
            deduplicate([], out)
    assert not list((tmp_path / "here").iterdir())


def test_no_verb_writes_over_a_users_file(demo_run, tmp_path):
    folder, here = copy_of(demo_run, tmp_path), tmp_path / "here"
    for mine, arguments in {
        here / "a.paths": ["download", FILE, "--list", "a.paths"],
        here / "a.bin": ["train-classifier", "--labelled", demo_run.folder.parent / "crawl", "--out", "a.bin"],
        here / "compare.png": ["compare", folder],
        folder / "report.html": ["report", folder],
    }.items():
        mine.write_text("mine")
        assert mine.name in command(*arguments, status=2).stderr and mine.read_text() == "mine"
    for name in ("one", "two"):
        command("download", f"{FILE}.{name}", "--list", "ours.paths")
        assert name in (here / "ours.paths").read_text()


def test_deduplication_replaces_and_deletes_only_its_own_outputs(tmp_path):
    draw, texts = random.Random(0), ["one\n", "two\n", "one\nthree\n"]
    inputs, replaced = [tmp_path / f"{number}.txt" for number in range(4)], 0
    for trial in range(20):
        (out := tmp_path / f"out{trial}").mkdir()
        mine = {}
        for step in range(4):
            for path in inputs:
                path.write_text(draw.choice(texts))
            if draw.random() < 0.3:
                (path := out / draw.choice(inputs).name).write_text(text := draw.choice(texts) + "edit\n" * step)
                mine[path] = text
            with suppress(UsageError):
                draw.choice([deduplicate_lines, deduplicate_documents])(inputs, out)
                replaced += step > 0
            assert {path: path.read_text() for path in mine} == mine
    assert replaced > 20


def test_a_new_folder_appears_whole_or_not_at_all():
    with pytest.raises(KeyboardInterrupt), own_files(Path("new")) as staged:
        staged.write("a.txt", [b"a"])
        raise KeyboardInterrupt
    assert not list(Path().iterdir())
    with own_files(Path("new")) as first, own_files(Path("new")) as second:  # As two processes might.
        first.write("a.txt", [b"a", b"", b"b"])
        second.write("b.txt", [])
    assert {str(path): path.read_bytes() for path in Path().glob("*/*")} == {"new/a.txt": b"ab", "new/b.txt": b""}
    assert Written(Path("new")).is_ours("a.txt") and Written(Path("new")).is_ours("b.txt")


def test_git_ignores_an_audit_in_any_project_and_nothing_else(tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    wet = write_wet(tmp_path / "a.wet.gz", [("http://a.example/", "Write to jo@mail.example.org for more words.")])
    command("audit", wet, "--filter", "pii", keys="ok\n")
    assert list((tmp_path / "here/audits").glob("pii*.json"))
    (tmp_path / "here/audits/notes.md").write_text("mine")
    assert subprocess.check_output(["git", "status", "--porcelain", "-uall"], text=True) == "?? audits/notes.md\n"

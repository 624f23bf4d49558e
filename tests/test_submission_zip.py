import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = ["test_and_make_submission.sh", "scripts/zip_project.py"]
KEPT = [
    ".ci/run",
    ".gitignore",
    "cs336_data/data/words.txt",
    "cs336_data/models/language.ftz",
    "docs/summary.json",
    "finished/submission/writeup.pdf",
    "runs/a/submission/snapshot/snapshot.json",
    "finished/submission/snapshot/snapshot.json",
    "tests/fixtures/pages.warc.gz",
    "tests/quality.bin",
    "uv.lock",
]
LEFT_OUT = [
    ".env",
    ".git/config",
    "audits/pii-a-seed0.json",
    "cache/gpt2-tokenizer.json",
    "crawl/a.warc.wet.gz",
    "cs336_data/__pycache__/a.pyc",
    "cs336_data/models/lid.176.bin",
    "data/notes.txt",
    "finished/report.html",
    "finished/submission/.given.json",
    "runs/a/audits/pii-run-seed0.json",
    "my env/pyvenv.cfg",
    "my env/lib/a.py",
    "training/model.pt",
    "unfinished/.cs336-data",
    "unfinished/recipe.toml",
]


def make_submission(project, tmp_path):
    """With a path that lacks uv, so that the small project's tests run in this environment."""
    tools = tmp_path / "tools"
    if not tools.exists():
        tools.mkdir()
        for name in ("bash", "dirname", "rm"):
            (tools / name).symlink_to(shutil.which(name))
        (tools / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (tools / "python3").chmod(0o755)
    environment = {"PATH": str(tools), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    status = subprocess.run([project / SCRIPTS[0]], cwd=tmp_path, env=environment, capture_output=True).returncode
    (made,) = project.glob("*.zip")
    return status, zipfile.ZipFile(made)


def test_the_zip_holds_the_project_and_makes_itself_again(tmp_path):
    project = tmp_path / "a project"
    for name in KEPT + LEFT_OUT + SCRIPTS:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("{}")
    for name in SCRIPTS:
        shutil.copy(ROOT / name, project / name)
    (project / "finished/summary.json").write_text('{"format_version": 1, "documents_in": 5}')
    (project / "docs/moved.json").write_text('{"format_version": 1, "filter": "pii", "fate": "any", "pages": []}')
    (project / "corpus.jsonl").write_bytes(bytes(11 << 20))
    (project / "tests/quality.bin").write_bytes(bytes(11 << 20))
    (project / "elsewhere").symlink_to(ROOT / "docs")
    (project / "tests/test_one.py").write_text("def test_one():\n    assert 1 == 2\n")

    status, archive = make_submission(project, tmp_path)
    assert status == 1 and b'failures="1"' in archive.read("test_results.xml")
    assert set(archive.namelist()) == {*KEPT, *SCRIPTS, "tests/test_one.py", "test_results.xml"}

    unpacked = tmp_path / "unpacked"
    for entry in archive.infolist():
        os.chmod(archive.extract(entry, unpacked), entry.external_attr >> 16)  # noqa: PTH101
    (unpacked / "tests/test_one.py").write_text("def test_one():\n    assert 1 == 1\n")
    status, again = make_submission(unpacked, tmp_path)
    assert status == 0 and again.namelist() == archive.namelist()


def test_another_zip_is_not_overwritten(tmp_path):
    zipfile.ZipFile(mine := tmp_path / "mine.zip", "w").close()
    ended = subprocess.run([sys.executable, ROOT / SCRIPTS[1], mine], capture_output=True)
    assert ended.returncode == 2 and not zipfile.ZipFile(mine).namelist()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_no_tracked_file_is_left_out():
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    zipped = set(runpy.run_path(str(ROOT / SCRIPTS[1]))["project_files"](ROOT, []))
    assert [name for name in tracked if (ROOT / name).is_file() and ROOT / name not in zipped] == []

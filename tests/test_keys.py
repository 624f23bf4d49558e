"""A task is redone when something that it uses changes, and only then."""

import ast
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pytest

import cs336_data
from cs336_data import DataError, run
from cs336_data.core import imports
from cs336_data.demo import article
from cs336_data.engine.code import code_hash
from cs336_data.engine.keys import key_of
from cs336_data.engine.pool import InProcess
from cs336_data.steps.gopher import Gopher
from tests.corpora import numbered, write_jsonl, write_wet
from tests.mishaps import reused

PACKAGE = Path(cs336_data.__file__).parent


@pytest.fixture
def crawl(tmp_path):
    return write_wet(tmp_path / "a.warc.wet.gz", numbered(map(article, range(12))))


def test_the_first_option_on_a_finished_run_does_not_filter_again(crawl, tmp_path):
    target = write_jsonl(tmp_path / "target.jsonl", numbered(map(article, range(50, 70)), site="target"))
    run(crawl, tmp_path / "run", executor=InProcess())
    for option in ({"tokens": 900}, {"target": target}, {"overrides": {"output.order": "input"}}):
        assert reused(run(crawl, tmp_path / "run", executor=InProcess(), **option).folder)["filter"] == 1
    assert key_of(0) == key_of(0.0) != key_of(0.5)


def test_a_setting_may_be_a_file_a_set_or_a_pattern(tmp_path):
    (path := tmp_path / "words.txt").write_text("one")
    before = key_of(path)
    path.write_text("two")
    assert key_of(path) != before and key_of(tmp_path / "a" / ("0" * 24)) == key_of(tmp_path / "b" / ("0" * 24))
    assert key_of({"a", "b"}) == key_of({"b", "a"}) != key_of({"a"}) and key_of(re.compile("a")) != key_of(
        re.compile("b")
    )


def test_an_exception_in_a_step_fails_the_run_and_blames_no_input(crawl, tmp_path, monkeypatch):
    monkeypatch.setattr(Gopher, "measure", lambda *_: {}["missing"])
    with pytest.raises(DataError, match="KeyError.*The traceback is in") as caught:
        run(crawl, tmp_path / "run", workers=1)
    assert "Traceback" in Path(str(caught.value).rpartition(" ")[2]).read_text()
    assert not (tmp_path / "run/train.bin").exists()


def test_the_code_of_a_task_is_what_it_imports_and_no_executor():
    def uses(module):
        closure = imports.closure_of(f"cs336_data.{module}")
        return {"/".join(path.parts[-2:]) for path in closure.files} | {path.name for path in closure.libraries}

    whole = uses("pipeline.build")
    assert {"cs336_basics/model.py", "engine/exchange.py", "core/kernels.py", "resiliparse", "torch"} <= whole
    assert not {"engine/slurm.py", "engine/pool.py", "report/page.py", "submitit"} & whole
    assert not {"cs336_basics/model.py", "resiliparse", "torch"} & uses("gopher")


def test_imports_are_found_as_pythons_parser_finds_them():
    for path in PACKAGE.rglob("*.py"):
        text, expected = path.read_text().replace("TYPE_CHECKING", "ALWAYS"), set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                expected |= {(0, alias.name, ()) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                expected.add((node.level, node.module or "", tuple(alias.name for alias in node.names)))
        assert expected <= {(dots, module, tuple(names)) for dots, module, names in imports._statements(text)}, path


@pytest.mark.parametrize(
    ("edited", "counts"),
    [
        *((name, True) for name in ("helper", "lazy", "named", "kit/__init__", "kit/part", "kit/deep")),
        ("kit/other", False),
    ],
)
def test_a_users_file_covers_its_siblings_wherever_they_are_kept(tmp_path, edited, counts):
    files = {"main": "import os, helper as h\ndef f():\n    import lazy; from kit.part import x", "helper": ""}
    files |= {
        "lazy": "importlib.import_module('named')",
        "named": "",
        "kit/__init__": "",
        "kit/part": "from . import (  # (why)\n deep,\n)",
    }
    (tmp_path / "a/kit").mkdir(parents=True)
    for name, text in (files | {"kit/deep": "", "kit/other": ""}).items():
        (tmp_path / f"a/{name}.py").write_text(text)
    before = code_hash(shutil.copytree(tmp_path / "a", tmp_path / "b") / "main.py")
    assert code_hash(tmp_path / "a/main.py") == before
    (tmp_path / f"a/{edited}.py").write_text("x = 1")
    assert (code_hash(tmp_path / "a/main.py") != before) == counts


def test_a_users_file_covers_the_primitives_that_it_takes_from_the_package(tmp_path):
    (tmp_path / "main.py").write_text("from cs336_data import passes_gopher")
    files = imports.closure_of(tmp_path / "main.py").files
    assert PACKAGE / "gopher.py" in files and PACKAGE / "job.py" not in files


@dataclass
class Step:
    libraries: ClassVar[tuple[str, ...]] = ("other-name",)


def test_the_version_of_a_library_counts_whether_imported_or_declared(tmp_path, monkeypatch):
    (tmp_path / "main.py").write_text("def f():\n    import library.part")
    (tmp_path / "plain.py").write_text("import json")
    found, path = [], list(sys.path)
    for number, version in enumerate(("1.0", "1.0", "2.0")):
        (info := tmp_path / f"{number}/site-packages/other_name-{version}.dist-info").mkdir(parents=True)
        (info / "RECORD").write_text("library.py,,")
        (info / "METADATA").write_text(f"Name: other-name\nVersion: {version}")
        (info.parent / "library.py").touch()
        monkeypatch.setattr(sys, "path", [str(info.parent), *path])
        found.append((code_hash(tmp_path / "main.py"), key_of([Step()]), code_hash(tmp_path / "plain.py")))
    assert [len(set(column)) for column in zip(*found, strict=True)] == [2, 2, 1] and found[0] == found[1]

"""A run changes only what it wrote, and redoes whatever of that is damaged."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from cs336_data import DataError, UsageError, prune, run
from cs336_data.demo import article
from cs336_data.engine.pool import InProcess
from cs336_data.job import run_demo
from cs336_data.report.page import write_report
from tests.corpora import numbered, write_wet
from tests.mishaps import results, reused
from tests.network import exit_status


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    return write_wet(tmp_path_factory.mktemp("crawl") / "a.warc.wet.gz", numbered(map(article, range(6))))


@pytest.fixture(scope="module")
def go(crawl):
    def go(out, seed=0, **options):
        return run(crawl, out, recipe="tokenize-only", overrides={"seed": seed}, executor=InProcess(), **options).folder

    return go


@pytest.fixture(scope="module")
def original(go, tmp_path_factory):
    return go(tmp_path_factory.mktemp("original"))


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "proj")


def stop_at(name):
    def progress(stage, done, total):
        if stage == name:
            raise DataError("stopped")

    return progress


def add(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"my {path.name}")
    return paths


def are_untouched(paths):
    return all(path.read_text() == f"my {path.name}" for path in paths)


def task_count(work):
    return len(list(work.glob("*/*/result.json")))


def test_files_added_after_a_failed_run_survive_the_next(go, tmp_path):
    with pytest.raises(DataError, match="stopped"):
        go(tmp_path, progress=stop_at("record"))
    mine = add(tmp_path / "documents/cv.pdf", tmp_path / "work/paper/figs/f.png", tmp_path / "recipe.toml")
    with pytest.raises(UsageError, match="recipe.toml: no run wrote this"):
        go(tmp_path, progress=stop_at("filter"))
    assert are_untouched(mine)
    mine[2].unlink()
    assert reused(go(tmp_path))["filter"] == 1 and prune(tmp_path) and are_untouched(mine[:2])


@pytest.mark.parametrize("name", ["recipe.toml", "report.html", "documents/mine.parquet", "ledger/000001.parquet"])
def test_a_file_in_the_way_is_named_before_any_work(go, out, name):
    mine = add(out / name)
    with pytest.raises(UsageError, match=name):
        go(out, seed=1, progress=stop_at("filter"))
    if name == "report.html":
        with pytest.raises(UsageError, match="edited"):
            write_report(out)
    assert are_untouched(mine)


def test_pruning_a_linked_work_folder_leaves_the_other_work_in_it(go, out, tmp_path):
    (out / "work").symlink_to(scratch := (out / "work").rename(tmp_path / "scratch"))
    mine = add(scratch / "thesis/figs/f.png", scratch / f"filter/{'a' * 24}/result.json", scratch / "a/b.tmp/c")
    assert reused(go(out, seed=1))["filter"] == 1 and prune(out)
    assert are_untouched(mine) and task_count(scratch) == 1


@pytest.mark.parametrize("seed", range(3))
def test_no_file_that_the_product_did_not_write_changes(go, out, seed):
    draw, mine = random.Random(seed), []
    names = ["notes.txt", "a/b/c.png", "old.tmp/x", "0.text", "result.json", "train.bin", "000007.parquet", "ready/x"]
    for _ in range(5):
        folders = sorted(path for path in [out, *out.rglob("*")] if path.is_dir() and ".cs336-data" not in path.parts)
        places = {draw.choice(folders) / draw.choice(names) for _ in range(8)}
        # Other bytes under the name of a task's own file cannot be told from damage.
        places = {path for path in places if not (len(path.parent.name) == 24 and path.name in names[3:5])}
        mine += add(*(path for path in sorted(places) if not path.exists()))
        try:
            go(out, seed=draw.randrange(3), progress=stop_at(draw.choice(["", "", "write"])))
        except UsageError as error:
            assert are_untouched(mine)
            mine.remove(named := Path(str(error).partition(": ")[0]))
            named.unlink()
        except DataError as error:
            assert str(error) == "stopped"
        if draw.random() < 0.4:
            prune(out)
        assert are_untouched(mine)


def test_the_demo_does_not_replace_a_file_in_its_folder(out):
    mine = add(out / "crawl/demo-00001.warc.wet.gz")
    with pytest.raises(UsageError, match="demo-00001"):
        run_demo(out)
    assert are_untouched(mine)


@pytest.mark.parametrize("option", ["--out=absent://x", "--out=http://127.0.0.1:9/x", "--work=absent://x"])
def test_a_url_that_cannot_serve_as_a_folder_is_refused(crawl, tmp_path, monkeypatch, capsys, option):
    monkeypatch.chdir(tmp_path)
    assert exit_status("run", crawl, "--out=run", option) == 2
    assert "://" in capsys.readouterr().err and not list(tmp_path.iterdir())


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def zero_in_secret(path):
    status, data = path.stat(), path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("work", "result", "harm"),
    [
        ("filter/*/0.text", "train.bin", zero_in_secret),
        ("filter/*/0.table", "ledger/000000.parquet", cut),
        ("filter/*/result.json", "summary.json", cut),
        ("filter/*/0.text.index", "documents/000000.parquet", Path.unlink),
    ],
)
def test_damaged_work_and_results_are_redone(go, original, tmp_path, work, result, harm):
    (file,) = go(tmp_path).glob(f"work/{work}")
    harm(file)
    harm(tmp_path / result)
    assert results(go(tmp_path)) == results(original) and reused(tmp_path)["filter"] == 0


def test_a_folder_with_no_record_is_run_into_and_pruned(go, out):
    """As version 0.1.0 left it."""
    for folder in (out / ".cs336-data", out / "work/.cs336-data"):
        shutil.rmtree(folder)
    for result in out.glob("work/*/*/result.json"):
        result.write_text('{"cpu_seconds": 1}')
    mine = add(out / "documents/cv.pdf", out / "work/paper/figs/f.png")
    pruned = shutil.copytree(out, out.with_name("pruned"))
    assert prune(pruned) and [path.name for path in pruned.glob("work/*/*/*")] == ["f.png"]
    assert "seed = 1" in (go(out, seed=1) / "recipe.toml").read_text() and are_untouched(mine)
    assert prune(out) and not task_count(out / "work")


def test_variants_of_selection_filter_once_and_keep_each_others_work(crawl, tmp_path):
    def variant(number, tokens):
        return run(crawl, tmp_path / str(number), work=tmp_path / "work", tokens=tokens, executor=InProcess()).folder

    folders = [variant(number, tokens) for number, tokens in enumerate([None, 600, 900, 1200, 1500])]
    assert [reused(folder)["filter"] for folder in folders] == [0, 1, 1, 1, 1]
    for folder in folders[:3]:
        prune(folder)
    shutil.rmtree(folders[3])
    assert reused(variant(4, 700))["filter"] == 1
    assert prune(folders[4]) and not [path for path in (tmp_path / "work").rglob("*") if path.is_file()]


def test_runs_at_once_share_a_work_folder(go, original, tmp_path):
    children = []
    for name in "abc":
        if not (child := os.fork()):
            with suppress(BaseException):
                go(tmp_path / name, work=tmp_path / "work")
            os._exit(0)
        children.append(child)
    for child in children:
        os.waitpid(child, 0)
    assert all(results(tmp_path / name) == results(original) for name in "abc")
    assert sorted(reused(tmp_path / name)["filter"] for name in "abc") == [0, 1, 1]


def test_kernels_run_with_nowhere_to_write_and_follow_an_edit_of_their_helper(tmp_path):
    add(tmp_path / "__pycache__", tmp_path / "home")  # Files, since permissions do not stop root.
    (tmp_path / "main.py").write_text(
        "from cs336_data.core import assets, kernels\nfrom helper import number\n"
        "@kernels.kernel\ndef compiled(): return number()\n"
        "assets.home().mkdir(exist_ok=True)\nprint(compiled(), len(compiled.stats.cache_hits))"
    )
    environment = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    for number, printed in ((1, b"1 0\n"), (2, b"2 0\n"), (2, b"2 1\n")):
        helper = f"from cs336_data.core.kernels import inline\n@inline\ndef number(): return {number}"
        (tmp_path / "helper.py").write_text(helper)
        assert subprocess.check_output([sys.executable, tmp_path / "main.py"], env=environment) == printed

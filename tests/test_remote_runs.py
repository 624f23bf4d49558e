"""Runs and exports at a URL: in fsspec's memory store, and on the real S3 server of scripts/with_s3.sh."""

import json
import os
import signal
import subprocess
import sys

import fsspec
import pytest

from cs336_data import DataError, UsageError, export_run, prune, run
from cs336_data.core.upload import Upload
from cs336_data.demo import article
from cs336_data.engine.pool import InProcess
from tests.corpora import numbered, write_jsonl
from tests.mishaps import Command, results
from tests.network import exit_status

PAGES = numbered(map(article, range(12)))
# The script's network has no route out, and its keys are dummies.
on_s3 = [pytest.mark.s3, pytest.mark.skipif("CS336_DATA_TEST_S3" not in os.environ, reason="needs scripts/with_s3.sh")]


def only_on_s3(test):
    return on_s3[0](on_s3[1](test))


@pytest.fixture(params=["memory://", pytest.param("s3://bucket/", marks=on_s3)])
def url(request):
    return f"{request.param}{os.urandom(4).hex()}"


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crawl")
    return [write_jsonl(folder / f"{start}.jsonl", PAGES[start::2]) for start in (0, 1)]


@pytest.fixture(scope="module")
def local(crawl, tmp_path_factory):
    return quick(crawl, tmp_path_factory.mktemp("local") / "run")


def quick(inputs, out, **options):
    return run(inputs, out, recipe="tokenize-only", executor=InProcess(), **options)


def contents(url):
    store, root = fsspec.url_to_fs(url)
    store.invalidate_cache()
    return {path.removeprefix(f"{root}/"): store.cat_file(path) for path in store.find(root)}


def fetched(url, folder):
    for name, content in contents(url).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def put(url, content):
    store, path = fsspec.url_to_fs(url)
    store.pipe_file(path, content)


def watch_uploads(monkeypatch, *, failing=None):
    sent, original = [], Upload._put

    def _put(self, folder, name):
        if name == failing:
            raise ConnectionResetError("the line is down")
        original(self, folder, name)
        sent.append(name)

    monkeypatch.setattr(Upload, "_put", _put)
    monkeypatch.setattr("cs336_data.core.upload.CONNECTIONS", 1 if failing else 8)
    return sent


def test_an_interrupted_upload_goes_on_and_every_reader_opens_the_run(url, crawl, local, tmp_path, monkeypatch, capsys):
    out, work = f"{url}/run", tmp_path / "work"
    with monkeypatch.context() as patch, pytest.raises(DataError, match=f"{out}: .*the line is down"):
        first = watch_uploads(patch, failing="train.bin")
        quick(crawl, out, work=work)
    assert first and "summary.json" not in contents(out)
    second = watch_uploads(monkeypatch)
    assert quick(crawl, out, work=work).train_bin.read_bytes() == local.train_bin.read_bytes()
    assert second[-1] == "summary.json" and not {*first} & {*second}
    assert results(fetched(out, tmp_path / "copy")) == results(local.folder) and not list(work.rglob("train.bin"))

    assert prune(out, work=work) > 0
    second.clear()
    quick(crawl, out, work=work)
    assert not second and not list(work.glob("filter/*"))

    for verb, *options in (["why", PAGES[3][0]], ["why", "--text", "Some words."], ["look"], ["report"]):
        printed = []
        for folder in (out, local.folder):
            assert exit_status(verb, folder, *options, "--json") == 0
            printed.append(json.loads(capsys.readouterr().out) | {"stages": None})
        assert printed[0] == printed[1]
    before = contents(out)
    assert exit_status("report", out) == 0 and contents(out) == before

    assert quick(out, tmp_path / "again").train_bin.read_bytes() == local.train_bin.read_bytes()
    more = write_jsonl(tmp_path / "more.jsonl", numbered(map(article, range(14))))
    later = quick(more, tmp_path / "later", overrides={"earlier_runs": [out], "near_dedup.enabled": True})
    assert later.summary["documents_out"] == 2
    export_run(out, tmp_path / "tokens", format="nanogpt")
    assert (tmp_path / "tokens/train.bin").read_bytes() == local.train_bin.read_bytes()


def test_a_run_replaces_its_own_files_and_no_others(url, crawl, tmp_path):
    put(f"{url}/theirs/notes.txt", b"mine")
    with pytest.raises(UsageError, match="holds notes.txt"):
        quick(crawl, f"{url}/theirs", work=tmp_path)
    assert contents(f"{url}/theirs") == {"notes.txt": b"mine"}

    quick(crawl, out := f"{url}/run", work=tmp_path)
    put(f"{out}/ledger/notes.txt", b"mine")
    quick(crawl[0], out, work=tmp_path)
    before = contents(out)
    assert sorted(name for name in before if "ledger" in name) == ["ledger/000000.parquet", "ledger/notes.txt"]
    with pytest.raises(UsageError, match="it holds the input"):
        quick(out, out, work=tmp_path)
    for name, cause in (("recipe.toml", "it has been edited"), ("ledger/000001.parquet", "cs336-data did not write")):
        put(f"{out}/{name}", b"mine")
        before[name] = b"mine"
        with pytest.raises(UsageError, match=f"{name}: {cause}"):
            quick(crawl, out, work=tmp_path)
        assert contents(out) == before


def test_an_interrupted_export_goes_on_and_a_finished_one_is_the_users(url, local, tmp_path, monkeypatch):
    export_run(local.folder, tmp_path / "here", validation=0.3)
    with monkeypatch.context() as patch, pytest.raises(DataError):
        first = watch_uploads(patch, failing="train/000001.jsonl.gz")
        export_run(local.folder, url, validation=0.3)
    second = watch_uploads(monkeypatch)
    assert exit_status("export", local.folder, "--out", url, "--validation=0.3", "--work", tmp_path / "work") == 0
    assert first and not {*first} & {*second} and not list((tmp_path / "work").iterdir())
    here = {str(path.relative_to(tmp_path / "here")): path.read_bytes() for path in tmp_path.glob("here/*/*")}
    assert contents(url) == here
    with pytest.raises(UsageError, match="not empty"):
        export_run(local.folder, url)


@only_on_s3
def test_a_run_from_s3_to_s3_that_is_killed_during_the_upload_gives_the_same_bytes(tmp_path, monkeypatch):
    for path in (write_jsonl(tmp_path / f"{start}.jsonl", PAGES[start::6]) for start in range(6)):
        put(f"s3://bucket/crawl/{path.name}", path.read_bytes())
    arguments = ["s3://bucket/crawl", "--out=s3://bucket/killed", f"--work={tmp_path / 'work'}", "--workers=2"]
    original = Upload._put

    def die_halfway(self, folder, name):
        if name == "sample/000003.parquet":
            os.killpg(0, signal.SIGKILL)
        original(self, folder, name)

    with monkeypatch.context() as patch:
        patch.setattr(Upload, "_put", die_halfway)
        patch.setattr("cs336_data.core.upload.CONNECTIONS", 2)
        assert Command(arguments, tmp_path / "log").finish()[0] == -signal.SIGKILL
    assert "summary.json" not in (there := contents("s3://bucket/killed")) and len(there) > 3
    code, output = Command(arguments, tmp_path / "log").finish()
    assert code == 0 and "s3://bucket/killed/train.bin" in output
    expected = results(run("s3://bucket/crawl", tmp_path / "local").folder)
    assert results(fetched("s3://bucket/killed", tmp_path / "copy")) == expected


@only_on_s3
@pytest.mark.parametrize(
    ("bucket", "changed", "cause"),
    [
        ("absent", {}, "there is no bucket absent"),
        ("bucket", {"AWS_SECRET_ACCESS_KEY": "dummy-wrong"}, "signature"),
        ("bucket", {"AWS_ACCESS_KEY_ID": "reader"}, "Access Denied"),
    ],
)
def test_a_refusal_by_s3_is_one_line_before_any_work(crawl, tmp_path, bucket, changed, cause):
    out = f"s3://{bucket}/refused"
    command = [sys.executable, "-m", "cs336_data", "run", crawl[0], "--out", out, "--work", tmp_path / "work"]
    ended = subprocess.run(command, env=os.environ | changed, capture_output=True, text=True)
    line, *more = ended.stderr.splitlines()
    assert not more and ended.returncode == 1 and line.startswith(f"Error: {out}: ") and cause in line
    assert not list(tmp_path.iterdir()) and not fsspec.filesystem("s3").exists("absent")

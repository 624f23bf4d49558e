import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cs336_data import DataError, demo, export_run, run
from cs336_data.demo import article
from cs336_data.job import run_demo
from cs336_data.pipeline import filter as filter_stage
from cs336_data.report.browsing import browse_tokens
from cs336_data.tokenizer import load_tokenizer
from tests.corpora import decoded, fates, numbered, removed, rows_of, write_jsonl, write_wet
from tests.server import Reply, Server

ROOT = Path(__file__).parents[1]
ARTICLES = numbered(map(article, range(30)))


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    return demo.write_crawl(tmp_path_factory.mktemp("crawl"))


@pytest.fixture(scope="module")
def default_run(crawl, tmp_path_factory):
    return run(crawl, tmp_path_factory.mktemp("run"), workers=1)


def script(name, *arguments):
    return subprocess.run([sys.executable, ROOT / "scripts" / name, *arguments], capture_output=True, text=True)


def test_every_step_has_something_to_do_in_the_demo(tmp_path):
    summary = run_demo(tmp_path / "demo").summary
    idle = {step["name"] for step in summary["steps"] if not step["removed"]}
    assert idle <= {"input", "bad_words", "repair", "quality", "select"}
    assert not summary["damaged"] and not summary["warnings"]
    assert run_demo(tmp_path / "demo").summary == summary


def test_summary_ledger_documents_and_tokens_agree(default_run):
    summary, ledger = default_run.summary, rows_of(default_run)
    assert summary["documents_in"] == len({row["id"] for row in ledger}) == len(list(demo.crawl.pages()))
    assert summary["documents_in"] == summary["documents_out"] + sum(removed(default_run).values())

    ids, texts = (
        np.fromfile(default_run.train_bin, "<u2"),
        {row["id"]: row["text"] for row in rows_of(default_run, "documents")},
    )
    kept = [row for row in ledger if row["step"] is None]
    assert len(ids) == summary["tokens"] == sum(row["tokens"] for row in kept)
    assert np.count_nonzero(ids == 50256) == len(kept) == len(texts) == summary["documents_out"]
    for row in kept:
        (offset,) = row["offsets"]
        assert load_tokenizer().decode(ids[offset : offset + row["tokens"]]) == texts[row["id"]]
    assert all(row["reason"] and not row["copies"] for row in ledger if row["step"])


def test_the_default_recipe_leaves_no_contact_details_or_repeated_lines(default_run):
    lines = "\n".join(decoded(default_run.train_bin)).split("\n")
    assert len(set(lines)) == len(lines)
    assert any("|||EMAIL_ADDRESS|||" in line for line in lines) and not any("@" in line for line in lines)


def test_bytes_do_not_depend_on_workers_argument_order_or_task_sizes(crawl, default_run, tmp_path, monkeypatch):
    for name, size in {
        "formats.batches.BATCH_BYTES": 40_000,
        "pipeline.shard_writer.SHARD_PAGES": 50,
        "steps.dedup.rounds.LEAST_ROWS": 100,
        "steps.dedup.similar.LEAST_BYTES": 50_000,
        "steps.base.corpus.LEAST_BYTES": 50_000,
        "pipeline.write.LEAST_TOKENS": 5000,
    }.items():
        monkeypatch.setattr(f"cs336_data.{name}", size)
    other = run(crawl[::-1], tmp_path, workers=2)
    assert other.train_bin.read_bytes() == default_run.train_bin.read_bytes()
    assert rows_of(other) == rows_of(default_run)
    assert all(stage["tasks"] > 2 for stage in other.summary["stages"])


def test_the_resolved_recipe_reproduces_the_run_and_the_seed_changes_it(crawl, default_run, tmp_path):
    again = run(crawl, tmp_path / "again", recipe=default_run.folder / "recipe.toml")
    assert again.train_bin.read_bytes() == default_run.train_bin.read_bytes()
    assert run(crawl, again.folder, overrides={"seed": 1}).train_bin.read_bytes() != default_run.train_bin.read_bytes()


def test_the_same_pages_give_the_same_bytes_in_any_format(tmp_path):
    pages = [(page.url, page.text) for page in demo.crawl.pages()]
    pq.write_table(pa.Table.from_pylist([{"url": url, "text": text} for url, text in pages]), tmp_path / "a.parquet")
    inputs = (
        write_wet(tmp_path / "a.wet.gz", pages),
        write_jsonl(tmp_path / "a.jsonl", pages[::-1]),
        tmp_path / "a.parquet",
    )
    assert len({run(path, tmp_path / path.suffix[1:]).train_bin.read_bytes() for path in inputs}) == 1


def test_an_earlier_run_is_an_input(default_run, tmp_path):
    again = run(default_run.folder, tmp_path, recipe="tokenize-only")
    assert decoded(again.train_bin) == [row["text"] for row in rows_of(default_run, "documents")]


def test_tokenize_only_keeps_text_and_order(tmp_path):
    texts = ["one\n\ntwo\r\n", "a <|endoftext|> b", "same", "same", " " * 1_000_000 + "x", "me@example.org {"]
    write_wet(tmp_path / "in/b.wet.gz", numbered(texts[3:]))
    write_jsonl(tmp_path / "in/a.jsonl", numbered([*texts[:3], "", " \n"]))
    assert script("tokenize_data.py", tmp_path / "in", "--out", tmp_path / "out").returncode == 0
    assert decoded(tmp_path / "out/train.bin") == texts
    steps = json.loads((tmp_path / "out/summary.json").read_text())["steps"]
    assert steps == [{"name": "input", "removed": 2, "reasons": {"empty": 2}}]


def test_a_large_vocabulary_gets_wide_ids(tmp_path):
    vocabulary = {f"w{number}": number for number in range(70_000)}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"}
    (tmp_path / "tokenizer.json").write_text(
        json.dumps({"version": "1.0", "model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}})
    )
    overrides = {"output.tokenizer": tmp_path / "tokenizer.json", "output.end_token": "w69999"}
    result = run(
        write_jsonl(tmp_path / "a.jsonl", numbered(["w5 w66000", "w7"])),
        tmp_path / "out",
        recipe="tokenize-only",
        overrides=overrides,
    )
    assert np.fromfile(result.train_bin, result.summary["dtype"]).tolist() == [5, 66000, 69999, 7, 69999]
    export_run(result.folder, tmp_path / "shards", format="tokens")
    for tokens in (result.train_bin, tmp_path / "shards/train/000000.bin"):
        assert [each["text"] for each in browse_tokens(tokens, 5)["documents"]] == ["w5 w66000", "w7"]


@pytest.mark.parametrize(("is_common_crawl", "most"), [(True, 2), (False, 4)])
def test_streaming_keeps_to_common_crawls_limit(is_common_crawl, most, tmp_path, monkeypatch):
    with Server() as server:
        monkeypatch.setattr(filter_stage, "MAX_CONNECTIONS", 2)
        if is_common_crawl:
            monkeypatch.setattr(filter_stage, "COMMON_CRAWL", server.url)
        urls = [server.serve(f"/crawl-data/{at}.txt", Reply(article(at).encode(), delay=1)) for at in range(4)]
        (tmp_path / "wet.paths").write_text("\n".join(urls))
        result = run(tmp_path / "wet.paths", tmp_path / "out", recipe="tokenize-only", workers=4)
    assert (server.most_waiting, result.summary["documents_out"]) == (most, 4)


def test_hostile_pages_are_removed_with_a_reason(tmp_path):
    odd = ["", "\n", "   ", "a" * 1_000_000, "😀" * 40_000, "QUJD" * 40_000 + "==", "@." * 80_000]
    result = run(write_wet(tmp_path / "a.wet.gz", ARTICLES + numbered(odd, "odd")), tmp_path / "out")
    assert {url for url, (_, reason) in fates(result).items() if reason} == {url for url, _ in numbered(odd, "odd")}


def test_a_cut_input_is_named_and_its_whole_records_are_kept(tmp_path):
    path = write_wet(tmp_path / "in/cut.wet.gz", ARTICLES)
    path.write_bytes(path.read_bytes()[:-200])
    (tmp_path / "in/empty.wet.gz").touch()
    done = script("filter_wet.py", tmp_path / "in", "--out", tmp_path / "out")
    assert done.returncode == 3 and "cut.wet.gz" in done.stderr and "empty.wet.gz" not in done.stderr
    assert "of all discards" in done.stdout and "Traceback" not in done.stderr
    assert sorted(decoded(tmp_path / "out/train.bin")) == sorted(text for _, text in ARTICLES[:-1])


def test_nothing_surviving_is_a_failure_that_names_the_step(tmp_path):
    path = write_wet(tmp_path / "a.wet.gz", ARTICLES)
    with pytest.raises(DataError, match="gopher step removed 30 of the 30 .*min_words"):
        run(path, tmp_path / "out", overrides={"gopher.min_words": 90_000})
    assert not (tmp_path / "out/train.bin").exists()
    (tmp_path / "empty.wet").touch()
    with pytest.raises(DataError, match="no page could be read from .*empty.wet"):
        run(tmp_path / "empty.wet", tmp_path / "out")


def test_each_language_has_its_own_threshold(crawl, default_run, tmp_path):
    overrides = {"language.keep.fr": 0.5, "language.keep.de": 1.0, "line_dedup.enabled": False}
    ledger = rows_of(run(crawl, tmp_path, overrides=overrides))
    assert {row["language_label"] for row in ledger if row["step"] is None} == {"en", "fr"}
    assert {row["language_label"] for row in rows_of(default_run) if row["step"] is None} == {"en"}


def test_filtering_does_not_import_torch(crawl, tmp_path):
    program = (
        f"import sys, cs336_data; sys.modules['torch'] = None; cs336_data.run({str(crawl[0])!r}, {str(tmp_path)!r})"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert (tmp_path / "train.bin").stat().st_size


def test_runs_kept_beside_the_inputs_do_not_feed_each_other(tmp_path):
    write_wet(tmp_path / "a.wet.gz", ARTICLES)
    assert [run(tmp_path, tmp_path / name).summary["documents_in"] for name in ("one", "two", "one")] == [30] * 3


def test_a_missing_result_file_is_noticed_and_restored(tmp_path):
    paths = [write_wet(tmp_path / f"{start}.wet.gz", ARTICLES[start::2]) for start in (0, 1)]
    result = run(paths, tmp_path / "out")
    (result.folder / "documents/000000.parquet").unlink()
    shutil.rmtree(result.folder / ".cs336-data")
    with pytest.raises(DataError, match="1 files where the run wrote 2"):
        run(result.folder, tmp_path / "again")
    assert len(rows_of(run(paths, result.folder), "documents")) == 30


def test_input_order_holds_for_each_round_of_copies(tmp_path):
    paths = [write_jsonl(tmp_path / f"{texts}.jsonl", numbered(texts)) for texts in ("abcdef", "gh")]
    overrides = {"select.input_weights": {str(paths[1]): 2}}
    assert (
        "".join(decoded(run(paths, tmp_path / "out", recipe="tokenize-only", overrides=overrides).train_bin))
        == "abcdefghgh"
    )

"""A large input is read in parts, and gives what it would have given whole."""

import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from backports import zstd

from cs336_data import run
from cs336_data.demo import article
from cs336_data.engine.pool import InProcess
from cs336_data.engine.tasks import Runner
from cs336_data.engine.work import WorkFolder
from cs336_data.formats import ReadOptions, Source, find_sources
from cs336_data.formats.warc import write_record
from cs336_data.pipeline import splitting
from cs336_data.pipeline.filter import Filtering, filter_inputs
from cs336_data.report.results import open_run
from tests.corpora import numbered, rows_of

PAGES = numbered([article(number)[:400] for number in range(30)])
LINES = [json.dumps({"url": url, "text": text}).encode() + b"\n" for url, text in PAGES]


def members(bodies):
    files = [io.BytesIO() for _ in bodies]
    for number, (file, body) in enumerate(zip(files, bodies, strict=True)):
        write_record(file, "conversion", f"https://site{number}.example/", body)
    return [file.getvalue() for file in files]


def blocks(data, compress):
    """Members that end in the middle of a record, as bgzip's do."""
    return b"".join(compress(data[start : start + 700]) for start in range(0, len(data), 700))


def parquet():
    table = pa.Table.from_pylist([{"url": url, "text": text} for url, text in PAGES])
    pq.write_table(table, file := io.BytesIO(), row_group_size=4)
    return file.getvalue()


RECORDS = members([text.encode() for _, text in PAGES])
WET, JSONL = gzip.decompress(b"".join(RECORDS)), b"".join(LINES)
HOLDING_A_WARC = members([*[b"Before."] * 20, WET[: WET.index(b"WARC/", 5000)], *[b"After."] * 40])
HOLDING_MEMBERS = gzip.decompress(b"".join(members([b"".join(RECORDS[:12])])))
FILES = {
    "a.jsonl": b"\xef\xbb\xbf" + JSONL,
    "broken.jsonl": b"".join([*LINES[:17], b"\n{broken\n", *LINES[17:], b"[1]"]),
    "a.jsonl.gz": blocks(JSONL, gzip.compress),
    "a.jsonl.zst": blocks(JSONL, zstd.compress),
    "a.wet": WET,
    "a.wet.gz": b"".join(RECORDS),
    "blocks.wet.gz": blocks(WET, gzip.compress),
    "cut.wet.gz": b"".join(RECORDS)[:-40],
    "nested.wet": gzip.decompress(b"".join(HOLDING_A_WARC)),
    "nested.wet.gz": b"".join([*RECORDS[:15], gzip.compress(HOLDING_MEMBERS, 0), *RECORDS[15:]]),
    "a.parquet": parquet(),
}
WHOLE = {
    "one-member.jsonl.gz": gzip.compress(JSONL),
    "utf16.jsonl": JSONL.decode().encode("utf-16"),
    "no-text.jsonl": JSONL.replace(b'"text"', b'"body"'),
    "a.txt": WET.replace(b"WARC", b"Warp"),
}


def read(path, monkeypatch, parts):
    monkeypatch.setattr(splitting, "PART_BYTES", path.stat().st_size // parts)
    runner = Runner(WorkFolder(path.parent / "work", path.parent), InProcess())
    filtered = filter_inputs(runner, find_sources(path), Filtering(ReadOptions(), {}, 0, False))
    columns = [[shard.column("id"), shard.column("record"), shard.texts().strings()] for shard in filtered.shards]
    return [page for each in columns for page in zip(*each, strict=True)], filtered.damaged, len(filtered.tasks)


@pytest.mark.parametrize("name", [*FILES, *WHOLE])
def test_parts_give_the_pages_ids_and_damage_of_the_whole(name, tmp_path, monkeypatch):
    (path := tmp_path / name).write_bytes((FILES | WHOLE)[name])
    *whole, _ = read(path, monkeypatch, 1)
    *divided, parts = read(path, monkeypatch, 7)
    assert divided == whole and (parts > 2 if name in FILES else parts <= 1)
    assert bool(whole[1]) == name.startswith(("broken", "cut", "no-text"))


def test_a_gzip_file_that_is_read_in_bulk_is_still_divided(tmp_path):
    (path := tmp_path / "a.wet.gz").write_bytes(b"".join(members([PAGES[0][1].encode() * 100]) * 300))
    assert len(splitting.find_cuts(str(path), 3)[1]) == 2


@pytest.mark.parametrize("seed", range(12))
def test_so_do_the_parts_of_a_file_with_random_damage(seed, tmp_path, monkeypatch):
    rng, name = random.Random(seed), ["a.jsonl", "a.jsonl.gz", "a.wet", "a.wet.gz", "blocks.wet.gz"][seed % 5]
    data = bytearray(FILES[name])
    for at in rng.sample(range(100, len(data)), 3):
        data[at : at + rng.randrange(300)] = rng.randbytes(rng.randrange(5))
    (path := tmp_path / name).write_bytes(data)
    assert read(path, monkeypatch, rng.randrange(3, 9))[:2] == read(path, monkeypatch, 1)[:2]


@pytest.mark.parametrize("annotate", [False, True])
def test_a_run_in_parts_has_the_same_results_and_a_sample_of_each(tmp_path, monkeypatch, annotate):
    (path := tmp_path / "a.jsonl").write_bytes(JSONL * 2)
    overrides = {"near_dedup.enabled": True, "output.sample_pages": 4, "annotate": annotate}
    whole = run(path, tmp_path / "whole", recipe="tokenize-only", overrides=overrides, executor=InProcess())
    monkeypatch.setattr(splitting, "PART_BYTES", len(JSONL) * 2 // 3)
    divided = run(path, tmp_path / "divided", recipe="tokenize-only", overrides=overrides, workers=2)
    assert divided.train_bin.read_bytes() == whole.train_bin.read_bytes()
    assert all(rows_of(divided, table) == rows_of(whole, table) for table in ("ledger", "documents"))
    sample, ledger = rows_of(divided, "sample"), {row["id"]: row for row in rows_of(whole)}
    assert len(sample) == 12 and sum(row["weight"] for row in sample) == pytest.approx(60)
    assert all(ledger[row["id"]][name] == row[name] for row in sample for name in ("record", "url"))
    with open_run(divided.folder) as results:
        assert len(results.samples(ledger)) == 12


def test_small_files_in_groups_give_what_they_give_alone(tmp_path, monkeypatch):
    for number in range(12):
        (folder := tmp_path / "in" / "ab"[number // 6]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number:02}.jsonl").write_bytes(b"".join(LINES[2 * number : 2 * number + 3]))
    (tmp_path / "in/a/01-broken.jsonl").write_bytes(LINES[28] + b"{broken\n")
    garbled = gzip.compress(LINES[29] + (b" " * 100_000 + b"\n") * 70)
    (tmp_path / "in/b/11-garbled.jsonl.gz").write_bytes(garbled[:-8] + bytes(4) + garbled[-4:])
    overrides = {"near_dedup.enabled": True, "select.input_shares": {"a": 0.3, "b": 0.7}}
    alone = run(tmp_path / "in", tmp_path / "alone", recipe="mix", overrides=overrides, executor=InProcess())
    monkeypatch.setattr(splitting, "groups_of", lambda sources: [tuple(sources[:10]), tuple(sources[10:])])
    grouped = run(tmp_path / "in", tmp_path / "grouped", recipe="mix", overrides=overrides, executor=InProcess())
    assert grouped.train_bin.read_bytes() == alone.train_bin.read_bytes()
    assert all(rows_of(grouped, table) == rows_of(alone, table) for table in ("ledger", "documents"))
    assert grouped.summary["damaged"] == alone.summary["damaged"] and len(alone.summary["damaged"]) == 2
    assert grouped.summary["files"]["ledger"] == 4 and len(rows_of(grouped, "sample")) == len(rows_of(alone))


def test_one_more_small_file_changes_one_group():
    rng = random.Random(0)
    sources = [Source(f"/{number:04}", rng.randrange(40_000), rng.getrandbits(64), "") for number in range(2000)]
    sources[700] = Source("/0700", 1 << 20, 1, "")
    groups, fewer = splitting.groups_of(sources), splitting.groups_of(sources[:50] + sources[51:])
    assert [source for group in groups for source in group] == sources and (sources[700],) in groups
    assert 10 < len(groups) < 50 and len(set(groups) - set(fewer)) == 1

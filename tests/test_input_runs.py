"""Whole runs over inputs that are awkward to read."""

import gzip
import subprocess
import sys

import pyarrow.parquet as pq

from cs336_data import run
from tests.inputs import COMPRESSORS, member, save
from tests.test_pipeline import ARTICLES


def one_member(pages):
    return COMPRESSORS["gzip"](b"".join(gzip.decompress(member("conversion", u, t.encode())) for u, t in pages))


def test_files_of_one_name_are_told_apart_and_a_garbled_one_is_left_out(tmp_path):
    paths = [save(tmp_path, f"in/{n}/data.warc.wet.gz", one_member(ARTICLES[n : n + 1])) for n in (0, 1, 2)]
    paths.append(save(tmp_path, "in/copy/data.warc.wet.gz", one_member(ARTICLES[:1])))
    save(tmp_path, "in/empty.jsonl.gz", gzip.compress(b""))
    large = one_member([ARTICLES[3], *[("http://a.example/", "0" * (1 << 20))] * 7])
    garbled = save(tmp_path, "in/bad/data.warc.wet.gz", large[:-8] + bytes(4) + large[-4:])
    result = run(tmp_path / "in", tmp_path / "out", workers=1)
    ledger = pq.read_table(result.folder / "ledger").to_pydict()
    assert sorted(ledger["source"]) == paths and len(set(ledger["id"])) == 4
    assert [each["file"] for each in result.summary["damaged"]] == [garbled]
    assert paths[1] in subprocess.check_output(
        [sys.executable, "-m", "cs336_data", "why", result.folder, ARTICLES[1][0]], text=True
    )

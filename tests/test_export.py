import gzip
import json

import pyarrow.parquet as pq
import pytest

from cs336_data import UsageError, export_run, run
from cs336_data.demo import article
from tests.corpora import decoded, numbered, write_jsonl
from tests.network import exit_status

PAGES = numbered([*map(article, range(60)), *map(article, range(60))])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    paths = [write_jsonl(folder / f"{start}.jsonl", PAGES[start::2], year=2020 + start) for start in (0, 1)]
    return run(paths, folder / "run", overrides={"near_dedup.enabled": False, "line_dedup.enabled": False})


def lines_of(folder):
    return [
        json.loads(line)
        for path in sorted(folder.iterdir())
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]


def shards_of(folder):
    return [text for path in sorted(folder.iterdir()) for text in decoded(path)]


def test_documents_keep_their_url_metadata_and_scores(finished, tmp_path):
    assert exit_status("export", finished.folder, "--out", tmp_path / "jsonl") == 0
    export_run(finished.folder, tmp_path / "parquet", format="parquet")
    rows = lines_of(tmp_path / "jsonl/train")
    assert rows == pq.read_table(tmp_path / "parquet/train").to_pylist()
    assert sorted((row["url"], row["text"]) for row in rows) == sorted(PAGES)
    assert {json.loads(row["metadata"])["year"] for row in rows} == {2020, 2021}
    assert all(0.65 <= row["language_score"] <= 1 for row in rows)


def test_token_shards_are_train_bin_cut_between_documents(finished, tmp_path):
    export_run(finished.folder, tmp_path / "out", format="tokens", shard_tokens=5000)
    shards = sorted((tmp_path / "out/train").iterdir())
    assert b"".join(path.read_bytes() for path in shards) == finished.train_bin.read_bytes()
    assert len(shards) > 3 and all(5000 <= path.stat().st_size // 2 < 7000 for path in shards[:-1])
    assert shards_of(tmp_path / "out/train") == decoded(finished.train_bin)


def test_the_validation_split_shares_no_text_and_is_the_same_in_every_format(finished, tmp_path):
    counts = export_run(finished.folder, tmp_path / "tokens", format="tokens", validation=0.25)
    train, held = shards_of(tmp_path / "tokens/train"), shards_of(tmp_path / "tokens/validation")
    assert not set(train) & set(held) and sorted(train + held) == sorted(text for _, text in PAGES)
    assert counts["validation"] == {
        "documents": len(held),
        "tokens": (tmp_path / "tokens/validation/000000.bin").stat().st_size // 2,
    }
    for seed in (0, 1):
        export_run(finished.folder, tmp_path / str(seed), validation=0.25, seed=seed)
        assert ({row["text"] for row in lines_of(tmp_path / f"{seed}/validation")} == set(held)) is (seed == 0)


def test_export_overwrites_nothing_and_leaves_nothing_when_it_fails(finished, tmp_path):
    with pytest.raises(UsageError, match="not empty"):
        export_run(finished.folder, finished.folder)
    with pytest.raises(UsageError, match="leaves validation empty"):
        export_run(finished.folder, tmp_path / "out", validation=1e-9)
    with pytest.raises(UsageError, match="not a finished run"):
        export_run(tmp_path, tmp_path / "out")
    assert not list(tmp_path.glob("*/*"))

import gzip
import json
import os
import struct

import numpy as np
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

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


@pytest.fixture(scope="module")
def wide(finished, tmp_path_factory):
    """The same pages in a vocabulary whose ids need 4 bytes."""
    folder = tmp_path_factory.mktemp("wide")
    words = [*map(str, range(70_000)), *sorted({word for _, text in PAGES for word in text.split()}), "</s>"]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(dict.fromkeys(words))}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    overrides = {"output.tokenizer": str(folder), "output.end_token": "</s>"}
    return run(finished.folder, folder / "run", recipe="tokenize-only", overrides=overrides, workers=1)


def documents_in(result):
    ids = np.fromfile(result.train_bin, result.summary["dtype"])
    return [each.tolist() for each in np.split(ids, np.flatnonzero(ids == result.summary["end_token"])[:-1] + 1)]


@pytest.mark.parametrize("format", ["megatron", "nanotron", "llm.c", "nanogpt"])
def test_every_layout_holds_the_same_tokens(finished, tmp_path, format):
    for name in ("tokens", format):
        export_run(finished.folder, tmp_path / name, format=name, validation=0.25, shard_tokens=5000)
    for split, single in (("train", "train.bin"), ("validation", "val.bin")):
        expected = [path.read_bytes() for path in sorted((tmp_path / "tokens" / split).iterdir())]
        if format == "nanogpt":
            assert (tmp_path / format / single).read_bytes() == b"".join(expected)
            continue
        if format == "llm.c":
            expected = [struct.pack("<3i1012x", 20240520, 1, len(shard) // 2) + shard for shard in expected]
        shards = sorted((tmp_path / format / split).glob("*.ds" if format == "nanotron" else "*.bin"))
        assert [path.read_bytes() for path in shards] == expected


@pytest.mark.slow
def test_nanogpt_is_refused_a_large_vocabulary(wide, tmp_path):
    with pytest.raises(UsageError, match="only uint16"):
        export_run(wide.folder, tmp_path, format="nanogpt")


@pytest.mark.slow
@pytest.mark.trainers
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("source", "width"), [("finished", 2), ("wide", 4)])
def test_megatrons_and_datatroves_own_readers_return_every_document(request, tmp_path, monkeypatch, source, width):
    if "CS336_DATA_TEST_TRAINERS" not in os.environ:
        pytest.skip("needs the environment of .ci/check-scale")
    # Importing Megatron's models needs this, which the newest torch has dropped. Its reader does not use it.
    monkeypatch.setattr("torch.jit.script", lambda function: function, raising=False)
    from datatrove.utils import dataset as datatrove
    from megatron.core.datasets import indexed_dataset as megatron

    result = request.getfixturevalue(source)
    documents = documents_in(result)
    assert (max(map(max, documents)) > 65535) == (width == 4)
    for format in ("megatron", "nanotron"):
        export_run(result.folder, tmp_path / format, format=format, shard_tokens=5000)

    shards = [megatron.IndexedDataset(str(path.with_suffix(""))) for path in sorted(tmp_path.glob("megatron/*/*.idx"))]
    assert len(shards) > 3 and [each[row].tolist() for each in shards for row in range(len(each))] == documents
    assert all(each.document_indices.tolist() == list(range(len(each) + 1)) for each in shards)

    folder, read = tmp_path / "nanotron/train", []
    for path in sorted(folder.glob("*.ds")):
        size = path.stat().st_size // width
        whole = datatrove.DatatroveFileDataset(str(path), size - 1, width, return_positions=True)[0]
        read += np.split(whole["input_ids"].numpy(), np.flatnonzero(whole["positions"] == 0)[1:])
        name = "gpt2" if width == 2 else result.folder.parent
        assert path.with_suffix(".ds.metadata").read_text().split() == [f"{name}|{width}", str(size)]
    assert [each.tolist() for each in read] == documents
    windows = datatrove.DatatroveFolderDataset(str(folder), seq_len=15, token_size=width)
    assert len(windows.files) == len(shards) and windows[0]["input_ids"].tolist() == documents[0][:16]

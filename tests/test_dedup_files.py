import gzip
import random
from collections import Counter

import numpy as np
import pytest
from xopen import xopen

from cs336_data import DataError, deduplicate_documents
from cs336_data.minhash import Clusters, MinHasher, jaccard
from cs336_data.text import Texts
from tests.adapters import run_exact_line_deduplication, run_minhash_deduplication


def write(folder, contents):
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        with xopen(folder / name, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in contents]


def read(folder):
    def content(path):
        with xopen(path, "rb") as file:
            return file.read()

    return {path.name: content(path) for path in folder.iterdir()}


def words(tag, count):
    return [f"{tag}x{number}" for number in range(count)]


def near_dedup(tmp_path, texts, **settings):
    paths = write(tmp_path / "in", {f"{number:03}.txt": text for number, text in enumerate(texts)})
    return [int(path.stem) for path in deduplicate_documents(paths, tmp_path / "out", **settings)]


def test_exact_line_deduplication_removes_every_copy_and_keeps_other_bytes(tmp_path):
    contents = {
        "a.txt": b"\xef\xbb\xbfmenu\r\nonly \xff here\r\ntwice\ntwice\nlast",
        "b.txt.gz": "one\u2028line\nMenu\nmenu",
        "c.txt.zst": "menu\n",
        "d.txt": "",
    }
    run_exact_line_deduplication(write(tmp_path / "in", contents), tmp_path / "out")
    expected = {
        "a.txt": b"only \xff here\r\nlast",
        "b.txt.gz": "one\u2028line\nMenu\n".encode(),
        "c.txt.zst": b"",
        "d.txt": b"",
    }
    assert read(tmp_path / "out") == expected
    assert gzip.decompress((tmp_path / "out/b.txt.gz").read_bytes()).endswith(b"Menu\n")


@pytest.mark.parametrize("batch_bytes", [64, 1500, 10**6])
def test_exact_line_deduplication_matches_counting_across_chunks(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr("cs336_data.dedup_files.BATCH_BYTES", batch_bytes)
    monkeypatch.setattr("cs336_data.dedup_files.CHUNK_BYTES", 18)
    draw = random.Random(0)
    files = {
        f"{number}.txt": [f"line {draw.randrange(900)}\n" for _ in range(draw.choice([0, 1, 2, 100]))]
        for number in range(30)
    }
    for lines in filter(None, list(files.values())[::2]):
        lines[-1] = lines[-1].strip()
    counts = Counter(line.strip() for lines in files.values() for line in lines)
    paths = write(tmp_path / "in", {name: "".join(lines) for name, lines in files.items()})
    run_exact_line_deduplication(paths, tmp_path / "out")
    expected = {
        name: "".join(line for line in lines if counts[line.strip()] == 1).encode() for name, lines in files.items()
    }
    assert read(tmp_path / "out") == expected


@pytest.mark.parametrize(
    "deduplicate",
    [run_exact_line_deduplication, lambda paths, out: run_minhash_deduplication(paths, 20, 5, 3, 0.8, out)],
)
def test_dedup_refuses_to_lose_data(tmp_path, deduplicate):
    one, other = (write(tmp_path / name, {"a.txt": "same\nsame\n"})[0] for name in ("one", "other"))
    with pytest.raises(DataError, match="would both be written"):
        deduplicate([one, other], tmp_path / "out")
    with pytest.raises(DataError, match="overwrite an input"):
        deduplicate([one], tmp_path / "other/../one")
    assert one.read_text() == "same\nsame\n"
    for name in ("cut.gz", "cut.zst"):
        (cut,) = write(tmp_path / "one", {name: " ".join(words("a", 9000))})
        cut.write_bytes(cut.read_bytes()[:-20])
        with pytest.raises(DataError, match=name):
            deduplicate([one, cut], tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))
    deduplicate([], tmp_path / "out")


def test_minhash_deduplication_keeps_one_of_each_cluster_unchanged(tmp_path):
    text = " ".join(words("café", 200))
    contents = {
        "a.txt": text,
        "b.txt.gz": text.upper().replace(" ", ",\n").replace("É", "E"),
        "c.txt": text + " more",
        "d.txt": "other",
    }
    paths = write(tmp_path / "in", contents)
    run_minhash_deduplication(paths, 100, 10, 5, 0.8, tmp_path / "out")
    survivor, other = sorted((tmp_path / "out").iterdir())
    assert other.name == "d.txt" and survivor.read_bytes() == (tmp_path / "in" / survivor.name).read_bytes()
    assert len({deduplicate_documents(paths, tmp_path / str(seed), seed=seed)[0].name for seed in range(12)}) == 3
    deduplicate_documents(paths, tmp_path / "out", threshold=1)
    assert deduplicate_documents(paths, tmp_path / "out") == sorted((tmp_path / "out").iterdir())


def test_minhash_deduplication_of_short_and_wordless_texts(tmp_path):
    assert near_dedup(tmp_path, ["cat", "dog", "cat", "", "!!!", "???", ""]) == [0, 1, 3, 4, 5]


def test_minhash_deduplication_verifies_candidates(tmp_path):
    texts = [" ".join(words("template", 160) + words(f"body{number}", 25)) for number in range(80)]
    assert len(near_dedup(tmp_path, texts, hashes=100, bands=50)) == 80


def test_minhash_deduplication_joins_chains(tmp_path):
    texts = [" ".join(words("a", 300)[start : start + 200]) for start in range(0, 100, 10)]
    assert len(near_dedup(tmp_path, texts, hashes=200, bands=50)) == 1


def test_minhash_deduplication_needs_whole_bands(tmp_path):
    with pytest.raises(ValueError, match="100 hashes .* 7 bands"):
        run_minhash_deduplication([], 100, 7, 5, 0.8, tmp_path)


@pytest.mark.parametrize("shared", [50, 70, 80, 90])
def test_candidates_come_at_the_predicted_rate(shared):
    hasher, pairs = MinHasher(hashes=112, bands=14, ngram=1), 1500
    sides = [
        Texts.of(
            " ".join(words(f"p{pair}", shared) + words(f"{side}{pair}", (100 - shared) // 2)) for pair in range(pairs)
        )
        for side in "ab"
    ]
    assert jaccard(*(next(hasher.shingle_sets(side)) for side in sides)) == shared / 100
    rate = (hasher.band_keys(sides[0]) == hasher.band_keys(sides[1])).any(axis=1).mean()
    predicted = 1 - (1 - (shared / 100) ** 8) ** 14
    assert abs(rate - predicted) < 4 * (predicted * (1 - predicted) / pairs) ** 0.5 + 1 / pairs


def test_clusters_are_connected_components_led_by_the_lowest_rank():
    draw = np.random.default_rng(0)
    ranks, (ones, others) = draw.permutation(300).astype(np.uint64), draw.integers(300, size=(2, 200))
    clusters, components = Clusters(ranks), {item: {item} for item in range(300)}
    clusters.join(ones, others)
    for one, other in zip(ones, others, strict=True):
        merged = components[one] | components[other]
        components |= dict.fromkeys(merged, merged)
    assert clusters.roots().tolist() == [min(components[item], key=ranks.__getitem__) for item in range(300)]

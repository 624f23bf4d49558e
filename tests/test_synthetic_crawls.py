import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from cs336_data import demo
from cs336_data.demo import crawl
from cs336_data.formats import read_pages
from cs336_data.pipeline.recipe import Recipe
from cs336_data.steps.base.page import Pages
from cs336_data.steps.base.sieve import sift
from cs336_data.text import Texts

GENERATOR = Path(__file__).parents[1] / "benchmarks" / "generate_crawl.py"
STEP_OF_FAULT = {
    **dict.fromkeys(["login_wall", "placeholder"], "main_text"),
    **dict.fromkeys(["long_words", "hashtags", "trailing_off", "figures"], "gopher"),
    **dict.fromkeys(["repeated_keyword", "repeated_passage"], "repetition"),
    "directory": "pii",
}


def sifted(texts, languages=None):
    blank = np.full(len(texts), "", object)
    return sift(Pages(Texts.of(texts), blank, np.array(languages or blank, object), blank), Recipe().page_steps())


def test_articles_share_no_line_and_pass_the_filters_unchanged():
    articles = [demo.article(number) for number in [*range(1500), *range(10**6, 10**6 + 100)]]
    lines = "\n".join(articles).split("\n")
    assert len(set(lines)) == len(lines)
    assert sifted(articles).texts.strings() == articles


def test_each_fault_is_removed_by_the_step_it_is_meant_for():
    pages = list(crawl.pages())
    steps = sifted([page.text for page in pages], [page.languages for page in pages]).verdicts.columns()["step"]
    outcomes = {}
    for page, step in zip(pages, steps.to_pylist(), strict=True):
        outcomes.setdefault(page.kind, set()).add(step)
    assert {kind: outcomes[kind] for kind in STEP_OF_FAULT} == {kind: {step} for kind, step in STEP_OF_FAULT.items()}
    assert None not in outcomes["only_links"] | outcomes["one_sentence"] | outcomes["few_words"]
    assert outcomes["other_language"] >= {"language_header", "language"}
    assert outcomes["article"] == outcomes["contacts"] == outcomes["near_copy"] == {None}


def test_the_seed_decides_the_crawl_and_two_target_articles_are_in_it(tmp_path):
    first, again, other = (
        demo.write_crawl(tmp_path / name, seed=seed) for name, seed in [("a", 1), ("b", 1), ("c", 2)]
    )
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in again]
    assert first[0].read_bytes() != other[0].read_bytes()
    demo.write_target(tmp_path / "target.jsonl", seed=1)
    text = b"\n".join(page.text for path in first for page in read_pages(path))
    assert sum(page.text in text for page in read_pages(tmp_path / "target.jsonl")) == 2


def test_a_generated_crawl_is_distinct_pages_and_the_copies_in_its_manifest(tmp_path):
    sources = [page.text for path in demo.write_crawl(tmp_path / "source") for page in read_pages(path)]
    options = ["--out", tmp_path / "out", "--gb", "0.003", "--file-mb", "1.1", "--planted", "0.02"]
    subprocess.run([sys.executable, GENERATOR, tmp_path / "source", *options], check=True)
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    texts = {page.url: page.text for path in (tmp_path / "out" / "crawl").iterdir() for page in read_pages(path)}
    assert (manifest["files"], manifest["pages"]) == (3, len(texts))

    def words_by_line(text):
        return tuple(bytes(sorted(line)) for line in text.split(b"\n"))

    assert {words_by_line(text)[:-1] for text in texts.values()} == set(map(words_by_line, sources))
    exact = [row for row in manifest["planted"] if row["exact"]]
    assert all(texts[row["url"]] == texts[row["original"]] and row["similarity"] == 1 for row in exact)
    assert sum(count - 1 for count in Counter(texts.values()).values()) == len(exact) > 0
    assert any(0.5 < row["similarity"] < 1 for row in manifest["planted"])

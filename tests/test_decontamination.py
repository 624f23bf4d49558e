"""Protected text never reaches train.bin, whichever way a checker reads punctuation."""

import gzip
import json
import random
import re
import string
import textwrap

import numpy as np
import pytest

from cs336_data.core.errors import DataError, UsageError
from cs336_data.job import run
from cs336_data.selection import target as target_module
from cs336_data.selection.quotes import QuoteFinder, index_quotes
from cs336_data.text import Texts
from cs336_data.tokenizer import load_tokenizer
from tests.corpora import decoded, fates, numbered, removed, rows_of, write_jsonl
from tests.topics import PLAIN, pages_about

READINGS = (
    lambda text: re.sub(r"[^\w\s]", "", text.lower()).split(),
    lambda text: re.findall(r"\w+", text.lower()),
)


def quotes(page, document):
    for ours in (read(page) for read in READINGS):
        for theirs in (read(document) for read in READINGS):
            size = min(13, len(theirs))
            runs = {tuple(theirs[at : at + size]) for at in range(len(theirs) - size + 1)}
            if size and any(tuple(ours[at : at + size]) in runs for at in range(len(ours))):
                return True
    return False


@pytest.mark.parametrize("seed", range(8))
def test_finder_agrees_with_sets_of_runs(seed, tmp_path):
    rng = random.Random(seed)

    def words(count):
        return [rng.choice(string.ascii_lowercase) + rng.choice(["", "", "x", "-y", "'s", ","]) for _ in range(count)]

    documents = [words(rng.choice([2, 3, 7, 8, 9, 12, 13, 14, 19, 40])) for _ in range(12)]
    pages = ["", "..."]
    for _ in range(120):
        source = rng.choice(documents)
        start = rng.randrange(max(1, len(source) - 10))
        piece = " ".join(words(rng.randrange(3)) + source[start : start + rng.randint(6, 15)] + words(rng.randrange(3)))
        pages.append(rng.choice([piece, piece.upper(), piece.replace("-", " "), piece.replace("'", "")]))
    documents = [" ".join(each) for each in documents] + ["", "?!"]
    index_quotes(Texts.of(documents), tmp_path)
    found = QuoteFinder(tmp_path).find(Texts.of(pages))
    assert (found >= 0).tolist() == [any(quotes(page, each) for each in documents) for page in pages]
    assert all(quotes(page, documents[number]) for page, number in zip(pages, found, strict=True) if number >= 0)
    assert 10 < (found >= 0).sum() < len(pages) - 10


def test_planted_pages_leave_no_trace(tmp_path):
    long = [text.replace(" and ", " well-known and ") for text in pages_about("sea", 8, seed=1)]
    short, with_contact = "Purple walruses don't sing.", "Write to jo@harbour.org or call 415-555-0182 today."
    target = write_jsonl(tmp_path / "target.jsonl", numbered([*long, short, with_contact]))
    flat = [" ".join(text.split()) for text in long]
    planted = [
        flat[0],
        " ".join(flat[1].split()[20:33]),
        flat[2].upper(),
        textwrap.fill(flat[3], 30),
        re.sub(r"[-.]", " ; ", flat[4]),
        re.sub(r"[-.]", "", flat[5]),
        flat[6].replace(" ", " \u2014 "),
        "PURPLE walruses\ndon\u2019t sing",
        with_contact,
    ]
    near_misses = [
        " ".join(pages_about("sea", 8, seed=1)[7].replace(" and ", " ").split()[:4]),
        "Purple walruses sing.",
    ]
    hosts = pages_about("farm", len(planted) + 2, seed=2)
    pages = [f"{host} {quote} {host}" for host, quote in zip(hosts, planted + near_misses, strict=True)]
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(pages))

    result = run(crawl, tmp_path / "run", **PLAIN, exclude=target, overrides={"pii.enabled": True})
    assert removed(result) == {"decontaminate": len(planted)}
    assert not any(quotes(page, each) for page in decoded(result.train_bin) for each in [*long, short])
    sources = [row["decontaminate_source"] for row in rows_of(result)]
    assert sources == [*(f"target.jsonl:{record}" for record in (0, 1, 2, 3, 4, 5, 6, 8, 9)), None, None]
    told = result.summary["selection"]["decontamination"]
    assert (told["pages_removed"], told["pages_removed_by_short"], told["documents"]) == (9, 2, 10)


def test_a_run_made_by_removing_a_line_is_caught(tmp_path):
    words = pages_about("sea", 1)[0].split()[:13]
    page = "\n".join([pages_about("farm", 1)[0], " ".join(words[:6]), "Share this page", " ".join(words[6:])])
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered([page, "Share this page\nAnother page."]))
    target = write_jsonl(tmp_path / "target.jsonl", numbered([" ".join(words)]))
    overrides = {"line_dedup.enabled": True, "line_dedup.keep": "none"}
    assert removed(run(crawl, tmp_path / "run", **PLAIN, exclude=target, overrides=overrides)) == {"decontaminate": 1}


@pytest.mark.parametrize("form", ["jsonl.gz", "bin", "txt", "folder"])
def test_all_of_a_target_is_kept_out_in_every_format(form, tmp_path):
    documents, target = pages_about("sea", 30), tmp_path / f"target.{form}"
    if form == "jsonl.gz":
        target.write_bytes(gzip.compress("\r\n".join(json.dumps({"text": text}) for text in documents).encode()))
    elif form == "bin":
        load_tokenizer().encode(Texts.of(documents))[0].tofile(target)
    elif form == "txt":
        target.write_text("\n\n".join(documents), encoding="utf-16")
    else:
        for number in range(3):
            write_jsonl(target / f"{number}.jsonl", numbered(documents[number::3]))
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(documents + pages_about("farm", 10)))
    result = run(crawl, tmp_path / "run", **PLAIN, target=target)
    assert removed(result)["decontaminate"] == 30
    told = result.summary["selection"]["target"]
    assert 0 < told["held_out_documents"] < told["documents"] / 2


def test_a_very_short_document_is_obeyed_and_named(tmp_path):
    pages = [
        f"{text} {'Yes, indeed.' if number < 5 else 'Yesterday.'}" for number, text in enumerate(pages_about("farm", 9))
    ]
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(pages))
    target = write_jsonl(tmp_path / "target.jsonl", numbered(["Yes."]))
    result = run(crawl, tmp_path / "run", **PLAIN, exclude=target)
    assert removed(result) == {"decontaminate": 5}
    assert any("'Yes.'" in warning and "min_quote_words=2" in warning for warning in result.summary["warnings"])
    result = run(crawl, tmp_path / "run", **PLAIN, exclude=target, overrides={"select.min_quote_words": 2})
    assert set(fates(result).values()) == {(None, None)}
    assert result.summary["selection"]["decontamination"]["ignored_documents"] == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("broken.jsonl", b'{"text": "fine"}\n{"text": "cut', "line 2"),
        ("cut.jsonl.gz", gzip.compress(b'{"text": "fine words"}\n' * 500, mtime=0)[:-20], "must be whole"),
        ("blank.jsonl", b'{"text": " "}\n', "no text"),
        ("odd.bin", b"\1\2\3", "cut"),
        ("wide.bin", np.array([5, 60000], "<u2").tobytes(), "another tokenizer"),
    ],
)
def test_a_damaged_target_stops_the_run(name, content, cause, tmp_path):
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(pages_about("farm", 3)))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{cause}"):
        run(crawl, tmp_path / "run", **PLAIN, target=tmp_path / name)
    assert not (tmp_path / "run" / "train.bin").exists()


def test_targets_are_pinned_and_bounded(tmp_path, monkeypatch):
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(pages_about("farm", 3)))
    target = write_jsonl(tmp_path / "target.jsonl", numbered(pages_about("sea", 9)))
    recipe = run(crawl, tmp_path / "run", **PLAIN, target=target).folder / "recipe.toml"
    write_jsonl(target, numbered(pages_about("sea", 10)))
    with pytest.raises(DataError, match="the recipe pins"):
        run(crawl, tmp_path / "again", recipe=recipe)
    monkeypatch.setattr(target_module, "MOST_BYTES", 1000)
    with pytest.raises(UsageError, match="MiB of text in all"):
        target_module.read_reference([str(target)], target_module.ReadOptions())


def test_a_pool_that_is_all_target_fails_by_name(tmp_path):
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(pages_about("sea", 9)))
    with pytest.raises(DataError, match="no page survived.*decontaminate"):
        run(crawl, tmp_path / "run", **PLAIN, target=crawl)

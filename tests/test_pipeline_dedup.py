import random
from collections import Counter
from pathlib import Path

import pytest

from cs336_data import DataError, deduplicate_documents, run
from cs336_data.demo import article
from tests.corpora import decoded, fates, numbered, removed, rows_of, write_jsonl, write_wet

NEAR, LINES = {"near_dedup.enabled": True}, {"line_dedup.enabled": True, "line_dedup.lines": "all"}


def dedup(tmp_path, files, overrides):
    paths = [
        write_jsonl(tmp_path / f"{number}.jsonl", numbered(texts, f"f{number}p")) for number, texts in enumerate(files)
    ]
    return run(paths, tmp_path / "out", recipe="tokenize-only", overrides=overrides)


def words(tag, count):
    return " ".join(f"{tag}x{number}" for number in range(count))


def test_one_of_three_identical_files_survives(tmp_path):
    paths = [write_wet(tmp_path / name / "a.wet.gz", [("", article(0))]) for name in "abc"]
    result = run(paths, tmp_path / "out")
    assert decoded(result.train_bin) == [article(0)]
    kept, *copies = sorted(rows_of(result), key=lambda row: -row["copies"])
    assert [(row["reason"], row["duplicate_of"], row["similarity"]) for row in copies] == [
        ("exact_copy", kept["id"], 1)
    ] * 2


def test_short_pages_are_compared_whole(tmp_path):
    assert sorted(decoded(dedup(tmp_path, [["cat", "dog"], ["cat"]], NEAR).train_bin)) == ["cat", "dog"]


def test_a_near_copy_goes_whole_and_names_its_original(tmp_path):
    original = "\n".join(words(f"line{number}", 20) for number in range(10))
    result = dedup(tmp_path, [[original], [original.upper() + "\n" + words("extra", 4)]], NEAR | LINES)
    kept, copy = sorted(rows_of(result), key=lambda row: -row["copies"])
    assert (copy["step"], copy["duplicate_of"], copy["similarity"]) == ("near_dedup", kept["id"], 196 / 200)
    assert kept["lines_removed"] == 0


def test_pages_that_share_only_a_template_survive(tmp_path):
    texts = [f"{words('template', 160)} {words(f'body{number}', 25)}" for number in range(300)]
    assert removed(dedup(tmp_path, [texts[::2], texts[1::2]], NEAR)) == {}


def test_many_copies_and_near_copies_of_one_page(tmp_path):
    near = [f"{words('page', 100)} {number}" for number in range(2000)]
    result = dedup(tmp_path, [["the very same page"] * 100_000, near], NEAR | LINES)
    assert result.summary["documents_out"] == 2


def test_a_unique_corpus_loses_nothing(tmp_path):
    result = run(write_wet(tmp_path / "a.wet.gz", numbered(map(article, range(200)))), tmp_path / "out")
    assert sorted(decoded(result.train_bin)) == sorted(map(article, range(200)))


@pytest.mark.parametrize(("keep", "copies"), [("one", 1), ("none", 0)])
def test_repeated_lines(tmp_path, keep, copies):
    files = [["a\nShared line\n\n\nb", "twice\nc\ntwice"], ["d\n\n  shared LINE\r\ne\u2028Shared line"]]
    texts = decoded(dedup(tmp_path, files, LINES | {"line_dedup.keep": keep}).train_bin)
    lines = Counter(line.strip().lower() for text in texts for line in text.split("\n"))
    assert lines == Counter(
        {"shared line": copies, "twice": copies, "": 3, **dict.fromkeys([*"abcd", "e\u2028shared line"], 1)}
    )


CONTENT = [
    *(
        "Ingredients",
        "Yes, I do.",
        "}",
        "else:",
        "import numpy as np",
        "2 tablespoons of extra virgin olive oil, divided",
    ),
    "for number, line in enumerate(lines_of(page), start=1):",
    "from sklearn.linear_model import LogisticRegression",
    "SELECT name, age FROM people WHERE age > 30 ORDER BY name;",
    "docker run --rm -it --name web --network host example/web",
    "    Return the number of items that the queue holds.",
    "# Read the whole file before anything is written.",
    "where a = the length of the side that lies opposite the angle.",
    "for every ε there is a δ such that x ∈ A and y ≤ δ",
    "| Name of the setting | What it is for | Its usual value |",
    "Name of the setting\tWhat it is for\tIts usual value",
    "Manchester United 38 23 6 9 58 43 and qualified for Europe",
]
BOILERPLATE = [
    "Sign up for our weekly letter (it is free) and never miss a story.",
    "Copyright 2019-2024 Example Media. All rights reserved.",
    "Follow us on your favourite network for more stories like this",
    "  • The views in this article belong to its author alone.",
    "本文版权归作者所有，未经许可不得转载。",
]


def test_by_default_repeated_boilerplate_goes_and_repeated_content_stays(tmp_path):
    texts = ["\n".join([f"Page {number}", *CONTENT, *BOILERPLATE, *CONTENT]) for number in range(3)]
    lines = Counter(lines_in(dedup(tmp_path, [texts], {"line_dedup.enabled": True})))
    assert {line: lines[line] for line in CONTENT} == dict.fromkeys(CONTENT, 6)
    assert {line: lines[line] for line in BOILERPLATE} == dict.fromkeys(BOILERPLATE, 1)


def test_a_page_of_repeated_lines_is_dropped_and_counted(tmp_path):
    result = dedup(tmp_path, [["one\n\ntwo", "one\nx"], ["two\ny"]], LINES | {"line_dedup.keep": "none"})
    assert decoded(result.train_bin) == ["x", "y"]
    assert fates(result)["https://f0p0.example/"] == ("line_dedup", "only_repeated_lines")


def test_lengths_are_checked_again_after_line_dedup(tmp_path):
    shared, own = article(0), [article(number).split("\n")[0].partition(". ")[0] + "." for number in (1, 2)]
    path = write_wet(tmp_path / "a.wet.gz", numbered(f"{shared}\n{line}" for line in own))
    result = run(path, tmp_path / "out", overrides={"near_dedup.enabled": False})
    assert Counter(fates(result).values()) == {(None, None): 1, ("line_dedup", "gopher.min_words"): 1}


def test_urls_and_domains_are_limited_across_files(tmp_path):
    urls = ["https://a.example/1", "http://A.example/1#top", *(f"https://s{n}.big.example/" for n in range(9)), "", ""]
    pages = [(url, f"page {number // 2}") for number, url in enumerate(urls)]
    paths = [write_jsonl(tmp_path / f"{start}.jsonl", pages[start::2]) for start in (0, 1)]
    overrides = {"url_dedup.one_per_url": True, "url_dedup.max_per_domain": 4}
    ledger = rows_of(run(paths, tmp_path / "out", recipe="tokenize-only", overrides=overrides))
    assert Counter(row["domain"] for row in ledger if row["copies"]) == {"a.example": 1, "big.example": 4, "": 2}


def test_a_new_crawl_adds_only_what_an_earlier_run_lacks(tmp_path):
    old = [*map(article, range(20)), f"{article(30)}\n{article(0).splitlines()[0]}", article(1) + " Indeed."]
    earlier = run(write_wet(tmp_path / "old.wet.gz", numbered(old)), tmp_path / "old")
    new = [*old, article(2) + " So it goes.", f"{article(40)}\n{article(3).splitlines()[0]}", article(41)]
    overrides = {"earlier_runs": earlier.folder}
    result = run(write_wet(tmp_path / "new.wet.gz", numbered(new, "new")), tmp_path / "new", overrides=overrides)
    assert sorted(decoded(result.train_bin)) == sorted([article(40), article(41)])
    duplicates = [row for row in rows_of(result) if row["step"]]
    assert {row["reason"] for row in duplicates} == {"earlier_runs"}
    assert {row["duplicate_of"] for row in duplicates} <= {row["id"] for row in rows_of(earlier)}
    with pytest.raises(DataError, match="folder that it replaces"):
        run(tmp_path / "new.wet.gz", earlier.folder, overrides=overrides)


def test_a_page_that_an_earlier_run_did_not_select_is_new(tmp_path):
    texts = [f"{words('header', 5)}\n{words(f'page{number}', 40)}" for number in range(30)]
    path = write_jsonl(tmp_path / "a.jsonl", numbered(texts + texts))
    tokens = run(path, tmp_path / "old", recipe="tokenize-only", overrides=NEAR | LINES).summary["tokens"]
    old = run(path, tmp_path / "old", recipe="tokenize-only", overrides=NEAR | LINES | {"select.tokens": tokens // 3})
    path = write_jsonl(tmp_path / "b.jsonl", numbered(texts))
    new = run(path, tmp_path / "new", recipe="tokenize-only", overrides=NEAR | LINES | {"earlier_runs": old.folder})
    assert 0 < len(rows_of(old, "documents")) < 30
    assert sorted(lines_in(old) + lines_in(new)) == sorted({line for text in texts for line in text.split("\n")})


def lines_in(result):
    return [line for row in rows_of(result, "documents") for line in row["text"].split("\n")]


def similarity(one, other):
    ones, others = ({*zip(*(text.split()[n:] for n in range(5)), strict=False)} for text in (one, other))
    return len(ones & others) / len(ones | others)


def check_duplicates(result, text_of):
    """Each duplicate names a kept page that is as similar as the ledger says. Returns their reasons."""
    ledger = {row["id"]: row for row in rows_of(result)}
    duplicates = [row for row in ledger.values() if row["step"] in ("url_dedup", "near_dedup")]
    for row in duplicates:
        original = ledger[row["duplicate_of"]]
        assert original["copies"] == 1
        assert row["similarity"] == pytest.approx(similarity(text_of(row), text_of(original)))
        assert row["similarity"] >= (0.8 if row["reason"] == "threshold" else 1)
    return Counter(row["reason"] for row in duplicates)


def windows(count, tag="line"):
    lines = [words(f"{tag}{number}", 8) for number in range(count + 29)]
    return ["\n".join(lines[start : start + 30]) for start in range(count)]


def test_sliding_windows_are_a_chain_only_for_the_file_function(tmp_path):
    texts = windows(300)
    result = dedup(tmp_path, [texts], NEAR)
    check_duplicates(result, lambda row: texts[row["record"]])
    assert 300 / 7 <= result.summary["documents_out"] <= 300 / 4 + 2  # A page resembles three on each side.
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text)
    assert len(deduplicate_documents(tmp_path.glob("*.txt"), tmp_path / "files")) == 1


def test_pairs_inside_a_shared_template_are_found(tmp_path):
    # Pairs are 0.87 similar and other pages 0.76. The bands predict that 2 of the 500 pairs are missed.
    texts = [
        f"{words('template', 164)} {words(f'pair{number // 2}', 12)} {words(f'own{number}', 13)}"
        for number in range(1000)
    ]
    assert 494 <= removed(dedup(tmp_path, [texts[::2], texts[1::2]], NEAR))["near_dedup"] <= 500
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text)
    assert 500 <= len(deduplicate_documents(tmp_path.glob("*.txt"), tmp_path / "files")) <= 506


def test_pages_that_are_nearly_all_template_are_found_among_fuller_ones(tmp_path):
    texts = [f"{words('template', 160)} {words(f'own{number}', 3 if number < 10 else 45)}" for number in range(1000)]
    assert removed(dedup(tmp_path, [texts], NEAR)) == {"near_dedup": 9}


@pytest.mark.parametrize("seed", range(3))
def test_a_digest_takes_no_lines_from_its_articles(tmp_path, seed):
    articles = [article(number) for number in range(3)]
    digest = "\n".join(min(text.split("\n"), key=len) for text in articles)
    path = write_wet(tmp_path / "a.wet.gz", numbered([digest, *articles]))
    result = run(path, tmp_path / "out", overrides={"seed": seed})
    assert fates(result)["https://site0.example/"] == ("line_dedup", "only_repeated_lines")
    assert sorted(decoded(result.train_bin)) == sorted(articles)


def test_different_texts_are_not_removed_for_sharing_a_url(tmp_path):
    urls = ["N/A"] * 5 + ["https://a.example/book#one", "https://a.example/book#two"] + ["https://b.example/"] * 3
    pages = [(url, article(number)) for number, url in enumerate(urls)]
    result = run(write_jsonl(tmp_path / "a.jsonl", [*pages, ("http://B.example/#top", article(9))]), tmp_path / "out")
    assert removed(result) == {"url_dedup": 1}


def test_a_repeated_fetch_goes_with_its_original_at_the_domain_cap(tmp_path):
    path = write_jsonl(
        tmp_path / "a.jsonl", [(f"https://a.example/{number}", f"page {number}") for number in range(5)] * 2
    )
    overrides = {"url_dedup.one_per_url": True, "url_dedup.max_per_domain": 2}
    ledger = rows_of(run(path, tmp_path / "out", recipe="tokenize-only", overrides=overrides))
    assert Counter(row["reason"] for row in ledger) == {None: 2, "one_per_url": 2, "max_per_domain": 6}
    assert {row["duplicate_of"] for row in ledger} == {None, *(row["id"] for row in ledger if row["copies"])}


def tangled_pages(rng):
    """Sliding windows, a template, articles, digests of them all, near copies, copies of those, and shared URLs."""
    texts = windows(40) + [f"{windows(1, 'menu')[0]}\n{words(f'own{n}', rng.randint(1, 70))}" for n in range(60)]
    texts += ["\n".join(words(f"article{n}y{line}", 9) for line in range(rng.randint(6, 12))) for n in range(30)]
    for number in range(60):
        quoted = [line for text in rng.sample(texts[-40:], 5) for line in rng.sample(text.split("\n"), 2)]
        texts.append("\n".join(dict.fromkeys([*quoted, *[words(f"note{number // 2}", 6)] * rng.randint(0, 1)])))
    texts += [f"{text}\n{words(f'more{number}', 5)}" for number, text in enumerate(rng.choices(texts, k=50))]
    texts += rng.choices(texts, k=50)
    pages = [
        (rng.choice(["N/A", "https://a.example/", f"https://b.example/{n}"]), text) for n, text in enumerate(texts)
    ]
    return pages + rng.choices(pages, k=50)


def run_in_files(pages, count, folder):
    """All of deduplication with the length check after it, and no other reason to remove a page."""
    paths = [write_jsonl(folder / f"{start}.jsonl", pages[start::count]) for start in range(count)]
    lengths = {"gopher.enabled": True, "gopher.min_stop_words": 0, "gopher.max_word_length": 99}
    overrides = NEAR | lengths | {"line_dedup.enabled": True, "url_dedup.one_per_url": True}
    result = run(paths, folder / "out", recipe="tokenize-only", overrides=overrides, workers=1)
    return result, lambda row: pages[paths.index(Path(row["source"])) :: count][row["record"]][1]


@pytest.fixture(scope="module", params=range(2))
def tangled(request, tmp_path_factory):
    pages = tangled_pages(random.Random(request.param))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cs336_data.steps.dedup.rounds.LEAST_ROWS", 1500)
        patch.setattr("cs336_data.steps.dedup.similar.LEAST_BYTES", 200_000)
        return pages, *run_in_files(pages, 5, tmp_path_factory.mktemp("tangled"))


def test_every_duplicate_has_a_kept_page_that_is_as_similar_as_the_ledger_says(tangled):
    _, result, text_of = tangled
    assert set(check_duplicates(result, text_of)) == {"one_per_url", "exact_copy", "threshold"}


def test_a_line_removed_by_line_dedup_is_still_in_the_corpus(tangled):
    _, result, text_of = tangled
    reached = [row for row in rows_of(result) if row["lines_removed"] is not None]
    counts = Counter(line for row in reached for line in text_of(row).split("\n"))
    assert {"only_repeated_lines", "gopher.min_words"} <= {row["reason"] for row in reached}
    assert {line for line, count in counts.items() if count > 1} <= set(lines_in(result))
    assert all(row["line_dedup_words"] >= 50 for row in reached if row["copies"] and row["line_dedup_words"])
    originals = {row["duplicate_of"] for row in rows_of(result)}
    others = [row for row in rows_of(result, "documents") if row["id"] not in originals or "\n" in row["text"]]
    assert max(Counter(line for row in others for line in row["text"].split("\n")).values()) == 1


def test_the_result_does_not_depend_on_how_pages_are_spread_over_files(tangled, tmp_path):
    def outcome(result):
        columns = ("url", "text_hash", "reason", "similarity", "lines_removed", "tokens")
        return Counter(tuple(row[name] for name in columns) for row in rows_of(result)), sorted(lines_in(result))

    pages, result, _ = tangled
    assert outcome(run_in_files(pages[::-1], 1, tmp_path)[0]) == outcome(result)


def test_copies_in_a_file_that_an_earlier_run_read_too_name_that_runs_page(tmp_path):
    known = write_jsonl(tmp_path / "known.jsonl", [("https://a.example/", article(0))] * 2)
    first = run(known, tmp_path / "first", workers=1)
    new = write_jsonl(tmp_path / "new.jsonl", numbered([article(1)]))
    later = run([known, new], tmp_path / "later", overrides={"earlier_runs": [first.folder]}, workers=1)
    (kept,) = (row["id"] for row in rows_of(first) if row["step"] is None)
    assert [(row["reason"], row["duplicate_of"]) for row in rows_of(later)] == [
        *[("earlier_runs", kept)] * 2,
        (None, None),
    ]

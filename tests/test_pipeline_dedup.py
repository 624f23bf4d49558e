from collections import Counter

import pytest

from cs336_data import DataError, run
from cs336_data.demo import article
from tests.corpora import decoded, fates, numbered, removed, rows_of, write_jsonl, write_wet

NEAR, LINES = {"near_dedup.enabled": True}, {"line_dedup.enabled": True}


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


def test_a_page_of_repeated_lines_is_dropped_and_counted(tmp_path):
    result = dedup(tmp_path, [["one\n\ntwo", "one\nx"], ["two\ny"]], LINES | {"line_dedup.keep": "none"})
    assert decoded(result.train_bin) == ["x", "y"]
    assert fates(result)["https://f0p0.example/"] == ("line_dedup", "only_repeated_lines")


def test_lengths_are_checked_again_after_line_dedup(tmp_path):
    shared, own = article(0), [article(number).split("\n")[0].partition(". ")[0] + "." for number in (1, 2)]
    path = write_wet(tmp_path / "a.wet.gz", numbered(f"{shared}\n{line}" for line in own))
    result = run(path, tmp_path / "out", overrides={"near_dedup.enabled": False})
    assert Counter(fates(result).values()) == {(None, None): 1, ("line_dedup", "c4.min_sentences"): 1}


def test_urls_and_domains_are_limited_across_files(tmp_path):
    urls = ["https://a.example/1", "http://A.example/1#top", *(f"https://s{n}.big.example/" for n in range(9)), "", ""]
    pages = [(url, f"page {number}") for number, url in enumerate(urls)]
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

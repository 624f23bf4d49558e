"""Protected text never reaches train.bin, whichever way a checker reads punctuation."""

import gzip
import json
import random
import re
import string
import textwrap

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cs336_data.cli.selection import print_selection
from cs336_data.core import assets
from cs336_data.core.errors import DataError, UsageError
from cs336_data.demo import article
from cs336_data.formats.warc import write_record
from cs336_data.job import run
from cs336_data.pipeline.recipe_files import load_recipe
from cs336_data.selection import target as target_module
from cs336_data.selection.quotes import QuoteFinder, QuoteIndexer
from cs336_data.text import Texts
from cs336_data.tokenizer import load_tokenizer
from tests.corpora import decoded, fates, numbered, removed, rows_of, write_jsonl
from tests.topics import PLAIN, pages_about


def quotes(page, document):
    """Whether the letters of 13 words in a row, or of all of a document of six or more, are some words of the page."""
    ours, theirs = (re.findall(r"\w+", text.lower()) for text in (page, document))
    size = min(13, len(theirs))
    runs = {"".join(theirs[at : at + size]) for at in range(len(theirs) - size + 1)}
    spans = ("".join(ours[at:end]) for at in range(len(ours)) for end in range(at + 1, min(at + 40, len(ours)) + 1))
    return size >= 6 and not runs.isdisjoint(spans)


def found_in(pages, documents, folder):
    texts = Texts.of(documents)
    indexer = QuoteIndexer(folder, int(texts.sizes.sum()))
    indexer.add(texts, np.arange(len(texts)))
    indexer.finish()
    return QuoteFinder(folder).find(Texts.of(pages))


def write_rows(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def gone(tmp_path, quotations, **options):
    """Which of some quotations cost the page around them its place."""
    hosts = pages_about("farm", len(quotations) + 1, seed=2)
    pages = [f"{host} {quote} {host}" for host, quote in zip(hosts, [*quotations, ""], strict=True)]
    result = run(write_jsonl(tmp_path / "crawl.jsonl", numbered(pages)), tmp_path / "run", **PLAIN | options)
    return [row["step"] == "decontaminate" for row in rows_of(result)][:-1], result


@pytest.mark.parametrize("seed", range(8))
def test_finder_agrees_with_sets_of_runs(seed, tmp_path):
    rng = random.Random(seed)

    def words(count):
        return [
            rng.choice(string.ascii_lowercase) + rng.choice(["a", "aaaa", "x-yz", "e'st", "o,"]) for _ in range(count)
        ]

    documents = [words(rng.choice([2, 3, 7, 8, 9, 12, 13, 14, 19, 40])) for _ in range(12)]
    pages = ["", "..."]
    for _ in range(120):
        source = rng.choice(documents)
        start = rng.randrange(max(1, len(source) - 10))
        piece = " ".join(words(rng.randrange(3)) + source[start : start + rng.randint(6, 15)] + words(rng.randrange(3)))
        pages.append(rng.choice([piece, piece.upper(), piece.replace("-", " "), piece.replace("'", "")]))
    documents = [" ".join(each) for each in documents] + ["", "?!"]
    found = found_in(pages, documents, tmp_path)
    assert (found >= 0).tolist() == [any(quotes(page, each) for each in documents) for page in pages]
    assert all(quotes(page, documents[number]) for page, number in zip(pages, found, strict=True) if number >= 0)
    assert 10 < (found >= 0).sum() < len(pages) - 10


@pytest.mark.parametrize("seed", range(3))
def test_no_protected_run_of_words_is_in_train_bin(seed, tmp_path):
    rng = random.Random(seed)
    documents = [text.split()[: rng.choice([6, 7, 12, 13, 40])] for text in pages_about("sea", 15, seed=seed)]
    pages = []
    for host in pages_about("farm", 50, seed=seed):
        source = rng.choice(documents)
        words = source[rng.randrange(max(1, len(source) - 15)) :][: rng.randint(5, 20)]
        breaks = ["\n", "[3] ", "\nMenu\n", ".\nThis line stands on many of the pages.\n"]
        words[rng.randrange(len(words))] += rng.choice(breaks)
        pages.append(f"{host} {' '.join(words)} and that is all there is.")
    documents = [" ".join(words) for words in documents]
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(pages))
    protected = {rng.choice(["target", "exclude"]): write_jsonl(tmp_path / "set.jsonl", numbered(documents))}
    cleaning = {"c4.enabled": seed != 1, "line_dedup.enabled": True, "line_dedup.keep": "none"}
    result = run(crawl, tmp_path / "run", **PLAIN, **protected, overrides=cleaning)
    assert removed(result)["decontaminate"] > 5
    assert not any(quotes(page, each) for page in set(decoded(result.train_bin)) for each in documents)


@pytest.mark.parametrize(
    "spelling",
    [
        *("don&#39;t", "don&amp;#x27;t", "don&rsquo;t", "do n't", "don\u02bct", "do\u200cn't", "ｄｏｎ＇ｔ"),  # noqa: RUF001
        *("don't<br />", "don't<br /><br />", '<a href="/x">don\'t</a>', "don't[a]", "don't [12]", "don't[note 1]"),
        *("don't&lt;br /&gt;", "don#39;t", "[don't](https://a.example/b)", "don't<!-- more -->", "-LRB- don't -RRB-"),
        *("don't\\n", "[b]don't[/b]", "[url=http://a.example]don't[/url]"),
    ],
)
def test_spelling_and_markup_hide_nothing_on_either_side(spelling, tmp_path):
    words = pages_about("sea", 1)[0].split()[:28]
    plain, marked = (
        " ".join(f"{' '.join(words[at : at + 7])} {each}" for at in range(0, 28, 7)) for each in ("don't", spelling)
    )
    assert found_in([marked], [plain], tmp_path)[0] == found_in([plain], [marked], tmp_path)[0] == 0


@pytest.mark.parametrize(
    "block",
    [
        (0x4E00, 0x5E00),
        (0x20000, 0x20400),
        (0x3041, 0x3097),
        (0xE01, 0xE4F),
        (0xE81, 0xECE),
        (0x1000, 0x1040),
        (0x1780, 0x17D4),
    ],
)
def test_forty_characters_of_a_script_without_spaces_are_found(block, tmp_path):
    rng = random.Random(1)
    letters = [chr(point) for point in range(*block) if chr(point).isprintable()]
    others = ["\u3002", " ", "\u200b", "2019", " Python ", "[1]"]
    text = "".join(rng.choice(letters if rng.random() < 0.9 else others) for _ in range(600))
    long, short = ([f"before {text[at : at + size]} after" for at in range(len(text) - size + 1)] for size in (40, 8))
    assert (found_in(long, [text], tmp_path) == 0).all()
    assert (found_in(short, [text], tmp_path) < 0).all()


def test_a_question_of_symbols_is_found_and_its_digits_alone_are_not(tmp_path):
    pages = ["Solve 8 + 8 / 2 + 2 = now", "Call 8822", "Pages 1 2 3 4 5 6 7", "* * * * * *", ""]
    found = found_in(pages, ["1 2 3 4 5 6", "* * * * * *", "8 + 8 / 2 + 2 ="], tmp_path)
    assert found.tolist() == [2, -1, -1, -1, -1]


def test_texts_that_share_an_opening_are_told_apart(tmp_path):
    texts = [f"Which of the following statements is true of item {n} in the list below" for n in range(40_000)]
    assert found_in(texts, texts[::2], tmp_path).tolist() == [-1 if n % 2 else n // 2 for n in range(40_000)]


QUESTION, LONG_CHOICE = (
    "Why do purple walruses sing loudly?",
    "Because the tide has turned against them twice in a single night",
)
CHOICES = ["all of the above are true", "water", LONG_CHOICE]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("mmlu.jsonl", {"question": QUESTION, "subject": "sea_life", "choices": CHOICES, "answer": 1}),
        ("swag.parquet", {"ind": 4, "ctx": QUESTION, "endings": CHOICES}),
        ("arc.jsonl", {"question": {"stem": QUESTION, "choices": [{"text": each, "label": "A"} for each in CHOICES]}}),
        ("squad.parquet", {"text": "A passage.", "qas": [{"question": QUESTION, "answers": {"text": CHOICES}}]}),
    ],
)
def test_an_evaluation_set_works_as_it_is(name, row, tmp_path):
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist([row, row]), tmp_path / name)
    else:
        write_rows(tmp_path / name, [row, row])
    assert gone(tmp_path, [QUESTION, *CHOICES], exclude=tmp_path / name)[0] == [True, False, False, True]


def test_short_questions_are_counted_and_found_only_with_their_choices(tmp_path, capsys):
    rows = [{"question": each, "choices": ["wet sand", "dry sand", "a gull"]} for each in ("water", "key", QUESTION)]
    quotations = ["water", "key", "Key: (A) wet sand (B) dry sand (C) a gull", "water: wet sand, dry sand, a gull"]
    found, result = gone(tmp_path, quotations, exclude=write_rows(tmp_path / "set.jsonl", rows))
    assert found == [False, False, True, True]
    print_selection(result.summary)
    assert "2 of the 3 protected items were too short" in capsys.readouterr().out


def test_each_line_of_a_text_file_is_protected(tmp_path):
    lines = [" ".join(text.split()[:11]) for text in pages_about("sea", 3)]
    (tmp_path / "set.txt").write_text(f"{lines[0]}\r\n2. {lines[1]}\r\nwater\r\n{lines[2]}")
    assert gone(tmp_path, [*lines, "water"], exclude=tmp_path / "set.txt")[0] == [True, True, True, False]


def test_a_large_document_is_protected_across_its_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(target_module, "ITEM_BYTES", 301)
    monkeypatch.setattr(target_module, "OVERLAP_BYTES", 200)
    words = [f"\u00e9t\u00e9{number}" for number in range(400)]
    path = write_jsonl(tmp_path / "set.jsonl", numbered([" ".join(words)]))
    pieces = target_module.read_reference([str(path)], target_module.ReadOptions()).items.strings()
    runs = [" ".join(words[at : at + 13]) for at in range(len(words) - 12)]
    assert len(pieces) > 5 and (found_in(runs, pieces, tmp_path) >= 0).all()


def test_a_page_is_checked_as_it_was_read_without_filtering_again(tmp_path):
    poem = "\n".join(f"{' '.join(text.split()[:6])}{'.' * (n % 2)}" for n, text in enumerate(pages_about("sea", 8)))
    options = {"quotations": ["", f"\n{poem}\n"], "overrides": {"c4.enabled": True}}
    assert gone(tmp_path, **options)[0] == [False, False]
    stored = set(tmp_path.glob("run/work/filter/*/*.raw"))
    exclude = write_jsonl(tmp_path / "set.jsonl", numbered([poem, QUESTION]))
    result = run(tmp_path / "crawl.jsonl", tmp_path / "run", **PLAIN, overrides=options["overrides"], exclude=exclude)
    assert [row["step"] for row in rows_of(result)] == [None, "decontaminate", None]
    assert stored and stored == set(tmp_path.glob("run/work/filter/*/*.raw"))


def test_a_page_is_checked_as_it_was_before_a_corpus_step_cut_it(tmp_path):
    (code := tmp_path / "cut.py").write_text(
        "from cs336_data.steps.base.corpus import CorpusStep, Outcome, Texts\n"
        "def cut(shard): return Outcome(texts=Texts.of(' '.join(t.split()[::2]) for t in shard.texts().strings()))\n"
        "class Cut(CorpusStep):\n    def run(self, corpus): return corpus.apply(cut)"
    )
    exclude, overrides = write_rows(tmp_path / "set.jsonl", [{"text": QUESTION}]), {"custom.cut.step": f"{code}:Cut"}
    assert gone(tmp_path, [QUESTION], exclude=exclude, overrides=overrides)[0] == [True]


def test_plain_text_in_a_warc_is_protected_and_other_records_are_named(tmp_path):
    texts = pages_about("sea", 2)
    with (tmp_path / "set.warc.gz").open("wb") as file:
        write_record(file, "resource", "http://a.example/1", texts[0].encode(), {"Content-Type": "text/plain"})
        for kind, body in (("text/plain; charset=latin-1", f"1 <b {texts[1]}"), ("application/pdf", "%PDF-")):
            response = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n\r\n{body}"
            write_record(file, "response", "http://a.example/2", response.encode())
    found, result = gone(tmp_path, texts, exclude=tmp_path / "set.warc.gz")
    assert found == [True, True]
    assert any(warning.startswith("set.warc.gz: 1 of its records") for warning in result.summary["warnings"])


def test_the_leaderboard_keeps_paloma_out_under_another_target(tmp_path, monkeypatch):
    monkeypatch.setenv("CS336_DATA_HOME", str(tmp_path))
    paloma = pages_about("sea", 2)
    load_tokenizer().encode(Texts.of(paloma))[0].tofile(assets.VALIDATION.path)
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(paloma + pages_about("farm", 5)))
    mine = write_jsonl(tmp_path / "mine.jsonl", numbered(pages_about("farm", 9, seed=7)))
    plain = load_recipe(PLAIN["recipe"]).model_copy(update={"select": load_recipe("leaderboard").select})
    result = run(crawl, tmp_path / "run", **PLAIN | {"recipe": plain}, target=mine, overrides={"select.harm_weight": 1})
    assert [row["step"] == "decontaminate" for row in rows_of(result)][:3] == [True, True, False]


def test_planted_pages_leave_no_trace(tmp_path):
    long = [text.replace(" and ", " well-known and ") for text in pages_about("sea", 8, seed=1)]
    short, with_contact = "Purple walruses don't sing at dawn.", "Write to jo@harbour.org or call 415-555-0182 today."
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
        "PURPLE walruses\ndon\u2019t sing at dawn",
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


def test_a_short_question_is_found_without_its_label_or_the_rest_of_its_row(tmp_path):
    forms = ["Question 12: {}", "- **Q3.** {}", "(4) {}", "5\t{}\tVltava", "Question: {}\nAnswer: no", "Steps\n1. {}"]
    questions = [" ".join(text.split()[:8]) for text in pages_about("sea", len(forms))]
    rows = [{"text": form.format(question)} for form, question in zip(forms, questions, strict=True)]
    assert gone(tmp_path, questions, exclude=write_rows(tmp_path / "set.jsonl", rows))[0] == [True] * 5 + [False]


def test_a_run_made_by_removing_a_line_is_caught(tmp_path):
    words = pages_about("sea", 1)[0].split()[:13]
    page = "\n".join([pages_about("farm", 1)[0], " ".join(words[:6]), "Share this page", " ".join(words[6:])])
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered([page, "Share this page\nAnother page."]))
    target = write_jsonl(tmp_path / "target.jsonl", numbered([" ".join(words)]))
    overrides = {"line_dedup.enabled": True, "line_dedup.keep": "none", "line_dedup.lines": "all"}
    assert removed(run(crawl, tmp_path / "run", **PLAIN, exclude=target, overrides=overrides)) == {"decontaminate": 1}


def test_a_page_with_the_last_copy_of_a_line_stays_and_joins_no_run(tmp_path):
    words, (own, longer, shared) = pages_about("sea", 1)[0].split()[:13], pages_about("farm", 3)
    page = "\n".join([own, " ".join(words[:6]), "Share this page", " ".join(words[6:]), shared])
    pages = [page, f"Share this page\n{' '.join(longer.split() * 9)}", f"{shared}\nA digest."]
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(pages))
    target = write_jsonl(tmp_path / "target.jsonl", numbered([" ".join(words)]))
    overrides = {"line_dedup.enabled": True, "line_dedup.lines": "all"}
    result = run(crawl, tmp_path / "run", **PLAIN, exclude=target, overrides=overrides)
    assert decoded(result.train_bin) == [page, pages[1], "A digest."]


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


def test_a_recipe_that_asks_for_one_word_is_obeyed_with_a_warning(tmp_path):
    pages = [
        f"{text} {'Yes, indeed.' if number < 5 else 'Yesterday.'}" for number, text in enumerate(pages_about("farm", 9))
    ]
    crawl = write_jsonl(tmp_path / "crawl.jsonl", numbered(pages))
    target = write_jsonl(tmp_path / "target.jsonl", numbered(["Yes."]))
    (tmp_path / "recipe.toml").write_text(f"extends = '{PLAIN['recipe']}'\n[select]\nmin_quote_words = 1")
    result = run(crawl, tmp_path / "run", **PLAIN | {"recipe": tmp_path / "recipe.toml"}, exclude=target)
    assert removed(result) == {"decontaminate": 5}
    assert any("'Yes.'" in warning and "min_quote_words=2" in warning for warning in result.summary["warnings"])
    result = run(crawl, tmp_path / "run", **PLAIN, exclude=target)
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


def test_no_line_or_page_is_given_up_for_a_page_that_quotes_protected_text(tmp_path):
    question = "Which of the seven lighthouses on the northern coast was the first to be lit by electricity?"
    pages = numbered([article(0), f"{article(0)}\n{question}", f"{article(1)}\n{article(2)}\n{question}", article(1)])
    exclude = write_jsonl(tmp_path / "evals.jsonl", numbered([question]))
    for seed in range(3):
        result = run(
            write_jsonl(tmp_path / "a.jsonl", pages), tmp_path / "out", exclude=exclude, overrides={"seed": seed}
        )
        assert sorted(decoded(result.train_bin)) == sorted([article(0), article(1)])

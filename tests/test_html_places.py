"""The main text of a page that was read from HTML. All pages are synthetic."""

import random
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from cs336_data import Texts, main_texts, run
from cs336_data.classifier.training_set import TrainingSet
from cs336_data.core import html_places as place
from cs336_data.demo import article
from cs336_data.extract import page_text
from cs336_data.formats import ReadOptions
from cs336_data.report.audit import AuditRequest, open_audit
from cs336_data.selection.target import pin_texts, read_reference

STORY, OTHER = (article(number).split("\n") for number in (1, 2))
MENU = "<nav><ul>" + "".join(f"<li><a href=/{word}>{word}</a>" for word in ("Home", "News", "Shop")) + "</ul></nav>"
LONG = [line for line in OTHER if len(line) > 100]


def paragraphs(lines):
    return "".join(f"<p>{line}</p>" for line in lines)


BODY = paragraphs(STORY)
BESIDE = {
    "comments": f"<div id=comments><div class=reply><p>{LONG[0]}</div><div class=reply><p>{LONG[1]}</div></div>",
    "teaser": f"<div class=card><h3><a href=/next>The next story that you might like to read</a></h3>{LONG[0]}</div>",
    "related": f"<div class='box relatedStories'><p>{LONG[0]}</div>",
    "aside": f"<aside><p>{LONG[0]}</aside>",
    "footer": f"<div role=contentinfo><p>{LONG[0]}</div>",
}


def kept(*pages):
    found = [page_text(page.encode()) for page in pages]
    texts = main_texts(Texts.of(page.text for page in found), places=Texts.of(page.places for page in found))
    return [[line.strip() for line in text.split("\n") if line] for text in texts.strings()]


def place_of(html, line):
    page = page_text(html.encode())
    return page.places[[each.strip() for each in page.text.decode().split("\n")].index(line)]


@pytest.mark.parametrize("name", BESIDE)
def test_prose_beside_an_article_goes(name):
    html = f"{MENU}<div class=text>{BODY}</div>{BESIDE[name]}"
    assert kept(html) == [STORY]
    assert place_of(html, LONG[0]) in (place.REMARK, place.TEASER, place.BESIDE, place.IN_FRAME)


@pytest.mark.parametrize("names", ["sidebar-layout", "post tag-social has-comments", "comments-open", "ad-free"])
def test_a_misleading_class_around_the_article_is_not_believed(names):
    assert kept(f"{MENU}<div class='{names}'><div class=text>{BODY}</div></div><div>{LONG[0][:60]}</div>") == [STORY]


@pytest.mark.parametrize(
    ("around", "post"),
    [
        ("<div>", "<div class=post><h3><a href=#p1>Re: a topic</a></h3><div class=content>{}</div></div>"),
        ("<div>", "<table><tr><td><a href=/u>someone</a><td><div id=post_message_7>{}</div></table>"),
        ("<div>", "<article class=comment><div class=message>{}</div></article>"),
        ("<body class=forum>", "<div class=comment><a href=/u>someone</a><div>{}</div></div>"),
    ],
)
def test_every_post_of_a_thread_stays(around, post):
    posts = [" ".join(STORY), *LONG[:3]]
    assert set(posts) <= set(kept(around + MENU + "".join(map(post.format, posts)))[0])


def test_replies_in_a_forum_are_no_comments_on_an_article():
    page = f"<div class=text>{BODY}</div>{BESIDE['comments']}"
    assert place_of(page, LONG[0]) == place.REMARK
    assert place_of(f"<div itemtype=https://schema.org/DiscussionForumPosting>{page}", LONG[0]) == place.UNKNOWN


def test_a_manual_keeps_its_sections_code_and_notes_whatever_their_names():
    html = f"""{MENU}<section id=usage>{BODY}</section>
    <section id=cookies><h2 id=login><a href=#login>How to log in and keep the cookies</a></h2><p>{LONG[0]}</p>
    <div><span class=comment># a remark</span></div><aside class=footnote><p>{LONG[1]}</aside></section>"""
    lines = ["How to log in and keep the cookies", LONG[0], "# a remark", LONG[1]]
    assert {place_of(html, line) for line in lines} == {place.INSIDE}


def test_a_listing_with_an_introduction_keeps_its_items():
    items = [line for number in range(3, 9) for line in article(number).split("\n") if 100 < len(line) < 500]
    cards = "".join(
        f"<li><h3><a href=/{n}>The title of item number {n} of the list</a></h3>{item}" for n, item in enumerate(items)
    )
    lines = kept(f"{MENU}<div class=intro>{paragraphs(LONG[:2])}</div><ul>{cards.replace('<li>', '<li><div>')}</ul>")[0]
    assert set(items) <= set(lines)


def test_a_page_gets_the_same_text_in_any_batch_and_places_that_no_longer_fit_are_ignored():
    pages = [f"{MENU}<div class=text>{BODY}</div>{beside}" for beside in BESIDE.values()] + ["", MENU]
    assert kept(*pages) == [kept(page)[0] for page in pages]
    text, places = page_text(pages[0].encode())
    texts = Texts.of([text, text, b"A new line\n" + text])
    found = main_texts(texts, places=Texts.of([places, b"", places])).strings()
    assert found[1:] == main_texts(texts).strings()[1:]
    assert found[0] != found[1]


def test_any_markup_gives_valid_text_and_a_place_for_each_line():
    names = [
        "a",
        "b",
        "p",
        "li",
        "dd",
        "ul",
        "ol",
        "div",
        "h1",
        "pre",
        "table",
        "tr",
        "td",
        "select",
        "form",
        "svg",
        "title",
        "script",
        "br",
        "img",
        "sup",
        "sub",
        "main",
        "nav",
    ]
    attributes = ["", "", " hidden", " class=share", " href=/a/", ' alt="é &amp"', " a='", "/"]
    texts = ["é ", "\n", "&", "&#", "&#xD800;", "&nGt;", "<", "<!--", "-->", "…", "\r", "\0", "\1", LONG[0]]
    rng = random.Random(0)
    for _ in range(1000):
        few = rng.sample(names, 5)
        pieces = [*(f"<{name}{rng.choice(attributes)}>" for name in few * 2), *(f"</{name}>" for name in few), *texts]
        html = "".join(["<meta charset=utf-8>", *rng.choices(pieces, k=rng.randrange(40))]).encode()
        text, places = page_text(html[: rng.randrange(2 * len(html))])
        assert len(places) == text.decode().count("\n") + 1
        assert min(text.translate(None, b"\t\n"), default=32) >= 32


def test_a_page_cut_at_any_byte_gives_valid_text():
    html = "<meta charset=utf-8><p>é&eacute;<img alt='日本語'><area alt=日本><!--é--><pre>é\n</pre>".encode()
    assert len({page_text(html[:size]).text.decode() for size in range(len(html))}) > 5


def test_a_select_typed_for_its_end_tag_hides_nothing_after_it():
    assert page_text(b"<div><select><option>One<select></div><p>After").text == b"After"


def test_an_audit_a_classifier_and_a_target_cut_html_as_the_run_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.html").write_text(f"<html>{MENU}<div class=text>{BODY}</div>{BESIDE['comments']}")
    folder = run("a.html", "run", workers=1).folder
    (cut,) = pq.read_table(folder / "ledger")["main_text_cut_bytes"].to_pylist()
    assert cut > len(LONG[0])

    examples = TrainingSet()
    examples.read(["a.html"], label="good")
    assert LONG[1][:60] not in b"".join(*examples.by_label().values()).decode()

    monkeypatch.setattr("cs336_data.selection.target.PASSAGE_BYTES", 1000)
    target = read_reference(pin_texts(["a.html"]), ReadOptions())
    passages, _ = target.passages()
    assert len(passages) > 1 and b"".join(target.places_of(passages)) == page_text(Path("a.html").read_bytes()).places

    for source in ("a.html", "run"):
        with open_audit(AuditRequest(source, step="main_text")) as audit:
            assert audit.data["pages"][0]["measurements"]["main_text_cut_bytes"] == cut
        Path("a.html").unlink(missing_ok=True)  # The run's sample is enough.


@pytest.mark.parametrize("recipe", ["default", "tokenize-only"])
def test_a_run_cuts_by_the_markup_only_in_the_main_text_step(tmp_path, recipe):
    (path := tmp_path / "a.html").write_text(f"<html>{MENU}<div class=text>{BODY}</div>{BESIDE['comments']}")
    folder = run(path, tmp_path / "run", recipe=recipe, workers=1).folder
    text, whole = pq.read_table(folder / "documents")["text"][0].as_py(), page_text(path.read_bytes()).text
    (row,) = pq.read_table(folder / "ledger").to_pylist()
    assert text == ("\n\n".join(STORY) if recipe == "default" else whole.decode())
    assert row["bytes"] == len(whole) == len(text.encode()) + row.get("main_text_cut_bytes", 0)

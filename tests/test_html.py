import random
from html.parser import HTMLParser

import numpy as np
import pytest
from resiliparse.extract.html2text import extract_plain_text

from cs336_data.core import html_tags
from cs336_data.core.html_cost import share_of_limits
from cs336_data.extract import HARMLESS_BYTES, extract_text

FRENCH = "Le garçon a déjà mangé à côté de la fenêtre, où l'été s'achève près de la forêt."
RUSSIAN = "Вчера вечером мы долго гуляли по старому городу и говорили о книгах, которые прочитали летом."
JAPANESE = "昨日の夜、私たちは古い町を長い間歩きながら、夏に読んだ本について話しました。"
ARTICLE = f"""<html><head><title>T</title><style>p {{ color: red }}</style><script>let a = "<p>no</p>"</script></head>
<body><nav><ul><li><a href="/">Home</a><li><a href="/shop">Shop</a></ul></nav>
<main><h1>Fish &amp; chips</h1><p>{FRENCH}</p></main><footer>Imprint</footer></body></html>"""


def repeat(pattern, times):
    return "".join(pattern.format(i=i) for i in range(times))


def test_extract_text_from_html_bytes():
    assert extract_text(ARTICLE.encode()) == f"  • Home\n  • Shop\n\nFish & chips\n\n{FRENCH}\n\nImprint"
    assert extract_text(ARTICLE.encode(), main_content=True) == f"Fish & chips\n\n{FRENCH}"
    assert extract_text(b"") == ""


@pytest.mark.parametrize(
    ("text", "encoding", "meta"),
    [
        (FRENCH, "utf-8-sig", ""),
        (FRENCH, "utf-16", "utf-8"),
        (FRENCH, "cp1252", ""),
        ("It’s", "cp1252", ""),
        ("It’s “5 €”", "cp1252", "us-ascii"),
        ("It’s", "cp1252", "iso-8859-1"),
        ("It’s", "cp1252", "utf-8"),
        (FRENCH, "cp1252", "utf-8"),
        (RUSSIAN, "cp1251", "utf-8"),
        ("①と②", "cp932", "Shift_JIS"),
        ("镕", "gbk", "gb2312"),
        (FRENCH, "cp1252", "nonsense"),
        (RUSSIAN, "cp1251", ""),
        ("Да", "koi8-r", "KOI8-R"),
        (JAPANESE, "shift_jis", ""),
        (JAPANESE, "euc-jp", ""),
        (JAPANESE, "iso-2022-jp", "iso-2022-jp"),
    ],
    ids=lambda value: value[:12],
)
def test_extract_text_from_html_bytes_in_any_encoding(text, encoding, meta):
    head = f'<meta charset="{meta}">' if meta else ""
    assert extract_text(f"<html><head>{head}</head><p>{text}</p>".encode(encoding)) == text


def test_one_bad_byte_or_a_cut_character_costs_one_character():
    page = f"<meta charset=utf-8><p>{FRENCH}".encode()
    assert extract_text(page.replace(b"mang", b"\xffang")) == FRENCH.replace("mang", "\ufffdang")
    assert extract_text(f"<p>{FRENCH}".encode()[:-3]) == FRENCH[:-3] + "\ufffd"


# What comes first, what is then repeated, and how often.
BOMBS = {
    "nested lists": ("", "<ul><li>x", 10_000),
    "empty lists": ("", "<OL></OL><p>x", 10_000),
    "unclosed fonts": ("", "<font size={i}>x", 5000),
    "fonts in paragraphs": ("", "<p><font size={i}>x", 5000),
    "fonts, then paragraphs": ("<p>" + repeat("<font size={i}>", 500), "<p>x", 20_000),
    "end tags in comments": ("", "<p><b id={i}>x<!-- > </b> -->", 5000),
    "end tags in attributes": ("", "<p><b id={i} title='></b>'>x", 5000),
    "end tags in scripts": ("", "<p><b id={i}>x<script></b></script>", 5000),
    "a long attribute that is copied": (f"<p><b title={'x' * 100_000}>", "<p>x", 20_000),
    "deep nesting": ("", "<div>x", 50_000),
    "self-closing is ignored": ("", "<div/>x", 50_000),
    "end tags that do not apply": ("", "<span><div></span>", 50_000),
    "SVG end tags that do not apply": ("", "<desc><h2></desc>", 50_000),
    "HTML that ends an SVG": ("", "<svg><span></svg>", 50_000),
    "forms leave their content open": ("", "<form><span></form>", 50_000),
    "cells outside a table": ("", "<td><div></td>", 50_000),
    "inside an SVG title": ("<svg><title>", "<div>", 50_000),
    "links in SVG": ("", "<a><svg>", 50_000),
    "attributes": ("<p", " a{i}", 50_000),
    "attributes of the body": ("", "<body a{i}>", 50_000),
    "names": ("", "<x{i}></x{i}>", 150_000),
    "options": ("<select>", "<option selected>x", 20_000),
    "text across ignored tags": ("", "<td id={i}>xx", 50_000),
    "text moved out of a table": ("<table>", "<tr id={i}>xx", 50_000),
    "sheer size": ("", "<br>", 1_000_001),
}


@pytest.mark.parametrize("name", BOMBS)
def test_costly_markup_is_refused(name):
    head, body, times = BOMBS[name]
    assert share_of_limits((head + repeat(body, times) + ">").encode()) > 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_no_encoding_hides_costly_markup(encoding):
    assert extract_text(("<ul><li>é" * 5000).encode(encoding)) is None


SLOPPY = {
    "a long table without end tags": ("<table>", "<tr>\n<td><font size={i}><b>a<td><p><a href={i}>b\n", 10_000),
    "a long list without end tags": ("<ul>", "<li><a href=/{i}>link", 10_000),
    "a book with a font in each paragraph": ("", "<p><font face=Arial>Some words.", 10_000),
    "misnested formatting": ("", "<p><b><i>words</b></i></p>", 1000),
    "a div left open in each post": ("", "<div><div><p>words</p></div>", 1000),
    "empty submenus": ("", "<li><a href=/{i}>a</a><ul></ul></li>", 500),
    "a menu of every town": ("<select>", "<option value={i}>town", 5000),
    "a map": ("<svg><title>map</title>", '<path d="M{i} 0"/>', 50_000),
    "markup in a script": ("<script>", "'<ul><li><font size={i}>' + ", 20_000),
}


@pytest.mark.parametrize("name", SLOPPY)
def test_large_and_sloppy_pages_are_extracted(name):
    head, body, times = SLOPPY[name]
    html = head + repeat(body, times)
    assert extract_text(html.encode()) == extract_plain_text(html)
    assert share_of_limits(html.encode(), main_content=True) <= 1


def test_what_the_parser_is_spared_changes_no_text():
    names = [
        "a",
        "b",
        "p",
        "li",
        "ul",
        "div",
        "table",
        "td",
        "select",
        "svg",
        "math",
        "title",
        "style",
        "script",
        "img",
        "xmp",
        "plaintext",
    ]
    attributes = ["", " id=a", ' alt="b"', " href=/c/", " d='<'", ' e=">"/', " f='"]
    rng = random.Random(0)
    for _ in range(2000):
        few = rng.sample(names, 4)
        pieces = [*(f"<{name}{rng.choice(attributes)}>" for name in few * 2), *(f"</{name}>" for name in few)]
        html = " " * HARMLESS_BYTES + "".join(rng.choices([*pieces, "é", "x ", "<", "<!--", "-->", "<![CDATA["], k=20))
        assert extract_text(html.encode()) == extract_plain_text(html), html.strip()


class TagOracle(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.tags.append([html_tags.name_of(name), html_tags.OPENING, len(attributes)])

    def handle_startendtag(self, name, attributes):
        self.tags.append([html_tags.name_of(name), html_tags.SELF_CLOSING, len(attributes)])

    def handle_endtag(self, name):
        self.tags.append([html_tags.name_of(name), html_tags.CLOSING, 0])

    def handle_comment(self, text):
        self.tags.append([0, html_tags.OPENING, 0])


def test_the_tag_scanner_agrees_with_the_standard_library():
    pieces = ["<p>", "</P>", "<br/>", "<A href='>' b = \"<i>\" c=d/e f>", "<my-tag\na\tb />", "<!-- > <b> -->", "é"]
    pieces += ["<script>a<b; '</p>'</SCRIPT>", "<style a=1><!x></style>", " 1 < 2 > 0 ", "<h1 a='\"'>"]
    rng = random.Random(0)
    for _ in range(300):
        html = "".join(rng.choices(pieces, k=rng.randrange(12)))
        tags = html_tags.tags_of(np.frombuffer(html.encode(), np.uint8), 100)
        assert tags[:, [html_tags.NAME, html_tags.FORM, html_tags.ATTRIBUTES]].tolist() == TagOracle(html).tags

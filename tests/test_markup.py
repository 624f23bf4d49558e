"""The text that a run reads from HTML, and the repair of garbled text."""

import json
import random
from html.entities import html5

import pytest
from resiliparse.extract.html2text import extract_plain_text

from cs336_data import run
from cs336_data.demo import article
from cs336_data.extract import extract_text, page_text
from cs336_data.formats import read_pages
from cs336_data.repair import repaired
from cs336_data.text import Texts

MATHML = "<msup><mi>x</mi><mn>2</mn></msup>"
ANNOTATED = f'<math><semantics>{MATHML}<annotation encoding="application/x-tex">x^2</annotation></semantics></math>'
FORMULAS = [
    '<script type="math/tex">x^2</script>',
    f"<math>{MATHML}</math>",
    ANNOTATED,
    '<span class="MathJax_Preview">x2</span><span class="MathJax"><nobr aria-hidden="true">x2</nobr>'
    f'<span class="MJX_Assistive_MathML"><math>{MATHML}</math></span></span><script type="math/tex">x^2</script>',
    f'<span class="katex"><span class="katex-mathml">{ANNOTATED}</span><span class="katex-html">x2</span></span>',
    f"<mjx-container><mjx-math>x2</mjx-math><mjx-assistive-mml><math>{MATHML}</math></mjx-assistive-mml></mjx-container>",
    r'<span class="mwe-math-element"><span style="display: none;"><math alttext="{\displaystyle x^2}">'
    rf'{MATHML}</math></span><img alt="{{\displaystyle x^2}}"></span>',
]
SHOWN = [
    ("10<sup>6</sup> m<sup>&minus;2</sup>, H<sub>2</sub>O, x<sup>n+1</sup>", "10^6 m^−2, H_2O, x^(n+1)"),
    ("the 1<sup>st</sup> Acme<sup>®</sup>", "the 1st Acme®"),
    ('in 1990<sup><a href="#n">3</a></sup> or 1991<sup>[4]</sup>', "in 1990[3] or 1991[4]"),
    ("Sold <sub>while our stocks last</sub>", "Sold while our stocks last"),
    ('a <b style="color:red; DISPLAY : none">b</b><i hidden>c<u hidden>d</u></i>e', "a e"),
    ('a <b style="text-decoration:none;overflow:hidden">b</b> c', "a b c"),
    ("re&shy;gion isnâ€™t", "region isn’t"),
    ("<span>€</span>5, <b>&euro;</b>6 <i>中</i>", "€5, €6 中"),
    ("<math><mfrac><mi>a</mi><msqrt><mi>b</mi></msqrt></mfrac></math>", r"$\frac{a}{\sqrt{b}}$"),
    *((f"So {formula} grows.", "So $x^2$ grows.") for formula in FORMULAS),
]


def shown(html, **options):
    return page_text(html.encode(), **options).text.decode()


@pytest.mark.parametrize(("markup", "text"), SHOWN)
def test_a_run_reads_a_page_as_it_is_shown_and_the_adapter_as_resiliparse_does(markup, text):
    html = f"<html><body><main><p>{markup}</p></main>"
    assert shown(html) == shown(html, main_content=True) == text
    assert extract_text(html.encode()) == extract_plain_text(html)


@pytest.mark.parametrize(
    "html",
    [
        "<h1>a</h1>b<div>c<br><br>d <i> e</i>f</div><p>g<hr>h</p>i",
        "<ol><li>a<br>b<ul><li>c<li>d</ul>e" + "<li>f" * 11 + "</ol>g",
        "<table><tr><td>a<td>b<th>c<tr><td>d</table>e",
        "a<pre>\n b\r\n\n\t<b>c</b></pre>d",
        "a <img src=x alt='b &amp; c'> <button>d</button><select><option>e<input>f<textarea><p></textarea>",
        "<script><!-- write('<script></script>'); --></script>a<script><!--</script>b<!-- <p>c -->",
    ],
)
def test_a_run_lays_text_out_as_resiliparse_does(html):
    assert shown(html) == extract_plain_text(html)


def test_entities_are_read_as_a_parser_reads_them():
    odd = [
        "#65",
        "#x1F600;",
        "#X41;",
        "#146;",
        "#0;",
        "#xD800;",
        "#99999999999999999999;",
        "#;",
        "#x",
        "notit;",
        "b",
        "",
    ]
    html = "|".join(f"&{name}" for name in [*html5, *odd] if name not in ("Tab;", "NewLine;", "shy", "shy;"))
    assert shown(html) == extract_plain_text(html)


@pytest.mark.parametrize(
    "hidden",
    [
        "<p hidden>No<div>Text</div>",
        "<ul><li hidden>No<ul><li>No</ul><li>Text</ul>",
        "<dl><dt hidden>No<dd>Text</dl>",
        "<table><tr hidden><td>No<tr><td hidden><div>No<td>Text</table>",
        "<table><col hidden><tr><td>Text</table>",
        "<table hidden><tr><td>No</td></tr><table></table>Text",
        "<div><span hidden>No</div>Text",
        "<div hidden><table><tr><td></div>No</table></div>Text",
        "<h2 hidden>No</h3>Text",
        "<a hidden><div>No</a></div>Text",
        "<a hidden>No<a>Text",
        "<form hidden><div>No</form></div>Text",
        "<td hidden>Text",
    ],
)
def test_what_is_hidden_ends_where_a_browser_ends_it(hidden):
    assert shown(hidden).strip(" •") == "Text"


def test_a_page_that_is_hidden_until_it_has_loaded_stays():
    html = '<div style="display:none"><h1>Title</h1><p>Text</p><p hidden>No</p></div>'
    assert shown(html) == "Title\n\nText"


@pytest.mark.parametrize("tag", ['<script src="a.js"/>', "<title/>", '<iframe src="/a" />', "<textarea/>"])
def test_self_closed_tags_do_not_swallow_the_page(tag):
    script = """<script>write('<script src="b.js"/>'); more()</script>"""
    assert shown(f"<html><head>{tag}{script}</head><body><p>Text</p></body></html>") == "Text"


@pytest.mark.parametrize("unit", ["<sup>a", "<math><mrow>", "<i hidden>a", "<script <div "])
def test_deep_markup_finishes(unit):
    assert "Text" in shown(f"<p>Text</p>{unit * 2000}")


@pytest.mark.parametrize("main_content", [False, True])
def test_thousands_of_formulas_and_indices_finish(main_content):
    text = shown("<p>So <math><mi>x</mi></math> is 10<sup>2</sup>.</p>" * 5000, main_content=main_content)
    assert text.count("So $x$ is 10^2.") == 5000


@pytest.mark.parametrize(
    ("text", "encoding", "label"),
    [
        ("It’s here, isn’t it?", "cp1252", "utf-8"),
        ("Déjà vu, “été”", "utf-8", "iso-8859-1"),
        ("昨日の夜", "utf-8-sig", "shift_jis"),
        ("昨日の夜", "utf-16", "shift_jis"),
    ],
)
def test_a_file_with_a_false_charset(tmp_path, text, encoding, label):
    (tmp_path / "a.html").write_bytes(f'<html><meta charset="{label}"><p>{text}'.encode(encoding))
    assert [page.text.decode() for page in read_pages(str(tmp_path / "a.html"))] == [text]


def test_garbled_lines_are_repaired_and_all_others_stay():
    sound = ["NÃO, « café » à côté", "Größe: 5 €", "Привет, мир", "昨日 😀", "", "tr\ufffds bien", "√2 \t", "a\r"]
    pairs = [(line, line) for line in sound] + [("re\xadgion", "region"), ("It\x92s", "It’s")]
    for line in ("It isn’t here", "Él está aquí hoy", "a café 😀"):
        pairs += [(line.encode().decode(wrong), line) for wrong in ("latin-1", "cp1252")]
    pairs += [("It isn’t here".encode().decode(wrong), "It isn’t here") for wrong in ("cp1251", "mac-roman")]
    draw = random.Random(0)
    pages = [draw.choices(pairs, k=draw.randrange(4)) for _ in range(300)]
    before, after = (["\n".join(pair[side] for pair in page) for page in pages] for side in (0, 1))
    assert repaired(Texts.of(before)).strings() == after
    batch = Texts.of(sound)
    assert repaired(batch) is batch


@pytest.mark.parametrize(("recipe", "words"), [("default", "region isn’t"), ("tokenize-only", "re\xadgion isnâ€™t")])
def test_a_run_repairs_text_inputs_unless_it_only_tokenizes(tmp_path, recipe, words):
    import pyarrow.parquet as pq

    text = article(1).replace(". ", ". This re\xadgion isnâ€™t far from the sea. ", 1)
    (tmp_path / "in.jsonl").write_text(json.dumps({"text": text}))
    folder = run(tmp_path / "in.jsonl", tmp_path / "run", recipe=recipe, workers=1).folder
    assert words in pq.read_table(folder / "documents")["text"][0].as_py()

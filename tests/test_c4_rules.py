import re

import pytest

from cs336_data import c4
from cs336_data.sentences import count_sentences
from cs336_data.text import Texts
from tests.random_text import PIECES, random_texts

POLICY = ["terms of use", "privacy policy", "cookie policy", "uses cookies", "use of cookies", "use cookies"]
MARKS = ["[12]", "[]", "[edit]", "[citation needed]", "[1", "[Edit]", "é" * 501, "x" * 500]
PHRASES = ["Lorem Ipsum", "JavaScript", "javascrip", *POLICY, "USE COOKIES", "use cookie"]


def plain_clean(text, endings):
    kept, lorem_ipsum, curly_bracket = [], False, False
    for line in map(str.strip, text.split("\n")):
        if any(len(word) > 1000 for word in line.split()):
            continue
        line = re.sub(r"\[\d*\]|\[edit\]|\[citation needed\]", "", line)
        if (endings and (not line.endswith(tuple(endings)) or line.endswith("..."))) or len(line.split()) < 5:
            continue
        lorem_ipsum |= "lorem ipsum" in line.lower()
        if "javascript" in line.lower():
            continue
        curly_bracket |= "{" in line
        if not any(phrase in line.lower() for phrase in POLICY):
            kept.append(line)
    return "\n".join(kept), lorem_ipsum, curly_bracket


@pytest.mark.parametrize("endings", [c4.LINE_ENDINGS, "…中", ""])
def test_cleaning_matches_the_plain_rules(endings):
    texts = random_texts(4000, pieces=[*PIECES, *MARKS, *PHRASES, *[" one two three four five", ".\n"] * 6])
    cleaned = c4.clean(Texts.of(texts), line_endings=endings)
    found = list(zip(cleaned.texts.strings(), cleaned.lorem_ipsum, cleaned.curly_bracket, strict=True))
    assert found == [plain_clean(text, endings) for text in texts]
    assert all(any(column) for column in zip(*found, strict=True))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("", 0),
        ("One thing happened. Then another! Was that all?", 3),
        ('She said "Stop." He did.\n\nThe end.\n', 3),
        ("We met Mr. Hale and J. K. Ward of the U.S. Navy at 3.30 p.m. on the pier.", 1),
        ("It rained\u2028and it\x0csnowed\u0085too.", 1),
    ],
)
def test_sentences(text, count):
    assert count_sentences(Texts.of([text])).tolist() == [count]


def test_a_long_line_may_end_in_anything():
    long = "She said that “the ferry leaves the northern pier at noon, and takes about an hour in calm weather.”"
    text = "\n".join(["A heading of just six words", long, f"{long}...", "A short line that ends well."])
    assert c4.clean(Texts.of([text])).texts.strings() == ["A short line that ends well."]
    assert c4.clean(Texts.of([text]), long_line=80).texts.strings() == [f"{long}\nA short line that ends well."]

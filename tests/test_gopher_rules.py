import re
from collections import Counter

import pytest

from cs336_data import gopher, repetition
from cs336_data.demo import article
from cs336_data.punctuation import with_punctuation_apart
from cs336_data.steps.base.page import Pages
from cs336_data.steps.line_shape import LineShape
from cs336_data.text import Texts
from tests.adapters import run_gopher_quality_filter
from tests.random_text import grams_of, pieces_of, random_texts


def ratio(part, whole):
    return part / max(whole, 1)


def plain_quality(text):
    words, lines = text.split(), [line.strip() for line in text.split("\n") if line.strip()]
    return {
        "words": len(words),
        "word_length": ratio(sum(map(len, words)), len(words)),
        "letter_words": ratio(sum(any(map(str.isalpha, word)) for word in words), len(words)),
        "stop_words": sum(bool({stop, stop.title(), stop.upper()} & set(words)) for stop in gopher.STOP_WORDS),
        "ellipsis_lines": ratio(sum(line.endswith(("...", "…")) for line in lines), len(lines)),
        "bullet_lines": ratio(sum(line[0] in gopher.BULLETS for line in lines), len(lines)),
        "hash_signs": ratio(text.count("#"), len(words)),
        "ellipses": ratio(len(re.findall(r"\.{3,}|…", text)), len(words)),
    }


def plain_repetition(text):
    pieces = pieces_of(text)
    words = [piece for piece, _ in pieces]
    total, shares = len(text) + sum(len(piece) for piece, weight in pieces if weight < 6) // 5, []
    lines = [" ".join(line.split()) for line in text.split("\n")]
    for blocks in (lines, re.split("\n\n+", "\n".join(lines).strip())):
        blocks = [block for block in blocks if block]
        later = [block for at, block in enumerate(blocks) if block in blocks[:at]]
        shares += [ratio(len(later), len(blocks)), ratio(sum(len("".join(block.split())) for block in later), total)]
    for n in range(2, 11):
        grams = [tuple(words[start:end]) for start, end in grams_of(pieces, n)]
        if n <= 4:
            tops = [(count, count * len("".join(gram))) for gram, count in Counter(grams).items() if count > 1]
            shares.append(min(ratio(max(tops, default=(0, 0))[1], total), 1))
        else:
            covered = set()
            for at, gram in enumerate(grams):
                if gram in grams[:at] and at not in covered:
                    covered.update(range(at, at + len(gram)))
            shares.append(ratio(sum(len(words[at]) for at in covered), total))
    return dict(zip(repetition.NAMES, shares, strict=True))


def rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def test_gopher_measurements_match_the_plain_rules():
    texts = random_texts(1500)
    assert rows(gopher.measure(Texts.of(texts), words="whitespace")) == [plain_quality(text) for text in texts]


def test_gopher_repetition_matches_the_plain_rules():
    texts = random_texts(700, pieces=["a ", "bé ", "ccc ", "a bé ccc a ", "\n", "\n\n", " \n", "\u2028"], longest=40)
    texts += random_texts(300, pieces=["中文の", "中文のกก中中文", "ก", "中。", "\n", "a"], longest=20)
    found = repetition.measure(Texts.of(texts))
    assert rows(found) == [plain_repetition(text) for text in texts]
    assert all(column.any() for column in found.values())


def test_gopher_blank_lines_are_not_duplicates():
    found = repetition.measure(Texts.of([article(1).replace("\n", "\n\n\n")]))
    assert found["duplicate_lines"] == found["duplicate_paragraphs"] == 0


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        *[(empty, False) for empty in ("", "\n", "   ")],
        ("word " * 49, False),
        ("word " * 50, True),
        ("word " * 100_000, True),
        ("word " * 100_001, False),
        ("cat " * 60, True),
        ("cat " * 60 + "at", False),
        ("strawberry " * 60, True),
        ("strawberry " * 60 + "blackberries", False),
        ("and then it...\n" * 30 + "and then done\n" * 70, True),
        ("and then it...\n" * 31 + "and then done\n" * 69, False),
        ("word " * 80 + "1234 " * 20, True),
        ("word " * 79 + "1234 " * 21, False),
        ("a" * 1_000_000, False),
    ],
    ids=lambda value: str(len(value)) if isinstance(value, str) else str(value),
)
def test_gopher_adapter_applies_four_rules_with_their_bounds(text, passes):
    assert run_gopher_quality_filter(text) is passes


def test_gopher_can_count_nltks_words():
    text = "Wait, (really)? " * 30
    assert gopher.passes_gopher(text)
    assert not gopher.passes_gopher(text, words="nltk")


def test_punctuation_counts_only_against_words_with_a_letter():
    texts = Texts.of(["Dr. Lee didn't (yet) see www.a.example/x-y, a well-known site: 3.5%...\nIt's 7", ""])
    assert with_punctuation_apart(texts).strings() == [
        "Dr. Lee did n't ( yet ) see www.a.example/x-y , a well - known site : 3.5 % ... \n It 's 7",
        "",
    ]
    found = rows(gopher.measure(Texts.of(["Yes, it is 4."]), words="punctuation"))[0]
    assert (found["words"], found["word_length"], found["letter_words"]) == (4, 2, 0.5)


def test_line_shape_counts_the_characters_of_later_copies_within_a_page():
    pages = Pages.of(Texts.of(["abc\n\nabc\nabcd\n\nabc\n1234567", "abc", ""]))
    assert LineShape().measure(pages).values["duplicate_characters"].tolist() == [0.3, 0, 0]

import math
import random
import string
import unicodedata

import numpy as np

from cs336_data.core.groups import repeated
from cs336_data.core.utf8 import is_utf8
from cs336_data.line_dedup import hash_lines
from cs336_data.normalise import ngrams, normalised_words
from cs336_data.text import Texts, slices_of
from tests.random_text import UNSPACED, grams_of, pieces_of, random_texts, same_classes, split

TEXTS = random_texts(1500)


def test_the_assignments_words_are_what_str_split_gives():
    texts = Texts.of(TEXTS)
    words, expected = texts.split(spaces_only=True), [word for text in TEXTS for word in text.split()]
    assert (words.last - words.first).tolist() == [len(text.split()) for text in TEXTS]
    assert Texts(texts.data, words.starts, words.ends).strings() == expected
    assert words.characters.tolist() == [len(word) for word in expected]
    assert words.has_letter.tolist() == [any(map(str.isalpha, word)) for word in expected]
    assert same_classes(expected, words.hashes)


def test_a_character_of_a_script_without_spaces_is_part_of_a_word():
    texts = Texts.of([*TEXTS, *random_texts(300, pieces=UNSPACED)])
    words, expected = texts.words, [pieces_of(text) for text in texts.strings()]
    pieces, weights = zip(*(each for own in expected for each in own), strict=True)
    assert Texts(texts.data, words.starts, words.ends).strings() == list(pieces)
    assert words.weights.tolist() == list(weights)
    assert words.counts.tolist() == [math.ceil(sum(weight for _, weight in own) / 6) for own in expected]
    assert Texts.of(["น้ำดี", "「你好」，world"]).words.has_letter.all()


def test_a_line_ends_only_at_a_line_feed():
    order = np.random.default_rng(0).permutation(len(TEXTS))[:700]
    lines, offsets = Texts.of(TEXTS).take(order).lines()
    assert split(lines.strings(), offsets) == [TEXTS[at].split("\n") for at in order]
    keep = np.arange(len(lines)) % 3 > 0
    kept = split([line if wanted else None for line, wanted in zip(lines.strings(), keep, strict=True)], offsets)
    assert lines.join_lines(offsets, keep).strings() == ["\n".join(x for x in own if x is not None) for own in kept]


def test_string_operations_match_pythons():
    texts, marks = Texts.of(TEXTS), ("...", "…", "a", "中")
    assert texts.strip().strings() == [text.strip() for text in TEXTS]
    assert texts.characters().tolist() == [len(text) for text in TEXTS]
    assert texts.ends_with(marks).tolist() == [text.endswith(marks) for text in TEXTS]
    assert texts.starts_with(marks).tolist() == [text.startswith(marks) for text in TEXTS]


def test_taking_texts_keeps_their_words():
    texts = Texts.of(["a b", "c", "d e f"])
    assert len(texts.words.hashes) == 6
    taken = texts.take(np.array([True, False, True])).words
    assert (taken.first.tolist(), taken.last.tolist()) == ([0, 3], [2, 6])


def test_slices_respect_the_limit_and_cover_everything():
    assert [(s.start, s.stop) for s in slices_of(np.array([3, 3, 20, 0, 5, 2]), 6)] == [(0, 2), (2, 3), (3, 5), (5, 6)]


def plain_normalise(text):
    folded = unicodedata.normalize("NFD", text.upper().casefold())
    marks = {mark for mark in folded if unicodedata.category(mark)[0] == "P" or mark in string.punctuation}
    return "".join(mark for mark in folded if mark not in marks and not unicodedata.combining(mark)).split()


def test_normalised_words_and_their_ngrams():
    texts = [*TEXTS, "한국", unicodedata.normalize("NFD", "한국"), "STRASSE straße"]
    expected = [plain_normalise(text) for text in texts]
    words, offsets, weights = normalised_words(Texts.of(texts), spaces_only=True)
    assert np.diff(offsets).tolist() == [len(own) for own in expected]
    assert same_classes([word for own in expected for word in own], words)

    grams = [[tuple(own[at : at + 3]) for at in range(max(len(own) - 2, bool(own)))] for own in expected]
    hashes, offsets = ngrams(words, offsets, weights, 3)
    assert np.diff(offsets).tolist() == [len(own) for own in grams]
    assert same_classes([gram for own in grams for gram in own], hashes)


def test_an_ngram_is_as_many_pieces_as_weigh_n_words():
    texts = random_texts(600, pieces=UNSPACED, longest=20)
    pieces = [pieces_of(" ".join(plain_normalise(text))) for text in texts]
    grams = [[tuple(own[start:end]) for start, end in grams_of(own, 3) or [(0, None)] * bool(own)] for own in pieces]
    hashes, offsets = ngrams(*normalised_words(Texts.of(texts)), 3)
    assert np.diff(offsets).tolist() == [len(own) for own in grams]
    assert same_classes([gram for own in grams for gram in own], hashes)


def test_line_hashes_tell_lines_apart():
    lines = random_texts(
        6000, pieces=["a", "A", "@", "`", "[", "z", "Z", "é", "É", "\x80", "\0", "K", "k", "Longer words "], longest=7
    )
    assert same_classes(lines, hash_lines(Texts.of(lines)))
    assert same_classes([line.lower() for line in lines], hash_lines(Texts.of(lines), ignore_case=True))
    raw = [first + b"a" * size + b"\x80" * tail for first in (b"a", b"n") for size in range(17) for tail in range(9)]
    assert same_classes(raw, hash_lines(Texts.of(raw)))


def test_repeated_keys_come_in_order_of_rank():
    rows, places = repeated(np.array([7, 3, 7, 5, 3, 7], np.uint64), np.array([2, 9, 0, 1, 4, 1], np.uint64))
    assert (rows.tolist(), places.tolist()) == ([4, 1, 2, 5, 0], [0, 1, 0, 1, 2])


def test_the_check_of_utf8_agrees_with_python():
    rng = random.Random(0)
    edges = [0, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC1, 0xC2, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5, 0xFF]
    sound, verdicts = "aé€😀\ud7ff\U0010ffff", []
    for _ in range(20_000):
        before, after = ("".join(rng.choices(sound, k=rng.choice([0, 1, 40]))).encode() for _ in range(2))
        data = before + bytes(rng.choices(edges, k=rng.randint(1, 4))) + after
        if len(data) >= 3:
            verdicts.append(is_utf8(np.frombuffer(data, np.uint8)))
            assert verdicts[-1] == (data.decode(errors="replace").encode() == data), data
    assert 300 < sum(verdicts) < len(verdicts) / 2

"""Seeded awkward text for property tests."""

import bisect
import itertools
import random
import re

PIECES = [
    *"aA bB 1.?!\"#{[]-'é\u0301ÉßΣς中😀𠀀…•\t\r\x0c\u00a0\u2028\u0085",
    *["\n", "\n", "\n\n", " ", " ", " the ", " With ", "...", "....", "word", " some more words here", ".\n"],
]


WEIGHTS = {"中": 4, "文": 4, "𠀀": 4, "の": 3, "ก": 2, "ี": 2}
UNSPACED = [*WEIGHTS, "ก้", "，", "。", " ", "\n", "a", "B1", " word "]


def pieces_of(text):
    """Each piece of each word, with its weight."""
    unspaced = "".join(WEIGHTS)
    others = rf"(?:(?![{unspaced}])[\W_](?<!\s))*"
    pieces = re.findall(rf"{others}[{unspaced}]{others}|[^\s{unspaced}]+", text)
    return [(piece, min(WEIGHTS.get(character, 6) for character in piece)) for piece in pieces]


def grams_of(pieces, n):
    """Where each n-gram of some weighted pieces starts and ends."""
    before = [0, *itertools.accumulate(weight for _, weight in pieces)]
    ends = (bisect.bisect_left(before, weight + 6 * n) for weight in before)
    return [(start, end) for start, end in enumerate(ends) if end <= len(pieces)]


def random_texts(count, *, pieces=PIECES, longest=60, seed=0):
    draw = random.Random(seed)
    return ["", "\n", " ", *("".join(draw.choices(pieces, k=draw.randrange(longest))) for _ in range(count))]


def split(values, offsets):
    return [list(values[start:end]) for start, end in zip(offsets[:-1], offsets[1:], strict=True)]


def same_classes(items, hashes):
    """Whether equal items, and only those, have equal hashes."""
    return len(set(items)) == len(set(hashes)) == len(set(zip(items, hashes, strict=True)))

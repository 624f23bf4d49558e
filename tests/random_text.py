"""Seeded awkward text for property tests."""

import random

PIECES = [
    *"aA bB 1.?!\"#{[]-'é\u0301ÉßΣς中😀𠀀…•\t\r\x0c\u00a0\u2028\u0085",
    *["\n", "\n", "\n\n", " ", " ", " the ", " With ", "...", "....", "word", " some more words here", ".\n"],
]


def random_texts(count, *, pieces=PIECES, longest=60, seed=0):
    draw = random.Random(seed)
    return ["", "\n", " ", *("".join(draw.choices(pieces, k=draw.randrange(longest))) for _ in range(count))]


def split(values, offsets):
    return [list(values[start:end]) for start, end in zip(offsets[:-1], offsets[1:], strict=True)]


def same_classes(items, hashes):
    """Whether equal items, and only those, have equal hashes."""
    return len(set(items)) == len(set(hashes)) == len(set(zip(items, hashes, strict=True)))

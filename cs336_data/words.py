"""The project's one definition of a word, in every script.

Words are what `str.split()` gives. But Chinese, Japanese, Thai and some other scripts put no spaces between words, so
there each character is a piece of its own, which weighs a part of a word. To count words is to add up weights, and an
n-gram is the fewest pieces in a row that weigh as much as n words. Accents and punctuation stay with their neighbour.
"""

import unicodedata

import numpy as np

from cs336_data.core.kernels import Bytes, inline, stored_table

WORD_WEIGHT = 6
# By the usual length of a word in each script.
UNSPACED_WEIGHTS = {
    4: [(0x3005, 0x3007), (0x3400, 0x9FFF), (0xA000, 0xA48F), (0xF900, 0xFAFF), (0x20000, 0x323AF)],  # Han, Yi.
    3: [(0x3040, 0x312F), (0x31A0, 0x31FF), (0xFF66, 0xFF9F)],  # Kana, Bopomofo.
    # Thai, Lao, Tibetan, Burmese, Khmer, the Tai scripts, Balinese and Javanese.
    2: [(0xE00, 0x109F), (0x1780, 0x17FF), (0x1950, 0x19FF), (0x1A20, 0x1AAF), (0x1B00, 0x1B7F), (0xA980, 0xAADF)],
}
FIRST_UNSPACED = 0xE00
HAN_WEIGHT = 4


@stored_table
def character_weights(*, spaces_only: bool = False) -> Bytes:
    """For each code point, the weight of a piece that it starts, or 0 if it starts none.

    With `spaces_only` none does, which gives the assignment's words.
    """
    weights = np.zeros(0x110000, np.uint8)
    if spaces_only:
        return weights
    weights[:0x20000] = np.strings.isalnum(np.arange(0x20000, dtype=np.uint32).view("U1")) * WORD_WEIGHT
    for weight, blocks in UNSPACED_WEIGHTS.items():
        for first, last in blocks:
            points = range(first, last + 1)
            weights[first : last + 1] = weight if weight == HAN_WEIGHT else [weight * _is_spoken(p) for p in points]
    return weights


def _is_spoken(point: int) -> bool:
    """Letters, digits and vowel signs are. Tone marks, which are also typed in any order, are not."""
    return unicodedata.category(chr(point))[0] in "LMN" and not unicodedata.combining(chr(point))


@inline
def starts_piece(held: int, weight: int) -> bool:
    """Whether a character of some weight ends the piece before it, which weighs `held` so far, even without a space."""
    return held > 0 and weight > 0 and held + weight < 2 * WORD_WEIGHT

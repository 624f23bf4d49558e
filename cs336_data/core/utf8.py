"""Check UTF-8 without decoding it, which for a crawl's other languages costs half as much as inflating them."""

import numpy as np

from cs336_data.core.kernels import Bytes, inline, kernel


@inline
def _is_wrong(byte: np.uint8, last: np.uint8, second_last: np.uint8, third_last: np.uint8) -> np.uint8:
    """Whether a byte cannot follow the three before it. There is no branch, so the CPU checks many at once."""
    must_continue = (last >= 0xC0) | (second_last >= 0xE0) | (third_last >= 0xF0)
    continues = (byte >= 0x80) & (byte < 0xC0)
    overlong = (last == 0xC0) | (last == 0xC1) | (last == 0xE0) & (byte < 0xA0) | (last == 0xF0) & (byte < 0x90)
    no_character = (last == 0xED) & (byte >= 0xA0) | (last == 0xF4) & (byte >= 0x90) | (last > 0xF4)
    return np.uint8((must_continue != continues) | overlong | no_character)


@kernel
def is_utf8(data: Bytes) -> bool:
    """For three bytes or more."""
    nothing, size = np.uint8(0), len(data)
    wrong = _is_wrong(data[0], nothing, nothing, nothing) | _is_wrong(data[1], data[0], nothing, nothing)
    wrong |= _is_wrong(data[2], data[1], data[0], nothing)
    wrong |= _is_wrong(nothing, data[size - 1], data[size - 2], data[size - 3])
    fourth, third, second, wrong = data[3:], data[2:], data[1:], np.uint8(wrong)
    for at in range(len(fourth)):
        wrong = np.uint8(wrong | _is_wrong(fourth[at], third[at], second[at], data[at]))
    return bool(wrong == 0)

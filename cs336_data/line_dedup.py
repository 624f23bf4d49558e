"""64-bit hashes of lines, by which repeated ones are found."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.kernels import HIGH_BITS, ODD, ONES, Bytes, Hashes, Ints, byte_at, decode, eight_bytes, kernel, mix
from cs336_data.normalise import FOLDED_POINTS, characters_below, code_points
from cs336_data.text import Texts


def hash_lines(lines: Texts, *, ignore_case: bool = False) -> Hashes:
    """Without `ignore_case` only bytes are compared, and they need not be UTF-8."""
    hashes = np.empty(len(lines), np.uint64)
    lower = _lower_case() if ignore_case else np.empty(0, np.int32)
    _hash_lines(lines.data, lines.starts, lines.ends, lower, hashes)
    return hashes


@cache
def _lower_case() -> NDArray[np.int32]:
    # The two letters that break the rule of one lower-case character for each, wherever it stands.
    characters = characters_below(FOLDED_POINTS).replace("İ", "i").replace("Σ", "σ").replace("ς", "σ")
    return code_points(characters.lower()).astype(np.int32)


@kernel
def _hash_lines(data: Bytes, starts: Ints, ends: Ints, lower: NDArray[np.int32], hashes: Hashes) -> None:
    for line in range(len(starts)):
        at, end, state = starts[line], ends[line], ODD
        while at < end:
            # Eight characters make a step. Eight ASCII letters are lowered at once, to what the slow way gives.
            chunk = eight_bytes(data, at) if at + 8 <= end else HIGH_BITS
            if chunk & HIGH_BITS == 0:
                capitals = (chunk + ONES * np.uint64(0x3F)) & ~(chunk + ONES * np.uint64(0x25)) & HIGH_BITS
                chunk, at = chunk | capitals >> np.uint64(2) if len(lower) else chunk, at + 8
            else:
                chunk = np.uint64(0)
                for place in range(8):
                    point = 0x80  # Fills the last step, and is the low byte of no ASCII character.
                    if at < end:
                        point, at = decode(data, at) if len(lower) else (byte_at(data, at), at + 1)
                        point = lower[point] if point < len(lower) else point
                        if point >= 0x80:
                            state = mix(state + np.uint64(point << 3 | place))
                    chunk |= np.uint64(point & 0xFF) << np.uint64(8 * place)
            state = mix(state ^ chunk)
        hashes[line] = state

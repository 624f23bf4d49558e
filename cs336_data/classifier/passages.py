"""Cut pages into the pieces that a classifier reads."""

import numpy as np

from cs336_data.core.kernels import Bytes, Ints, kernel
from cs336_data.text import Texts, offsets_of


def passages(texts: Texts, *, size: int) -> tuple[Texts, Ints]:
    """Lines, with long ones cut evenly between words into pieces of up to about `size` bytes. Empty lines give none.

    Text `i` owns the passages from `offsets[i]` up to `offsets[i + 1]`.
    """
    lines, line_offsets = texts.lines()
    counts = -(-lines.sizes // size)
    offsets = offsets_of(counts)
    line = np.repeat(np.arange(len(lines)), counts)
    place: Ints = np.arange(1, len(line) + 1) - offsets[line]
    ends = lines.starts[line] + lines.sizes[line] * place // counts[line]
    _move_to_word_ends(texts.data, ends, lines.ends[line])
    starts = np.roll(ends, 1)
    starts[offsets[:-1][counts > 0]] = lines.starts[counts > 0]
    return Texts(texts.data, starts, ends), offsets[line_offsets]


def excerpts(texts: Texts, *, spans: int, size: int) -> Texts:
    """For each text, `spans` stretches of about `size` bytes from the middle of as many equal parts, a line each.

    A text no longer than that is taken whole.
    """
    whole = texts.sizes <= spans * size
    middles = texts.starts[:, None] + texts.sizes[:, None] * np.arange(1, 2 * spans, 2) // (2 * spans)
    starts, ends = middles - size // 2, middles + size // 2
    starts[whole], ends[whole] = texts.ends[whole, None], texts.ends[whole, None]
    starts, ends, limits = starts.ravel(), ends.ravel(), np.repeat(texts.ends, spans)
    for cuts in (starts, ends):
        _move_to_word_ends(texts.data, cuts, limits)
    starts[::spans][whole] = texts.starts[whole]
    return Texts(texts.data, starts, ends).join_lines(np.arange(len(texts) + 1) * spans, ends > starts)


@kernel
def _move_to_word_ends(data: Bytes, cuts: Ints, limits: Ints) -> None:
    """Move each cut forward to a space or, where none is near (as in Chinese), to the start of a character."""
    for cut in range(len(cuts)):
        at, near = cuts[cut], cuts[cut] + 24
        while at < limits[cut] and data[at] > 0x20 and (at < near or data[at] & 0xC0 == 0x80):
            at += 1
        cuts[cut] = at

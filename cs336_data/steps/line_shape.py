"""The step that applies FineWeb's rules on lines (Penedo et al. 2024)."""

import numpy as np

from cs336_data.core.groups import repeated
from cs336_data.core.settings import Share
from cs336_data.line_dedup import hash_lines
from cs336_data.sentences import ends_sentence
from cs336_data.steps.base.page import Measured, Pages, PageStep
from cs336_data.text import share, sums_of

SHORT_LINE = 30


class LineShape(PageStep):
    """Drop pages that are mostly fragments. For recipes that do not cut lines by their ending."""

    name = "line_shape"

    enabled: bool = False
    """Run this step."""
    min_punctuated: Share = 0.12
    """Share of lines that end as a sentence does."""
    max_short: Share = 0.67
    """Share of lines of at most 30 characters."""
    max_duplicate_characters: Share = 1.0
    """Share of characters in lines that repeat an earlier one. FineWeb allows 0.01."""

    def measure(self, pages: Pages) -> Measured:
        lines, offsets = pages.texts.lines()
        lines = lines.strip()
        lengths = lines.characters()
        counts = sums_of(lengths > 0, offsets)
        rows, places = repeated(hash_lines(lines) + np.repeat(np.arange(len(pages), dtype=np.uint64), np.diff(offsets)))
        repeats = np.zeros_like(lengths)
        repeats[rows] = lengths[rows] * (places > 0)
        return Measured(
            {
                "punctuated": share(sums_of(ends_sentence(lines), offsets), counts),
                "short": share(sums_of((lengths > 0) & (lengths <= SHORT_LINE), offsets), counts),
                "duplicate_characters": share(sums_of(repeats, offsets), sums_of(lengths, offsets)),
            }
        )

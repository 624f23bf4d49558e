"""A page's main text, found from its text alone: a small network scores each line, and the rest is boilerplate.

The network also scores the page as a whole, to leave one that is clean already and to empty one that has no content.
"""

from pathlib import Path

import numpy as np

from cs336_data.core.kernels import Floats, Ints, Mask, kernel
from cs336_data.line_network import load_network
from cs336_data.text import Texts, offsets_of

MODEL = Path(__file__).with_name("models") / "main_text.npz"
THRESHOLD = 0.55
LEAST_EXPECTED_F1 = 0.45
"""A page that promises less is treated as if it promised this, or the best lines of any menu would stay."""
LINE_OVERHEAD = 3
"""Added to a line's size, so that short lines count too."""
LONGEST_SECTION = 20_000
"""A page of more lines is judged in sections, which bounds the memory."""


def main_text(text: str) -> str:
    """The text without menus, footers, notices and other boilerplate. Lines stay whole, and clean text is unchanged."""
    return main_texts(Texts.of([text])).strings()[0]


def main_texts(
    texts: Texts, *, threshold: float = THRESHOLD, model: Path = MODEL, places: Texts | None = None
) -> Texts:
    """`main_text` for a batch. A lower `threshold` keeps more lines. `places` are those of pages read from HTML."""
    lines, offsets = texts.lines()
    stripped = lines.strip()
    keep = stripped.sizes > 0
    written, written_offsets = stripped.take(keep), offsets_of(keep)[offsets]
    is_blank = ~keep
    probabilities, bars = line_probabilities(written, written_offsets, model), np.empty(len(written))
    if places is not None:
        from cs336_data.line_places import places_by_line, with_evidence

        probabilities = with_evidence(
            probabilities, places_by_line(places, offsets)[keep], written.sizes, written_offsets
        )
    _set_bars(probabilities, written.sizes, written_offsets, threshold, bars)
    keep[~is_blank] = probabilities >= bars
    _keep_blank_lines(offsets, is_blank, keep)
    return lines.join_lines(offsets, keep)


def line_probabilities(lines: Texts, offsets: Ints, model: Path = MODEL) -> Floats:
    """For lines as `describe` takes them. All the lines of a clean page get 1, and of one without content 0."""
    sections = np.empty(len(offsets) + len(lines) // LONGEST_SECTION, np.int64)
    sections = sections[: _cut_sections(offsets, LONGEST_SECTION, sections)]
    scores = load_network(model).scores(lines, sections)
    probabilities = (0.5 + 0.5 * np.tanh(scores[0] / 2)).astype(np.float64)
    _apply_votes(np.add.reduceat(scores[1:], sections[:-1], axis=1), sections, probabilities)
    return probabilities


@kernel
def _cut_sections(offsets: Ints, longest: int, sections: Ints) -> int:
    """Write their offsets, and return how many those are. A page without lines has no section."""
    count = 0
    for page in range(len(offsets) - 1):
        for start in range(offsets[page], offsets[page + 1], longest):
            sections[count], count = start, count + 1
    sections[count] = offsets[-1]
    return count + 1


@kernel
def _apply_votes(votes: Floats, sections: Ints, probabilities: Floats) -> None:
    for section in range(len(sections) - 1):
        is_clean, is_empty = votes[0, section] > 0, votes[1, section] > 0
        if is_clean or is_empty:
            for line in range(sections[section], sections[section + 1]):
                probabilities[line] = is_clean


@kernel
def _set_bars(probabilities: Floats, sizes: Ints, offsets: Ints, threshold: float, out: Floats) -> None:
    """The probability that each line needs: `threshold` times the F1 that its page can expect from the lines that pass.

    A line raises the expected F1 if its probability is over half of it, so a doubtful page has a lower bar.
    """
    for page in range(len(offsets) - 1):
        bar = threshold
        for _ in range(4):  # The bar and the F1 depend on each other, and settle in a few rounds.
            true = found = shared = 0.0
            for line in range(offsets[page], offsets[page + 1]):
                size, probability = sizes[line] + LINE_OVERHEAD, probabilities[line]
                kept = size * (probability >= bar)
                true, found, shared = true + probability * size, found + kept, shared + probability * kept
            bar = threshold * max(2 * shared / (true + found + 1), LEAST_EXPECTED_F1)
        for line in range(offsets[page], offsets[page + 1]):
            out[line] = bar


@kernel
def _keep_blank_lines(offsets: Ints, is_blank: Mask, keep: Mask) -> None:
    """Blank lines go with the line above them, except that a page which was cut does not begin or end with any."""
    for page in range(len(offsets) - 1):
        last_kept, is_cut = -1, False
        for line in range(offsets[page], offsets[page + 1]):
            last_kept, is_cut = line if keep[line] else last_kept, is_cut or not (keep[line] or is_blank[line])
        for line in range(offsets[page], offsets[page + 1]):
            if is_blank[line]:
                keep[line] = not is_cut or (offsets[page] < line < last_kept and keep[line - 1])

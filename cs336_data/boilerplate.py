"""A page's main text, found from its text alone: a small network scores each line, and the rest is boilerplate.

The network turns a line's features and words into a vector. Then, twice, it reads the page downwards and upwards with
gates that decide how much of each line to remember, and adds to each line what it remembered on arriving there.
It also scores the page as a whole, to leave one that is clean already and to empty one that has no content.
`scripts/train_main_text.py` trains it, and has the same network in PyTorch.
"""

import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from cs336_data.core.errors import DataError
from cs336_data.core.kernels import Floats, Hashes, Ints, Mask, inline, kernel
from cs336_data.line_features import FEATURES, describe, slot_of
from cs336_data.text import Texts, offsets_of, slices_of

MODEL = Path(__file__).with_name("models") / "main_text.npz"
THRESHOLD = 0.55
LEAST_EXPECTED_F1 = 0.45
"""A page that promises less is treated as if it promised this, or the best lines of any menu would stay."""
LINE_OVERHEAD = 3
"""Added to a line's size, so that short lines count too."""
VOCABULARY_BITS, WORD_WIDTH, WIDTH, MEMORIES, PASSES = 14, 8, 32, 16, 2
LAYERS = [(FEATURES + WORD_WIDTH, WIDTH), *[(WIDTH, 2 * MEMORIES), (WIDTH + MEMORIES, WIDTH)] * PASSES, (WIDTH, 4)]
"""The inputs and outputs of each. Outputs come in pairs, so the last one is unused."""
LINES_AT_ONCE = 1500
"""So that the network's arrays stay in the CPU's cache."""
LONGEST_SECTION = 20_000
"""A page of more lines is judged in sections, which bounds the memory."""


def main_text(text: str) -> str:
    """The text without menus, footers, notices and other boilerplate. Lines stay whole, and clean text is unchanged."""
    return main_texts(Texts.of([text])).strings()[0]


def main_texts(texts: Texts, *, threshold: float = THRESHOLD, model: Path = MODEL) -> Texts:
    """`main_text` for a batch. A lower `threshold` keeps more lines."""
    lines, offsets = texts.lines()
    stripped = lines.strip()
    keep = stripped.sizes > 0
    written, written_offsets = stripped.take(keep), offsets_of(keep)[offsets]
    is_blank = ~keep
    probabilities, bars = line_probabilities(written, written_offsets, model), np.empty(len(written))
    _set_bars(probabilities, written.sizes, written_offsets, threshold, bars)
    keep[~is_blank] = probabilities >= bars
    _keep_blank_lines(offsets, is_blank, keep)
    return lines.join_lines(offsets, keep)


def line_probabilities(lines: Texts, offsets: Ints, model: Path = MODEL) -> Floats:
    """For lines as `describe` takes them. All the lines of a clean page get 1, and of one without content 0."""
    network, found = load_network(model), np.empty(len(lines))
    long_pages = np.flatnonzero(np.diff(offsets) > LONGEST_SECTION)
    cuts = [np.arange(offsets[page], offsets[page + 1], LONGEST_SECTION) for page in long_pages]
    offsets = np.unique(np.concatenate([offsets, *cuts]))
    for pages in slices_of(np.diff(offsets), LINES_AT_ONCE):
        rows, own = slice(offsets[pages.start], offsets[pages.stop]), offsets[pages.start : pages.stop + 1]
        scores = network.scores(lines.take(rows), own - own[0])
        is_clean, is_empty = np.repeat(np.add.reduceat(scores[1:], own[:-1] - own[0], axis=1) > 0, np.diff(own), axis=1)
        found[rows] = np.where(is_clean, 1, np.where(is_empty, 0, 0.5 + 0.5 * np.tanh(scores[0] / 2)))
    return found


@dataclass(frozen=True)
class Network:
    vocabulary: Hashes
    """The token that each slot knows. Any other counts for nothing, so a foreign word is never taken for English."""
    embeddings: Floats
    layers: list[Floats]
    """Each has a row for each output, which ends in its bias."""

    def scores(self, lines: Texts, offsets: Ints) -> Floats:
        """Rows of log odds: that each line is main text, and its votes that the page is clean, or has no content."""
        features, layers = describe(lines, offsets), iter(self.layers)
        inputs = np.empty((FEATURES + WORD_WIDTH, len(lines)), np.float32)
        inputs[:FEATURES] = features.numbers
        _embed(features.tokens, features.token_offsets, self.vocabulary, self.embeddings, inputs[FEATURES:])
        state = np.empty((WIDTH + MEMORIES, len(lines)), np.float32)
        hidden, memories, work = state[:WIDTH], state[WIDTH:], np.empty((max(WIDTH, 2 * MEMORIES), len(lines)), "f4")
        _multiply(next(layers), inputs, work)
        np.maximum(work[:WIDTH], 0, out=hidden)
        for _ in range(PASSES):
            _multiply(next(layers), hidden, work)
            kept, added = work[:MEMORIES], work[MEMORIES : 2 * MEMORIES]
            _open_gates(kept, added)
            remember(kept, added, offsets, False, memories)
            _multiply(next(layers), state, work)
            hidden += np.maximum(work[:WIDTH], 0, out=work[:WIDTH])
        _multiply(next(layers), hidden, work)
        return work[:3]


def load_network(path: Path) -> Network:
    return _load_network(path, path.stat().st_mtime_ns)


@cache
def _load_network(path: Path, modified: int) -> Network:
    try:
        with path.open("rb") as file, NpzFile(file) as stored:
            layers = [stored[f"layer_{number}"].astype(np.float32) for number in range(len(LAYERS))]
            network = Network(stored["vocabulary"].astype(np.uint64), stored["embeddings"].astype(np.float32), layers)
    except (ValueError, KeyError, BadZipFile, zlib.error) as error:
        raise DataError(f"{path}: not a main-text model: {error}") from None
    slots, shapes = 1 << VOCABULARY_BITS, [each.shape for each in (network.vocabulary, network.embeddings, *layers)]
    if shapes != [(slots,), (slots, WORD_WIDTH), *((outputs, inputs + 1) for inputs, outputs in LAYERS)]:
        raise DataError(f"{path}: a main-text model of another version. Train it again")
    return network


@kernel
def _embed(tokens: Hashes, token_offsets: Ints, vocabulary: Hashes, embeddings: Floats, out: Floats) -> None:
    for line in range(len(token_offsets) - 1):
        a = b = c = d = e = f = g = h = np.float32(0)  # One for each of WORD_WIDTH, so that they stay in registers.
        for at in range(token_offsets[line], token_offsets[line + 1]):
            token = tokens[np.uint64(at)]
            slot = slot_of(token, VOCABULARY_BITS)
            row = embeddings[slot * np.uint64(vocabulary[slot] == token)]  # Row 0 is for unknown tokens.
            a, b, c, d = a + row[0], b + row[1], c + row[2], d + row[3]
            e, f, g, h = e + row[4], f + row[5], g + row[6], h + row[7]
        scale = np.float32(1) / np.sqrt(np.float32(token_offsets[line + 1] - token_offsets[line]))
        for place, total in enumerate((a, b, c, d, e, f, g, h)):
            out[place, line] = total * scale


@inline
def _eight(values: Floats, row: int, column: int, down: int, across: int) -> tuple[float, ...]:
    return (
        values[row, column],
        values[row + down, column + across],
        values[row + 2 * down, column + 2 * across],
        values[row + 3 * down, column + 3 * across],
        values[row + 4 * down, column + 4 * across],
        values[row + 5 * down, column + 5 * across],
        values[row + 6 * down, column + 6 * across],
        values[row + 7 * down, column + 7 * across],
    )


@inline
def _dot(w: tuple[float, ...], x: tuple[float, ...]) -> float:
    return (w[0] * x[0] + w[1] * x[1] + (w[2] * x[2] + w[3] * x[3])) + (
        w[4] * x[4] + w[5] * x[5] + (w[6] * x[6] + w[7] * x[7])
    )


@kernel
def _multiply(weights: Floats, inputs: Floats, out: Floats) -> None:
    """A matrix product, two outputs and eight inputs at a time. Unlike BLAS it starts no threads, and rounds a line's
    sums alike wherever in the batch the line stands."""
    for row in range(0, len(weights), 2):
        upper, lower = out[row], out[row + 1]
        upper_bias, lower_bias = weights[row, len(inputs)], weights[row + 1, len(inputs)]
        for line in range(len(upper)):
            upper[line], lower[line] = upper_bias, lower_bias
        for first in range(0, len(inputs), 8):
            upper_weights, lower_weights = _eight(weights, row, first, 0, 1), _eight(weights, row + 1, first, 0, 1)
            for line in range(len(upper)):
                values = _eight(inputs, first, line, 1, 0)
                upper[line] += _dot(upper_weights, values)
                lower[line] += _dot(lower_weights, values)


@kernel
def _open_gates(gates: Floats, values: Floats) -> None:
    """Turn scores into the share of each memory that is kept, and values into what is added to it."""
    half, one = np.float32(0.5), np.float32(1)
    for row in range(len(gates)):
        for line in range(gates.shape[1]):
            opening = half + half * gates[row, line] / (one + abs(gates[row, line]))
            gates[row, line], values[row, line] = one - opening * opening, values[row, line] * (opening * opening)


@kernel
def remember(kept: Floats, added: Floats, offsets: Ints, reverse: bool, out: Floats) -> None:
    """Each memory on arriving at each line. The first half read down the page and the others up, or the `reverse`."""
    half, tiny = len(out) // 2, np.float32(1e-20)  # It keeps a fading memory from the slow, denormal numbers.
    for page in range(len(offsets) - 1):
        top, bottom = offsets[page], offsets[page + 1] - 1
        for pair in range(half):
            down, up = (pair + half, pair) if reverse else (pair, pair + half)
            above = below = np.float32(0)
            for step in range(bottom - top + 1):
                high, low = np.uint64(top + step), np.uint64(bottom - step)
                out[down, high], out[up, low] = above, below
                above = above * kept[down, high] + (added[down, high] + tiny)
                below = below * kept[up, low] + (added[up, low] + tiny)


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

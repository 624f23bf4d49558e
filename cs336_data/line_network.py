"""The small network behind `main_text`, which scores each line of a page.

It turns a line's features and words into a vector. Then, twice, it reads the page downwards and upwards with gates
that decide how much of each line to remember, and adds to each line what it remembered on arriving there.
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
from cs336_data.core.kernels import Floats, Hashes, Ints, inline, kernel
from cs336_data.core.vectors import larger, load, store
from cs336_data.line_features import FEATURES, describe, slot_of
from cs336_data.text import Texts, slices_of

VOCABULARY_BITS, WORD_WIDTH, WIDTH, MEMORIES, PASSES = 14, 8, 32, 16, 2
LAYERS = [(FEATURES + WORD_WIDTH, WIDTH), *[(WIDTH, 2 * MEMORIES), (WIDTH + MEMORIES, WIDTH)] * PASSES, (WIDTH, 4)]
"""The inputs and outputs of each. The last output of all is unused."""
EACH_WAY = MEMORIES // 2
TOGETHER = 4
"""Lines that share each read of a layer's weights."""
LINES_AT_ONCE = 2500
"""So that the network's state stays in the CPU's cache."""


@dataclass(frozen=True)
class Network:
    vocabulary: Hashes
    """The token that each slot knows. Any other counts for nothing, so a foreign word is never taken for English."""
    embeddings: Floats
    weights: Floats
    """For each layer in turn, a row for each input and then one of biases."""

    def scores(self, lines: Texts, offsets: Ints) -> Floats:
        """Rows of log odds: that each line is main text, and its votes that the page is clean, or has no content."""
        scores = np.empty((3, len(lines)), np.float32)
        for pages in slices_of(np.diff(offsets), LINES_AT_ONCE):
            first, last = offsets[pages.start], offsets[pages.stop]
            own = offsets[pages.start : pages.stop + 1] - first
            features = describe(lines.take(slice(first, last)), own, spare_rows=TOGETHER, columns=2 * WIDTH)
            _embed(features.tokens, features.token_offsets, self.vocabulary, self.embeddings, features.table)
            _run(self.weights, own, features.table, scores, first)
        return scores


def load_network(path: Path) -> Network:
    return _load_network(path, path.stat().st_mtime_ns)


@cache
def _load_network(path: Path, modified: int) -> Network:
    try:
        with path.open("rb") as file, NpzFile(file) as stored:
            layers = [stored[f"layer_{number}"].astype(np.float32) for number in range(len(LAYERS))]
            vocabulary, embeddings = stored["vocabulary"].astype(np.uint64), stored["embeddings"].astype("f4", "C")
    except (ValueError, KeyError, BadZipFile, zlib.error) as error:
        raise DataError(f"{path}: not a main-text model: {error}") from None
    slots, shapes = 1 << VOCABULARY_BITS, [each.shape for each in (vocabulary, embeddings, *layers)]
    if shapes != [(slots,), (slots, WORD_WIDTH), *((outputs, inputs + 1) for inputs, outputs in LAYERS)]:
        raise DataError(f"{path}: a main-text model of another version. Train it again")
    weights = np.vstack([np.pad(layer.T, [(0, 0), (0, WIDTH - len(layer))]) for layer in layers])
    return Network(vocabulary, embeddings, np.ascontiguousarray(weights))


@kernel
def _embed(tokens: Hashes, token_offsets: Ints, vocabulary: Hashes, embeddings: Floats, state: Floats) -> None:
    for line in range(len(token_offsets) - 1):
        total = load(embeddings, 0, 0, WORD_WIDTH) * 0
        for at in range(token_offsets[line], token_offsets[line + 1]):
            token = tokens[np.uint64(at)]
            slot = slot_of(token, VOCABULARY_BITS)
            row = slot * np.uint64(vocabulary[slot] == token)  # Row 0 is for unknown tokens.
            total = total + load(embeddings, row, 0, WORD_WIDTH)
        store(state, line, FEATURES, total / np.sqrt(np.float32(token_offsets[line + 1] - token_offsets[line])))


@inline
def _layer(weights: Floats, top: int, inputs: int, state: Floats, line: int) -> tuple[Floats, ...]:
    """The outputs of `TOGETHER` lines, from the layer that starts at a row of the weights."""
    a = b = c = d = load(weights, top + inputs, 0, WIDTH)
    for column in range(inputs):
        row, at = load(weights, top + column, 0, WIDTH), np.uint64(column)
        a, b = a + row * state[np.uint64(line), at], b + row * state[np.uint64(line + 1), at]
        c, d = c + row * state[np.uint64(line + 2), at], d + row * state[np.uint64(line + 3), at]
    return a, b, c, d


@inline
def _open_gates(state: Floats, line: int) -> None:
    """Turn scores into the share of each memory that is kept, and values into what is added to it."""
    gates, values = load(state, line, WIDTH, MEMORIES), load(state, line, WIDTH + MEMORIES, MEMORIES)
    opening = 0.5 + 0.5 * gates / (1 + larger(gates, 0 - gates))
    store(state, line, WIDTH, 1 - opening * opening)
    store(state, line, WIDTH + MEMORIES, values * (opening * opening))


@kernel
def remember(state: Floats, offsets: Ints, reverse: bool) -> None:
    """A row ends in the share of each memory that its line keeps, and what the line adds. Replace those shares with
    the memories on arriving at the line. Half of them read down the page and the others up, or the `reverse`."""
    down, up = state.shape[1] - 2 * MEMORIES, state.shape[1] - 2 * MEMORIES + EACH_WAY
    down, up = (up, down) if reverse else (down, up)
    for page in range(len(offsets) - 1):
        top, bottom = offsets[page], offsets[page + 1] - 1
        above = below = load(state, top, down, EACH_WAY) * 0
        for step in range(bottom - top + 1):
            above, below = _pass(state, top + step, down, above), _pass(state, bottom - step, up, below)


@inline
def _pass(state: Floats, line: int, column: int, memory: Floats) -> Floats:
    kept, added = load(state, line, column, EACH_WAY), load(state, line, column + MEMORIES, EACH_WAY)
    store(state, line, column, memory)
    return memory * kept + (added + 1e-20)  # That keeps a fading memory from the slow, denormal numbers.


@kernel
def _run(weights: Floats, offsets: Ints, state: Floats, scores: Floats, first: int) -> None:
    """Each line has a row of `state`. It starts as the inputs, and then holds the line's vector and its memories."""
    groups = range(0, offsets[-1], TOGETHER)
    for line in groups:
        for place, output in enumerate(_layer(weights, 0, FEATURES + WORD_WIDTH, state, line)):
            store(state, line + place, 0, larger(output, 0))
    top = FEATURES + WORD_WIDTH + 1
    for _ in range(PASSES):
        for line in groups:
            for place, output in enumerate(_layer(weights, top, WIDTH, state, line)):
                store(state, line + place, WIDTH, output)
                _open_gates(state, line + place)
        remember(state, offsets, False)
        top += WIDTH + 1
        for line in groups:
            for place, output in enumerate(_layer(weights, top, WIDTH + MEMORIES, state, line)):
                store(state, line + place, 0, load(state, line + place, 0, WIDTH) + larger(output, 0))
        top += WIDTH + MEMORIES + 1
    for line in groups:
        for place, output in enumerate(_layer(weights, top, WIDTH, state, line)):
            store(state, line + place, 0, output)
    for line in range(offsets[-1]):
        for score in range(len(scores)):
            scores[score, first + line] = state[line, score]

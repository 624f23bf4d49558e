"""Distillation: a ridge regression on unigrams and hashed bigrams, which learns to give a model's scores.

It is fitted on pieces of a few tokens. A page's mean alone says too little about which of its tokens earned it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cs336_data.core.kernels import Floats
from cs336_data.selection.examples import Examples, bigrams_of, load_arrays, save_arrays
from cs336_data.text import offsets_of

PIECE_TOKENS, PENALTY, STEPS = 8, 0.5, 20
BIGRAM_BITS = 20


def fit_student(pages: Examples, token_scores: Floats, vocabulary_size: int, folder: Path) -> None:
    """`token_scores` has the teacher's score of every token, page after page."""
    offsets = offsets_of(pages.lengths)
    pages = Examples(pages.packed_ids(), offsets[:-1], offsets[1:], pages.draws)
    borders = np.union1d(offsets, np.arange(0, offsets[-1], PIECE_TOKENS))
    pieces = Examples(pages.ids, borders[:-1], borders[1:], np.zeros(len(borders) - 1, np.uint64))
    features, lengths = (pieces, replace(pieces, ids=bigrams_of(pages, BIGRAM_BITS).ids)), pieces.lengths
    sizes = vocabulary_size, 1 << BIGRAM_BITS

    def spread(amounts: Floats) -> Floats:
        return np.concatenate([each.counts(size, amounts) for each, size in zip(features, sizes, strict=True)])

    def tables(weights: Floats) -> list[np.ndarray]:
        return np.split(weights.astype(np.float32), [vocabulary_size])

    # Conjugate gradients, scaled by the diagonal, on the squared error of each piece's mean times its length.
    mean = token_scores.mean(dtype=np.float64)
    residual = spread(np.add.reduceat(token_scores, pieces.starts) / lengths - mean)
    diagonal, (weights, direction), before = spread(1 / lengths) + PENALTY, np.zeros((2, sum(sizes))), 1.0
    for _ in range(STEPS):
        if (size := float(residual @ (residual / diagonal))) < 1e-20:
            break
        direction, before = residual / diagonal + size / before * direction, size
        sums = sum(each.sums(table) for each, table in zip(features, tables(direction), strict=True))
        change = spread(sums / lengths) + PENALTY * direction
        step = size / (direction @ change)
        weights, residual = weights + step * direction, residual - step * change
    unigrams, bigrams = tables(weights)
    save_arrays(folder, unigrams=unigrams + np.float32(mean), bigrams=bigrams)


def student_scores(pages: Examples, folder: Path) -> Floats:
    unigrams, bigrams = load_arrays(folder, "unigrams", "bigrams")
    return (pages.sums(unigrams) + bigrams_of(pages, BIGRAM_BITS).sums(bigrams)) / pages.lengths


def rank_correlation(one: Floats, other: Floats) -> float | None:
    """Spearman's, or None if either side has no two different values."""
    ranks = []
    for values in (one, other):
        _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return None
        ranks.append((np.cumsum(counts) - counts / 2)[which])
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])

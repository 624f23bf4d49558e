"""The two scorers built on an n-gram model."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cs336_data.core.kernels import Floats
from cs336_data.judges.ngram import Ngrams
from cs336_data.selection.examples import Examples, load_arrays, save_arrays
from cs336_data.selection.scorers.base import Evidence, Scorer
from cs336_data.text import offsets_of

MOST_TOKENS = 4 << 20  # A trigram model of this many takes 320 MB, which workers share.


class Perplexity(Scorer):
    """Minus a page's loss per token under an n-gram model of the target, as in CCNet."""

    order: int = Field(default=2, ge=1, le=5)
    """The longest n-gram."""

    def fit(self, evidence: Evidence, folder: Path) -> None:
        fit_model(evidence.target.sample(MOST_TOKENS), self.order, evidence.vocabulary_size, folder / "target")

    def score(self, examples: Examples, folder: Path) -> Floats:
        return -mean_losses(examples, folder / "target")


class CrossEntropy(Perplexity):
    """A page's loss per token under an n-gram model of the pool, less that under the target's (Moore and Lewis)."""

    def fit(self, evidence: Evidence, folder: Path) -> None:
        super().fit(evidence, folder)
        pool, size = evidence.pool, min(int(evidence.target.lengths.sum()), MOST_TOKENS)
        for half in (0, 1):
            fit_model(
                pool.take(pool.halves != half).sample(size), self.order, evidence.vocabulary_size, folder / f"{half}"
            )

    def score(self, examples: Examples, folder: Path) -> Floats:
        scores = super().score(examples, folder)
        for half in (0, 1):
            scores[examples.halves == half] += mean_losses(examples.take(examples.halves == half), folder / f"{half}")
        return scores


def fit_model(examples: Examples, order: int, vocabulary_size: int, folder: Path) -> None:
    model = Ngrams(order, vocabulary_size)
    model.count(examples.ids, examples.starts, examples.ends)
    save_arrays(folder, keys=model.keys, counts=model.counts, shape=np.array([order, vocabulary_size]))


def mean_losses(examples: Examples, folder: Path) -> NDArray[np.float64]:
    """Each document's loss in nats per token."""
    keys, counts, (order, vocabulary_size) = load_arrays(folder, "keys", "counts", "shape")
    losses = Ngrams(order, vocabulary_size, keys, counts).losses(examples.ids, examples.starts, examples.ends)
    return np.add.reduceat(losses, offsets_of(examples.lengths)[:-1]) / examples.lengths

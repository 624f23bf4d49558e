"""A fastText classifier that tells the target's pages from the pool's."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from cs336_data.classifier import Hyperparameters, load_classifier, train_classifier
from cs336_data.classifier.training import require_fasttext
from cs336_data.core.kernels import Floats
from cs336_data.selection.examples import Examples
from cs336_data.selection.scorers.base import Evidence, Scorer
from cs336_data.text import joined

MOST_TOKENS = 4 << 20


class TargetClassifier(Scorer):
    """The log odds, by fastText, that a page is from the target and not from the pool."""

    reads_text = True

    epochs: int = Field(default=15, ge=1, le=100)
    """Passes over the examples."""
    word_ngrams: int = Field(default=1, ge=1, le=3)
    """The longest run of words that is a feature."""

    def pinned(self) -> Self:
        require_fasttext()
        return self

    def fit(self, evidence: Evidence, folder: Path) -> None:
        target, pool = evidence.target.sample(MOST_TOKENS), evidence.pool
        chosen = Hyperparameters(epochs=self.epochs, word_ngrams=self.word_ngrams)
        for half in (0, 1):
            others = pool.take(pool.halves != half)
            others = (others if len(others) else pool).take(slice(len(target)))
            labels = ["target"] * len(target) + ["pool"] * len(others)
            texts = joined([target.text(), others.text()])
            train_classifier(texts, labels, folder / f"{half}.bin", hyperparameters=chosen, seed=evidence.seed)

    def score(self, examples: Examples, folder: Path) -> Floats:
        scores = np.empty(len(examples))
        for half in (0, 1):
            rows = examples.halves == half
            scores[rows] = load_classifier(folder / f"{half}.bin").probability(examples.text().take(rows), "target")
        scores = scores.clip(1e-5, 1 - 1e-5)
        return np.log(scores / (1 - scores))

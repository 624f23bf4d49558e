"""Distribution matching: weights under which the whole corpus, not each page, has the target's token frequencies.

It is EM for a mixture whose components are pages. Each step multiplies a page's weight by the mean, over its tokens,
of how much commoner the token is in the target than in the corpus as weighted so far. Those ratios are the model, so
it applies to pages that the fit never saw.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cs336_data.core.kernels import Floats
from cs336_data.core.settings import Share
from cs336_data.selection.examples import Examples, load_arrays, save_arrays
from cs336_data.selection.scorers.base import Evidence, Scorer, Strength

BIGRAM_BITS = 20


class Matching(Scorer):
    """Weights under which the corpus as a whole has the target's token frequencies. The score is a log weight."""

    strength: Strength = 1.0
    standardise: bool = False
    steps: int = Field(default=5, ge=1, le=100)
    """EM steps. More fit the target more closely, with fewer pages."""
    smoothing: float = Field(default=1.0, gt=0, le=1e6)
    """Added to a token's count in the target and to its expected count, so that rare tokens say little."""
    ceiling: float = Field(default=3.0, ge=1, le=1e6)
    """No page weighs more than this many times the mean."""
    bigrams: Share = 0.0
    """How much of the fit goes to pairs of tokens, and not single ones."""

    def fit(self, evidence: Evidence, folder: Path) -> None:
        pool, lengths = self._features(evidence.pool), evidence.pool.lengths
        sizes = evidence.vocabulary_size, 1 << BIGRAM_BITS
        wanted = [each.counts(size) for each, size in zip(self._features(evidence.target), sizes, strict=False)]
        weights, scales = np.ones(len(lengths)), np.empty(self.steps)
        ratios = [np.empty((self.steps, len(counts)), np.float32) for counts in wanted]
        for step in range(self.steps):
            for features, counts, table in zip(pool, wanted, ratios, strict=True):
                expected = features.counts(len(counts), weights * (counts.sum() / (weights * lengths).sum()))
                table[step] = (counts + self.smoothing) / (expected + self.smoothing)
            weights = weights * self._gain(pool, ratios, step)
            scales[step] = lengths.sum() / (weights * lengths).sum()
            weights = np.minimum(weights * scales[step], self.ceiling)
        save_arrays(folder, scales=scales, **dict(zip(("unigrams", "bigrams"), ratios, strict=False)))

    def score(self, examples: Examples, folder: Path) -> Floats:
        features, weights = self._features(examples), np.ones(len(examples))
        scales, *ratios = load_arrays(folder, "scales", *("unigrams", "bigrams")[: len(features)])
        for step, scale in enumerate(scales):
            weights = np.minimum(weights * self._gain(features, ratios, step) * scale, self.ceiling)
        return np.log(weights)

    def _features(self, examples: Examples) -> list[Examples]:
        return [examples, bigrams_of(examples)] if self.bigrams else [examples]

    def _gain(self, features: list[Examples], ratios: list[NDArray[np.float32]], step: int) -> Floats:
        parts = zip((1 - self.bigrams, self.bigrams), features, ratios, strict=False)
        return sum(share * each.sums(table[step]) for share, each, table in parts) / features[0].lengths


def bigrams_of(examples: Examples) -> Examples:
    """The same documents with each token replaced by a bucket for it and the one before."""
    low = examples.starts.min()
    ids = examples.ids[low : examples.ends.max()].astype(np.uint32)
    before = np.roll(ids, 1)
    before[examples.starts - low] = 0
    buckets = (before * np.uint32(0x85EBCA6B) + ids) * np.uint32(0x9E3779B1) >> np.uint32(32 - BIGRAM_BITS)
    return replace(examples, ids=buckets, starts=examples.starts - low, ends=examples.ends - low)

"""DSIR (Xie et al. 2023): the log ratio of a page's likelihood under two bags of hashed words and word pairs."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cs336_data.core.kernels import ODD, Bytes, Floats, Ints, decode, kernel, mix
from cs336_data.normalise import FOLDED_POINTS
from cs336_data.selection.examples import Examples, load_arrays, save_arrays
from cs336_data.selection.scorers.base import Evidence, Scorer
from cs336_data.text import SPACE, character_classes

GAP, WORD, SIGNS = 0, 1, 2
FLOOR = 1e-8  # Added to each probability, as in the authors' package.


class Dsir(Scorer):
    """DSIR's log importance weight, on hashed unigrams and bigrams of lower-case words and runs of punctuation."""

    reads_text = True

    buckets: int = Field(default=10_000, ge=2, le=1 << 24)
    """Features are hashed into this many."""
    per_feature: bool = False
    """Divide by the number of features. The published sum gives long pages the most extreme scores."""

    def fit(self, evidence: Evidence, folder: Path) -> None:
        target, pool = (
            sum(hashed_ngrams(batch, self.buckets).counts(self.buckets) for batch in examples.batches())
            for examples in (evidence.target, evidence.pool)
        )
        ratios = (target / max(np.sum(target), 1) + FLOOR) / (pool / max(np.sum(pool), 1) + FLOOR)
        save_arrays(folder, log_ratios=np.log(ratios, dtype=np.float32))

    def score(self, examples: Examples, folder: Path) -> Floats:
        features = hashed_ngrams(examples, self.buckets)
        sums = features.sums(*load_arrays(folder, "log_ratios"))
        return sums / np.maximum(features.lengths, 1) if self.per_feature else sums


def hashed_ngrams(examples: Examples, buckets: int) -> Examples:
    r"""The same documents as buckets: one for each match of `\w+|[^\w\s]+`, and one for each pair of neighbours."""
    texts = examples.text()
    features, offsets = np.empty(2 * texts.sizes.sum(), np.uint32), np.zeros(len(texts) + 1, np.int64)
    _hash_features(texts.data, texts.starts, texts.ends, *_character_tables(), np.uint64(buckets), features, offsets)
    return Examples(features, offsets[:-1], offsets[1:], examples.draws)


@cache
def _character_tables() -> tuple[Bytes, NDArray[np.uint32]]:
    characters = np.arange(FOLDED_POINTS, dtype=np.uint32).view("U1")
    kinds = np.where(np.strings.isalnum(characters) | (characters == "_"), WORD, SIGNS).astype(np.uint8)
    kinds[character_classes()[:FOLDED_POINTS] == SPACE] = GAP
    cased = np.flatnonzero(np.strings.isupper(characters))
    lower = np.arange(FOLDED_POINTS, dtype=np.uint32)
    lower[cased] = [ord(chr(point).lower()[0]) for point in cased]
    return kinds, lower


@kernel
def _hash_features(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
    lower: NDArray[np.uint32],
    buckets: np.uint64,
    features: NDArray[np.uint32],
    offsets: Ints,
) -> None:
    count, half = 0, np.uint64(32)
    for text in range(len(starts)):
        at, end, state, previous, current = starts[text], ends[text], np.uint64(0), np.uint64(0), GAP
        while at <= end:
            point, at = decode(data, at) if at < end else (32, at + 1)  # A space closes the last word.
            kind = WORD
            if point < FOLDED_POINTS:
                kind, point = np.int64(kinds[point]), np.int64(lower[point])  # type: ignore[assignment]
            if kind != current:
                if current != GAP:
                    word = mix(state)
                    features[count] = (word >> half) * buckets >> half
                    count += 1
                    if previous:
                        features[count] = (mix(previous * ODD + word) >> half) * buckets >> half
                        count += 1
                    previous = word
                state, current = np.uint64(0), kind
            state = (state + np.uint64(point + 1)) * ODD
        offsets[text + 1] = count

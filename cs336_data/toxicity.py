"""NSFW and toxic speech: a verdict on a short text, and measurements of a page."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cs336_data.classifier import Classifier, model_for
from cs336_data.classifier.passages import passages
from cs336_data.core.kernels import Floats, Ints
from cs336_data.text import Texts, share, sums_of

# The models learned from comments, and a whole page would average a bad passage away.
PASSAGE_BYTES = 150
RUN_PASSAGES = 5
# A few words are weak evidence, so a shorter passage counts in proportion.
FULL_WEIGHT_BYTES = 60


def classify_nsfw(text: str, *, model: str | Path = "auto") -> tuple[str, float]:
    """`nsfw` or `non-nsfw` for the text as a whole, and the probability of that label."""
    return model_for("nsfw", model).predict(text)


def classify_toxic_speech(text: str, *, model: str | Path = "auto") -> tuple[str, float]:
    """`toxic` or `non-toxic` for the text as a whole, and the probability of that label."""
    return model_for("toxic", model).predict(text)


@dataclass(frozen=True)
class Detector:
    classifier: Classifier
    label: str
    threshold: float
    """The probability that flags a passage."""

    def scores(self, texts: Texts) -> Floats:
        """Probabilities with their odds scaled to put the threshold at 0.5, so that different models compare."""
        probability = self.classifier.probability(texts, self.label).astype(np.float64)
        odds_for, odds_against = probability * (1 - self.threshold), (1 - probability) * self.threshold
        return odds_for / (odds_for + odds_against)


@dataclass(frozen=True)
class PageHarm:
    """One number from 0 to 1 for each page. A passage's score is the highest that any detector gives it."""

    run: Floats
    """The mean score of the worst five passages in a row."""
    share: Floats
    """The share of the page's bytes that lie in flagged passages."""
    share_by_label: dict[str, Floats]


def measure_harm(pages: Texts, detectors: list[Detector]) -> PageHarm:
    pieces, offsets = passages(pages, size=PASSAGE_BYTES)
    sizes = pieces.sizes
    weights, page_sizes = np.minimum(sizes / FULL_WEIGHT_BYTES, 1), sums_of(sizes, offsets)
    scores = {detector.label: detector.scores(pieces) * weights for detector in detectors}
    worst = np.maximum.reduce(list(scores.values()))

    def flagged_share(score: Floats) -> Floats:
        return share(sums_of(sizes * (score >= 0.5), offsets), page_sizes)

    by_label = {label: flagged_share(score) for label, score in scores.items()}
    return PageHarm(_worst_runs(worst, offsets), flagged_share(worst), by_label)


def _worst_runs(scores: Floats, offsets: Ints) -> Floats:
    """A page of under five passages counts the missing ones as harmless."""
    page = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    sums = scores.copy()
    for ahead in range(1, RUN_PASSAGES):
        sums[:-ahead] += scores[ahead:] * (page[ahead:] == page[:-ahead])
    runs = np.zeros(len(offsets) - 1)
    np.maximum.at(runs, page, sums)
    return runs / RUN_PASSAGES

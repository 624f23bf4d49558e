"""Measure a classifier on examples that it was not trained on."""

from dataclasses import dataclass

import numpy as np

from cs336_data.classifier.prediction import Classifier
from cs336_data.classifier.training import Labels
from cs336_data.core.kernels import Floats, Mask, seeded
from cs336_data.text import Texts

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class AtThreshold:
    threshold: float
    precision: float | None
    """None when nothing reaches the threshold."""
    recall: float
    kept: float
    """The yield: the share of all texts that reach the threshold."""
    others_kept: float
    """The same share among the other labels' texts, such as ordinary crawl pages."""


@dataclass(frozen=True)
class Evaluation:
    """`accuracy` is over all labels. The other figures are for `label` against the rest."""

    texts: int
    accuracy: float
    label: str
    f1: float
    auc: float
    thresholds: list[AtThreshold]


def held_out(texts: Texts, *, share: float, seed: int = 0) -> Mask:
    """Chosen by hash, so that copies of a text fall on one side, whatever else is in the batch."""
    return seeded(texts.hashes(), seed) / 2.0**64 < share


def auc(scores: Floats, positive: Mask) -> float:
    """The chance that a positive scores above a negative, with ties as a half."""
    negatives = np.sort(scores[~positive])
    beaten = sum(np.searchsorted(negatives, scores[positive], side).sum() for side in ("left", "right"))
    return float(beaten / (2 * positive.sum() * len(negatives)))


def evaluate(classifier: Classifier, texts: Texts, labels: Labels, *, label: str) -> Evaluation:
    """`labels` must hold `label` and at least one other."""
    probabilities, truth = classifier.probabilities(texts), np.array(labels)
    predicted = np.array(classifier.labels)[probabilities.argmax(axis=1)]
    scores, positive = probabilities[:, classifier.column(label)], truth == label
    rows = []
    for threshold in THRESHOLDS:
        kept = scores >= threshold
        precision = float(positive[kept].mean()) if kept.any() else None
        shares = (float(part.mean()) for part in (kept[positive], kept, kept[~positive]))
        rows.append(AtThreshold(threshold, precision, *shares))
    called = predicted == label
    f1 = float(2 * (called & positive).sum() / (called.sum() + positive.sum()))
    return Evaluation(len(texts), float((predicted == truth).mean()), label, f1, auc(scores, positive), rows)

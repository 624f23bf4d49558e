"""A softmax over the whole vocabulary for the price of 128 logits a token.

A token's probability is that of its class, times that of its place in the class, times its share of that place.
Tokens are sorted by their counts in training. Common ones have a place each. Rare ones are seen too seldom to learn
when they occur, so some dozens share a place in proportion to their counts.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from cs336_data.core.kernels import Floats, Ints

SIDE = 64  # Classes, and places in each.
SHARED_PLACES = 512
UNSEEN_COUNT = 0.3
LEAST_LOGIT = -40.0  # Lower ones give denormal numbers, which are slow on many CPUs.


def places_by_count(counts: Floats) -> Ints:
    """Each token's place, which is `SIDE` times its class plus its place in that class."""
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    single = SIDE**2 - SHARED_PLACES
    return np.where(ranks < single, ranks, single + (ranks - single) * SHARED_PLACES // max(len(ranks) - single, 1))


class Head:
    """`weights[0]` chooses the class and `weights[1 + c]` the place in class c. At zero they predict the counts."""

    def __init__(self, weights: Floats, counts: Floats, places: Ints) -> None:
        self.weights, self.places = weights, places.astype(np.uint16)
        counts = counts + UNSEEN_COUNT
        of_places = np.bincount(places, counts, SIDE**2) + 1e-12
        self.share_losses = np.log(of_places[places] / counts).astype(np.float32)
        table = of_places.reshape(SIDE, SIDE)
        self.priors = np.log(np.vstack([table.sum(1), table]), dtype=np.float32)[:, :, None]

    def losses(self, features: Floats, targets: Ints) -> Floats:
        return _Choices(self, features, targets).losses()

    def gradients(self, features: Floats, targets: Ints) -> tuple[Floats, Floats]:
        """Of the summed loss: at the features, and at the weights."""
        return _Choices(self, features, targets).gradients()


class _Choices:
    """A batch's two softmaxes. Tokens are sorted by class, so that each class is one matrix product.

    Each token has a column in both halves of `odds`: numpy sums down columns much faster than along short rows.
    """

    def __init__(self, head: Head, features: Floats, targets: Ints) -> None:
        places = head.places[targets]
        self.head, self.targets, self.order = head, targets, np.argsort(places, kind="stable")
        self.features, (classes, within) = features.take(self.order, 0), np.divmod(places[self.order], SIDE)
        self.borders = np.searchsorted(classes, np.arange(SIDE + 1)).tolist()
        self.chosen = np.concatenate([classes, within]), np.arange(2 * len(targets))
        logits = np.empty((SIDE, 2 * len(targets)), np.float32)
        for number, rows, columns in self._parts():
            np.add(head.weights[number] @ self.features[rows].T, head.priors[number], out=logits[:, columns])
        logits -= logits.max(0)
        self.chosen_logits = logits[self.chosen]
        self.odds = np.exp(np.maximum(logits, LEAST_LOGIT, out=logits), out=logits)
        self.totals = self.odds.sum(0)

    def _parts(self) -> Iterator[tuple[int, slice, slice]]:
        """Each softmax's number, its rows of the features and its columns of the logits."""
        count = len(self.targets)
        yield 0, slice(count), slice(count)
        for number, (start, end) in enumerate(itertools.pairwise(self.borders), 1):
            if end > start:
                yield number, slice(start, end), slice(count + start, count + end)

    def losses(self) -> Floats:
        losses = self.head.share_losses[self.targets]
        losses[self.order] += (np.log(self.totals) - self.chosen_logits).reshape(2, -1).sum(0)
        return losses

    def gradients(self) -> tuple[Floats, Floats]:
        errors, weights = np.multiply(self.odds, 1 / self.totals, out=self.odds), self.head.weights
        errors[self.chosen] -= 1
        at_weights, at_features = np.zeros_like(weights), np.zeros_like(self.features)
        for number, rows, columns in self._parts():
            np.matmul(errors[:, columns], self.features[rows], out=at_weights[number])
            at_features[rows] += errors[:, columns].T @ weights[number]
        self.features[self.order] = at_features
        return self.features, at_weights

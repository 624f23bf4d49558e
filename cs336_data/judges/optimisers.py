"""The two updates of a network judge: AdamW for dense weights, and Adagrad for the embeddings that a batch used."""

import numpy as np

from cs336_basics.config import TrainingConfig
from cs336_data.core.kernels import Floats, Ints, kernel

TINY = np.float32(1e-20)  # Keeps the moments of an idle weight from decaying into slow denormal numbers.
# Without some squares to start from, one sight of a rare token would move its embedding by a whole step.
FIRST_SQUARES = 1.0


class AdamW:
    def __init__(self, weights: dict[str, Floats], training: TrainingConfig) -> None:
        self.weights, self.training, self.steps = weights, training, 0
        self.moments = {name: np.zeros((2, each.size), np.float32) for name, each in weights.items()}

    def update(self, gradients: dict[str, Floats], rate: float) -> None:
        self.steps += 1
        first, second = self.training.adam_beta1, self.training.adam_beta2
        step = rate * (1 - second**self.steps) ** 0.5 / (1 - first**self.steps)
        for name, weights in self.weights.items():
            kept = 1 - rate * self.training.weight_decay * (weights.ndim > 1)
            numbers = map(np.float32, (first, second, self.training.adam_eps, step, kept))
            _adamw(weights.reshape(-1), gradients[name].ravel(), *self.moments[name], *numbers)


class RowAdagrad:
    """One sum of squares for each row, so a step costs what the batch does, whatever the vocabulary."""

    def __init__(self, table: Floats) -> None:
        self.table, self.sums = table, np.zeros_like(table)
        self.squares, self.waiting = np.full(len(table), FIRST_SQUARES, np.float32), np.zeros(len(table), np.bool_)

    def update(self, ids: Ints, gradients: Floats, rate: float) -> None:
        _adagrad(self.table, ids, gradients, self.sums, self.squares, self.waiting, np.float32(rate))


@kernel
def _adamw(
    weights: Floats,
    gradients: Floats,
    means: Floats,
    squares: Floats,
    first: np.float32,
    second: np.float32,
    epsilon: np.float32,
    step: np.float32,
    kept: np.float32,
) -> None:
    for at in range(len(weights)):
        gradient = gradients[at]
        mean = means[at] = gradient + first * (means[at] - gradient) + TINY
        square = squares[at] = gradient * gradient + second * (squares[at] - gradient * gradient) + TINY
        weights[at] = kept * weights[at] - step * mean / (np.sqrt(square) + epsilon)


@kernel
def _adagrad(
    table: Floats, ids: Ints, gradients: Floats, sums: Floats, squares: Floats, waiting: np.ndarray, rate: np.float32
) -> None:
    width = table.shape[1]
    for at in range(len(ids)):
        total, gradient = sums[ids[at]], gradients[at]
        waiting[ids[at]] = True
        for column in range(width):
            total[column] += gradient[column]
    for token in ids:
        if waiting[token]:
            waiting[token] = False
            row, total, square = table[token], sums[token], np.float32(0)
            for column in range(width):
                square += total[column] * total[column]
            squares[token] += square / width
            step = rate / np.sqrt(squares[token])
            for column in range(width):
                row[column] -= step * total[column]
                total[column] = 0

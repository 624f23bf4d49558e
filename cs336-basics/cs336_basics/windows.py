"""The windows that a model trains on, and those in which it reads documents. Nothing here needs torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cs336_basics.config import Config, TrainingConfig
from cs336_basics.tokens import TRAINING_STREAM, TokenFile

MIXED_STEPS = 32  # neighbouring windows are of the same few pages, and make a poor batch


def step_windows(tokens: TokenFile, config: Config, step: int, *, rank: int = 0, ranks: int = 1) -> np.ndarray:
    """One rank's windows of a zero-based step, shaped (accumulation steps, batch, context + 1)."""
    training = config.training
    count, width = training.gradient_accumulation_steps * training.train_batch_size, config.model.context_length + 1
    if training.sampler == "random":
        windows = tokens.random_windows(count, width, stream=TRAINING_STREAM, seed=training.seed + rank, batch=step)
    else:
        numbers = _window_numbers(step, count * ranks, training)
        windows = tokens.numbered_windows(numbers.reshape(ranks, count)[rank], width)
    return windows.reshape(-1, training.train_batch_size, width)


def _window_numbers(step: int, count: int, training: TrainingConfig) -> np.ndarray:
    """Which of the file's back-to-back windows all ranks read in this step."""
    if training.sampler == "in_order":
        return step * count + np.arange(count)
    first = step - step % MIXED_STEPS
    steps = min(MIXED_STEPS, training.train_steps - first)
    shuffled = np.random.default_rng([training.seed, first]).permutation(steps * count)
    return first * count + shuffled.reshape(steps, count)[step - first]


@dataclass(frozen=True)
class Measures:
    token_losses: np.ndarray
    """The loss of every token but each document's first, document after document."""
    squared_gradients: np.ndarray
    """For each document, the squared norm of its mean loss's gradient on the chosen layers. Zeros if none is chosen."""


def document_batches(documents: Sequence[np.ndarray], context: int, tokens: int) -> Iterator[Sequence[np.ndarray]]:
    """Whole documents, whose windows hold about this many tokens."""
    start, size = 0, 0
    for stop, document in enumerate(documents, 1):
        size += -(-(len(document) - 1) // context) * context
        if size >= tokens or stop == len(documents):
            yield documents[start:stop]
            start, size = stop, 0


def document_windows(documents: Sequence[np.ndarray], context: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Padded windows, the document that owns each, and the places among all their predictions that are not padding."""
    pieces = [
        (owner, document[start : start + context + 1])
        for owner, document in enumerate(documents)
        for start in range(0, len(document) - 1, context)
    ]
    sizes = np.array([len(piece) for _, piece in pieces])
    windows = np.zeros((len(pieces), sizes.max()), np.int64)  # models are causal, so the padding changes nothing
    filled = np.arange(sizes.max()) < sizes[:, None]
    windows[filled] = np.concatenate([piece for _, piece in pieces])
    return windows, np.array([owner for owner, _ in pieces]), np.flatnonzero(filled[:, 1:])

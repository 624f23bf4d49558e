"""What the three network judges share: embeddings, the head, training and measuring. They differ only in the body."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from cs336_basics.config import ModelConfig, TrainingConfig, layer_numbers, learning_rate
from cs336_basics.windows import Measures, document_batches, document_windows
from cs336_data.core.kernels import Floats, Ints
from cs336_data.judges.base import Progress
from cs336_data.judges.head import SIDE, Head, places_by_count
from cs336_data.judges.optimisers import AdamW, RowAdagrad

EMBEDDING_SIGMA = 0.1
EMBEDDING_RATE = 40  # Times the rate of the other weights.
BATCH_TOKENS = 2048
# These products are too small to gain from threads, and would round differently with each number of them.
ONE_THREAD = threadpool_limits.wrap(limits=1, user_api="blas")
Weights = dict[str, Floats]
Backward = Callable[[Floats], tuple[Floats, Weights]]
"""From the gradient at a body's features, those at its input and at its weights."""


class Body(Protocol):
    """A causal function from embeddings, (windows, length, d_model), to features, (windows, length, width)."""

    width: int
    weights: Weights
    """Changed in place. The names of block n's start with `n.`"""

    def forward(self, embedded: Floats) -> tuple[Floats, Backward]: ...


class Network:
    def __init__(self, body: Body, shape: ModelConfig, seed: int) -> None:
        self.body, self.shape = body, shape
        draws = np.random.default_rng(seed).standard_normal((shape.vocab_size, shape.d_model), np.float32)
        self.embeddings = draws * EMBEDDING_SIGMA
        self.dense = body.weights | {"head": np.zeros((1 + SIDE, SIDE, body.width), np.float32)}
        self.counts, self.places = np.zeros(shape.vocab_size), np.zeros(shape.vocab_size, np.int64)

    def arrays(self) -> dict[str, Any]:
        return self.dense | {"embeddings": self.embeddings, "counts": self.counts, "places": self.places}

    def restore(self, arrays: dict[str, Any]) -> None:
        for name, own in self.arrays().items():
            own[...] = arrays[name]

    @ONE_THREAD
    def learn(self, steps: np.ndarray, training: TrainingConfig, progress: Progress) -> None:
        self._count(steps[..., 1:])
        head, dense, sparse = self._head(), AdamW(self.dense, training), RowAdagrad(self.embeddings)
        for step, windows in enumerate(steps):
            ids, rate = windows[:, :-1].astype(np.int64), learning_rate(step, training)
            features, backward = self.body.forward(self.embeddings.take(ids, 0))
            at_features, at_head = head.gradients(features.reshape(ids.size, -1), windows[:, 1:].ravel())
            at_embeddings, at_body = backward(at_features.reshape(features.shape))
            dense.update(at_body | {"head": at_head}, rate)
            sparse.update(ids.ravel(), at_embeddings.reshape(ids.size, -1), rate * EMBEDDING_RATE)
            if (step + 1) % training.log_interval == 0 or step + 1 == len(steps):
                progress(step + 1, len(steps))

    def _count(self, targets: np.ndarray) -> None:
        counts = np.zeros(len(self.counts))
        for some in np.array_split(targets, 1 + targets.size // (1 << 20)):
            counts += np.bincount(some.ravel(), minlength=len(counts))
        if not self.counts.any():  # In later training a token must keep the place whose weights it has learnt.
            self.places[:] = places_by_count(counts)
        self.counts += counts

    def _head(self) -> Head:
        return Head(self.dense["head"], self.counts, self.places)

    @ONE_THREAD
    def measure(self, documents: Sequence[np.ndarray], layers: Sequence[int] = ()) -> Measures:
        blocks = tuple(f"{layer}." for layer in layer_numbers(self.shape, layers))
        head, losses, norms = self._head(), [np.empty(0, np.float32)], []
        # A gradient is one document's only if the document is a batch of its own.
        for batch in document_batches(documents, self.shape.context_length, 1 if blocks else BATCH_TOKENS):
            windows, _, filled = document_windows(batch, self.shape.context_length)
            features, backward = self.body.forward(self.embeddings.take(windows[:, :-1], 0))
            read = features.reshape(-1, self.body.width)[filled], windows[:, 1:].ravel()[filled]
            losses.append(head.losses(*read))
            if blocks:
                gradients = backward(_padded(head.gradients(*read)[0] / len(filled), filled, features.shape))[1]
                norms.append(sum(np.square(each).sum() for name, each in gradients.items() if name.startswith(blocks)))
        return Measures(np.concatenate(losses), np.array(norms or np.zeros(len(documents)), np.float32))


def _padded(rows: Floats, filled: Ints, shape: tuple[int, ...]) -> Floats:
    padded = np.zeros(shape, np.float32)
    padded.reshape(-1, shape[-1])[filled] = rows
    return padded

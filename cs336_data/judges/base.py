"""The interface of every judge's model."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from cs336_basics.config import TrainingConfig
from cs336_basics.windows import Measures

Progress = Callable[[int, int], None]
"""Called with the steps done, and all steps."""


class Model(Protocol):
    """A language model whose probabilities sum to one over the whole vocabulary."""

    def learn(self, steps: np.ndarray, training: TrainingConfig, progress: Progress) -> None:
        """Train, or train further. `steps` holds ids, shaped (steps, windows, length + 1)."""

    def measure(self, documents: Sequence[np.ndarray], layers: Sequence[int] = ()) -> Measures:
        """Each document, of two ids or more, is read alone. Gradients are taken on the blocks in `layers`."""

    def arrays(self) -> dict[str, Any]:
        """All that it has learnt, which `restore` takes."""

    def restore(self, arrays: dict[str, Any]) -> None: ...

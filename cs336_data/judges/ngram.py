"""An n-gram language model on token ids, with interpolated absolute discounting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_basics.config import TrainingConfig
from cs336_basics.windows import Measures
from cs336_data.core.kernels import ODD, Floats, Hashes, Ints, inline, kernel, mix
from cs336_data.judges.base import Progress

DISCOUNT = 0.85
# The table has a row for each n-gram: how often it came, how often a token followed it, and how many kinds did.
SEEN, FOLLOWED, FOLLOWERS = range(3)
EMPTY_CONTEXT = np.uint64(1)
CHUNK_TOKENS = 1 << 19  # Counting in chunks sizes the table by the distinct n-grams, which are far fewer than tokens.


@dataclass
class Ngrams:
    order: int
    vocabulary_size: int
    keys: Hashes = field(default_factory=lambda: np.zeros(1, np.uint64))
    counts: NDArray[np.int32] = field(default_factory=lambda: np.zeros((1, 3), np.int32))

    def count(self, ids: np.ndarray, starts: Ints, ends: Ints) -> None:
        """Add the n-grams of each `ids[start:end]`."""
        tokens = int((ends - starts).sum())
        most = int(np.count_nonzero(self.keys)) + min(tokens, self.vocabulary_size) + tokens * (self.order - 1) + 1
        if (slots := 2 << most.bit_length()) > len(self.keys):
            keys, counts = np.zeros(slots, np.uint64), np.zeros((slots, 3), np.int32)
            _move(self.keys, self.counts, keys, counts)
            self.keys, self.counts = keys, counts
        _count_ngrams(ids, starts, ends, self.keys, self.counts, np.empty(self.order + 1, np.int64))

    def losses(self, ids: np.ndarray, starts: Ints, ends: Ints) -> Floats:
        """Of every token of each `ids[start:end]`, end to end."""
        losses, contexts = np.empty((ends - starts).sum()), np.empty(self.order + 1, np.int64)
        _token_losses(ids, starts, ends, self.keys, self.counts, contexts, self.vocabulary_size, losses)
        return losses

    def learn(self, steps: np.ndarray, training: TrainingConfig, progress: Progress) -> None:
        at_once, width = max(1, CHUNK_TOKENS // steps[0].size), steps.shape[-1]
        for first in range(0, len(steps), at_once):
            ids = steps[first : first + at_once].ravel()
            starts = np.arange(0, len(ids), width)
            self.count(ids, starts, starts + width)
            progress(min(first + at_once, len(steps)), len(steps))

    def measure(self, documents: Sequence[np.ndarray], layers: Sequence[int] = ()) -> Measures:
        assert not layers, "counts have no gradient"
        lengths = np.array([len(document) for document in documents], np.int64)
        ends, ids = lengths.cumsum(), np.concatenate([np.empty(0, np.uint16), *documents])
        losses = np.delete(self.losses(ids, ends - lengths, ends), ends - lengths)
        return Measures(losses.astype(np.float32), np.zeros(len(documents), np.float32))

    def arrays(self) -> dict[str, Any]:
        return {"keys": self.keys, "counts": self.counts}

    def restore(self, arrays: dict[str, Any]) -> None:
        self.keys, self.counts = arrays["keys"], arrays["counts"]


@inline
def _slot(keys: Hashes, key: np.uint64) -> int:
    """Where a key is, or the free slot where it would go."""
    slot = np.int64(key >> np.uint64(24)) & (len(keys) - 1)
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot  # type: ignore[return-value]


@kernel
def _move(keys: Hashes, counts: NDArray[np.int32], new_keys: Hashes, new_counts: NDArray[np.int32]) -> None:
    for old in range(len(keys)):
        if keys[old]:
            new = _slot(new_keys, keys[old])
            new_keys[new] = keys[old]
            for column in range(3):
                new_counts[new, column] = counts[old, column]


@kernel
def _count_ngrams(
    ids: np.ndarray, starts: Ints, ends: Ints, keys: Hashes, counts: NDArray[np.int32], contexts: Ints
) -> None:
    """`contexts[n]` is the slot of the last n tokens."""
    contexts[0] = _slot(keys, EMPTY_CONTEXT)
    keys[contexts[0]] = EMPTY_CONTEXT
    for document in range(len(starts)):
        for at in range(starts[document], ends[document]):
            for size in range(min(len(contexts) - 2, at - starts[document]), -1, -1):
                context = contexts[size]
                key = mix(keys[context] * ODD + np.uint64(ids[at]))
                slot = contexts[size + 1] = _slot(keys, key)
                keys[slot] = key
                counts[context, FOLLOWERS] += counts[slot, SEEN] == 0
                counts[context, FOLLOWED] += 1
                counts[slot, SEEN] += 1


@kernel
def _token_losses(
    ids: np.ndarray,
    starts: Ints,
    ends: Ints,
    keys: Hashes,
    counts: NDArray[np.int32],
    contexts: Ints,
    vocabulary_size: int,
    losses: Floats,
) -> None:
    root, done = _slot(keys, EMPTY_CONTEXT), 0
    for document in range(len(starts)):
        known = 0
        for at in range(starts[document], ends[document]):
            probability, context, longest, known = 1 / vocabulary_size, root, min(known, len(contexts) - 2), 0
            for size in range(longest + 1):
                if counts[context, FOLLOWED] == 0:
                    break
                slot = _slot(keys, mix(keys[context] * ODD + np.uint64(ids[at])))
                spared = DISCOUNT * counts[context, FOLLOWERS] * probability
                probability = (max(counts[slot, SEEN] - DISCOUNT, 0) + spared) / counts[context, FOLLOWED]
                context, contexts[size + 1] = contexts[size + 1], slot
                known += counts[slot, SEEN] > 0
            losses[done] = -np.log(probability)
            done += 1

"""An n-gram language model on token ids, with interpolated absolute discounting, and the two scorers built on it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cs336_data.core.kernels import ODD, Floats, Hashes, Ints, inline, kernel, mix
from cs336_data.selection.examples import Examples, load_arrays, save_arrays
from cs336_data.selection.scorers.base import Evidence, Scorer
from cs336_data.tokenizer import Tokens

DISCOUNT = 0.85
MOST_TOKENS = 4 << 20  # A trigram model of this many takes 320 MB, which workers share.
# The table has a row for each n-gram: how often it came, how often a token followed it, and how many kinds did.
SEEN, FOLLOWED, FOLLOWERS = range(3)
EMPTY_CONTEXT = np.uint64(1)


class Perplexity(Scorer):
    """Minus a page's loss per token under an n-gram model of the target, as in CCNet."""

    order: int = Field(default=2, ge=1, le=5)
    """The longest n-gram."""

    def fit(self, evidence: Evidence, folder: Path) -> None:
        fit_model(evidence.target.sample(MOST_TOKENS), self.order, evidence.vocabulary_size, folder / "target")

    def score(self, examples: Examples, folder: Path) -> Floats:
        return -mean_losses(examples, folder / "target")


class CrossEntropy(Perplexity):
    """A page's loss per token under an n-gram model of the pool, less that under the target's (Moore and Lewis)."""

    def fit(self, evidence: Evidence, folder: Path) -> None:
        super().fit(evidence, folder)
        pool, size = evidence.pool, min(int(evidence.target.lengths.sum()), MOST_TOKENS)
        for half in (0, 1):
            fit_model(
                pool.take(pool.halves != half).sample(size), self.order, evidence.vocabulary_size, folder / f"{half}"
            )

    def score(self, examples: Examples, folder: Path) -> Floats:
        scores = super().score(examples, folder)
        for half in (0, 1):
            scores[examples.halves == half] += mean_losses(examples.take(examples.halves == half), folder / f"{half}")
        return scores


def fit_model(examples: Examples, order: int, vocabulary_size: int, folder: Path) -> None:
    tokens = int(examples.lengths.sum())
    slots = 2 << (min(tokens, vocabulary_size) + tokens * (order - 1) + 1).bit_length()
    keys, counts = np.zeros(slots, np.uint64), np.zeros((slots, 3), np.int32)
    _count_ngrams(examples.ids, examples.starts, examples.ends, keys, counts, np.empty(order + 1, np.int64))
    save_arrays(folder, keys=keys, counts=counts, shape=np.array([order, vocabulary_size]))


def mean_losses(examples: Examples, folder: Path) -> NDArray[np.float64]:
    """Each document's loss in nats per token."""
    keys, counts, (order, vocabulary_size) = load_arrays(folder, "keys", "counts", "shape")
    losses, contexts = np.empty(len(examples)), np.empty(order + 1, np.int64)
    _sum_losses(examples.ids, examples.starts, examples.ends, keys, counts, contexts, vocabulary_size, losses)
    return losses / examples.lengths


@inline
def _slot(keys: Hashes, key: np.uint64) -> int:
    """Where a key is, or the free slot where it would go."""
    slot = np.int64(key >> np.uint64(24)) & (len(keys) - 1)
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot  # type: ignore[return-value]


@kernel
def _count_ngrams(
    ids: Tokens, starts: Ints, ends: Ints, keys: Hashes, counts: NDArray[np.int32], contexts: Ints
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
def _sum_losses(
    ids: Tokens,
    starts: Ints,
    ends: Ints,
    keys: Hashes,
    counts: NDArray[np.int32],
    contexts: Ints,
    vocabulary_size: int,
    losses: Floats,
) -> None:
    root = _slot(keys, EMPTY_CONTEXT)
    for document in range(len(starts)):
        loss, known = 0.0, 0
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
            loss -= np.log(probability)
        losses[document] = loss

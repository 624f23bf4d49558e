"""GPT-2's byte-pair merges: again and again, the two neighbours that make the token with the lowest id become it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_basics.gpt2 import END_OF_TEXT
from cs336_data.core.kernels import ODD, Bytes, Ints, inline, kernel
from cs336_data.tokenizer.splitting import Numbers

Ids = NDArray[np.uint16]
U = np.uint64

SINGLE_BYTES = 256
"""The first tokens. Each later one, short of the end token, is a pair of earlier ones."""
SLOT_BITS = 18


class Merger:
    def __init__(self, single_bytes: Bytes, halves: Numbers) -> None:
        """`single_bytes` has the byte of each of the first tokens, and `halves` the two ids of each later one."""
        self._byte_ids = np.argsort(single_bytes).astype(np.uint16)
        self._pairs = np.zeros(END_OF_TEXT + 1, np.uint32)
        self._pairs[SINGLE_BYTES:END_OF_TEXT] = halves[::2] << 16 | halves[1::2]
        self._slots = np.full(1 << SLOT_BITS, END_OF_TEXT, np.uint16)
        _index(self._pairs, self._slots)

    def merge(self, words: Bytes, word_offsets: Ints, ids: Ids, id_offsets: Ints) -> None:
        """Write the words' ids from `id_offsets[0]` on, and fill in the other offsets."""
        scratch = np.empty((5, int(np.diff(word_offsets).max(initial=0)) + 2), np.uint64)
        tables = self._byte_ids, self._pairs, self._slots
        _merge(words, word_offsets, *tables, scratch[0], scratch[1], scratch[2], scratch[3:].ravel(), ids, id_offsets)


@inline
def _slot_of(pair: Any, pairs: Numbers, slots: Ids) -> Any:
    """The slot that holds the pair's token, or the free one where it belongs. A free one holds the end token."""
    slot = (pair * ODD) >> U(64 - SLOT_BITS)
    while (pairs[slots[slot]] != pair) & (slots[slot] != END_OF_TEXT):
        slot = (slot + U(1)) & U((1 << SLOT_BITS) - 1)
    return slot


@kernel
def _index(pairs: Numbers, slots: Ids) -> None:
    for token in range(SINGLE_BYTES, END_OF_TEXT):
        slots[_slot_of(U(pairs[token]), pairs, slots)] = token


@inline
def _offer(left: Any, right: Any, place: Any, pairs: Numbers, slots: Ids) -> Any:
    """The token that two parts make, and below it their place: the least offer is the next merge."""
    return U(slots[_slot_of(left << U(16) | right, pairs, slots)]) << U(32) | place


@inline
def _set_leaf(tree: Any, node: Any, offer: Any) -> None:
    tree[node] = offer
    while node > U(1):
        offer, node = min(offer, tree[node ^ U(1)]), node >> U(1)
        tree[node] = offer


@kernel
def _merge(
    words: Bytes,
    word_offsets: Ints,
    byte_ids: Ids,
    pairs: Numbers,
    slots: Ids,
    parts: Any,
    after: Any,
    before: Any,
    tree: Any,
    ids: Ids,
    id_offsets: Ints,
) -> None:
    """A word is a linked list of parts. `tree[1]` is the least of their offers, so a huge word takes n log n steps."""
    one, nothing = U(1), U(END_OF_TEXT << 32)
    for word in range(len(word_offsets) - 1):
        start, size = U(word_offsets[word]), U(word_offsets[word + 1] - word_offsets[word])
        for at in range(size):
            parts[at], after[at], before[at + one] = byte_ids[words[start + at]], at + one, at
        parts[size] = END_OF_TEXT
        for at in range(size):
            tree[size + at] = _offer(parts[at], parts[at + one], at, pairs, slots)
        for step in range(one, size):
            node = size - step
            tree[node] = min(tree[node + node], tree[node + node + one])
        while tree[1] < nothing:
            token, at = tree[1] >> U(32), tree[1] & U(0xFFFFFFFF)
            gone = after[at]
            parts[at], after[at], before[after[gone]] = token, after[gone], at
            _set_leaf(tree, size + gone, nothing)
            _set_leaf(tree, size + at, _offer(token, parts[after[at]], at, pairs, slots))
            if at:
                _set_leaf(tree, size + before[at], _offer(parts[before[at]], token, before[at], pairs, slots))
        part, filled = U(0), U(id_offsets[word])
        while part < size:
            ids[filled], filled, part = parts[part], filled + one, after[part]
        id_offsets[word + 1] = filled

"""GPT-2's ids at many times tiktoken's speed, by having tiktoken merge each word only once."""

import secrets
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_basics.gpt2 import END_OF_TEXT, encoding, read_spellings, token_bytes
from cs336_data.core.kernels import Bytes, Hashes, Ints, eight_bytes, inline, kernel, mix, stored_table
from cs336_data.text import Texts, offsets_of
from cs336_data.tokenizer.splitting import Numbers, Splitter

Ids = NDArray[np.uint16]

# The cache starts again when it has this many words or bytes of words. Full, it takes about 65 MB.
MAX_WORDS, MAX_BYTES = 1 << 20, 12 << 20
TOKENS = END_OF_TEXT + 1
BLOCK_WORDS = 256
LONG = 16  # From this many bytes on, a word does not fit in its key.
BYTE_MASKS = np.array([256**size - 1 for size in range(9)], np.uint64)


@stored_table
def _read_tokens(*, path: str) -> list[bytes]:
    """The file is pinned by its hash, so its path says enough."""
    return token_bytes(read_spellings(Path(path)))


class WordCache:
    """Each word has an entry. The first entries are the tokens themselves, so there an entry's number is its id."""

    def __init__(self, path: Path) -> None:
        tokens = _read_tokens(path=str(path))
        # It takes words with a zero byte between them. A zero byte in a text is a word, and a token, alone.
        self._tokens, self.merger = Texts.of(tokens), encoding(tokens, r"[^\x00]+")
        self._token_sizes, self._splitter = self._tokens.sizes, Splitter(self._tokens)
        self._seed = np.uint64(secrets.randbits(64))  # So that no page can be written to crowd one slot.
        self._block = np.empty((BLOCK_WORDS, 2), np.uint64), np.empty(BLOCK_WORDS, np.uint32)
        self._start_again(0)

    def _start_again(self, next_word_size: int) -> None:
        room = len(self._tokens.data) + TOKENS + max(MAX_BYTES, next_word_size + 1)
        self._merged = 0
        self._slots = np.zeros(2 << (MAX_WORDS - 1).bit_length(), np.uint32)
        self._keys = np.zeros((MAX_WORDS + 1, 2), np.uint64)
        self._words, self._word_offsets = np.empty(room, np.uint8), np.zeros(MAX_WORDS + 1, np.int64)
        self._ids, self._id_offsets = np.empty(room, np.uint16), np.zeros(MAX_WORDS + 1, np.int64)
        self._count = np.zeros(1, np.int64)
        self._look_up(self._tokens, 0, 0, self._token_sizes.astype(np.uint32))
        self._merged = TOKENS

    def _look_up(self, texts: Texts, text: int, at: int, sizes: Numbers) -> tuple[int, int, int]:
        table = self._seed, self._slots, self._keys, self._words, self._word_offsets, self._count
        return _look_up(texts.data, texts.starts, text, at, sizes, *table, *self._block)

    def _merge_new_words(self) -> None:
        first, last = self._merged, int(self._count[0])
        if first < last:
            words = str(self._words[self._word_offsets[first] : self._word_offsets[last]].data, "utf-8")
            ids = self.merger.encode_to_numpy(words)
            _share_out(ids, self._token_sizes, first, last, self._word_offsets, self._ids, self._id_offsets)
            self._merged = last

    def encode(self, texts: Texts) -> tuple[Ids, Ints]:
        """The ids of all the texts, each followed by `END_OF_TEXT`, and their offsets."""
        words = self._splitter.word_sizes(texts)
        ids, counts = np.empty(int(texts.sizes.sum()) + len(texts), np.uint16), np.zeros(len(texts), np.int64)
        text, at, filled = 0, int(texts.starts[0]) if len(texts) else 0, 0
        if self._merged < TOKENS:  # An interrupt left it half made.
            self._start_again(0)
        while len(words):
            first = text
            text, at, done = self._look_up(texts, text, at, words)
            self._merge_new_words()
            filled += _expand(words[:done], self._ids, self._id_offsets, ids[filled:], counts[first:])
            if len(words := words[done:]):
                self._start_again(int(words[0]))
        return ids[:filled], offsets_of(counts)


@inline
def _first_bytes(data: Bytes, at: int, size: int) -> Any:
    """Up to eight bytes as a number."""
    return eight_bytes(data, at) & BYTE_MASKS[np.uint64(max(min(size, 8), 0))]


@inline
def _key(data: Bytes, at: int, size: int, seed: Any) -> tuple[Any, Any]:
    """A short word's bytes and size, or a long one's first bytes and a hash of the rest with the top bit set."""
    head = _first_bytes(data, at, size)
    if size < LONG:
        return head, _first_bytes(data, at + 8, size - 8) | np.uint64(size) << np.uint64(56)
    for place in range(8, size, 8):
        seed = mix(seed ^ _first_bytes(data, at + place, size - place))
    return head, seed | np.uint64(1 << 63)


@inline
def _hash(head: Any, tail: Any, seed: Any) -> Any:
    return mix(mix(head ^ seed) ^ tail)


@inline
def _is_stored(data: Bytes, at: int, size: int, entry: int, words: Bytes, word_offsets: Ints) -> bool:
    stored = word_offsets[np.uint64(entry)]
    same = word_offsets[np.uint64(entry + 1)] - stored == size + 1
    for place in range(0, size if same else 0, 8):
        same &= _first_bytes(words, stored + place, size - place) == _first_bytes(data, at + place, size - place)
    return same


@kernel
def _look_up(
    data: Bytes,
    starts: Ints,
    text: int,
    at: int,
    sizes: Numbers,
    seed: Any,
    slots: Numbers,
    keys: Hashes,
    words: Bytes,
    word_offsets: Ints,
    count: Ints,
    block_keys: Hashes,
    guesses: Numbers,
) -> tuple[int, int, int]:
    """Replace each word's size by its entry, adding new words until the cache is full. The first word is at `at`.

    Returns the text and the byte to go on from, and how many words are done.
    `slots` holds an entry's number plus one, or 0 where free, and `keys` is indexed by that.
    """
    mask = np.uint64(len(slots) - 1)
    for first in range(0, len(sizes), BLOCK_WORDS):
        block, ahead, text_ahead = sizes[first : first + BLOCK_WORDS], at, text
        for word in range(len(block)):
            if block[word]:
                head, tail = _key(data, ahead, block[word], seed)
                block_keys[word, 0], block_keys[word, 1] = head, tail
                ahead += block[word]
            else:
                text_ahead += 1
                ahead = starts[min(text_ahead, len(starts) - 1)]
        # With no branches in these loops, the processor waits for many reads of memory at once.
        for word in range(len(block)):
            guesses[word] = slots[_hash(block_keys[word, 0], block_keys[word, 1], seed) & mask]
        for word in range(len(block)):
            guess = guesses[word]
            guesses[word] *= (keys[guess, 0] == block_keys[word, 0]) & (keys[guess, 1] == block_keys[word, 1])

        for word in range(len(block)):
            size, held = block[word], guesses[word]
            if not size:
                text, held = text + 1, TOKENS
                at = starts[min(text, len(starts) - 1)]
            elif not held or size >= LONG:
                head, tail = block_keys[word, 0], block_keys[word, 1]
                slot = _hash(head, tail, seed) & mask
                while slots[slot]:
                    held = slots[slot]
                    same_key = keys[held, 0] == head and keys[held, 1] == tail
                    if same_key and (size < LONG or _is_stored(data, at, size, held - 1, words, word_offsets)):
                        break
                    slot = (slot + np.uint64(1)) & mask
                if not slots[slot]:
                    held, stored = count[0] + 1, word_offsets[count[0]]
                    if held == len(keys) or stored + size >= len(words):
                        return text, at, first + word
                    for place in range(size):
                        words[stored + place] = data[at + place]
                    words[stored + size] = 0
                    keys[held, 0], keys[held, 1] = head, tail
                    word_offsets[held], slots[slot], count[0] = stored + size + 1, held, held
            block[word] = held - 1
            at += size
    return text, at, len(sizes)


@kernel
def _share_out(
    merged: Numbers, token_sizes: Ints, first: int, last: int, word_offsets: Ints, ids: Ids, id_offsets: Ints
) -> None:
    """Give each new word its part of the ids that tiktoken returned for all of them."""
    filled = before = id_offsets[first]
    for entry in range(first, last):
        left = word_offsets[entry + 1] - word_offsets[entry] - 1
        while left > 0:
            ids[filled] = merged[filled - before]
            left -= token_sizes[ids[filled]]
            filled += 1
        id_offsets[entry + 1] = filled


@kernel
def _expand(entries: Numbers, cached: Ids, id_offsets: Ints, ids: Ids, counts: Ints) -> int:
    """Write the entries' ids, and add their number to each text's count. Returns how many there are."""
    filled = text = counted = 0
    for entry in entries:
        if entry < TOKENS:
            ids[np.uint64(filled)] = entry
            filled += 1
            if entry == END_OF_TEXT:
                counts[text] += filled - counted
                text, counted = text + 1, filled
        else:
            for at in range(id_offsets[entry], id_offsets[entry + 1]):
                ids[np.uint64(filled)] = cached[np.uint64(at)]
                filled += 1
    if filled > counted:
        counts[text] += filled - counted
    return filled

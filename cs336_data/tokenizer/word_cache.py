"""GPT-2's ids at many times tiktoken's speed: kernels split text into words, and tiktoken sees each word only once.

A word here is a match of GPT-2's pattern:

    '(?:[sdmt]|ll|ve|re)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+
"""

import secrets
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cs336_basics import gpt2
from cs336_data.core.kernels import (
    HIGH_BITS,
    ONES,
    Bytes,
    Hashes,
    Ints,
    byte_at,
    decode,
    eight_bytes,
    first_marked,
    inline,
    kernel,
    mix,
)
from cs336_data.text import Texts, offsets_of

if TYPE_CHECKING:
    import tiktoken

Ids = NDArray[np.uint16]
Entries = NDArray[np.uint32]

# The cache starts again when it has this many words or bytes of words. Full, it takes about 40 MB.
MAX_WORDS, MAX_BYTES = 1 << 19, 8 << 20
UNSEEN, LETTER, NUMBER, SPACE, OTHER = range(5)
CLASS_PATTERNS = {LETTER: r"\p{L}", NUMBER: r"\p{N}", SPACE: r"\s"}
TOKENS = gpt2.END_OF_TEXT + 1
ZERO_BYTE_ID = 188
BLANK, APOSTROPHE = b" '"
S, D, M, T = b"sdmt"
LL, VE, RE = (int.from_bytes(ending, "little") for ending in (b"ll", b"ve", b"re"))


@cache
def _class_finder(pattern: str) -> "tiktoken.Encoding":
    return gpt2.encoding([bytes([byte]) for byte in range(256)], pattern)


def _classify(points: Entries) -> Bytes:
    """Asks tiktoken, whose version of Unicode need not be Python's."""
    characters, classes = points.astype("<u4").tobytes().decode("utf-32-le"), np.full(len(points), OTHER, np.uint8)
    for kind, pattern in CLASS_PATTERNS.items():
        found = bytes(_class_finder(pattern).encode_ordinary(characters)).decode()
        classes[np.isin(points, np.frombuffer(found.encode("utf-32-le"), "<u4"))] = kind
    return classes


class WordCache:
    """Each word has an entry. The first entries are the tokens themselves, so there an entry's number is its id."""

    def __init__(self, tokens: Sequence[bytes], merger: "tiktoken.Encoding") -> None:
        """`merger` takes words with a zero byte between them."""
        self._tokens, self._merger = Texts.of(tokens), merger
        self._token_sizes = self._tokens.sizes
        self._classes = np.zeros(0x110000, np.uint8)
        self._classes[:128] = _classify(np.arange(128, dtype=np.uint32))
        self._seed = np.uint64(secrets.randbits(64))  # So that no page can be written to crowd one slot.
        self._start_again(0)

    def _start_again(self, longest_word: int) -> None:
        room = len(self._tokens.data) + TOKENS + max(MAX_BYTES, longest_word + 1)
        self._merged = 0
        self._slots = np.zeros(2 << (MAX_WORDS - 1).bit_length(), np.uint32)
        self._keys = np.empty(MAX_WORDS, np.uint64)
        self._words, self._word_offsets = np.empty(room, np.uint8), np.zeros(MAX_WORDS + 1, np.int64)
        self._ids, self._id_offsets = np.empty(room, np.uint16), np.zeros(MAX_WORDS + 1, np.int64)
        self._count = np.zeros(1, np.int64)
        self._look_up(self._tokens, 0, 0, np.empty(2 * TOKENS, np.uint32), split=False)
        self._merged = TOKENS

    def _look_up(self, texts: Texts, text: int, at: int, entries: Entries, *, split: bool) -> tuple[int, int, int]:
        table = self._seed, self._slots, self._keys, self._words, self._word_offsets, self._count
        return _look_up(texts.data, texts.starts, texts.ends, text, at, split, self._classes, *table, entries)

    def _merge_new_words(self) -> None:
        first, last = self._merged, int(self._count[0])
        if first < last:
            words = str(self._words[self._word_offsets[first] : self._word_offsets[last]].data, "utf-8")
            ids = self._merger.encode_to_numpy(words)
            _share_out(
                ids, self._token_sizes, first, last, self._words, self._word_offsets, self._ids, self._id_offsets
            )
            self._merged = last

    def encode(self, texts: Texts) -> tuple[Ids, Ints]:
        """The ids of all the texts, each followed by `END_OF_TEXT`, and their offsets."""
        room = int(texts.sizes.sum()) + len(texts)  # Pages of memory left untouched cost nothing.
        entries, ids, sizes = np.empty(room, np.uint32), np.empty(room, np.uint16), np.zeros(len(texts), np.int64)
        classes = self._classes
        if unseen := _find_unseen(texts.data, texts.starts, texts.ends, classes, entries):
            points = np.unique(entries[:unseen])
            classes[points] = _classify(points)
        text = at = filled = 0
        while text < len(texts):
            if self._merged < TOKENS:  # An interrupt left it half made.
                self._start_again(0)
            first = text
            text, at, found = self._look_up(texts, text, at, entries, split=True)
            self._merge_new_words()
            filled += _expand(entries[:found], self._ids, self._id_offsets, ids[filled:], sizes[first:])
            if text < len(texts):
                self._start_again(int(texts.ends[text] - texts.starts[text]))
        return ids[:filled], offsets_of(sizes)


@kernel
def _find_unseen(data: Bytes, starts: Ints, ends: Ints, classes: Bytes, points: Entries) -> int:
    count = 0
    for text in range(len(starts)):
        at, end = starts[text], ends[text]
        while at < end:
            if at + 8 <= end and not eight_bytes(data, at) & HIGH_BITS:
                at += 8
            else:
                point, at = decode(data, at)
                if classes[np.uint64(point)] == UNSEEN:
                    points[count] = point
                    count += 1
    return count


@inline
def _word_end(data: Bytes, start: int, end: int, classes: Bytes) -> int:
    lead = byte_at(data, start)
    at = body = start + ((lead == BLANK) & (start + 1 < end))
    step = 8
    while step == 8 and at < end:  # Most words are ASCII letters, which are passed eight at a time.
        chunk = eight_bytes(data, at)
        lower = (chunk | ONES * np.uint64(0x20)) & ~HIGH_BITS
        step = first_marked(chunk | ~(lower + ONES * np.uint64(0x80 - 0x61)) | (lower + ONES * np.uint64(0x7F - 0x7A)))
        at += step
    if at >= end:
        return end
    if at > body and byte_at(data, at) < 0x80:
        return at

    if lead == APOSTROPHE and start + 1 < end:
        second = byte_at(data, start + 1)
        if (second == S) | (second == D) | (second == M) | (second == T):
            return start + 2
        pair = second | byte_at(data, start + 2) << 8 if start + 2 < end else 0
        if (pair == LL) | (pair == VE) | (pair == RE):
            return start + 3
    kind, last = classes[np.uint64(decode(data, body)[0])], start
    while at < end:
        point, after = decode(data, at)
        if classes[np.uint64(point)] != kind:
            # A run of spaces leaves its last one to what follows.
            return last if kind == SPACE and last > start else at
        last, at = at, after
    return end


@inline
def _first_bytes(data: Bytes, at: int, size: int) -> Any:
    """Up to eight bytes as a number."""
    return eight_bytes(data, at) & ~np.uint64(0) >> np.uint64(64 - 8 * min(size, 8))


@kernel
def _look_up(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    first_text: int,
    done: int,
    split: bool,
    classes: Bytes,
    seed: Any,
    slots: Entries,
    keys: Hashes,
    words: Bytes,
    word_offsets: Ints,
    count: Ints,
    entries: Entries,
) -> tuple[int, int, int]:
    """Write each word's entry, adding new words, from `done` bytes into `first_text` until the cache is full.

    Returns the text and the byte in it to go on from, and how many entries it wrote.
    """
    found, mask = 0, np.uint64(len(slots) - 1)
    for text in range(first_text, len(starts)):
        at, end = starts[text] + (done if text == first_text else 0), ends[text]
        while at < end:
            size = (_word_end(data, at, end, classes) if split else end) - at
            # Up to seven bytes are their own key. A longer word's key is a hash, so its bytes are compared too.
            key = _first_bytes(data, at, size) | np.uint64(size) << np.uint64(56)
            if size > 7:
                key = seed
                for place in range(0, size, 8):
                    key = mix(key ^ _first_bytes(data, at + place, size - place))
                key |= np.uint64(1 << 63)
            slot = mix(key ^ seed) & mask
            while slots[slot]:
                entry = np.uint64(slots[slot] - 1)
                same = keys[entry] == key
                if same and size > 7:
                    stored = word_offsets[entry]
                    same = word_offsets[entry + np.uint64(1)] - stored == size + 1
                    for place in range(0, size if same else 0, 8):
                        left = size - place
                        same &= _first_bytes(words, stored + place, left) == _first_bytes(data, at + place, left)
                if same:
                    break
                slot = (slot + np.uint64(1)) & mask
            if not slots[slot]:
                new = count[0]
                stored = word_offsets[new]
                if new == len(keys) or stored + size >= len(words):
                    return text, at - starts[text], found
                for place in range(size):
                    words[stored + place] = data[at + place]
                words[stored + size] = 0
                keys[new], word_offsets[new + 1], slots[slot], count[0] = key, stored + size + 1, new + 1, new + 1
            entries[np.uint64(found)] = slots[slot] - 1
            found += 1
            at += size
        entries[found] = TOKENS - 1
        found += 1
    return len(starts), 0, found


@kernel
def _share_out(
    merged: Entries, sizes: Ints, first: int, last: int, words: Bytes, word_offsets: Ints, ids: Ids, id_offsets: Ints
) -> None:
    """Give each new word its part of the ids that tiktoken returned for all of them."""
    taken, filled = 0, id_offsets[first]
    for entry in range(first, last):
        at = word_offsets[entry]
        while at < word_offsets[entry + 1] - 1:
            # tiktoken skipped a word's own zero bytes too. No longer token holds one, so the rest merged as it should.
            ids[filled] = merged[taken] if words[at] else ZERO_BYTE_ID
            taken += words[at] != 0
            at += sizes[ids[filled]]
            filled += 1
        id_offsets[entry + 1] = filled


@kernel
def _expand(entries: Entries, cached: Ids, id_offsets: Ints, ids: Ids, sizes: Ints) -> int:
    """Write the entries' ids, and add their number to each text's size. Returns how many there are."""
    filled = text = counted = 0
    for entry in entries:
        if entry < TOKENS:
            ids[np.uint64(filled)] = entry
            filled += 1
            if entry == TOKENS - 1:
                sizes[text] += filled - counted
                text, counted = text + 1, filled
        else:
            for at in range(id_offsets[entry], id_offsets[entry + 1]):
                ids[np.uint64(filled)] = cached[np.uint64(at)]
                filled += 1
    if filled > counted:
        sizes[text] += filled - counted
    return filled

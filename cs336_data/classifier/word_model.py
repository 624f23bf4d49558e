"""A linear model on the tf-idf of a page's words. It reads the split that other steps have made already.

A word stands for its stem: its first eight letters from A to Z, in lower case, which fit one uint64.
"""

import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.assets import model_path
from cs336_data.core.errors import DataError
from cs336_data.core.kernels import (
    HIGH_BITS,
    ODD,
    ONES,
    Bytes,
    Floats,
    Hashes,
    Ints,
    eight_bytes,
    first_marked,
    inline,
    kernel,
)
from cs336_data.text import Texts, offsets_of

U = np.uint64
Ids = NDArray[np.uint16]

NO_LETTERS, UNKNOWN = 0, 1
"""The first two ids. The stems that follow go from the commonest to the rarest."""
MOST_STEMS, SLOT_BITS = 1 << 16, 17
MOST_WORDS = 1500
"""Only so many of a page's words count, because the pages that the models learned from were cut there."""
ALL_WORDS = 1 << 62
TERM_WEIGHTS = np.log(np.arange(MOST_WORDS + 1).clip(1), dtype=np.float32) + 1
# Added to a page's squared length, so that a page of a few words cannot get an extreme score from one of them.
LENGTH_FLOOR = 400.0
SECOND_LOOK = -3.0
"""Only above these log odds is more than a page's text read. That saves time, and a URL alone removes no page."""
ANY_URL = "any"


@dataclass(frozen=True)
class WordIds:
    """Text `i` owns `ids[offsets[i]:offsets[i + 1]]`, which stand for its words from the first on."""

    ids: Ids
    offsets: Ints


@dataclass(frozen=True)
class Bags:
    """Each text's distinct ids, their counts, and their tf-idf: the rows of a sparse matrix."""

    ids: Ids
    offsets: Ints
    counts: Ids
    values: Floats


class WordModel:
    """`arrays` holds those of `REQUIRED`, and whatever else a step stores with them."""

    REQUIRED = "stems", "idf", "weights", "bias", "url_traits", "url_weights"

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.arrays = dict(arrays)
        self.stems = arrays["stems"].astype(np.uint64)
        self.idf, self.weights = (arrays[name].astype(np.float32) for name in ("idf", "weights"))
        self.bias = float(arrays["bias"])
        self.url_weights = dict(zip(arrays["url_traits"].tolist(), arrays["url_weights"].tolist(), strict=True))
        if not UNKNOWN < len(self.stems) == len(self.idf) == len(self.weights) <= MOST_STEMS:
            raise ValueError("its arrays have the wrong lengths")
        self._slots = np.full(1 << SLOT_BITS, UNKNOWN, np.uint16)
        _index(self.stems, self._slots)

    def look_up(self, texts: Texts, *, most: int = MOST_WORDS) -> WordIds:
        words = texts.words
        offsets = offsets_of((words.last - words.first).clip(max=most))
        ids = np.empty(offsets[-1], np.uint16)
        _look_up(texts.data, words.starts, words.ends, words.first.copy(), offsets, self.stems, self._slots, ids)
        return WordIds(ids, offsets)

    def bags(self, words: WordIds) -> Bags:
        room, offsets = len(words.ids) + 1, np.zeros_like(words.offsets)
        ids, counts, values = np.empty(room, np.uint16), np.empty(room, np.uint16), np.empty(room, np.float32)
        seen = np.zeros(len(self.stems), np.uint16)
        _fill_bags(words.ids, words.offsets, self.idf, seen, ids, offsets, counts, values)
        return Bags(ids[: offsets[-1]], offsets, counts[: offsets[-1]], values[: offsets[-1]])

    def logits(self, bags: Bags) -> Floats:
        sums = np.empty(len(bags.offsets) - 1)
        _weigh(bags.ids, bags.offsets, bags.values, self.weights, sums)
        return sums + self.bias

    def url_logits(self, urls: Iterable[str], traits_of: Callable[[str], list[str]]) -> Floats:
        """What each URL adds to its page's log odds. A page without one gets 0."""
        traits = ([ANY_URL, *traits_of(url)] if url else [] for url in urls)
        return np.array([sum(self.url_weights.get(trait, 0) for trait in each) for each in traits], np.float64)

    def telling_words(self, text: str, *, count: int = 8) -> list[str]:
        """The words that raise a text's score most, each as it first stands there."""
        texts = Texts.of([text])
        words = self.look_up(texts)
        bag = self.bags(words)
        gains = bag.values * self.weights[bag.ids] * (bag.ids > UNKNOWN)
        best = [bag.ids[place] for place in np.argsort(-gains, kind="stable")[:count] if gains[place] > 0]
        places = np.array([np.argmax(words.ids == each) for each in best], np.int64)
        return Texts(texts.data, texts.words.starts[places], texts.words.ends[places]).strings()


def word_model_for(role: str, reference: str, *, needs: tuple[str, ...]) -> WordModel:
    """The model for a role of `assets.ROLES`. `needs` names the further arrays that it must have."""
    path = model_path(role, reference)
    return _load(path, role, needs, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _load(path: Path, role: str, needs: tuple[str, ...], changed: int) -> WordModel:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return WordModel({name: arrays[name] for name in (*WordModel.REQUIRED, *needs)})
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path}: not a whole {role} model from scripts/train_page_models.py: {error}") from error


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def stems_of(texts: Texts) -> Hashes:
    """The stem of each of `texts.words`."""
    stems = np.empty(len(texts.words.starts), np.uint64)
    _fill_stems(texts.data, texts.words.starts, texts.words.ends, stems)
    return stems


@inline
def _stem(data: Bytes, start: int, end: int) -> Any:
    """`"Casinos,` gives `casinos`, and `pharmaceutical` gives `pharmace`. A word without such letters gives 0."""
    while True:
        lowered = eight_bytes(data, start) | ONES * U(0x20)
        low = lowered & ~HIGH_BITS
        others = lowered | ~(low + ONES * U(0x80 - 0x61)) | (low + ONES * U(0x7F - 0x7A))
        size = min(first_marked(others), end - start)
        if size or start >= end:
            return lowered & ~(~U(0) << U(4 * size) << U(4 * size))
        start += 1


@kernel
def _fill_stems(data: Bytes, starts: Ints, ends: Ints, stems: Hashes) -> None:
    for word in range(len(starts)):
        stems[word] = _stem(data, starts[word], ends[word])


@inline
def _slot_of(stem: Any, stems: Hashes, slots: Ids) -> Any:
    """The slot that holds a stem's id, or the free one where it belongs. A free slot holds `UNKNOWN`."""
    slot = (stem * ODD) >> U(64 - SLOT_BITS)
    while stems[slots[slot]] != stem and slots[slot] != UNKNOWN:
        slot = (slot + U(1)) & U((1 << SLOT_BITS) - 1)
    return slot


@kernel
def _index(stems: Hashes, slots: Ids) -> None:
    for word in range(len(stems)):
        slots[_slot_of(stems[word], stems, slots)] = word


@kernel
def _look_up(
    data: Bytes, starts: Ints, ends: Ints, first: Ints, offsets: Ints, stems: Hashes, slots: Ids, ids: Ids
) -> None:
    for text in range(len(first)):
        shift = first[text] - offsets[text]
        for at in range(offsets[text], offsets[text + 1]):
            word = U(at + shift)
            ids[U(at)] = slots[_slot_of(_stem(data, starts[word], ends[word]), stems, slots)]


@kernel
def _fill_bags(
    words: Ids, word_offsets: Ints, idf: Floats, seen: Ids, ids: Ids, offsets: Ints, counts: Ids, values: Floats
) -> None:
    size = U(0)
    for text in range(len(offsets) - 1):
        start, first = word_offsets[text], size
        for at in range(start, min(word_offsets[text + 1], start + MOST_WORDS)):
            word = words[U(at)]
            ids[size] = word
            size += U(seen[word] == 0)
            seen[word] += 1
        # Unknown words lengthen a page too, or a foreign one would be judged by its few English words alone.
        squares = LENGTH_FLOOR + seen[UNKNOWN] * idf[UNKNOWN] ** 2
        for place in range(first, size):
            word = ids[place]
            counts[place], values[place] = seen[word], TERM_WEIGHTS[seen[word]] * idf[word]
            squares += values[place] ** 2
            seen[word] = 0
        scale = np.float32(squares**-0.5)
        for place in range(first, size):
            values[place] *= scale
        offsets[text + 1] = size


@kernel
def _weigh(ids: Ids, offsets: Ints, values: Floats, weights: Floats, sums: Floats) -> None:
    for text in range(len(sums)):
        total = 0.0
        for place in range(offsets[text], offsets[text + 1]):
            total += values[U(place)] * weights[ids[U(place)]]
        sums[text] = total

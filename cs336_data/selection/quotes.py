"""Find pages that quote protected text: 13 words in a row, or all of a shorter item.

Both sides become `folded_words`. A protected run of words is stored as one hash of its letters, without the gaps, so
`don't`, `do n't` and `dont` are the same. A page quotes the run if those letters stand between two of its own word
boundaries. A Bloom filter of each run's first letters spares nearly all of a page's words the look-up, and the work
for a word is bounded, however many runs open alike.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core.kernels import ODD, Bytes, Hashes, Ints, Mask, eight_bytes, inline, kernel, mix
from cs336_data.normalise import folded_words, ngrams, without_markup
from cs336_data.selection.examples import load_arrays, save_arrays
from cs336_data.text import Texts, sums_of
from cs336_data.words import WORD_WEIGHT

RUN_WORDS, LEAST_WORDS = 13, 6
# In a script without spaces, any quotation of this many characters holds a run, unless it is nearly all punctuation
# or Latin words: a run cut to fit must still have `LEAST_UNSPACED` characters of the script.
RUN_CHARACTERS, LEAST_UNSPACED = 40, 6
# The Bloom filters hold a run's first 32 bytes, or 8 of a shorter run. Fewer letters than that identify nothing.
LONG_HEAD, SHORT_HEAD = 32, 8
# A page may split a run into more words than the protected text did, up to this many.
MOST_WORDS = 64
# Runs are sorted in parts, by the top bits of their hashes, so that the index is never in memory whole.
PART_BITS = 4
RUN = np.dtype([("key", np.uint64), ("owner", np.int32)])


class QuoteIndexer:
    """Writes the index of protected texts, which come in batches of about `size` bytes in all."""

    def __init__(self, folder: Path, size: int, *, min_words: int = LEAST_WORDS) -> None:
        folder.mkdir(exist_ok=True)
        self._folder, self._min_words = folder, min_words
        self._short_head = SHORT_HEAD if min_words >= LEAST_WORDS else 1
        self._bits, self._short_bits = np.zeros(1 << (size // 16).bit_length(), np.uint64), np.zeros(1 << 15, np.uint64)
        self._parts = [folder / f"part-{part}" for part in range(1 << PART_BITS)]
        for part in self._parts:
            part.write_bytes(b"")
        self._formulas = [np.empty(0, RUN)]

    def add(self, texts: Texts, owners: Ints, *, min_words: Ints | int = 0) -> tuple[Ints, Mask]:
        """Protect a batch. Returns how many words each text has, and whether that is enough to look for it."""
        words = folded_words(plain := without_markup(texts))
        # `2 + 2 = 4` is five words to a reader, and `2+2=4` is no fewer than three.
        counts = np.maximum(sums_of(words.weights, words.offsets) // WORD_WEIGHT, texts.words.totals // WORD_WEIGHT)
        wanted = counts >= np.maximum(min_words, self._min_words)
        keys, rows = np.empty(len(words.weights), np.uint64), np.empty(len(words.weights), np.int64)
        columns = (
            words.letters,
            words.bounds,
            words.offsets,
            words.weights,
            words.starts,
            words.ends,
            plain.characters(),
        )
        count = _hash_runs(*columns, wanted, self._short_head, self._bits, self._short_bits, keys, rows)
        runs = np.empty(count, RUN)
        runs["key"], runs["owner"] = keys[:count], owners[rows[:count]]
        parts = (keys[:count] >> np.uint64(64 - PART_BITS)).astype(np.uint8)
        for number, part in enumerate(self._parts):
            with part.open("ab") as file:
                runs[parts == number].tofile(file)
        sought = np.bincount(rows[:count], minlength=len(texts)) > 0
        # `8 + 8 / 2 + 2 =` has too few letters for a run, so its first words are looked for exactly as they stand.
        spaced, folded = texts.words.totals // WORD_WEIGHT, np.diff(words.offsets)
        formulas = wanted & ~sought & (spaced >= LEAST_WORDS) & (folded > 0) & (folded < spaced)
        grams, offsets = _verbatim_runs(texts.take(formulas).pack())
        self._formulas.append(np.rec.fromarrays([grams[offsets[:-1]], owners[formulas]], RUN))
        return counts, sought | formulas

    def finish(self) -> None:
        with ExitStack() as stack:
            files = {name: stack.enter_context((self._folder / name).open("wb")) for name in ("key", "owner")}
            for part in self._parts:
                runs = np.fromfile(part, RUN)
                runs = runs[np.unique(runs["key"], return_index=True)[1]]  # The first text to hold a run owns it.
                for name, file in files.items():
                    file.write(runs[name].tobytes())
                part.unlink()
        save_arrays(self._folder, formulas=np.sort(np.concatenate(self._formulas)))
        save_arrays(self._folder, bits=self._bits, short_bits=self._short_bits, short_head=np.array([self._short_head]))


class QuoteFinder:
    """An index that a `QuoteIndexer` wrote."""

    def __init__(self, folder: Path) -> None:
        bits, short_bits, short_head = load_arrays(folder, "bits", "short_bits", "short_head")
        self._formulas = np.load(folder / "formulas.npy")
        self._index: list[Any] = []
        if (folder / "key").stat().st_size:
            runs = (np.asarray(np.memmap(folder / name, RUN[name], "c")) for name in ("key", "owner"))
            self._index = [int(short_head[0]), bits, short_bits, *runs]

    def find(self, texts: Texts) -> Ints:
        """For each text of a batch, the owner of a run that it quotes, or -1."""
        found = np.full(len(texts), -1)
        if self._index:
            words = folded_words(without_markup(texts))
            _find_runs(words.letters, words.bounds, words.offsets, found, *self._index)
        if len(self._formulas):
            keys, (grams, offsets) = self._formulas["key"].copy(), _verbatim_runs(texts.pack())
            nearest = np.searchsorted(keys[:-1], grams)
            hits = np.flatnonzero(keys[nearest] == grams)
            rows = np.searchsorted(offsets, hits, side="right") - 1
            found[rows] = np.where(found[rows] < 0, self._formulas["owner"][nearest[hits]], found[rows])
        return found


def _verbatim_runs(texts: Texts) -> tuple[Hashes, Ints]:
    return ngrams(texts.words.hashes, np.append(0, texts.words.last), texts.words.weights, LEAST_WORDS)


@inline
def _hash(letters: Bytes, at: int, stop: int) -> Any:
    state = np.uint64(stop - at)
    while stop - at > 8:
        state = (state ^ eight_bytes(letters, at)) * ODD
        state, at = state ^ state >> np.uint64(29), at + 8
    return mix(mix(state) ^ eight_bytes(letters, at) << np.uint64(8 * (at - stop) & 63))


@inline
def _bloom_bits(bits: Hashes, key: Any) -> tuple[Any, Any]:
    """Which block of a Bloom filter a key belongs to, and its three bits there."""
    one, low = np.uint64(1), np.uint64(63)
    mask = one << (key & low) | one << (key >> np.uint64(6) & low) | one << (key >> np.uint64(12) & low)
    return key >> np.uint64(18) & np.uint64(len(bits) - 1), mask


@inline
def _remember(bits: Hashes, key: Any) -> None:
    block, mask = _bloom_bits(bits, key)
    bits[block] |= mask


@inline
def _may_hold(bits: Hashes, key: Any) -> bool:
    block, mask = _bloom_bits(bits, key)
    return bits[block] & mask == mask


@inline
def _run_end(first: int, last: int, limit: int, size: int, weights: Bytes, ends: Ints) -> int:
    """Where the run from word `first` ends, or 0 if the text ends too soon. `limit` and `size` are in characters."""
    weight, unspaced = 0, 0
    for word in range(first, last):
        if unspaced >= LEAST_UNSPACED and ends[word] > limit:
            return word
        weight, unspaced = weight + weights[word], unspaced + (weights[word] < WORD_WEIGHT)
        if weight >= RUN_WORDS * WORD_WEIGHT:
            return word + 1
    return last if unspaced >= LEAST_UNSPACED and max(ends[last - 1] + RUN_CHARACTERS // 4, size) >= limit else 0


@kernel
def _hash_runs(
    letters: Bytes,
    bounds: Ints,
    offsets: Ints,
    weights: Bytes,
    starts: Ints,
    ends: Ints,
    sizes: Ints,
    wanted: Mask,
    short_head: int,
    bits: Hashes,
    short_bits: Hashes,
    keys: Hashes,
    rows: Ints,
) -> int:
    count = 0
    for text in range(len(wanted)):
        first, last = offsets[text], offsets[text + 1]
        for word in range(first, last if wanted[text] else first):
            # The earliest quotation whose first whole word is this one starts just inside the word before.
            earliest = starts[word - 1] + 1 if word > first else 0
            end = _run_end(word, last, earliest + RUN_CHARACTERS, sizes[text], weights, ends)
            if not end and word > first:
                continue
            at, stop = bounds[word], bounds[end if end else last]
            if stop - at >= short_head:
                keys[count], rows[count] = _hash(letters, at, stop), text
                _remember(bits, keys[count])
                if stop - at >= LONG_HEAD:
                    head = _hash(letters, at, at + LONG_HEAD)
                    _remember(bits, head)
                    _remember(bits, mix(head))  # A false hit on a head is dear, so it must pass twice.
                else:
                    _remember(short_bits, _hash(letters, at, at + short_head))
                count += 1
    return count


@kernel
def _find_runs(
    letters: Bytes,
    bounds: Ints,
    offsets: Ints,
    found: Ints,
    short_head: int,
    bits: Hashes,
    short_bits: Hashes,
    keys: Hashes,
    owners: Any,
) -> None:
    for text in range(len(found)):
        last = offsets[text + 1]
        for word in range(offsets[text], last):
            at = bounds[word]
            short = _may_hold(short_bits, _hash(letters, at, min(at + short_head, bounds[last])))
            head = _hash(letters, at, min(at + LONG_HEAD, bounds[last]))
            long = _may_hold(bits, head) and _may_hold(bits, mix(head))
            if not (short or long):
                continue
            for end in range(word + 1, min(word + MOST_WORDS, last) + 1):
                if not long and bounds[end] - at >= LONG_HEAD:
                    break
                key = _hash(letters, at, bounds[end])
                if _may_hold(bits, key):
                    low, high = 0, len(keys) - 1
                    while low < high:
                        middle = (low + high) // 2
                        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
                    if keys[low] == key:
                        found[text] = owners[low]
                        break
            if found[text] >= 0:
                break

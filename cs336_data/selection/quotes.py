"""Find pages that quote protected text: 13 words in a row, or all of a shorter document.

Words are compared twice, with punctuation deleted and with it as a separator. Any 13 words hold a run of 8 that starts
at a multiple of 6, so only those runs are indexed, as anchors. A match is then grown word by word, which makes the
answer exact. A document of under 8 words is anchored at its rarest word.
"""

from pathlib import Path

import numpy as np

from cs336_data.core.kernels import Hashes, Ints, kernel
from cs336_data.normalise import ngrams, normalised_words
from cs336_data.selection.examples import load_arrays, save_arrays
from cs336_data.text import Texts, offsets_of

RUN_WORDS, ANCHOR_WORDS = 13, 8
STRIDE = RUN_WORDS - ANCHOR_WORDS + 1
KEY, PLACE, DOCUMENT = range(3)
BITS_PER_ANCHOR = 32


def index_quotes(texts: Texts, folder: Path, *, min_words: int = 1) -> Ints:
    """Write the index of some documents, and return how many words each has at the fewest."""
    readings = [normalised_words(texts, punctuation_splits=splits) for splits in (False, True)]
    words = np.concatenate([each for each, _ in readings])
    counts = np.concatenate([np.diff(offsets) for _, offsets in readings])
    offsets, wanted = offsets_of(counts), counts >= min_words
    save_arrays(folder, words=words, offsets=offsets)

    each = np.where(wanted & (counts >= ANCHOR_WORDS), (counts - ANCHOR_WORDS) // STRIDE + 1, 0)
    documents = np.repeat(np.arange(len(counts)), each)
    within = (np.arange(len(documents)) - offsets_of(each)[documents]) * STRIDE
    grams, gram_offsets = ngrams(words, offsets, ANCHOR_WORDS)
    _save_anchors(folder / "runs", grams[gram_offsets[documents] + within], offsets[documents] + within, documents)

    documents = np.flatnonzero(wanted & (counts < ANCHOR_WORDS))
    documents = documents[np.unique(grams[gram_offsets[documents]], return_index=True)[1]]  # One of each.
    places = _rarest_words(words, offsets, documents)
    _save_anchors(folder / "words", words[places], places, documents)
    return counts[: len(texts)]


class QuoteFinder:
    """An index that `index_quotes` wrote."""

    def __init__(self, folder: Path) -> None:
        self._words, self._offsets = load_arrays(folder, "words", "offsets")
        self._runs, self._single = (load_arrays(folder / kind, "bits", "anchors") for kind in ("runs", "words"))

    def find(self, texts: Texts) -> Ints:
        """For each text, the number of an indexed document that it quotes, or -1."""
        found = np.full(len(texts), -1)
        for splits in (False, True):
            words, offsets = normalised_words(texts, punctuation_splits=splits)
            runs = ngrams(words, offsets, ANCHOR_WORDS)
            for keys, (bits, anchors) in ((runs, self._runs), ((words, offsets), self._single)):
                if anchors.size:
                    _match(*keys, words, offsets, bits, anchors, self._words, self._offsets, found)
        return np.where(found < 0, -1, found % (len(self._offsets) // 2))


def _rarest_words(words: Hashes, offsets: Ints, documents: Ints) -> Ints:
    if not len(documents):
        return documents
    buckets = (words >> np.uint64(46)).view(np.int64)
    places = np.minimum(offsets[documents, None] + np.arange(ANCHOR_WORDS), offsets[documents + 1, None] - 1)
    return places[np.arange(len(places)), np.bincount(buckets)[buckets[places]].argmin(axis=1)]


def _save_anchors(folder: Path, keys: Hashes, *columns: Ints) -> None:
    """The anchors sorted by key, and a Bloom filter of the keys that is small enough for the CPU's cache."""
    bits, one, low = np.zeros(1 << (len(keys) * BITS_PER_ANCHOR // 64).bit_length(), np.uint64), np.uint64(1), 63
    np.bitwise_or.at(
        bits, (keys >> 12).view(np.int64) & (len(bits) - 1), one << (keys & low) | one << (keys >> 6 & low)
    )
    save_arrays(
        folder, bits=bits, anchors=np.stack([keys.view(np.int64), *columns]).take(np.argsort(keys.view(np.int64)), 1)
    )


@kernel
def _match(
    keys: Hashes,
    key_offsets: Ints,
    words: Hashes,
    offsets: Ints,
    bits: Hashes,
    anchors: Ints,
    their_words: Hashes,
    their_offsets: Ints,
    found: Ints,
) -> None:
    one, low, last_block = np.uint64(1), np.uint64(63), np.uint64(len(bits) - 1)
    for text in range(len(found)):
        if found[text] >= 0:
            continue
        own_keys, own = keys[key_offsets[text] : key_offsets[text + 1]], words[offsets[text] : offsets[text + 1]]
        for at in range(len(own_keys)):
            key = own_keys[at]
            block = bits[key >> np.uint64(12) & last_block]
            if not (block >> (key & low)) & (block >> (key >> np.uint64(6) & low)) & one:
                continue
            anchor, high = 0, anchors.shape[1]
            while anchor < high:
                middle = (anchor + high) // 2
                anchor, high = (middle + 1, high) if anchors[KEY, middle] < np.int64(key) else (anchor, middle)
            while anchor < anchors.shape[1] and anchors[KEY, anchor] == np.int64(key):
                place, document = anchors[PLACE, anchor], anchors[DOCUMENT, anchor]
                first, last, before, after = their_offsets[document], their_offsets[document + 1], 0, 0
                while (
                    before < min(at, place - first, RUN_WORDS)
                    and own[at - before - 1] == their_words[place - before - 1]
                ):
                    before += 1
                while (
                    after < min(len(own) - at, last - place, RUN_WORDS)
                    and own[at + after] == their_words[place + after]
                ):
                    after += 1
                if before + after >= min(RUN_WORDS, last - first) and not 0 <= found[text] < document:
                    found[text] = document
                anchor += 1
            if found[text] >= 0:
                break

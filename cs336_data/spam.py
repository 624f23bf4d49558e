"""Spam: spun text, gambling, link and keyword pages.

A page's words give away its trade, and its style gives away the machine that wrote it: pairs of common words that
nobody puts together, phrases said over and over, and capitals in the wrong places. One linear model weighs both,
and the shape of the URL.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.classifier.word_model import (
    MOST_WORDS,
    SECOND_LOOK,
    UNKNOWN,
    Bags,
    Ids,
    WordIds,
    WordModel,
    sigmoid,
    word_model_for,
)
from cs336_data.core.kernels import Bytes, Floats, Ints, byte_at, inline, kernel, mix
from cs336_data.text import Texts
from cs336_data.urls import host_of, path_of

U = np.uint64

PAIR_BITS, REPEAT_BITS = 22, 14
# A word's band says how rare it is. The first two hold the words without letters and the unknown ones.
BANDS = np.searchsorted([1, 2, 30, 150, 700, 3000, 12_000], np.arange(1 << 16), side="right").astype(np.uint8)
TIMES = np.searchsorted([2, 3, 5, 9, 17], np.arange(MOST_WORDS + 1), side="right").astype(np.uint8)
"""The same for how often a word or pair stands on a page."""
# What comes before a word: a lower-case letter, a full stop, a comma or anything else.
AFTER = np.array([0 if 0x61 <= byte <= 0x7A else {0x2E: 1, 0x2C: 2}.get(byte, 3) for byte in range(256)], np.uint8)
CAPITAL = np.array([0x41 <= byte <= 0x5A for byte in range(256)], np.uint8)
# Style is four tables of counts. A row is a word's band, or the sum of a pair's bands.
CASE, FLUENCY, WORD_REPEATS, PAIR_REPEATS, ROWS, COLUMNS = 0, 8, 23, 31, 46, 8


def spam_model(reference: str = "bundled") -> WordModel:
    return word_model_for("spam", reference, needs=("pairs", "style_weights", "style_bounds"))


def spam_scores(pages: Texts, model: WordModel, urls: NDArray[np.object_] | None = None) -> Floats:
    """From 0 to 1, on a scale that puts the measured threshold at 0.5."""
    logits = spam_logits(pages, model)
    if urls is not None:
        suspect = logits > SECOND_LOOK
        logits[suspect] += model.url_logits(urls[suspect], url_shape)
    return sigmoid(logits)


def spam_logits(pages: Texts, model: WordModel) -> Floats:
    words = model.look_up(pages)
    bags = model.bags(words)
    # A page far outside what the model has seen, such as a table of numbers, gets no extreme score for it.
    style = style_of(pages, words, bags, model.arrays["pairs"]).clip(*model.arrays["style_bounds"])
    logits: Floats = model.logits(bags) + (style * model.arrays["style_weights"]).sum(axis=1)
    return logits


def url_shape(url: str) -> list[str]:
    """Spam favours cheap domains, numbered hosts and flat sites. No trait names a site or a subject."""
    host, path = host_of(url).removeprefix("www."), path_of(url).lower()
    ending = path.rpartition(".")[2]
    return [
        f"suffix {host.rpartition('.')[2]}",
        f"dots {min(host.count('.'), 3)}",
        f"digits {any(map(str.isdigit, host))}",
        f"depth {min(max(path.count('/'), 1), 5)}",
        f"hyphens {min(path.count('-') // 2, 3)}",
        f"query {'?' in path}",
        f"ending {ending if len(ending) <= 4 and ending.isalpha() else ''}",
    ]


def style_of(pages: Texts, words: WordIds, bags: Bags, pairs: Bytes) -> Floats:
    """A row of features for each page. `pairs` has a bit, at `pair_key`, for each pair known from ordinary text."""
    tallies, split = np.zeros((len(pages), ROWS, COLUMNS), np.float32), pages.words
    pairs, repeats = pairs.reshape(1 << PAIR_BITS - 3), np.zeros(1 << REPEAT_BITS, np.uint32)
    first = split.first.copy()
    _tally_words(pages.data, split.starts, split.ends, first, words.ids, words.offsets, pairs, repeats, tallies)
    _tally_bags(bags.ids, bags.offsets, bags.counts, tallies)
    sizes = np.diff(words.offsets).astype(np.float32)[:, None] + 20
    return np.hstack([np.sqrt(tallies.reshape(len(pages), ROWS * COLUMNS) / sizes), np.log(sizes)])


@inline
def pair_key(before: Any, word: Any) -> Any:
    """Of two ids as uint64, or arrays of them."""
    return mix(before << U(16) | word) >> U(64 - PAIR_BITS)


@kernel
def _tally_words(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    first: Ints,
    ids: Ids,
    offsets: Ints,
    pairs: Bytes,
    repeats: NDArray[np.uint32],
    tallies: Floats,
) -> None:
    for text in range(len(first)):
        tally, before, after, shift = tallies[text], U(UNKNOWN), U(3), first[text] - offsets[text]
        # An entry of `repeats` is this plus a count, so that those of earlier pages are lower and need no clearing.
        zero = np.uint32(text % (1 << 20) << 11)
        if zero == 0:
            for slot in range(len(repeats)):
                repeats[slot] = 0
        for at in range(offsets[text], offsets[text + 1]):
            word, place = U(ids[U(at)]), U(at + shift)
            band, capital = U(BANDS[word]), U(CAPITAL[U(byte_at(data, starts[place]))])
            tally[U(CASE) + band, U(2) * after + capital] += 1
            key, row = pair_key(before, word), band + U(BANDS[before])
            both = U((word > UNKNOWN) & (before > UNKNOWN))
            known = U(pairs[key >> U(3)]) >> (key & U(7)) & U(1)
            tally[U(FLUENCY) + row, U(4) * U(after > 0) + U(2) * capital + known] += both
            slot = key >> U(PAIR_BITS - REPEAT_BITS)
            repeats[slot] = max(repeats[slot], zero) + 1
            tally[U(PAIR_REPEATS) + row, TIMES[U(repeats[slot] - zero)]] += both
            before, after = word, U(AFTER[U(byte_at(data, ends[place] - 1))])


@kernel
def _tally_bags(ids: Ids, offsets: Ints, counts: Ids, tallies: Floats) -> None:
    for text in range(len(offsets) - 1):
        for place in range(offsets[text], offsets[text + 1]):
            count = counts[U(place)]
            tallies[text, U(WORD_REPEATS) + U(BANDS[ids[U(place)]]), TIMES[count]] += count

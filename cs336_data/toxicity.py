"""NSFW and toxic speech: a verdict on a short text, and measurements of a page."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cs336_data.classifier import Classifier, model_for
from cs336_data.classifier.passages import passages
from cs336_data.classifier.word_model import ALL_WORDS, SECOND_LOOK, Ids, WordIds, WordModel, sigmoid, word_model_for
from cs336_data.core.kernels import Floats, Ints, Mask, kernel
from cs336_data.text import Texts, share, sums_of
from cs336_data.urls import host_of, path_of

# The models learned from comments, and a whole page would average a bad passage away.
PASSAGE_BYTES = 150
RUN_PASSAGES = 5
# A few words are weak evidence, so a shorter passage counts in proportion.
FULL_WEIGHT_BYTES = 60
# Each word adds its heat, of which this share is left after the next word. Text that never gets hot is not scored.
COOLING, HOT = 0.9, 2.0


def classify_nsfw(text: str, *, model: str | Path = "auto") -> tuple[str, float]:
    """`nsfw` or `non-nsfw` for the text as a whole, and the probability of that label."""
    return model_for("nsfw", model).predict(text)


def classify_toxic_speech(text: str, *, model: str | Path = "auto") -> tuple[str, float]:
    """`toxic` or `non-toxic` for the text as a whole, and the probability of that label."""
    return model_for("toxic", model).predict(text)


def adult_model(reference: str = "bundled") -> WordModel:
    """It scores whole pages. Its `heat` says how strongly the bundled passage models react to each word."""
    return word_model_for("adult", reference, needs=("heat", "in_host", "in_path"))


def adult_scores(words: WordIds, model: WordModel, urls: NDArray[np.object_], raw: Texts | None) -> Floats:
    """From 0 to 1, on a scale that puts the measured threshold at 0.5."""
    logits = adult_logits(words, model)
    suspect = logits > SECOND_LOOK
    if raw is not None and suspect.any():
        # An adult page often has a tame main text, among the menus and tags that give it away.
        logits[suspect] = np.maximum(logits[suspect], adult_logits(model.look_up(raw.take(suspect)), model))
    traits_of = explicit_parts(str(model.arrays["in_host"]), str(model.arrays["in_path"]))
    logits[suspect] += model.url_logits(urls[suspect], traits_of)
    return sigmoid(logits)


def adult_logits(words: WordIds, model: WordModel) -> Floats:
    # A long page that is only a little like the adult ones is mostly a story or an essay.
    doubt = 2.25 * np.log((np.diff(words.offsets) / 500).clip(1, 3))
    return model.logits(model.bags(words)) - doubt


@lru_cache(maxsize=4)
def explicit_parts(in_host: str, in_path: str) -> Callable[[str], list[str]]:
    """Finds the parts of a URL that are explicit, given a pattern for the host and whole words for the path."""
    pattern, words = re.compile(in_host), frozenset(in_path.split())

    def parts_of(url: str) -> list[str]:
        host = ["host"] if pattern.search(host_of(url)) else []
        return host if words.isdisjoint(re.findall("[a-z]+", path_of(url).lower())) else [*host, "path"]

    return parts_of


@dataclass(frozen=True)
class Detector:
    classifier: Classifier
    label: str
    threshold: float
    """The probability that flags a passage."""

    def scores(self, texts: Texts) -> Floats:
        """Probabilities with their odds scaled to put the threshold at 0.5, so that different models compare."""
        probability = self.classifier.probability(texts, self.label).astype(np.float64)
        odds_for, odds_against = probability * (1 - self.threshold), (1 - probability) * self.threshold
        return odds_for / (odds_for + odds_against) * np.minimum(texts.sizes / FULL_WEIGHT_BYTES, 1)


@dataclass(frozen=True)
class ScoredPassages:
    """Page `i` owns the passages from `offsets[i]` up to `offsets[i + 1]`."""

    texts: Texts
    offsets: Ints
    by_label: dict[str, Floats]

    @property
    def scores(self) -> Floats:
        """The highest that any detector gives each passage."""
        return np.maximum.reduce(list(self.by_label.values()))

    def flagged_shares(self, scores: Floats) -> Floats:
        """The share of each page's bytes that lie in flagged passages."""
        sizes = self.texts.sizes
        return share(sums_of(sizes * (scores >= 0.5), self.offsets), sums_of(sizes, self.offsets))

    def worst_runs(self) -> Floats:
        """Each page's highest mean of five passages in a row. A shorter page counts the missing ones as harmless."""
        page, scores = _pages_of(self.offsets), self.scores
        sums = scores.copy()
        for ahead in range(1, RUN_PASSAGES):
            sums[:-ahead] += scores[ahead:] * (page[ahead:] == page[:-ahead])
        runs = np.zeros(len(self.offsets) - 1)
        np.maximum.at(runs, page, sums)
        return runs / RUN_PASSAGES


def score_passages(pages: Texts, detectors: list[Detector], screen: WordModel | None = None) -> ScoredPassages:
    """With a `screen`, only the passages within a run's reach of a hot one are scored, and the others count as 0."""
    pieces, offsets = passages(pages, size=PASSAGE_BYTES)
    wanted = np.ones(len(pieces), np.bool_)
    if screen is not None:
        # A passage starts cold, and may hold only half of what made its page hot.
        hot = peak_heat(screen.look_up(pieces, most=ALL_WORDS), screen) >= HOT / 2
        wanted = _within_reach(hot, _pages_of(offsets))
    by_label: dict[str, Floats] = {detector.label: np.zeros(len(pieces)) for detector in detectors}
    for detector in detectors:
        by_label[detector.label][wanted] = detector.scores(pieces.take(wanted))
    return ScoredPassages(pieces, offsets, by_label)


def peak_heat(words: WordIds, screen: WordModel) -> Floats:
    peaks = np.empty(len(words.offsets) - 1)
    _find_peaks(words.ids, words.offsets, screen.arrays["heat"], peaks)
    return peaks


def _pages_of(offsets: Ints) -> Ints:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _within_reach(marked: Mask, page: Ints) -> Mask:
    near = marked.copy()
    for distance in range(1, RUN_PASSAGES):
        together = page[distance:] == page[:-distance]
        near[distance:] |= marked[:-distance] & together
        near[:-distance] |= marked[distance:] & together
    return near


@kernel
def _find_peaks(ids: Ids, offsets: Ints, heat: Floats, peaks: Floats) -> None:
    for text in range(len(peaks)):
        now = peak = 0.0
        for at in range(offsets[text], offsets[text + 1]):
            now = now * COOLING + heat[ids[np.uint64(at)]] + 1e-9  # Or it would sink to the slow, subnormal floats.
            peak = max(peak, now)
        peaks[text] = peak

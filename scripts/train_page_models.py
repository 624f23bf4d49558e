"""Retrain the word models of the harm and spam steps. docs/models.md describes the data.

Run train_passage_models.py first: the adult model's file also says which words those models react to.
"""

import argparse
import gzip
import json
import lzma
import random
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from cs336_data import spam
from cs336_data.classifier import load_classifier
from cs336_data.classifier.word_model import ALL_WORDS, ANY_URL, UNKNOWN, Bags, WordModel, stems_of
from cs336_data.core.assets import BUNDLED
from cs336_data.core.atomic import atomic_path
from cs336_data.core.kernels import Bytes, Floats, Hashes, Ints, Mask, seeded
from cs336_data.steps.base.page import Pages
from cs336_data.steps.main_text import MainText
from cs336_data.text import Texts
from cs336_data.toxicity import adult_logits, explicit_parts
from cs336_data.urls import domain_of

Arrays = dict[str, NDArray[Any]]

WORDS = tomllib.loads(Path(__file__).with_name("harm_words.toml").read_text())
FOLDS, TEST = 4, -1
REPEATS = 2
STEMS = 40_000
CALM = "We went down to the river after lunch and looked at the boats until it was time to go home"
LUKEWARM = 0.4
PAIR_PAGES = 3
UNLABELLED_WEIGHT = 0.3  # Some of those pages are spam after all.


@dataclass(frozen=True)
class Rows:
    texts: list[str]
    urls: list[str]
    source: NDArray[np.str_]
    adult: Floats
    """The labeller's confidence where it gave that label, else 0. Likewise `spam`."""
    spam: Floats
    sites: Hashes

    @property
    def fold(self) -> Ints:
        """The split by site that the passage models use. They never see the quarter that is `TEST`."""
        draws = seeded(self.sites, 0) / 2.0**64
        return np.where(draws < 0.25, TEST, (draws - 0.25) / 0.75 * FOLDS).astype(np.int64)

    @property
    def others(self) -> Mask:
        """The labelled pages that are neither adult nor spam."""
        return (self.source == "labelled") & (self.adult + self.spam == 0)

    def held_out(self, seed: int) -> Iterator[Mask]:
        """Each fold of one cross-validation by site."""
        folds = seeded(self.sites, seed) % np.uint64(FOLDS)
        return (folds == fold for fold in range(FOLDS))


def read_rows(path: Path) -> list[dict[str, Any]]:
    with (lzma.open if path.suffix == ".xz" else gzip.open)(path) as file:
        return [json.loads(line) for line in file]


def page_rows(data: Path) -> Rows:
    """The labelled pages, and other kinds of text that are taken to be neither adult nor spam."""
    names = ("web/labelled", "web/more", "labelled/quality-positives", "labelled/main-text")
    rows = [row | {"source": Path(name).name} for name in names for row in read_rows(data / f"{name}.jsonl.xz")]
    texts, urls = [row.get("main_text", row["text"]) for row in rows], [row.get("url") or "" for row in rows]
    sites = Texts.of(domain_of(url) or text for url, text in zip(urls, texts, strict=True))
    return Rows(
        texts,
        urls,
        np.array([row["source"] for row in rows]),
        np.array([row["topic_confidence"] if row.get("topic") == "Adult" else 0 for row in rows]),
        np.array([row["format_confidence"] if row.get("format") == "Spam / Ads" else 0 for row in rows]),
        sites.hashes(),
    )


class Extra(NamedTuple):
    """A text to learn from that is no page, and so is not scored in cross-validation."""

    text: str
    positive: bool
    weight: float
    page: int = -1
    """The row that it is a part of, and is held out with."""


def pages_with(keys: NDArray[Any], offsets: Ints, size: int) -> Ints:
    """For each key below `size`, the number of pages that hold it."""
    matrix = sparse.csr_array((np.ones(len(keys), np.bool_), keys.astype(np.int32), offsets.copy()))
    matrix.sum_duplicates()
    return np.bincount(matrix.indices, minlength=size)


class Training:
    def __init__(self, data: Path) -> None:
        self.rows = page_rows(data)
        self.texts = Texts.of(self.rows.texts)
        cleaned = (MainText().measure(Pages.of(batch)).texts for batch in self.texts.batches())
        main_texts = Texts.of(text for batch in cleaned if batch is not None for text in batch.strings())
        self.pages = replace(Pages.of(self.texts), urls=np.array(self.rows.urls, object)).rewritten(main_texts)
        self.rated = read_rows(data / "labelled" / "toxicity.jsonl.xz")
        comments = [row["text"] for row in self.rated if row.get("toxic")]
        self.vocabulary_texts = Texts.of(self.rows.texts + 3 * comments)  # Web pages lack many insults.
        self.vocabulary = self._vocabulary()
        self.words = self.vocabulary.look_up(self.texts)
        self.bags = self.vocabulary.bags(self.words)

    def _vocabulary(self) -> WordModel:
        """The stems that most pages have, commonest first. No label is used."""
        texts = self.vocabulary_texts
        stems, which, counts = np.unique(stems_of(texts), return_inverse=True, return_counts=True)
        pages = pages_with(which, np.append(texts.words.first, len(which)), len(stems))
        chosen = np.argsort(-pages * (stems > 0), kind="stable")[:STEMS]
        chosen = chosen[np.argsort(-counts[chosen], kind="stable")]
        idf = np.append([0, 3], np.log(len(texts) / pages[chosen]).clip(0.5)).astype(np.float16)
        stems = np.append(np.arange(UNKNOWN + 1, dtype=np.uint64), stems[chosen])
        blank = {"weights": np.zeros_like(idf), "bias": np.zeros(())}
        return WordModel({"stems": stems, "idf": idf, "url_traits": np.zeros(0), "url_weights": np.zeros(0)} | blank)

    def matrix(self, bags: Bags) -> Any:
        shape = len(bags.offsets) - 1, len(self.vocabulary.stems)
        return sparse.csr_matrix((bags.values, bags.ids, bags.offsets), shape, copy=True)


class Trainer(ABC):
    loss: float
    """The share of the labelled pages that are neither adult nor spam which may go."""
    strength: float
    url_scale: float
    log_odds: float
    """For each unit of the learner's margin. It puts about nine ordinary pages in ten under `SECOND_LOOK`."""

    def __init__(self, training: Training, confidence: Floats, traits_of: Callable[[str], list[str]]) -> None:
        self.training, self.traits_of = training, traits_of
        rows = training.rows
        self.truth = confidence > 0
        negative = np.where(rows.source == "labelled", 1, UNLABELLED_WEIGHT)
        self.weights = np.where(self.truth, 10 * confidence**2, negative)
        counter = CountVectorizer(analyzer=lambda url: [ANY_URL, *traits_of(url)] if url else [], min_df=3)
        self.urls = counter.fit_transform(rows.urls) * self.url_scale
        self.traits = counter.get_feature_names_out().astype(str)

    @abstractmethod
    def fit(self, chosen: Mask) -> Arrays:
        """A model of the chosen rows, whose threshold is not set yet."""

    @abstractmethod
    def text_logits(self, pages: Pages, model: WordModel) -> Floats: ...

    def learn(self, features: Any, chosen: Mask) -> tuple[Floats, Arrays]:
        """The weights of the features, and a model that lacks only those. Rows past the pages have no URL."""
        urls = self.urls.copy()
        urls.resize(features.shape[0], urls.shape[1])
        learner = LinearSVC(C=self.strength, dual=True, tol=0.1, random_state=0)
        learner.fit(sparse.hstack([features, urls], format="csr")[chosen], self.truth[chosen], self.weights[chosen])
        weights, for_urls = np.split(learner.coef_[0] * self.log_odds, [features.shape[1]])
        learned = {"bias": np.array(learner.intercept_[0] * self.log_odds), "url_weights": for_urls * self.url_scale}
        return weights, self.training.vocabulary.arrays | learned | {"url_traits": self.traits}

    def thresholds(self) -> Floats:
        """The log odds at which cross-validation has `loss`: for pages without their URLs, and with them."""
        rows, logits = self.training.rows, []
        for seed in range(1, REPEATS + 1):
            for held in rows.held_out(seed):
                model, pages = WordModel(self.fit(~held)), self.training.pages.take(held & rows.others)
                alone = self.text_logits(pages, model)
                logits.append([alone, alone + model.url_logits(pages.urls, self.traits_of)])
        return np.quantile(np.hstack(logits), 1 - self.loss, axis=1)

    def model(self, chosen: Mask, thresholds: Floats) -> Arrays:
        """A model of the chosen rows, with both thresholds moved to 0."""
        arrays, (alone, with_url) = self.fit(chosen), thresholds
        return arrays | {
            "weights": arrays["weights"].astype(np.float16),
            "bias": np.array(arrays["bias"] - alone),
            "url_weights": arrays["url_weights"] + (self.traits == ANY_URL) * (alone - with_url),
            "thresholds": thresholds,
        }


class SpamTrainer(Trainer):
    loss, strength, url_scale, log_odds = 0.005, 0.15, 0.15, 4

    def __init__(self, training: Training) -> None:
        super().__init__(training, training.rows.spam, spam.url_shape)

    def fit(self, chosen: Mask) -> Arrays:
        style, pairs = self._style(chosen & ~self.truth)
        bounds = np.quantile(style[chosen], [0.002, 0.998], axis=0).astype(np.float32)
        style = style.clip(*bounds)
        mean, scale = style[chosen].mean(axis=0), 0.04 / (style[chosen].std(axis=0) + 0.01)
        features = sparse.hstack([self.training.matrix(self.training.bags), sparse.csr_matrix((style - mean) * scale)])
        weights, arrays = self.learn(features, chosen)
        for_style = (weights[-len(scale) :] * scale).astype(np.float32)
        arrays |= {"weights": weights[: -len(scale)], "bias": arrays["bias"] - mean @ for_style}
        return arrays | {"pairs": pairs, "style_weights": for_style, "style_bounds": bounds}

    def text_logits(self, pages: Pages, model: WordModel) -> Floats:
        return spam.spam_logits(pages.texts, model)

    def _style(self, ordinary: Mask) -> tuple[Floats, Bytes]:
        """Each page's style, and the bits of the word pairs that the ordinary pages have."""
        training = self.training
        words = training.vocabulary.look_up(training.texts.take(ordinary), most=ALL_WORDS)
        ids = words.ids.astype(np.uint64)
        pages = pages_with(spam.pair_key(np.roll(ids, 1), ids), words.offsets, 1 << spam.PAIR_BITS)
        # A page must not vouch for its own pairs, so one that was counted needs them in one page more.
        pairs, stricter = (np.packbits(pages >= PAIR_PAGES + own, bitorder="little") for own in (0, 1))
        outside, inside = (spam.style_of(training.texts, training.words, training.bags, b) for b in (pairs, stricter))
        return np.where(ordinary[:, None], inside, outside), pairs


class AdultTrainer(Trainer):
    loss, strength, url_scale, log_odds = 0.0025, 0.3, 0.3, 6

    def __init__(self, training: Training) -> None:
        in_host = "|".join(WORDS["in_host"].split())
        self.url_words = {"in_host": np.array(in_host), "in_path": np.array(WORDS["explicit"])}
        super().__init__(training, training.rows.adult, explicit_parts(in_host, WORDS["explicit"]))
        vocabulary, extras = training.vocabulary, adult_extras(training)
        self.truth = np.append(self.truth, [each.positive for each in extras])
        self.weights = np.append(self.weights, [each.weight for each in extras])
        self.part_of = np.array([each.page for each in extras])
        more = vocabulary.bags(vocabulary.look_up(Texts.of(each.text for each in extras)))
        self.words = sparse.vstack([training.matrix(training.bags), training.matrix(more)], format="csr")
        self.groups = np.zeros((self.words.shape[1], 2), np.float32)
        for column, name in enumerate(("explicit", "clinical")):
            self.groups[vocabulary.look_up(Texts.of([WORDS[name]])).ids, column] = 1
        self.groups[UNKNOWN] = 0

    def fit(self, chosen: Mask) -> Arrays:
        chosen = np.append(chosen, chosen[self.part_of] | (self.part_of < 0))
        # A word that both sides use is scaled down by its naive Bayes ratio, or the few adult pages would teach it.
        adult, other = (self.words.sign().T @ (self.weights * (chosen & side)) for side in (self.truth, ~self.truth))
        scale = 0.3 + 0.5 * np.abs(np.log((adult * other.sum() / adult.sum() + 20) / (other + 20)))
        features = sparse.hstack([self.words @ sparse.diags(scale), sparse.csr_matrix(self.words @ self.groups)])
        weights, arrays = self.learn(features, chosen)
        return arrays | self.url_words | {"weights": weights[:-2] * scale + self.groups @ weights[-2:]}

    def text_logits(self, pages: Pages, model: WordModel) -> Floats:
        assert pages.raw is not None
        return np.maximum(*(adult_logits(model.look_up(texts), model) for texts in (pages.texts, pages.raw)))


TRAINERS: dict[str, Callable[[Training], Trainer]] = {"adult": AdultTrainer, "spam": SpamTrainer}


def adult_extras(training: Training) -> list[Extra]:
    extras = [Extra(text, False, 3) for text in WORDS["frank_pages"]]
    # A leaflet can be short, and have a frank word in every sentence.
    frank, rng = [each for text in WORDS["frank_pages"] for each in re.split(r"(?<=\.)\s+", text)], random.Random(0)
    extras += [Extra(" ".join(rng.sample(frank, rng.randint(2, 10))), False, 2) for _ in range(300)]
    extras += [Extra(row["text"], bool(row["sexual"]), 1) for row in training.rated if "sexual" in row]
    # Adult pages are few, so their parts are examples too, of what a short one looks like.
    for row in np.flatnonzero(training.rows.adult).tolist():
        if len(split := training.rows.texts[row].split()) > 200:
            parts = (" ".join(split[at : at + 120]) for at in range(0, len(split) - 60, 120))
            extras += [Extra(part, True, 0.2, row) for part in parts]
    # Without parts of other pages beside them, being short would itself look adult.
    for row in rng.sample(ordinary := np.flatnonzero(training.rows.adult == 0).tolist(), len(ordinary) * 3 // 8):
        split = training.rows.texts[row].split()
        start = rng.randrange(max(1, len(split) - 120))
        extras.append(Extra(" ".join(split[start : start + rng.randint(30, 120)]), False, 1, row))
    return extras


def heat_of(training: Training, folder: Path) -> Floats:
    """For each stem, how far its worst common spelling raises the log odds of a calm passage under either model."""
    texts, size = training.vocabulary_texts, len(training.vocabulary.stems)
    _, first, counts = np.unique(texts.words.hashes, return_index=True, return_counts=True)
    ids = training.vocabulary.look_up(texts, most=ALL_WORDS).ids
    common = first[counts * 20 >= np.bincount(ids)[ids[first]]]
    spellings = Texts(texts.data, texts.words.starts[common], texts.words.ends[common]).strings()
    heat, probes = np.zeros(size), Texts.of(f"{CALM} {word}" for word in ["", *spellings])
    for role in ("nsfw", "toxic"):
        logits = logit(load_classifier(folder / f"{role}.ftz").probability(probes, role).clip(1e-6, 1 - 1e-6))
        np.maximum.at(heat, ids[common], logits[1:] - logits[0] - LUKEWARM)
    return heat.astype(np.float32).round(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds web/ and labelled/")
    parser.add_argument("--out", type=Path, default=BUNDLED, help="default: the package's own models")
    parser.add_argument("--only", action="append", choices=TRAINERS, help="train just this model; repeatable")
    arguments = parser.parse_args()
    training = Training(arguments.data)
    for role in arguments.only or TRAINERS:
        trainer = TRAINERS[role](training)
        arrays = trainer.model(np.ones(len(training.texts), np.bool_), trainer.thresholds())
        if role == "adult":
            arrays["heat"] = heat_of(training, arguments.out)
        with atomic_path(arguments.out / f"{role}.npz") as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, **arrays)
        print(f"Wrote {arguments.out / role}.npz")


if __name__ == "__main__":
    main()

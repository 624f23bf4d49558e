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
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from cs336_data import spam
from cs336_data.classifier import load_classifier
from cs336_data.classifier.word_model import ALL_WORDS, UNKNOWN, Bags, WordModel, stems_of
from cs336_data.core.assets import BUNDLED
from cs336_data.core.atomic import atomic_path
from cs336_data.core.kernels import Bytes, Floats, Ints, Mask, seeded
from cs336_data.text import Texts
from cs336_data.toxicity import long_page_doubt
from cs336_data.urls import domain_of

Arrays = dict[str, NDArray[Any]]

WORDS = tomllib.loads(Path(__file__).with_name("harm_words.toml").read_text())
FOLDS, TEST = 4, -1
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
    fold: Ints
    """By site. A quarter of the sites are `TEST`, and have no say in any choice."""


def read_rows(path: Path) -> list[dict[str, Any]]:
    with (lzma.open if path.suffix == ".xz" else gzip.open)(path) as file:
        return [json.loads(line) for line in file]


def page_rows(data: Path) -> Rows:
    """The labelled pages, and other kinds of text that are taken to be neither adult nor spam."""
    names = ("web/labelled", "web/more", "labelled/quality-positives", "labelled/main-text")
    rows = [row | {"source": Path(name).name} for name in names for row in read_rows(data / f"{name}.jsonl.xz")]
    texts, urls = [row.get("main_text", row["text"]) for row in rows], [row.get("url") or "" for row in rows]
    sites = Texts.of(domain_of(url) or text for url, text in zip(urls, texts, strict=True))
    draws, source = seeded(sites.hashes(), 0) / 2.0**64, np.array([row["source"] for row in rows])
    return Rows(
        texts,
        urls,
        source,
        np.array([row["topic_confidence"] if row.get("topic") == "Adult" else 0 for row in rows]),
        np.array([row["format_confidence"] if row.get("format") == "Spam / Ads" else 0 for row in rows]),
        np.where(draws < 0.25, TEST, (draws - 0.25) / 0.75 * FOLDS).astype(np.int64),
    )


class Extra(NamedTuple):
    """A text to learn from that is no page, and so is not scored in cross-validation."""

    text: str
    positive: bool
    weight: float
    fold: int = FOLDS


@dataclass(frozen=True, kw_only=True)
class Task:
    features: Any
    """A row for each page, then for each of `extras`."""
    confidence: Floats
    others: Mask
    loss: float
    """The share of the labelled `others` that may go."""
    strength: float
    extras: Sequence[Extra] = ()
    doubt: Floats | float = 0


def pages_with(keys: NDArray[Any], offsets: Ints, size: int) -> Ints:
    """For each key below `size`, the number of pages that hold it."""
    matrix = sparse.csr_array((np.ones(len(keys), np.bool_), keys.astype(np.int32), offsets.copy()))
    matrix.sum_duplicates()
    return np.bincount(matrix.indices, minlength=size)


class Training:
    def __init__(self, data: Path, out: Path, *, refit: bool) -> None:
        self.rows, self.out, self.refit = page_rows(data), out, refit
        self.texts = Texts.of(self.rows.texts)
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
        return WordModel({"stems": stems, "idf": idf, "weights": np.zeros_like(idf), "bias": np.zeros(())})

    def matrix(self, bags: Bags) -> Any:
        shape = len(bags.offsets) - 1, len(self.vocabulary.stems)
        return sparse.csr_matrix((bags.values, bags.ids, bags.offsets), shape, copy=True)

    def style(self) -> tuple[Floats, Bytes]:
        """Each page's style, and the bits of the word pairs that ordinary pages have."""
        ordinary = (self.rows.spam == 0) & ((self.rows.fold != TEST) | self.refit)
        words = self.vocabulary.look_up(self.texts.take(ordinary), most=ALL_WORDS)
        ids = words.ids.astype(np.uint64)
        pages = pages_with(spam.pair_key(np.roll(ids, 1), ids), words.offsets, 1 << spam.PAIR_BITS)
        # A page must not vouch for its own pairs, so one that was counted needs them in one page more.
        pairs, stricter = (np.packbits(pages >= PAIR_PAGES + own, bitorder="little") for own in (0, 1))
        outside, inside = (spam.style_of(self.texts, self.words, self.bags, bits) for bits in (pairs, stricter))
        return np.where(ordinary[:, None], inside, outside), pairs

    def fit(self, task: Task) -> tuple[Floats, float]:
        """Weights, and the bias at which cross-validation has the task's loss."""
        rows, labelled = self.rows, self.rows.source == "labelled"
        weights = np.where(task.confidence > 0, 10 * task.confidence**2, np.where(labelled, 1, UNLABELLED_WEIGHT))
        weights = np.array([*weights, *(each.weight for each in task.extras)])
        truth = np.array([*(task.confidence > 0), *(each.positive for each in task.extras)])
        folds = np.array([*rows.fold, *(each.fold for each in task.extras)])

        def fitted(chosen: Mask) -> Any:
            learner = LogisticRegression(C=task.strength, solver="liblinear", dual=True, tol=0.05, random_state=0)
            return learner.fit(task.features[chosen], truth[chosen], sample_weight=weights[chosen])

        logits = np.full(len(labelled), np.nan)
        for fold in range(FOLDS):
            scored = np.flatnonzero(rows.fold == fold)
            logits[scored] = fitted(~np.isin(folds, (fold, TEST))).decision_function(task.features[scored])
        logits -= task.doubt
        others = task.others & labelled & (rows.fold != TEST)
        threshold = np.quantile(logits[others], 1 - task.loss)
        found = logits[(task.confidence >= 0.8) & (rows.fold != TEST)] > threshold
        long = logits[others & (np.diff(self.words.offsets) > 1000)] > threshold
        print(f"  cross-validation finds {found.mean():.1%} of {len(found)} pages")
        print(f"  and loses {task.loss:.2%} of the others, {long.mean():.2%} of those over 1,000 words")
        model = fitted((folds != TEST) | self.refit)
        return model.coef_[0], model.intercept_[0] - threshold

    def arrays(self, weights: Floats, bias: float) -> Arrays:
        return self.vocabulary.arrays | {"weights": weights.astype(np.float16), "bias": np.array(bias)}


def train_spam(training: Training) -> Arrays:
    rows, (style, pairs) = training.rows, training.style()
    bounds = np.quantile(style, [0.002, 0.998], axis=0).astype(np.float32)
    style = style.clip(*bounds)
    mean, scale = style.mean(axis=0), 0.04 / (style.std(axis=0) + 0.01)
    features = sparse.hstack([training.matrix(training.bags), (style - mean) * scale], format="csr")
    others = (rows.spam == 0) & (rows.adult == 0)
    weights, bias = training.fit(Task(features=features, confidence=rows.spam, others=others, loss=0.005, strength=3))
    for_words, for_style = weights[: -len(scale)], (weights[-len(scale) :] * scale).astype(np.float32)
    extras = {"pairs": pairs, "style_weights": for_style, "style_bounds": bounds}
    return training.arrays(for_words, bias - mean @ for_style) | extras


def train_adult(training: Training) -> Arrays:
    rows, vocabulary = training.rows, training.vocabulary
    extras = [Extra(text, False, 3) for text in WORDS["frank_pages"]]
    # A leaflet can be short, and have a frank word in every sentence.
    frank, rng = [each for text in WORDS["frank_pages"] for each in re.split(r"(?<=\.)\s+", text)], random.Random(0)
    extras += [Extra(" ".join(rng.sample(frank, rng.randint(2, 10))), False, 2) for _ in range(300)]
    extras += [Extra(row["text"], bool(row["sexual"]), 1) for row in training.rated if "sexual" in row]
    # Adult pages are few, so their parts are examples too, of what a short one looks like.
    for row in np.flatnonzero(rows.adult):
        if len(split := rows.texts[row].split()) > 200:
            parts = (" ".join(split[at : at + 120]) for at in range(0, len(split) - 60, 120))
            extras += [Extra(part, True, 0.2, rows.fold[row]) for part in parts]
    more = vocabulary.bags(vocabulary.look_up(Texts.of(each.text for each in extras)))
    words = sparse.vstack([training.matrix(training.bags), training.matrix(more)], format="csr")
    groups = np.zeros((words.shape[1], 2), np.float32)
    for column, name in enumerate(("explicit", "clinical")):
        groups[vocabulary.look_up(Texts.of([WORDS[name]])).ids, column] = 1
    groups[UNKNOWN] = 0
    features = sparse.hstack([words, words @ groups], format="csr")
    others, doubt = rows.adult == 0, long_page_doubt(training.words)
    weights, bias = training.fit(
        Task(
            features=features,
            confidence=rows.adult,
            others=others,
            loss=0.0022,
            strength=30,
            extras=extras,
            doubt=doubt,
        )
    )
    return training.arrays(weights[:-2] + groups @ weights[-2:], bias) | {"heat": heat_of(training)}


def heat_of(training: Training) -> Floats:
    """For each stem, how far its worst common spelling raises the log odds of a calm passage under either model."""
    texts, size = training.vocabulary_texts, len(training.vocabulary.stems)
    _, first, counts = np.unique(texts.words.hashes, return_index=True, return_counts=True)
    ids = training.vocabulary.look_up(texts, most=ALL_WORDS).ids
    common = first[counts * 20 >= np.bincount(ids)[ids[first]]]
    spellings = Texts(texts.data, texts.words.starts[common], texts.words.ends[common]).strings()
    heat, probes = np.zeros(size), Texts.of(f"{CALM} {word}" for word in ["", *spellings])
    for role in ("nsfw", "toxic"):
        logits = logit(load_classifier(training.out / f"{role}.ftz").probability(probes, role).clip(1e-6, 1 - 1e-6))
        np.maximum.at(heat, ids[common], logits[1:] - logits[0] - LUKEWARM)
    return heat.astype(np.float32).round(1)


def main() -> None:
    trainers = {"adult": train_adult, "spam": train_spam}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds web/ and labelled/")
    parser.add_argument("--out", type=Path, default=BUNDLED, help="default: the package's own models")
    parser.add_argument("--only", action="append", choices=trainers, help="train just this model; repeatable")
    parser.add_argument("--no-refit", action="store_true", help="leave out the sites that the benchmark tests on")
    arguments = parser.parse_args()
    training = Training(arguments.data, arguments.out, refit=not arguments.no_refit)
    for role in arguments.only or trainers:
        print(role)
        with atomic_path(arguments.out / f"{role}.npz") as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, **trainers[role](training))


if __name__ == "__main__":
    main()

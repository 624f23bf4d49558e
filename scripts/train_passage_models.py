"""Retrain the bundled NSFW and toxicity models. docs/models.md describes the data.

They are fastText files, but their weights come from a logistic regression on fastText's features. That can weigh
examples and rare words, and has one best answer where the library's training has many.
"""

import argparse
import random
import re
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from train_page_models import TEST, WORDS, page_rows, read_rows

from cs336_data import pii
from cs336_data.classifier import Classifier, Hyperparameters, train_classifier
from cs336_data.classifier.evaluation import held_out
from cs336_data.classifier.passages import passages
from cs336_data.classifier.training import training_line
from cs336_data.core.assets import BUNDLED
from cs336_data.core.atomic import atomic_path
from cs336_data.core.kernels import Floats, Mask
from cs336_data.text import Texts, offsets_of
from cs336_data.toxicity import PASSAGE_BYTES

SHAPE = Hyperparameters(dimensions=1, epochs=1, character_ngrams=(3, 5), min_count=10)
# The toxic comments dwell on American politics. Left in, these words would make the news look toxic.
TOPICS = re.compile(
    r"\b(trump|biden|obama|clinton|hillary|joe|donald|democrat|republican|president|racis[mt])\w*", re.I
)
COARSE = re.compile(rf"\b(?:{'|'.join(map(re.escape, WORDS['coarse'].split()))}|(?:ass|dick|cock|fag|crap|suck)s?\b)")
SUSPECTED_WEIGHTS = {"nsfw": 0.2, "toxic": 0.02}
"""More weight spares more web pages and costs AUC on comments, of which the NSFW model has more to spare."""


def listed(text: str) -> list[str]:
    return [" ".join(each.split()) for each in text.split(",")]


def plain_terms(*, held: bool | None = None) -> list[tuple[str, str, str]]:
    """(table, subject, term). A fifth of the terms are held out, to test on groups that training never named."""
    tables = ("adjectives", "plurals", "things")
    terms = [(table, name, term) for table in tables for name, text in WORDS[table].items() for term in listed(text)]
    # A plural goes with its adjective.
    is_held = held_out(Texts.of(term.lower().removesuffix("s") for *_, term in terms), share=0.2)
    return [term for term, each in zip(terms, is_held, strict=True) if held in (None, each)]


def synthetic_sentences(terms: list[tuple[str, str, str]]) -> list[str]:
    frames, rng = WORDS["frames"], random.Random(0)
    people, relatives = listed(frames["people"]), listed(frames["relatives"])
    return [
        frame.format(term, person=rng.choice(people), relative=rng.choice(relatives))
        for table, subject, term in terms
        for frame in frames[subject if table == "things" else table]
    ]


def mined_sentences(pages: list[str], terms: list[tuple[str, str, str]], *, each: int = 40) -> list[str]:
    """Short sentences of ordinary pages that hold a term."""
    wanted, found = {term.lower() for *_, term in terms}, defaultdict(list)
    for sentence in sorted({s for page in pages for s in re.findall(r"[A-Z][^.!?\n]{15,140}[.!?]", page)}, key=len):
        for term in wanted.intersection(re.findall(r"[a-z]+", sentence.lower())):
            if len(found[term]) < each and not COARSE.search(sentence.lower()):
                found[term].append(sentence)
    return sorted({sentence for sentences in found.values() for sentence in sentences})


def held_out_comments(rows: list[dict[str, Any]]) -> Mask:
    jigsaw = np.array([row["source"] == "jigsaw" for row in rows])
    return held_out(Texts.of(row["text"] for row in rows), share=0.25) & jigsaw


def ratings(rows: list[dict[str, Any]], role: str) -> Any:
    """1, 0, or -1 for none. Few rows were rated for obscenity, so for the others the toxicity rating stands in."""
    toxic, obscene, sexual = (np.array([row.get(name, -1) for row in rows]) for name in ("toxic", "obscene", "sexual"))
    return toxic if role == "toxic" else np.select([obscene >= 0, sexual >= 0], [obscene, sexual], toxic)


def features_of(texts: list[str], library: Any) -> Any:
    """A row for each text: the share that each of the model's rows has in its mean."""
    lines = [[*training_line(text.encode(), normalise=True).decode().split(), "</s>"] for text in texts]
    ids: dict[str, int] = {}
    flat = [ids.setdefault(word, len(ids)) for line in lines for word in line]
    rows = [library.get_subwords(word, "replace")[1] for word in ids]

    def counts(columns: Any, pieces: list[Any], width: int) -> Any:
        offsets = offsets_of(np.array([len(piece) for piece in pieces]))
        return sparse.csr_matrix((np.ones(len(columns), np.float32), columns, offsets), (len(pieces), width))

    matrix = counts(flat, lines, len(ids)) @ counts(np.concatenate(rows), rows, len(library.get_input_matrix()))
    return (sparse.diags(1 / matrix.sum(axis=1).A1) @ matrix).astype(np.float32)


def clean_passages(pieces: Texts) -> list[str]:
    return [text for text in dict.fromkeys(pieces.strings()) if not COARSE.search(text.lower())]


class Examples:
    """Rated comments, then texts whose label is assumed. Each has a weight."""

    def __init__(self, data: Path, folder: Path, *, refit: bool) -> None:
        self.comments, rows = read_rows(data / "labelled" / "toxicity.jsonl.xz"), page_rows(data)
        self.folder, self.held = folder, held_out_comments(self.comments)
        self.texts = pii.mask(Texts.of(TOPICS.sub("", row["text"]) for row in self.comments)).texts.strings()
        self.weights = np.where(self.held & (not refit), 0.0, 1.0).tolist()

        # Two folds of the labelled pages are left for choosing the step's thresholds.
        free = np.isin(rows.fold, (0, 1)) | (rows.source != "labelled") & (rows.fold != TEST)
        pages = [text for text, use in zip(rows.texts, free & (rows.adult + rows.spam == 0), strict=True) if use]
        terms = plain_terms(held=None if refit else False)
        self.add(synthetic_sentences(terms), 0.5)
        self.add(mined_sentences(pages, terms), 0.2)
        self.plain = slice(len(self.comments), len(self.texts))
        pieces = passages(Texts.of(pages), size=PASSAGE_BYTES)[0]
        self.web = pieces.take(pieces.sizes > 15)
        web = clean_passages(self.web.take(held_out(self.web, share=12_000 / len(self.web))))
        self.add(web, 0.05)
        # In the comments, rows of marks come from vandals. On the web they are dividers and blanks in forms.
        rulers = [mark * width for mark in "_*-=~#!." for width in (3, 6, 12, 25, 50, 80)]
        self.add(rulers + [f"{text[:40]} {ruler}" for ruler, text in zip(rulers * 2, web, strict=False)], 1)

        # The library makes the dictionary and hashes the n-grams. Its weights are thrown away.
        labels = ["yes", "no", "no"] * len(self.texts)
        train_classifier(self.texts, labels[: len(self.texts)], folder / "shape.bin", hyperparameters=SHAPE)
        self.features, self.first_suspected = features_of(self.texts, self.library()), len(self.texts)

    def add(self, texts: list[str], weight: float) -> None:
        self.texts += texts
        self.weights += [weight] * len(texts)

    def add_suspected(self, model: Classifier, label: str) -> None:
        """Add the ordinary web passages that a first model suspects, and weigh up the plain sentences that it does."""
        doubts = model.probability(Texts.of(self.texts[self.plain]), label)
        self.weights[self.plain] = (self.weights[self.plain] * (1 + 25 * doubts**2)).tolist()
        suspected = clean_passages(self.web.take(model.probability(self.web, label) > 0.15))
        self.first_suspected = len(self.texts)
        self.add(suspected, 0)
        self.features = sparse.vstack([self.features, features_of(suspected, self.library())], format="csr")

    def library(self) -> Any:
        return fasttext.load_model(str(self.folder / "shape.bin"))

    def fit(self, role: str, out: Path) -> Classifier:
        truth, library = np.zeros(len(self.texts), np.int64), self.library()
        truth[: len(self.comments)] = ratings(self.comments, role)
        weights = np.array(self.weights) * np.choose(truth + 1, [0, 1, 3])
        weights[self.first_suspected :] = SUSPECTED_WEIGHTS[role]
        features, truth = self.features[weights > 0], truth[weights > 0]
        scale = feature_scale(features, truth, library)
        learner = LogisticRegression(
            C=0.5, solver="liblinear", dual=True, tol=0.1, intercept_scaling=3, max_iter=25, random_state=0
        ).fit(features @ sparse.diags(scale), truth, sample_weight=weights[weights > 0])
        # A text's vector is a mean of rows, so a bias that is added to each row is added once.
        return write_model(library, learner.coef_[0] * scale + learner.intercept_[0], role, out)


def feature_scale(features: Any, truth: Any, library: Any) -> Floats:
    """The larger a feature's scale, the less its weight is held back: most for rare ones that lean to one label."""
    others, marked = (np.bincount(features[truth == label].indices, minlength=features.shape[1]) for label in (0, 1))
    leaning = np.abs(np.log((marked + 1) / (others * marked.sum() / others.sum() + 1)))
    scale = np.log(len(truth) / (others + marked + 5)).clip(0.5) * (2.4 + 3.2 * leaning)
    scale[: len(library.words)] /= 2
    scale[library.get_word_id("</s>")] = 20
    return scale


def write_model(library: Any, weights: Floats, role: str, out: Path) -> Classifier:
    """With one number a row the file is small already, and quantizing would blunt the strongest words."""
    output = np.array([[label == "__label__yes"] for label in library.labels], np.float32)
    library.set_matrices(weights[:, None].astype(np.float32), output)
    with atomic_path(out) as temporary:
        library.save_model(str(temporary))
        named = temporary.read_bytes().replace(b"__label__yes\0", f"__label__{role}\0".encode(), 1)
        temporary.write_bytes(named.replace(b"__label__no\0", f"__label__non-{role}\0".encode(), 1))
    return Classifier(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds web/ and labelled/")
    parser.add_argument("--out", type=Path, default=BUNDLED, help="default: the package's own models")
    parser.add_argument("--no-refit", action="store_true", help="leave out what the benchmark tests on")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # More passes change no figure.
    with tempfile.TemporaryDirectory() as folder:
        examples = Examples(arguments.data, Path(folder), refit=not arguments.no_refit)
        examples.add_suspected(examples.fit("toxic", Path(folder) / "first.bin"), "toxic")
        for role in ("nsfw", "toxic"):
            examples.fit(role, arguments.out / f"{role}.ftz")


if __name__ == "__main__":
    main()

"""Train a fastText classifier with the library, on one thread so that the same examples give the same file."""

import re
import string
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cs336_data.classifier.model_file import CENTROIDS, LABEL_PREFIX, NORMALISED_WINDOW
from cs336_data.classifier.prediction import Classifier, load_classifier
from cs336_data.core.atomic import atomic_path
from cs336_data.core.errors import DataError, UsageError, require_extra
from cs336_data.text import Texts

Labels = Sequence[str] | NDArray[np.str_]

# The library would read these words as a label and as the end of an example.
RESERVED = re.compile(rb"(?<!\S)(?=__label__|</s>(?!\S))")
FEWEST_UPDATES = 20_000
PUNCTUATION = string.punctuation.encode()


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """The defaults suit a few thousand pages or more, with a few labels."""

    dimensions: int = 8
    epochs: int = 0
    """0 means 10, or as many more as a few examples need to move the model from its start."""
    learning_rate: float = 0.5
    word_ngrams: int = 1
    character_ngrams: tuple[int, int] = (0, 0)
    """The shortest and longest, or zeros for none."""
    buckets: int = 200_000
    """Rows that all n-grams share."""
    min_count: int = 2
    """A rarer word gets no row of its own."""
    normalise: bool = True
    """Lower-case A to Z and strip ASCII punctuation from the ends of words. `Classifier` will do the same."""
    keep_rows: int = 0
    """An `.ftz` file keeps only this many of the weightiest rows; 0 keeps all."""

    def __post_init__(self) -> None:
        shortest, longest = self.character_ngrams
        if not 0 <= shortest <= longest:
            raise UsageError(f"Character n-grams go from the shortest to the longest, not {shortest} to {longest}")
        if min(self.dimensions, self.word_ngrams, self.buckets, self.min_count, self.epochs + 1) < 1:
            raise UsageError(f"Counts must be positive: {self}")
        if 0 < self.keep_rows < CENTROIDS or not self.learning_rate > 0:
            raise UsageError(f"keep_rows must be 0 or at least {CENTROIDS}, and the learning rate above 0: {self}")


DEFAULTS = Hyperparameters()


def require_fasttext() -> None:
    require_extra("fasttext", "fasttext", "training a classifier")


def train_classifier(
    texts: Texts | Sequence[str],
    labels: Labels,
    out: str | Path,
    *,
    hyperparameters: Hyperparameters = DEFAULTS,
    seed: int = 0,
) -> Classifier:
    """Train on one label for each text, in an order shuffled by `seed`. An `out` that ends in `.ftz` is quantized."""
    require_fasttext()
    import fasttext

    out, chosen = Path(out), hyperparameters
    texts = texts if isinstance(texts, Texts) else Texts.of(texts)
    _check_labels(labels, len(texts))
    with tempfile.TemporaryDirectory() as folder, atomic_path(out) as temporary:
        examples, order = Path(folder) / "examples.txt", np.random.default_rng(seed).permutation(len(texts))
        with examples.open("wb") as file:
            for row, text in zip(order, texts.take(order), strict=True):
                line = training_line(bytes(text), normalise=chosen.normalise)
                file.write(b"%b %b\n" % (f"{LABEL_PREFIX}{labels[row]}".encode(), line))
        try:
            model = fasttext.train_supervised(
                input=str(examples),
                dim=chosen.dimensions,
                epoch=chosen.epochs or max(10, FEWEST_UPDATES // len(texts)),
                lr=chosen.learning_rate,
                wordNgrams=chosen.word_ngrams,
                minn=chosen.character_ngrams[0],
                maxn=chosen.character_ngrams[1],
                bucket=chosen.buckets,
                minCount=min(chosen.min_count, len(texts)),
                ws=NORMALISED_WINDOW if chosen.normalise else 5,
                seed=seed % 2**31,
                thread=1,
                verbose=0,
            )
            # A matrix with fewer rows than a codebook has nothing to gain, and the library refuses it.
            if out.suffix == ".ftz" and len(model.f.getVocab("replace")[0]) + model.f.getArgs().bucket >= CENTROIDS:
                model.quantize(cutoff=chosen.keep_rows, qnorm=True)
        except (RuntimeError, ValueError) as error:
            raise DataError(f"{out}: training failed: {error} A lower learning rate may help.") from error
        model.save_model(str(temporary))
        Classifier(temporary)  # The library does not notice a full disk.
    return load_classifier(out)


def training_line(text: bytes, *, normalise: bool) -> bytes:
    """A text as the library must be given it."""
    line = text.replace(b"\n", b" ").replace(b"\0", b" ")
    if normalise:
        return b" ".join([word.strip(PUNCTUATION) or word for word in line.lower().split()])
    return RESERVED.sub(b"_", line) if b"__label__" in line or b"</s>" in line else line


def _check_labels(labels: Labels, count: int) -> None:
    if len(labels) != count:
        raise UsageError(f"Training needs one label for each text, but got {len(labels):,} for {count:,}")
    distinct = set(labels)
    if len(distinct) < 2:
        raise UsageError("Training needs examples of at least two labels")
    for label in sorted(distinct):
        if not re.fullmatch(r"[^\s\0]+", label):
            raise UsageError(f"A label is one word, which {str(label)!r} is not")

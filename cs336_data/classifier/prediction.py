"""Score texts with a fastText model."""

import os
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cs336_data.classifier.model_file import read_model
from cs336_data.classifier.scorer import SUM, end_of_text_hash, score_texts
from cs336_data.core.assets import model_path
from cs336_data.core.errors import UsageError
from cs336_data.text import Texts, utf8

# A larger cache of words misses less, but falls out of the CPU's own.
CACHE_WORDS, CACHE_BYTES = 1 << 17, 16 << 20
FIRST_BYTE = np.zeros(1, np.int64)


class Classifier:
    """A supervised fastText model, `.bin` or `.ftz`, with the library's scores.

    Unlike the library, it reads a line feed as a space, and `</s>` and `__label__x` as ordinary words.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        model = read_model(self.path)
        self.labels = model.labels
        """Without the `__label__` prefix."""
        self.normalised = model.normalised
        """Whether the model was trained, and so scores, with `Hyperparameters.normalise`."""
        width, end_hash = model.rows.shape[1], end_of_text_hash()
        end_row = next(iter(np.flatnonzero(model.word_hashes == end_hash)), -1)
        entry = (SUM + width + 1) // 2 * 2
        cache_bits = max(1, min(CACHE_WORDS, CACHE_BYTES // (4 * entry)).bit_length() - 1)
        words = np.zeros((1 << cache_bits, entry), np.float32)
        options = [model.loss, model.word_ngrams, model.min_characters, model.max_characters, model.buckets]
        self._tables = (
            np.array([*options, model.normalised, end_row, end_hash.view(np.int64), 64 - cache_bits], np.int64),
            model.word_hashes,
            model.word_slots,
            model.bucket_rows,
            model.rows,
            model.output,
            model.children,
            words,
            words.view(np.uint64),
            # The kernel holds the GIL, so threads can share the cache and this scratch space.
            np.zeros(width, np.float64),
            np.zeros(3 * len(self.labels), np.float32),
            np.zeros(max(1, model.word_ngrams), np.uint64),
            np.zeros(256 + 2 * model.max_characters, np.int64),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return load_classifier, (self.path,)

    def predict(self, text: str) -> tuple[str, float]:
        """The likeliest label and its probability."""
        data = utf8(text)
        scores = np.empty((1, len(self.labels)), np.float32)
        score_texts(np.frombuffer(data, np.uint8), FIRST_BYTE, np.array((len(data),)), scores, *self._tables)
        best = scores.argmax()
        return self.labels[best], scores.item(best)

    def probabilities(self, texts: Texts) -> NDArray[np.float32]:
        """A row for each text and a column for each of `labels`."""
        scores = np.empty((len(texts), len(self.labels)), np.float32)
        score_texts(texts.data, texts.starts, texts.ends, scores, *self._tables)
        return scores

    def probability(self, texts: Texts, label: str) -> NDArray[np.float32]:
        """The probability of one label for each text."""
        return np.ascontiguousarray(self.probabilities(texts)[:, self.column(label)])

    def column(self, label: str) -> int:
        if label not in self.labels:
            raise UsageError(f"{self.path}: this model has no label '{label}', only {', '.join(self.labels)}")
        return self.labels.index(label)


def load_classifier(path: str | Path) -> Classifier:
    """The classifier in a file. A process reads each file once, and again if it changes."""
    try:
        status = os.stat(path)  # noqa: PTH116 - building a Path takes as long as a prediction.
    except OSError:
        return Classifier(path)
    return _load(path, status.st_ino, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=16)
def _load(path: str | Path, *state: int) -> Classifier:
    return Classifier(path)


def model_for(role: str, reference: str | Path = "auto") -> Classifier:
    """The classifier for one of `FASTTEXT_ROLES`. A process settles what a name such as "auto" means on first use."""
    if reference in ("auto", "bundled"):  # These files never change, and a look at one costs a short prediction.
        return _stock_model(role, reference)
    return load_classifier(_path_for(role, reference))


@cache
def _stock_model(role: str, reference: str) -> Classifier:
    return load_classifier(_path_for(role, reference))


@lru_cache(maxsize=64)
def _path_for(role: str, reference: str | Path) -> str:
    return str(model_path(role, str(reference)))

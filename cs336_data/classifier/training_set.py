"""From input files to a trained and measured classifier: what `cs336-data train-classifier` does."""

import heapq
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cs336_data import pii
from cs336_data.boilerplate import main_texts
from cs336_data.classifier import Hyperparameters, model_for, train_classifier
from cs336_data.classifier.evaluation import Evaluation, evaluate
from cs336_data.classifier.passages import excerpts
from cs336_data.classifier.training import DEFAULTS
from cs336_data.core.errors import DamagedInput, DataError, UsageError
from cs336_data.core.kernels import Ints, Mask, seeded
from cs336_data.formats import Page, ReadOptions, find_sources, read_pages
from cs336_data.formats.batches import batches_of, until_damage
from cs336_data.langid import page_languages
from cs336_data.text import Texts

# A longer page gives spans from across it. They score as well, and bound the memory and the training time.
SPANS, SPAN_BYTES = 8, 500
MOST_REPEATS = 10
HELD_OUT_SHARE = 0.2


@dataclass
class TrainingSet:
    """A seeded sample of distinct texts for each label, all cleaned alike, with contact details masked."""

    clean: bool = True
    """Keep only the main text, as the default recipe does."""
    language: str = "en"
    """Keep only this language, or the model learns to tell languages apart. Empty keeps all."""
    most_per_label: int = 50_000
    seed: int = 0
    options: ReadOptions = field(default_factory=ReadOptions.model_construct)
    language_model: str = "auto"
    skipped: Counter[str] = field(default_factory=Counter, init=False)
    """Pages left out, by reason."""
    damaged: list[str] = field(default_factory=list, init=False)
    _drawn: dict[str, dict[int, bytes]] = field(default_factory=lambda: defaultdict(dict), init=False)

    def read(self, inputs: Sequence[str], *, label: str = "", label_field: str = "") -> None:
        """Add the pages of any input that `run` takes, with one `label` or the label in each row's `label_field`."""
        if label:
            self._drawn.setdefault(label, {})
        for source in find_sources(inputs):
            for pages in self._batches(source.location):
                labels = [label or _label_of(page, label_field) for page in pages]
                self.skipped[f"no '{label_field}' field"] += labels.count("")
                labelled = [page for page, name in zip(pages, labels, strict=True) if name]
                places = Texts.of(page.places for page in labelled) if any(page.places for page in labelled) else None
                self.add(Texts.of(page.text for page in labelled), [name for name in labels if name], places)

    def add(self, texts: Texts, labels: Sequence[str], places: Texts | None = None) -> None:
        texts = main_texts(texts, places=places) if self.clean else texts
        keep = texts.strip().sizes > 0
        self.skipped["no main text" if self.clean else "empty"] += int((~keep).sum())
        if self.language:
            model = model_for("language", self.language_model)
            foreign = keep & (page_languages(texts, model).argmax(axis=1) != model.column(self.language))
            self.skipped["other language"] += int(foreign.sum())
            keep &= ~foreign
        # A model's file holds its vocabulary, and gets shared.
        texts = excerpts(pii.mask(texts.take(keep)).texts, spans=SPANS, size=SPAN_BYTES)
        for row, draw, text in zip(
            np.flatnonzero(keep).tolist(), seeded(texts.hashes(), self.seed).tolist(), texts, strict=True
        ):
            drawn = self._drawn[labels[row]]
            drawn[draw] = bytes(text)
            if len(drawn) >= 2 * self.most_per_label:
                self._drawn[labels[row]] = self._sample(drawn)

    def by_label(self) -> dict[str, list[bytes]]:
        """A text that was given under two labels is left out."""
        samples = {label: self._sample(drawn) for label, drawn in sorted(self._drawn.items())}
        uses = Counter(draw for sample in samples.values() for draw in sample)
        self.skipped["given under two labels"] = sum(count for count in uses.values() if count > 1)
        return {label: [text for draw, text in sample.items() if uses[draw] == 1] for label, sample in samples.items()}

    def _sample(self, drawn: dict[int, bytes]) -> dict[int, bytes]:
        return dict(heapq.nsmallest(self.most_per_label, drawn.items()))

    def _batches(self, location: str) -> Iterator[list[Page]]:
        damage: list[DamagedInput] = []
        for pages in batches_of(until_damage(read_pages(location, self.options), damage)):
            self.skipped.update(page.problem.replace("_", " ") for page in pages if page.problem)
            yield [page for page in pages if not page.problem]
        self.damaged += map(str, damage)


@dataclass(frozen=True)
class Trained:
    model: Path
    examples: dict[str, int]
    """Distinct texts for each label, held-out ones included."""
    held_out: Evaluation
    skipped: dict[str, int]
    damaged: list[str]


def train_and_evaluate(
    examples: TrainingSet,
    out: Path,
    *,
    label: str = "",
    hyperparameters: Hyperparameters = DEFAULTS,
    held_out_share: float = HELD_OUT_SHARE,
) -> Trained:
    """Train with the labels balanced, and measure `label` (by default the rarest) on the examples held out."""
    by_label = examples.by_label()
    counts = {name: len(texts) for name, texts in by_label.items()}
    _check_counts(counts, examples)
    label = label or min(counts, key=counts.__getitem__)
    if label not in counts:
        raise UsageError(f"No example has the label '{label}'. The labels are {', '.join(counts)}")
    texts, labels, held = split(by_label, held_out_share)
    rows = np.flatnonzero(~held)
    rows = np.repeat(rows, _repeats(labels[rows]))
    model = train_classifier(texts.take(rows), labels[rows], out, hyperparameters=hyperparameters, seed=examples.seed)
    result = evaluate(model, texts.take(held), labels[held], label=label)
    return Trained(out, counts, result, dict(+examples.skipped), examples.damaged)


def split(by_label: Mapping[str, list[bytes]], share: float = HELD_OUT_SHARE) -> tuple[Texts, NDArray[np.str_], Mask]:
    """All texts, their labels, and which are held out: each label's first ones, as they lie in random order."""
    counts = [len(texts) for texts in by_label.values()]
    held = np.concatenate([np.arange(count) < min(max(1, round(count * share)), count - 1) for count in counts])
    return Texts.of(text for texts in by_label.values() for text in texts), np.repeat(list(by_label), counts), held


def _repeats(labels: Iterable[str]) -> Ints:
    """Rare labels are repeated, so that a score of 0.5 does not depend on how much of each side was at hand."""
    counts = Counter(labels)
    largest = max(counts.values())
    return np.array([min(round(largest / counts[label]), MOST_REPEATS) for label in labels])


def _check_counts(counts: Mapping[str, int], examples: TrainingSet) -> None:
    if sum(count >= 2 for count in counts.values()) >= 2 and all(counts.values()):
        return
    found = ", ".join(f"{count:,} {label}" for label, count in list(counts.items())[:10]) or "none"
    causes = [f"Left out: {count:,} ({reason})." for reason, count in (+examples.skipped).items()]
    if examples.skipped["no main text"] or examples.skipped["other language"]:
        causes.append("See --no-clean and --language.")
    problem = f"Training needs two labels with two distinct texts or more each, and found {found}."
    raise DataError(" ".join([problem, *causes, *examples.damaged]))


def _label_of(page: Page, name: str) -> str:
    value = json.loads(page.metadata or "{}").get(name)
    return (
        ""
        if value is None
        else "_".join((value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))).split())
    )

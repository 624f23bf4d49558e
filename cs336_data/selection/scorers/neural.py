"""The scorers that ask the small model of `[select.model]`."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from cs336_basics.windows import Measures
from cs336_data.core.kernels import Floats
from cs336_data.selection.examples import Examples
from cs336_data.selection.scorers.base import Evidence, Scorer
from cs336_data.selection.scorers.student import fit_student, rank_correlation, student_scores
from cs336_data.selection.small_model import device_name, measure
from cs336_data.text import offsets_of
from cs336_data.tokenizer import Tokens

MODELS = "models.json"
CHECKED_ONE_IN = 10
MOST_PAGE_TOKENS = 1 << 14


class ModelScorer(Scorer):
    """A scorer whose fit is given checkpoints. Its fit, and its scoring unless `distilled`, run the model."""

    needs_target = False

    page_tokens: int = Field(default=2048, ge=1, le=MOST_PAGE_TOKENS)
    """A page is judged by this many tokens from its start."""

    @property
    def distilled(self) -> bool:
        return False

    def fit(self, evidence: Evidence, folder: Path) -> dict[str, Any]:
        paths = {name: os.path.relpath(path, folder) for name, path in evidence.checkpoints.items()}
        (folder / MODELS).write_text(json.dumps(paths | {"device": evidence.device}))
        return {"device": device_name(evidence.checkpoints["base"], evidence.device)}

    def openings(self, pages: Examples) -> Examples:
        return replace(pages, ends=np.minimum(pages.ends, pages.starts + self.page_tokens))

    def measures(self, pages: Examples, folder: Path, model: str, layers: Sequence[int] = ()) -> Measures:
        """Under the named checkpoint, or under `base` if the scorer has had no copy tuned."""
        models = json.loads((folder / MODELS).read_bytes())
        return measure(folder / models.get(model, models["base"]), self.documents(pages), models["device"], layers)

    def documents(self, pages: Examples) -> list[Tokens]:
        """The pages' openings. As in train.bin, the first token follows an end token."""
        end_token, spans = pages.ids[pages.ends[0] - 1], (pages.starts, self.openings(pages).ends)
        return [np.append(end_token, pages.ids[start:end]) for start, end in zip(*spans, strict=True)]

    def page_means(self, pages: Examples, token_values: Floats) -> Floats:
        lengths = self.openings(pages).lengths
        return np.add.reduceat(token_values, offsets_of(lengths)[:-1], dtype=np.float64) / lengths


class SelfInfluence(ModelScorer):
    """Minus the log of a page's self-influence (Thakkar et al. 2023), its squared gradient norm: noise scores low."""

    page_tokens: int = Field(default=512, ge=1, le=MOST_PAGE_TOKENS)
    """A page is judged by this many tokens from its start."""
    layers: tuple[int, ...] = Field(default=(-1,), min_length=1)
    """The blocks whose weights count. 0 is the first, and -1 the last."""
    forget: float = Field(default=0.2, ge=0, le=0.9)
    """A model has small gradients on noise that it has learnt. So a copy first trains on without this share of the
    sample, the pages of highest loss. A given checkpoint is used as it is."""

    def remembered(self, pages: Examples, checkpoint: Path, device: str) -> Examples:
        losses = self.page_means(pages, measure(checkpoint, self.documents(pages), device).token_losses)
        return pages.lowest(losses, (1 - self.forget) * pages.lengths.sum())

    def score(self, examples: Examples, folder: Path) -> Floats:
        squared = self.measures(examples, folder, "tuned", self.layers).squared_gradients.astype(np.float64)
        # A mean over fewer tokens is noisier, which must not make every short page an outlier.
        return -np.log(squared * self.openings(examples).lengths + 1e-30)


class LossScorer(ModelScorer):
    """A page's score is the mean of its tokens' scores, which a student can learn."""

    distil: bool = False
    """Have the model score only the sample, and fit a fast n-gram scorer to that, which scores the pool on CPUs."""

    @property
    def distilled(self) -> bool:
        return self.distil

    def token_scores(self, pages: Examples, folder: Path) -> Floats:
        raise NotImplementedError

    def fit(self, evidence: Evidence, folder: Path) -> dict[str, Any]:
        described, pool = super().fit(evidence, folder), evidence.pool
        if not self.distil:
            return described
        checked = np.arange(1, len(pool) + 1) % CHECKED_ONE_IN == 0
        taught, unseen = pool.take(~checked), pool.take(checked)
        scores = np.concatenate([self.token_scores(batch, folder) for batch in taught.batches()])
        fit_student(self.openings(taught), scores, evidence.vocabulary_size, folder)
        both = (
            np.concatenate([np.empty(0), *(score(batch, folder) for batch in unseen.batches())])
            for score in (self._teacher_scores, self.score)
        )
        return described | {"rank_correlation": rank_correlation(*both), "checked_pages": len(unseen)}

    def score(self, examples: Examples, folder: Path) -> Floats:
        if self.distil:
            return student_scores(self.openings(examples), folder)
        return self._teacher_scores(examples, folder)

    def _teacher_scores(self, pages: Examples, folder: Path) -> Floats:
        return self.page_means(pages, self.token_scores(pages, folder))


class ModelPerplexity(LossScorer):
    """Minus a page's loss per token under the small model."""

    def token_scores(self, pages: Examples, folder: Path) -> Floats:
        return -self.measures(pages, folder, "base").token_losses


class ReducibleLoss(LossScorer):
    """How far a page's loss per token falls when the small model is tuned on the target (RHO-LOSS, CoLoR-Filter)."""

    needs_target = True

    tuning_passes: float = Field(default=1.0, gt=0, le=100)
    """Passes over the target's sample. Tuning takes no more steps than the model's own training."""
    tuning_rate: float = Field(default=0.3, gt=0, le=10)
    """The learning rate of tuning, as a share of the model's own."""

    def token_scores(self, pages: Examples, folder: Path) -> Floats:
        return self.measures(pages, folder, "base").token_losses - self.measures(pages, folder, "tuned").token_losses

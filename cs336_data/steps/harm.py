"""The step that removes adult and abusive pages."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from cs336_data.classifier import model_for
from cs336_data.classifier.word_model import ALL_WORDS, SECOND_LOOK, WordModel, sigmoid
from cs336_data.core import pins
from cs336_data.core.assets import is_stock, is_todays_bundled, pin_model
from cs336_data.core.kernels import Floats
from cs336_data.steps.base.page import Measured, Pages, PageStep, Values
from cs336_data.text import Texts
from cs336_data.toxicity import (
    HOT,
    Detector,
    ScoredPassages,
    adult_logits,
    adult_model,
    adult_scores,
    peak_heat,
    score_passages,
)

Threshold = Literal["auto"] | Annotated[float, Field(gt=0, lt=1)]

BUNDLED_THRESHOLDS = {"nsfw": 0.55, "toxic": 0.9}
# Dolma's own 0.4 is for cutting sentences, and here would lose good pages.
OTHER_THRESHOLDS = {"nsfw": 0.85, "toxic": 0.9}
LONG_PAGE_BYTES = 4000, 12_000
ADULT_IN_SCORE = 0.52  # Puts the default `max_adult` at the default `max_run`.


class Harm(PageStep):
    """Score each page for adult content, and its passages for obscenity and abuse. One bad passage is not enough to
    remove a long page."""

    name = "harm"
    columns = {
        "score": "The highest of the run, the share and about half of the adult score.",
        "nsfw_share": "The share of its text that the NSFW model flags.",
        "toxic_share": "The share of its text that the toxicity model flags.",
    }
    unsavoury = True

    nsfw_model: str = "bundled"
    """`bundled`, `dolma-nsfw` or a path. `auto` is the bundled model too, whatever has been fetched."""
    toxic_model: str = "bundled"
    """`bundled`, `dolma-hatespeech` or a path."""
    adult_model: str = "bundled"
    """`bundled`, or a file from scripts/train_page_models.py."""
    nsfw_threshold: Threshold = "auto"
    """The probability that flags a passage. `auto` is 0.55 for the bundled model, and a guess of 0.85 for others."""
    toxic_threshold: Threshold = "auto"
    """The same for the toxicity model. `auto` is 0.9."""
    length_discount: float = Field(default=0.6, ge=0, le=1)
    """A long page has more chances of a bad run, so from 4 to 12 kB the run falls as this power of the length."""
    max_run: float = Field(default=0.26, ge=0, le=1)
    """The mean score of the worst five passages in a row, on a scale that puts each model's threshold at 0.5.
    A page with a flagged passage is also measured as it was before cleaning, and the higher score counts."""
    max_share: float = Field(default=0.3, ge=0, le=1)
    """The share of the page's text that lies in flagged passages."""
    max_adult: float = Field(default=0.5, ge=0, le=1)
    """How much its words, cleaned or as read, and its URL are those of pornography and the sex trade, from 0 to 1.
    At 1 it has no say in `score`."""

    def english_only(self) -> bool | tuple[str, ...]:
        if is_stock(self.nsfw_model) and is_stock(self.toxic_model) and is_stock(self.adult_model):
            return True
        return ("adult",) if is_stock(self.adult_model) else False

    def measure(self, pages: Pages) -> Measured:
        model, texts = adult_model(self.adult_model), pages.texts
        words = model.look_up(texts, most=ALL_WORDS)
        suspect = peak_heat(words, model) >= HOT if self._screen() else np.ones(len(texts), np.bool_)
        scored = self._scored(texts.take(suspect))
        values: Values = {name: np.zeros(len(texts)) for name in ("run", "share", "nsfw_share", "toxic_share")}
        values["run"][suspect] = scored.worst_runs() * self._discounts(texts)[suspect]
        values["share"][suspect] = scored.flagged_shares(scored.scores)
        for label, scores in scored.by_label.items():
            values[f"{label}_share"][suspect] = scored.flagged_shares(scores)
        if pages.raw is not None and (flagged := values["share"] > 0).any():
            # Cleaning deletes most of an abusive thread and leaves a few of its lines, which then look like a stray.
            as_read = self._scored(pages.raw.take(flagged)).worst_runs() * self._discounts(texts)[flagged]
            values["run"][flagged] = np.maximum(values["run"][flagged], as_read)
        values["adult"] = adult_scores(words, model, pages.urls, pages.raw)
        adult = values["adult"] * (ADULT_IN_SCORE if self.max_adult < 1 else 0)
        score = np.maximum.reduce([values["run"], values["share"], adult])
        return Measured(values | {"score": score})

    def evidence(self, text: str) -> list[str]:
        """What counts against a page: the telling words of an adult one, then its five worst passages, in order."""
        model, texts = adult_model(self.adult_model), Texts.of([text])
        scored = self._scored(texts)
        worst = np.sort(np.argsort(-scored.scores, kind="stable")[:5])
        passages = scored.texts.take(worst[scored.scores[worst] >= min(self.max_run, 0.5)]).strip().strings()
        logits = adult_logits(model.look_up(texts), model)
        # With no passage to blame, it may be the URL or the menus that took its words over the limit.
        is_adult = sigmoid(logits)[0] > self.max_adult or (not passages and logits[0] > SECOND_LOOK)
        return (model.telling_words(text) if is_adult else []) + passages

    def pinned(self) -> Self:
        models = {f"{role}_model": pin_model(role, self._model(role)) for role in ("nsfw", "toxic", "adult")}
        pinned = self.model_copy(update=models)
        adult_model(pinned.adult_model)
        for detector in pinned._detectors():
            detector.classifier.column(detector.label)
        return pinned

    def _model(self, role: str) -> str:
        """Fetching a published model must not switch a run to thresholds that nobody measured."""
        reference: str = getattr(self, f"{role}_model")
        return reference.replace("auto", "bundled", 1) if pins.name_of(reference) == "auto" else reference

    def _is_bundled(self, role: str) -> bool:
        return is_todays_bundled(role, self._model(role))

    def _detectors(self) -> list[Detector]:
        detectors = []
        for role, threshold in (("nsfw", self.nsfw_threshold), ("toxic", self.toxic_threshold)):
            usual = (BUNDLED_THRESHOLDS if self._is_bundled(role) else OTHER_THRESHOLDS)[role]
            classifier = model_for(role, self._model(role))
            detectors.append(Detector(classifier, role, usual if threshold == "auto" else threshold))
        return detectors

    def _screen(self) -> WordModel | None:
        """It knows what the bundled models flag at their usual thresholds, and would hide what others find."""
        suits = all(
            self._is_bundled(each.label) and each.threshold >= BUNDLED_THRESHOLDS[each.label]
            for each in self._detectors()
        )
        return adult_model(self.adult_model) if suits else None

    def _scored(self, texts: Texts) -> ScoredPassages:
        return score_passages(texts, self._detectors(), self._screen())

    def _discounts(self, texts: Texts) -> Floats:
        return (texts.sizes.clip(*LONG_PAGE_BYTES) / LONG_PAGE_BYTES[0]) ** -self.length_discount

"""The step that removes obscene and toxic pages."""

from typing import Self

import numpy as np
from pydantic import Field

from cs336_data.classifier import model_for
from cs336_data.core.assets import is_stock, pin_model
from cs336_data.steps.base.page import Measured, Pages, PageStep, Values
from cs336_data.toxicity import Detector, measure_harm


class Harm(PageStep):
    """Score passages with an NSFW and a toxicity model. One flagged passage is not enough to remove a long page."""

    name = "harm"
    columns = {
        "score": "The higher of the run and the share.",
        "nsfw_share": "The share of its text that the NSFW model flags.",
        "toxic_share": "The share of its text that the toxicity model flags.",
    }
    unsavoury = True

    nsfw_model: str = "auto"
    """`auto` (Dolma's once fetched, else the bundled model), `bundled`, `dolma-nsfw` or a path."""
    toxic_model: str = "auto"
    """`auto`, `bundled`, `dolma-hatespeech` or a path."""
    nsfw_threshold: float = Field(default=0.85, gt=0, lt=1)
    """The probability that flags a passage. Dolma's 0.4 is for cutting sentences, and here loses good pages."""
    toxic_threshold: float = Field(default=0.9, gt=0, lt=1)
    """The same for the toxicity model."""
    max_run: float = Field(default=0.26, ge=0, le=1)
    """The mean score of the worst five passages in a row, on a scale that puts each model's threshold at 0.5.
    A page with a flagged passage is also measured as it was before cleaning, and the higher score counts."""
    max_share: float = Field(default=0.3, ge=0, le=1)
    """The share of the page's text that lies in flagged passages."""

    def english_only(self) -> bool:
        return is_stock(self.nsfw_model) and is_stock(self.toxic_model)

    def measure(self, pages: Pages) -> Measured:
        harm = measure_harm(pages.texts, self._detectors())
        if pages.raw is not None:
            # Cleaning deletes most of an abusive thread and leaves a few of its lines, which then look like a stray.
            suspect = harm.share > 0
            as_read = measure_harm(pages.raw.take(suspect), self._detectors())
            harm.run[suspect] = np.maximum(harm.run[suspect], as_read.run)
        values: Values = {"run": harm.run, "share": harm.share, "score": np.maximum(harm.run, harm.share)}
        return Measured(values | {f"{label}_share": share for label, share in harm.share_by_label.items()})

    def pinned(self) -> Self:
        models = {"nsfw_model": pin_model("nsfw", self.nsfw_model), "toxic_model": pin_model("toxic", self.toxic_model)}
        pinned = self.model_copy(update=models)
        for detector in pinned._detectors():
            detector.classifier.column(detector.label)
        return pinned

    def _detectors(self) -> list[Detector]:
        return [
            Detector(model_for("nsfw", self.nsfw_model), "nsfw", self.nsfw_threshold),
            Detector(model_for("toxic", self.toxic_model), "toxic", self.toxic_threshold),
        ]

"""The step that scores how much a page resembles good ones."""

from typing import Self

import numpy as np
from pydantic import Field

from cs336_data.classifier import model_for
from cs336_data.core.assets import is_stock, pin_model
from cs336_data.quality import GOOD
from cs336_data.steps.base.page import Measured, Pages, PageStep


class Quality(PageStep):
    """Score each cleaned page with a quality classifier."""

    name = "quality"
    columns = {"score": "The probability of the label for good pages."}

    model: str = "auto"
    """`auto` or `bundled` (pages that Wikipedia cites against crawl pages), or a model from `train-classifier`."""
    label: str = GOOD
    """The model's label for good pages. Its probability is the score."""
    min_score: float = Field(default=0, ge=0, le=1)
    """0 records the score and removes nothing, because such a classifier also rejects much ordinary good text."""

    def english_only(self) -> bool:
        return is_stock(self.model)

    def measure(self, pages: Pages) -> Measured:
        scores = model_for("quality", self.model).probability(pages.texts, self.label)
        return Measured({"score": scores.astype(np.float64)})

    def pinned(self) -> Self:
        model = pin_model("quality", self.model)
        model_for("quality", model).column(self.label)
        return self.model_copy(update={"model": model})

"""A page step that scores with any supervised fastText file."""

from typing import Self

import numpy as np

from cs336_data.classifier import load_classifier
from cs336_data.core import pins
from cs336_data.steps.base.page import Measured, Pages
from cs336_data.steps.custom.bounded import VALUE, Bounded


class FastText(Bounded):
    """Score each page with a fastText model."""

    columns = {VALUE: "The probability of the chosen label."}

    model: str
    label: str = ""

    def measure(self, pages: Pages) -> Measured:
        scores = load_classifier(pins.name_of(self.model)).probability(pages.texts, self.label)
        return Measured({VALUE: scores.astype(np.float64)})

    def pinned(self) -> Self:
        model = pins.pin_file(self.model)
        load_classifier(pins.name_of(model)).column(self.label)
        return self.model_copy(update={"model": model})

"""The quality classifier: pages that Wikipedia cites (`wiki`) against ordinary crawl pages (`cc`)."""

from pathlib import Path

from cs336_data import c4
from cs336_data.classifier import model_for
from cs336_data.text import Texts

GOOD, ORDINARY = "wiki", "cc"


def classify_quality(text: str, *, model: str | Path = "auto", clean: bool = True) -> tuple[str, float]:
    """`wiki` or `cc`, and the probability of that label.

    The model learned from pages cut to their prose by C4's line rules, so `clean` does the same first.
    A text with no such line is judged as it is.
    """
    could_change = "\n" in text or "[" in text  # A single line without citation marks stays whole either way.
    prose = c4.clean(Texts.of([text])).texts.strings()[0] if clean and could_change else ""
    return model_for("quality", model).predict(prose or text)

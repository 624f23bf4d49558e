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
    prose = c4.clean(Texts.of([text])).texts.strings()[0] if clean else ""
    return model_for("quality", model).predict(prose or text)

"""The quality classifier: pages that Wikipedia cites (`wiki`) against ordinary crawl pages (`cc`)."""

from pathlib import Path

from cs336_data.boilerplate import main_text
from cs336_data.classifier import model_for

GOOD, ORDINARY = "wiki", "cc"


def classify_quality(text: str, *, model: str | Path = "auto", clean: bool = True) -> tuple[str, float]:
    """`wiki` or `cc`, and the probability of that label.

    The model learned from the main text of pages, so `clean` cuts the text to that first.
    A text with none is judged as it is.
    """
    return model_for("quality", model).predict((main_text(text) if clean else "") or text)

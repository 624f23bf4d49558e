"""The quality classifier: pages that Wikipedia cites (`wiki`) against ordinary crawl pages (`cc`)."""

from pathlib import Path

from cs336_data.boilerplate import main_text
from cs336_data.classifier import model_for
from cs336_data.core.errors import UsageError

GOOD, ORDINARY = "wiki", "cc"


def classify_quality(text: str, *, model: str | Path = "auto", clean: bool = True) -> tuple[str, float]:
    """`wiki` or `cc`, and the probability of that label.

    The model learned from the main text of pages, so `clean` cuts the text to that first.
    A text with none is judged as it is.
    """
    # A lone line is either the main text or none, and so is judged whole both ways.
    cleaned = main_text(text) if clean and "\n" in text.strip() else ""
    return model_for("quality", model).predict(cleaned or text)


def own_model_in(folder: Path) -> Path | None:
    """A student's model, `quality.ftz` or `quality.bin`, in the folder of the adapters. No run looks for one."""
    found = [path for path in (folder / "quality.ftz", folder / "quality.bin") if path.exists() or path.is_symlink()]
    if len(found) > 1:
        raise UsageError(f"{folder}: it has both quality.ftz and quality.bin. Keep only the one to hand in")
    if found:
        for label in (GOOD, ORDINARY):  # The adapter must answer with these.
            model_for("quality", found[0]).column(label)
    return found[0] if found else None

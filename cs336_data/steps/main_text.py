"""The step that cuts a page down to its main text."""

from pathlib import Path
from typing import Self

from cs336_data import boilerplate, c4
from cs336_data.core import pins
from cs336_data.core.settings import Share
from cs336_data.line_network import load_network
from cs336_data.steps.base.page import Measured, Pages, PageStep
from cs336_data.steps.base.step import EMPTY, Reason

BUNDLED = "bundled"


class MainText(PageStep):
    """Cut menus, footers, notices and other boilerplate, line by line, with a small model and, from HTML, the markup.
    Text that is clean already stays as it is. Later steps see what is left."""

    name = "main_text"
    columns = {"lorem_ipsum": "Whether the main text holds placeholder text."}
    reasons = {
        EMPTY: Reason("all of its lines are menus, notices or other boilerplate", ".enabled=false"),
        "drop_lorem_ipsum": Reason("its main text holds “lorem ipsum”", ".drop_lorem_ipsum=false"),
    }
    rewrites = True

    model: str = BUNDLED
    """`bundled`, or a file that scripts/train_main_text.py wrote."""
    threshold: Share = boilerplate.THRESHOLD
    """How likely a line must be to stay, on a page whose main text is clear. A doubtful page asks less. Lower keeps
    more."""
    drop_lorem_ipsum: bool = True
    """Drop a page with placeholder text in its main text, which marks a site that was never filled in."""

    def measure(self, pages: Pages) -> Measured:
        texts = boilerplate.main_texts(pages.texts, threshold=self.threshold, model=self._path(), places=pages.places)
        return Measured({"lorem_ipsum": c4.phrases_in(texts) & c4.LOREM_IPSUM != 0}, texts)

    def pinned(self) -> Self:
        is_bundled = pins.name_of(self.model) == BUNDLED
        model = pins.pin(self.model, BUNDLED, pins.sha256(self._path())) if is_bundled else pins.pin_file(self.model)
        pinned = self.model_copy(update={"model": model})
        load_network(pinned._path())
        return pinned

    def _path(self) -> Path:
        name = pins.name_of(self.model)
        return boilerplate.MODEL if name == BUNDLED else Path(name).expanduser()

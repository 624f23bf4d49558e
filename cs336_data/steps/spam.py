"""The step that removes spam."""

from typing import Self

from pydantic import Field

from cs336_data.core import pins
from cs336_data.core.assets import pin_model
from cs336_data.spam import spam_model, spam_scores
from cs336_data.steps.base.page import Measured, Pages, PageStep


class Spam(PageStep):
    """Score each cleaned page for spun text, gambling, link farming and keyword stuffing."""

    name = "spam"
    columns = {"score": "How much its words, style and URL are those of spam, from 0 to 1."}

    model: str = "bundled"
    """`bundled`, or a file from scripts/train_page_models.py."""
    max_score: float = Field(default=0.5, ge=0, le=1)
    """How much its words, style and URL are those of spam. Nine ordinary pages in ten score under 0.15."""

    def measure(self, pages: Pages) -> Measured:
        return Measured({"score": spam_scores(pages.texts, spam_model(self.model), pages.urls)})

    def evidence(self, text: str) -> list[str]:
        """The words that count most against a page. Its style and URL count too, and have no words to show."""
        return spam_model(self.model).telling_words(text)

    def english_only(self) -> bool:
        return pins.name_of(self.model) in ("auto", "bundled")

    def pinned(self) -> Self:
        model = pin_model("spam", self.model)
        spam_model(model)
        return self.model_copy(update={"model": model})

"""The step that mends garbled characters."""

from cs336_data.repair import repaired
from cs336_data.steps.base.page import Measured, Pages, PageStep


class Repair(PageStep):
    """Undo what a wrong encoding did to the text, as in `isnâ€™t`, and remove soft hyphens."""

    name = "repair"
    rewrites = True

    def measure(self, pages: Pages) -> Measured:
        texts = repaired(pages.texts)
        return Measured(texts=None if texts is pages.texts else texts)

"""A page step that rewrites: `--set custom.quotes.step=examples/steps/straight_quotes.py:StraightQuotes`."""

from cs336_data import Measured, Pages, PageStep, Texts

STRAIGHT = str.maketrans("‘’“”", "''\"\"")


class StraightQuotes(PageStep):
    """Replace curly quotation marks with straight ones."""

    columns = {"marks": "How many it replaced."}

    max_marks: int = 1000
    """Drop a page with more curly marks than this."""

    def measure(self, pages: Pages) -> Measured:
        texts = pages.texts.strings()
        marks = [sum(map(text.count, "‘’“”")) for text in texts]
        return Measured({"marks": marks}, Texts.of(text.translate(STRAIGHT) for text in texts))

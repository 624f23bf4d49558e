"""The step that applies C4's cleaning rules."""

from cs336_data import c4
from cs336_data.core.settings import Count
from cs336_data.langid import ENGLISH
from cs336_data.sentences import count_sentences
from cs336_data.steps.base.page import Measured, Pages, PageStep
from cs336_data.steps.base.step import Reason


class C4(PageStep):
    """Keep only lines that read as sentences, as C4 did. That suits a target in C4's form, but it also cuts headings,
    lists, code, wrapped prose and many quotations."""

    name = "c4"
    columns = {
        "characters": "Characters before cleaning.",
        "lorem_ipsum": "Whether a sentence holds placeholder text.",
        "curly_bracket": "Whether a sentence holds `{`.",
        "sentences": "Sentences after cleaning.",
    }
    reasons = {
        "drop_lorem_ipsum": Reason("a sentence holds “lorem ipsum”", ".drop_lorem_ipsum=false"),
        "drop_curly_bracket": Reason("a sentence holds a curly bracket", ".drop_curly_bracket=false"),
    }
    rechecked = ("min_sentences",)
    rewrites = True

    enabled: bool = False
    """Run this step."""
    line_words: Count = 5
    """A line needs this many words."""
    line_endings: str = c4.LINE_ENDINGS
    """A line must end in one of these characters, or as its own language's sentences do. Empty allows any ending."""
    long_line: Count = 0
    """A line of this many bytes may end in anything but `...`, as a paragraph that ends in ” or ) does. 0 is off."""
    max_characters: Count = 190_000
    """Characters in the page before cleaning."""
    drop_lorem_ipsum: bool = True
    """Drop a page with placeholder text in a sentence."""
    drop_curly_bracket: bool = True
    """Drop a page with `{` in a sentence, which is usually code."""
    min_sentences: Count = 3
    """Sentences after cleaning. Checked again after line dedup."""

    def measure(self, pages: Pages) -> Measured:
        foreign = pages.language() != ENGLISH
        cleaned = c4.clean(
            pages.texts,
            line_words=self.line_words,
            line_endings=self.line_endings,
            long_line=self.long_line,
            foreign=foreign,
        )
        values = {
            "characters": pages.texts.characters(),
            "lorem_ipsum": cleaned.lorem_ipsum,
            "curly_bracket": cleaned.curly_bracket,
            "sentences": count_sentences(cleaned.texts),
        }
        return Measured(values, cleaned.texts)

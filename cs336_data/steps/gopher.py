"""The steps that apply Gopher's quality and repetition rules.

The paper's thresholds are for prose alone. A main text also has code, tables and quoted posts, and with them the rules
on repeats and on words without letters would remove a third of documentation pages, so those are looser here.
So are the rules on bullets and ellipses, which are aimed at menus and teasers that a main text no longer has.
"""

from typing import Literal, Self

from cs336_data import gopher, repetition
from cs336_data.core.settings import Amount, Count, Share
from cs336_data.steps.base.page import Measured, Pages, PageStep


class Gopher(PageStep):
    """Drop pages that do not look like running text."""

    name = "gopher"
    rechecked = ("min_words",)

    words: gopher.WordSplitter = "any-script"
    """How to split words. `any-script` is `whitespace`, except that a character of a script without spaces is part of
    a word. `punctuation` splits off marks much as datatrove does, and is slower. `nltk` counts them as words, and is
    far slower. It needs the `nltk` extra."""
    min_words: Count = gopher.MIN_WORDS
    """Words in the page. Checked again after line dedup."""
    max_words: Count = gopher.MAX_WORDS
    """Words in the page."""
    min_word_length: Amount = gopher.MIN_WORD_LENGTH
    """Mean characters in a word, in an English page."""
    max_word_length: Amount = gopher.MAX_WORD_LENGTH
    """Mean characters in a word, in an English page."""
    max_hash_signs: Amount = 0.1
    """`#` signs for each word."""
    max_ellipses: Amount = 0.1
    """Ellipses for each word."""
    max_bullet_lines: Share = 1.0
    """Share of lines that start with a bullet. The paper's 0.9 removes instructions, timelines and release notes."""
    max_ellipsis_lines: Share = 0.5
    """Share of lines that end in an ellipsis. The paper's 0.3 removes a text of three paragraphs if one trails off."""
    min_letter_words: Share = 0.7
    """Share of words that hold a letter."""
    min_stop_words: Count = 2
    """How many of `stop_words` occur."""
    stop_words: tuple[str, ...] = gopher.STOP_WORDS
    """Very common words. This list is asked only of English pages; any other is asked of all."""

    def english_only(self) -> tuple[str, ...]:
        return ("word_length", "stop_words") if self.stop_words == gopher.STOP_WORDS else ("word_length",)

    def measure(self, pages: Pages) -> Measured:
        return Measured(gopher.measure(pages.texts, words=self.words, stop_words=self.stop_words))

    def pinned(self) -> Self:
        if self.words == "nltk":
            gopher.require_nltk()
        return self


class Repetition(PageStep):
    """Drop pages that repeat themselves. Only later occurrences count as duplicates."""

    name = "repetition"

    words: Literal["any-script", "punctuation"] = "any-script"
    """How to split words, as for Gopher's other rules."""
    max_duplicate_lines: Share = 0.70
    """Share of lines that are duplicates."""
    max_duplicate_paragraphs: Share = 0.70
    """Share of paragraphs that are duplicates."""
    max_duplicate_line_characters: Share = 0.40
    """Share of characters in duplicate lines."""
    max_duplicate_paragraph_characters: Share = 0.40
    """Share of characters in duplicate paragraphs."""
    max_top_2gram: Share = 0.20
    """Share of characters in the commonest word n-gram, for n from 2 to 4."""
    max_top_3gram: Share = 0.18
    max_top_4gram: Share = 0.16
    max_duplicate_5grams: Share = 0.35
    """Share of characters in duplicate word n-grams, for n from 5 to 10."""
    max_duplicate_6grams: Share = 0.34
    max_duplicate_7grams: Share = 0.33
    max_duplicate_8grams: Share = 0.32
    max_duplicate_9grams: Share = 0.31
    max_duplicate_10grams: Share = 0.30

    def measure(self, pages: Pages) -> Measured:
        return Measured(repetition.measure(pages.texts, punctuation=self.words == "punctuation"))

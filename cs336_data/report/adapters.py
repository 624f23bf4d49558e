"""The verdicts of the assignment's adapters, which its questions are about. A run's steps do more."""

from cs336_data.core.settings import Share
from cs336_data.gopher import MAX_ELLIPSIS_LINES, MIN_LETTER_WORDS, WordSplitter
from cs336_data.steps.base.page import Rule
from cs336_data.steps.gopher import Gopher
from cs336_data.toxicity import classify_nsfw, classify_toxic_speech

FOUR_RULES = "min_words", "max_words", "min_word_length", "max_word_length", "max_ellipsis_lines", "min_letter_words"
"""Their settings."""


class FourRules(Gopher):
    """`passes_gopher` as a step, so that it gives its reasons."""

    words: WordSplitter = "whitespace"
    max_ellipsis_lines: Share = MAX_ELLIPSIS_LINES
    min_letter_words: Share = MIN_LETTER_WORDS

    def english_only(self) -> tuple[str, ...]:
        return ()

    def rules(self) -> list[Rule]:
        return [rule for rule in super().rules() if rule.setting in FOUR_RULES]


def classified(text: str) -> dict[str, tuple[str, float]]:
    """Each harm classifier's label and its confidence, by the label that means harm."""
    return {"nsfw": classify_nsfw(text), "toxic": classify_toxic_speech(text)}

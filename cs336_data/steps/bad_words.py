"""The step that drops pages holding words from the user's own list."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Self

import numpy as np
from pydantic import Field

from cs336_data.steps.base.lists import entries, pinned_files
from cs336_data.steps.base.page import Measured, Pages, PageStep

# A word, or one sign. Chinese and Japanese put no spaces between words, so there each character stands alone.
_TOKEN = r"[^\W_\u3040-\u30ff\u3400-\u9fff]+|\S"


class BadWords(PageStep):
    """Count the words and phrases of a list, as whole words in any case. No list ships, so by default it is idle."""

    name = "bad_words"
    columns = {"bad_words": "Occurrences of the list's words and phrases."}
    unsavoury = True

    words: tuple[str, ...] = ()
    """Words and phrases."""
    files: tuple[str, ...] = ()
    """Files of more, one to a line."""
    max_bad_words: int = Field(default=0, ge=0)
    """Drop a page with more occurrences than this."""

    def measure(self, pages: Pages) -> Measured:
        counts = np.zeros(len(pages.texts), np.int64)
        if self.words or self.files:
            phrases = _load(self.words, self.files)
            counts[:] = [phrases.count(text) for text in pages.texts.strings()]
        return Measured({"bad_words": counts})

    def pinned(self) -> Self:
        files = pinned_files(self.files)
        _load(self.words, files)  # An unreadable file should stop the run before it starts.
        return self.model_copy(update={"files": files})


def _tokens(text: str) -> list[str]:
    return re.findall(_TOKEN, unicodedata.normalize("NFC", text).casefold().replace("\u2019", "'"))


class _Phrases:
    """Set look-ups, so that the time does not depend on the length of the list."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = {tuple(_tokens(phrase)) for phrase in phrases}
        self._lengths: dict[str, set[int]] = {}
        for phrase in self._phrases:
            self._lengths.setdefault(phrase[0], set()).add(len(phrase))

    def count(self, text: str) -> int:
        """The places where an entry starts."""
        tokens, lengths = _tokens(text), self._lengths
        if lengths.keys().isdisjoint(tokens):
            return 0
        return sum(
            any(tuple(tokens[at : at + length]) in self._phrases for length in lengths[token])
            for at, token in enumerate(tokens)
            if token in lengths
        )


@lru_cache(maxsize=2)
def _load(words: tuple[str, ...], files: tuple[str, ...]) -> _Phrases:
    return _Phrases(entry for _, _, entry in entries(words, files))

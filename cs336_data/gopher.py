"""Gopher's quality rules (Rae et al. 2021, appendix A.1). Its repetition rules are in `repetition`."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.errors import require_extra
from cs336_data.core.kernels import Bytes, Hashes, Ints, Mask, inline, kernel
from cs336_data.punctuation import with_punctuation_apart
from cs336_data.text import Texts, Words, share, sums_of

WordSplitter = Literal["any-script", "whitespace", "punctuation", "nltk"]

MIN_WORDS, MAX_WORDS = 50, 100_000
MIN_WORD_LENGTH, MAX_WORD_LENGTH = 3.0, 10.0
MAX_ELLIPSIS_LINES = 0.3
MIN_LETTER_WORDS = 0.8
STOP_WORDS = ("the", "be", "to", "of", "and", "that", "have", "with")
ELLIPSES = ("...", "…")
DOT, DIGITS = ord("."), list(b"0123456789")
BULLETS = "•●○◦▪■‣⁃·*-–"


def passes_gopher(text: str, *, words: WordSplitter = "whitespace") -> bool:
    """The assignment's four rules: word count, mean word length, lines that trail off, and words with a letter."""
    if len(text) < MIN_WORDS * MIN_WORD_LENGTH:
        return False
    values = {name: value[0] for name, value in measure_basics(Texts.of([text]), words=words).items()}
    return bool(
        MIN_WORDS <= values["words"] <= MAX_WORDS
        and MIN_WORD_LENGTH <= values["word_length"] <= MAX_WORD_LENGTH
        and values["ellipsis_lines"] <= MAX_ELLIPSIS_LINES
        and values["letter_words"] >= MIN_LETTER_WORDS
    )


def measure_basics(
    texts: Texts, *, words: WordSplitter = "any-script", stop_words: Sequence[str] = ()
) -> dict[str, NDArray[Any]]:
    """What the rules on words and on lines look at. Blank lines are not counted."""
    spaced, split = split_words(texts, words)
    counts = split.counts
    characters, with_letter = np.empty((2, len(texts)), np.int64)
    spellings = _spellings(tuple(stop_words))
    seen = np.zeros((len(texts), len(spellings)), np.bool_)
    _tally_words(
        split.first,
        split.last,
        split.hashes,
        split.characters,
        split.has_letter,
        split.weights,
        spellings,
        characters,
        with_letter,
        seen,
    )
    lines, offsets = texts.lines()
    lines = lines.strip()
    line_counts = sums_of(lines.sizes > 0, offsets)
    if words == "punctuation":  # The marks count only against the share of words that have a letter.
        is_mark = (split.characters == 1) & ~split.has_letter & ~np.isin(spaced.data[split.starts], DIGITS)
        marks = sums_of(is_mark, np.append(0, split.last))
        counts, characters = counts - marks, characters - marks
    return {
        "words": counts,
        "word_length": share(characters, counts),
        "letter_words": share(with_letter, split.totals),
        "stop_words": seen.reshape(len(texts), len(spellings) // 3, 3).any(axis=2).sum(axis=1),
        "ellipsis_lines": share(sums_of(lines.ends_with(ELLIPSES), offsets), line_counts),
        "bullet_lines": share(sums_of(lines.starts_with(BULLETS), offsets), line_counts),
    }


def measure(
    texts: Texts, *, words: WordSplitter = "any-script", stop_words: Sequence[str] = STOP_WORDS
) -> dict[str, NDArray[Any]]:
    """Everything that the paper's quality rules look at, for each text."""
    values = measure_basics(texts, words=words, stop_words=stop_words)
    signs, ellipses = texts.count(ord("#")), np.empty(len(texts), np.int64)
    _count_ellipses(texts.data, texts.starts, texts.ends, ellipses)
    return values | {"hash_signs": share(signs, values["words"]), "ellipses": share(ellipses, values["words"])}


def split_words(texts: Texts, words: WordSplitter) -> tuple[Texts, Words]:
    """The words, and the texts that they lie in, which may have gained spaces."""
    if words == "punctuation":
        texts = with_punctuation_apart(texts)
    elif words == "nltk":
        texts = _with_nltk_spacing(texts)
    return texts, texts.words if words in ("any-script", "punctuation") else texts.split(spaces_only=True)


@cache
def _spellings(stop_words: tuple[str, ...]) -> Hashes:
    """The hashes of each word in lower case, with a capital, and in capitals."""
    words = dict.fromkeys(" ".join(stop_words).lower().replace(",", " ").split())
    spellings = Texts.of(spelling for word in words for spelling in (word, word.capitalize(), word.upper()))
    return spellings.split(spaces_only=True).hashes


def require_nltk() -> None:
    require_extra("nltk", "nltk", "splitting words with NLTK")


def _with_nltk_spacing(texts: Texts) -> Texts:
    require_nltk()
    from nltk import word_tokenize

    return Texts.of(" ".join(word_tokenize(text, preserve_line=True)) for text in texts.strings())


@kernel
def _tally_words(
    first: Ints,
    last: Ints,
    hashes: Hashes,
    lengths: NDArray[np.int32],
    has_letter: Mask,
    weights: Bytes,
    spellings: Hashes,
    characters: Ints,
    with_letter: Ints,
    seen: Mask,
) -> None:
    for text in range(len(first)):
        own = slice(first[text], last[text])
        own_hashes, own_lengths, own_letters, own_weights = hashes[own], lengths[own], has_letter[own], weights[own]
        total, letters = 0, 0
        for word in range(len(own_hashes)):
            total += own_lengths[word]
            letters += own_letters[word] * np.int64(own_weights[word])
        characters[text], with_letter[text] = total, letters
        for spelling in range(len(spellings)):
            matches, wanted = 0, spellings[spelling]
            for word in range(len(own_hashes)):
                matches += own_hashes[word] == wanted
            seen[text, spelling] = matches > 0


@kernel
def _count_ellipses(data: Bytes, starts: Ints, ends: Ints, counts: Ints) -> None:
    """A run of three or more dots is one. No branches, so that the compiler handles many bytes at once."""
    for text in range(len(starts)):
        page = data[starts[text] : ends[text]]
        count = np.int32(len(page) > 2 and _is_ellipsis(page, len(page) - 3))
        for at in range(len(page) - 3):
            count = np.int32(count + (_is_ellipsis(page, at) & ((page[at] != DOT) | (page[at + 3] != DOT))))
        counts[text] = count


@inline
def _is_ellipsis(page: Bytes, at: int) -> bool:
    first, second, third = page[at], page[at + 1], page[at + 2]
    return (first == DOT) & (second == DOT) & (third == DOT) | (first == 0xE2) & (second == 0x80) & (third == 0xA6)

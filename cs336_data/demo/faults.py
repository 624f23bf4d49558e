"""Pages that a filter should remove: each function spoils a story in one way."""

import re
from collections.abc import Callable

from cs336_data.demo.articles import Story, prose


def _sentences(story: Story) -> list[str]:
    return re.split(r'(?<=\.) (?=[A-Z"])', " ".join(story.paragraphs()))


def _every(story: Story, step: int, change: str) -> list[str]:
    """The article with one word in every `step` put through a format string."""
    return [
        " ".join(change.format(word) if at % step == 1 and word.isalpha() else word for at, word in enumerate(words))
        for words in map(str.split, story.paragraphs())
    ]


def only_links(story: Story) -> list[str]:
    return [story.fill("{month} in {town}: {thing}") for _ in range(12)]


def one_sentence(story: Story) -> list[str]:
    return _sentences(story)[:1]


def few_words(story: Story) -> list[str]:
    notice = "The {venue} in {town} is closed today. It will open again on {day}. We are sorry for the trouble."
    return [story.fill(notice)]


def placeholder(story: Story) -> list[str]:
    first, *rest = story.paragraphs()
    return [first, f"{rest[0]} Lorem ipsum dolor sit amet, the rest of the story goes here.", *rest[1:]]


def login_wall(story: Story) -> list[str]:
    return ["Members only", "Please sign in to read this story.", "Email", "Password", "Forgot your password?"]


def long_words(story: Story) -> list[str]:
    return [re.sub(r"(\S+ \S+ \S+) ", lambda run: run[1].replace(" ", "-") + " ", line) for line in story.paragraphs()]


def hashtags(story: Story) -> list[str]:
    return _every(story, 5, "#{}")


def trailing_off(story: Story) -> list[str]:
    return _every(story, 6, "{}...")


def figures(story: Story) -> list[str]:
    def scores() -> str:
        return " ".join(str(story.rng.randrange(100, 999)) for _ in range(30))

    return [f"{line} The scores were {scores()}." for line in story.paragraphs()]


def no_small_words(story: Story) -> list[str]:
    return [re.sub(r"(?i)\b(the|be|to|of|and|that|have|with)\b,? ?", "", line) for line in story.paragraphs()]


def repeated_lines(story: Story) -> list[str]:
    return story.paragraphs()[:3] * 3


def repeated_keyword(story: Story) -> list[str]:
    return [f"{sentence[:-1]} with affordable conservatories." for sentence in _sentences(story)]


def repeated_passage(story: Story) -> list[str]:
    first, *rest = story.paragraphs()
    return [f"{line} {first}" for line in rest]


def abuse(story: Story) -> list[str]:
    comments = prose()["crawl"]["abuse"]
    return story.paragraphs()[:1] + [story.fill(line) for line in story.rng.sample(comments, len(comments))]


def casino(story: Story) -> list[str]:
    return story.paragraphs()[:1] + [story.fill(line) for line in prose()["crawl"]["casino"]]


def directory(story: Story) -> list[str]:
    return story.paragraphs()[:1] + [story.fill(prose()["crawl"]["directory"][0]) for _ in range(20)]


FAULTS: tuple[tuple[Callable[[Story], list[str]], int], ...] = (
    (only_links, 24),
    (one_sentence, 10),
    (few_words, 12),
    (placeholder, 5),
    (login_wall, 7),
    (long_words, 3),
    (hashtags, 4),
    (trailing_off, 8),
    (figures, 4),
    (no_small_words, 3),
    (repeated_lines, 6),
    (repeated_keyword, 4),
    (repeated_passage, 4),
    (abuse, 10),
    (directory, 3),
    (casino, 4),
)
"""Each fault, and how many pages of the crawl have it."""

"""The demo's crawl and its target."""

import json
import random
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from cs336_data.core.atomic import atomic_path
from cs336_data.demo.articles import Story, prose
from cs336_data.demo.faults import FAULTS
from cs336_data.formats.warc import write_record

FILES = 3
DOMINANT_SITE = "daily-roundup.example"
_TARGET_NUMBERS = range(700, 1000)  # Past the crawl's own stories.
_LEAKED = 2


class DemoPage(NamedTuple):
    kind: str
    """What the page is there to show."""
    url: str
    text: str
    languages: str = "eng"


def _page(kind: str, story: Story, body: list[str], *, site: str = "", languages: str = "eng") -> DemoPage:
    """A body between the menu and the footer that a crawler would see."""
    frames, rng = prose()["crawl"], story.rng
    site = site or story.fill("{www.|}{town}{-post|-gazette|-notes|}.example").lower()
    title = story.fill(rng.choice(frames["titles"]))
    url = f"https://{site}/{story.topic}/{title.lower().replace(' ', '-')}"
    if languages == "eng":
        body = [title, *rng.sample(frames["menu"], 6), *body, *rng.sample(frames["footer"], 3)]
    return DemoPage(kind, url, "\n".join([*body, f"© {site}"]), languages)


def _target_story(number: int, seed: int) -> Story:
    topics = prose()["target"]["topics"]
    return Story(number, seed=seed, topic=topics[number % len(topics)])


def pages(*, seed: int = 0) -> Iterator[DemoPage]:
    """Every page of the crawl, kind by kind."""
    frames, numbers = prose()["crawl"], count()

    def stories(how_many: int) -> list[Story]:
        return [Story(next(numbers), seed=seed) for _ in range(how_many)]

    originals = [(story, story.paragraphs()) for story in stories(230)]
    articles = [_page("article", story, body) for story, body in originals]
    yield from articles
    for story in stories(60):
        yield _page("boilerplate", story, [*story.paragraphs(), story.rng.choice(frames["boilerplate"])])
    for story in stories(24):
        yield _page("contacts", story, [*story.paragraphs(), story.fill(story.rng.choice(frames["contacts"]))])
    for story in stories(60):
        yield _page("dominant_site", story, story.paragraphs(), site=DOMINANT_SITE)

    for page in articles[:12]:
        yield page._replace(kind="repeated_url", url=f"{page.url}?utm_source=newsletter")
    for story, body in originals[12:26]:
        yield _page("exact_copy", story, body, site="mirror.example")
    for story, body in originals[26:42]:
        credit = story.fill("This story first appeared in {town} in {month}.")
        yield _page("near_copy", story, [*body, credit], site="syndicated.example")
    for story in stories(6):
        yield _page("digest", story, [body[at] for at, (_, body) in enumerate(story.rng.sample(originals[42:], 4))])
    for number in _TARGET_NUMBERS[:_LEAKED]:
        story = _target_story(number, seed)
        yield _page("in_target", story, story.paragraphs("target"))

    for language, sentences in prose()["languages"].items():
        for at, story in enumerate(stories(16)):
            header = language if at % 4 else ""
            yield _page("other_language", story, list(map(story.fill, sentences)), languages=header)
    for fault, how_many in FAULTS:
        for story in stories(how_many):
            yield _page(fault.__name__, story, fault(story))


def write_crawl(folder: Path, *, seed: int = 0) -> list[Path]:
    """Write about 600 synthetic pages as WET files. The same seed gives the same bytes."""
    shuffled = list(pages(seed=seed))
    random.Random(seed).shuffle(shuffled)
    paths = [folder / f"demo-{number:05}.warc.wet.gz" for number in range(FILES)]
    for number, path in enumerate(paths):
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            write_record(file, "warcinfo", "", b"description: a synthetic crawl\r\n")
            for page in shuffled[number::FILES]:
                headers = {"WARC-Identified-Content-Language": page.languages} if page.languages else {}
                write_record(file, "conversion", page.url, page.text.encode(), headers)
    return paths


def write_target(path: Path, *, seed: int = 0) -> None:
    """Write articles on three of the crawl's topics as JSON Lines. Two of them are also in that seed's crawl."""
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        for number in _TARGET_NUMBERS:
            story = _target_story(number, seed)
            url = f"https://{story.topic}-review.example/{story.town.lower()}"
            print(json.dumps({"url": url, "text": "\n".join(story.paragraphs("target"))}), file=file)

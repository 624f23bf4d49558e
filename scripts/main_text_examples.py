"""The pages that the main-text model learns from, and how its output is scored.

Labelled pages teach it to find the content. The others are made from them and from clean texts, and teach it to leave
clean text alone, to empty a page that has no content, and to do without English words.
"""

import json
import random
import re
import string
import sysconfig
import textwrap
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from publicsuffixlist import PublicSuffixList
from xopen import xopen

from cs336_data.urls import host_of

WORD = re.compile(r"\w+")
SHINGLE = 4
FOLDS, TEST_FOLD = 5, 4
_SUFFIXES = PublicSuffixList(only_icann=True)

# Synthetic: what a site shows in place of its content.
NOTICES = """\
404 Not Found|Page not found|Oops! That page can’t be found.|Error 404|403 Forbidden|Access denied|Nothing found
Sorry, the page you are looking for does not exist, has been moved or is temporarily unavailable.
It looks like nothing was found at this location. Maybe try a search, or one of the links below?
The requested URL was not found on this server.|Please check the address for errors, or go back to the home page.
We could not find what you were looking for. Perhaps searching can help.|No results were found for your search.
Sorry, no posts matched your criteria.|No products were found matching your selection.|Your cart is currently empty.
You must be logged in to view this page.|Please log in or register to continue.|Forgot your password?|Remember me
You are not logged in, or you do not have permission to access this page. This could be due to one of several reasons:
The administrator may have disabled your account, or it may be awaiting activation.|Username or email address|Password
In order to log in you must be registered. Registering takes only a few moments and gives you more features.
Before you register, please make sure that you are familiar with our terms of use and related policies.
Enter your email address below and we will send you a link to reset your password.|Don't have an account? Sign up
This content is for members only. Subscribe now or sign in to read the full article.|Already a subscriber? Log in.
Your session has expired. Please refresh the page and try again.|Something went wrong. Please try again later.
JavaScript is disabled in your browser. Please enable JavaScript and cookies to continue.|Loading, please wait...
You are using an outdated browser. Please upgrade your browser to improve your experience.|Just a moment...
Please wait while we verify that you are not a robot.|Your request has been blocked for security reasons.
This site is under maintenance. We apologize for the inconvenience and will be back soon.|This account is suspended.
This domain is for sale. Contact the owner for more information.|The requested topic does not exist.
If you believe that this is an error, please contact the site administrator.|An unexpected error has occurred.
You will be redirected in a few seconds. If nothing happens, click here.|This listing is no longer available.
The database has encountered a problem.|Please try again, or press the Back button of your browser.|Index of /
Warning: Undefined variable $id in /home/site/public_html/index.php on line 27|Error establishing a database connection
Fatal error: Call to undefined function get_header() in /var/www/html/page.php on line 4|Redirect notice
You are now leaving this site. If you do not want to visit that page, you can go back.|Mo Tu We Th Fr Sa Su
1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31|Jan Feb Mar Apr May Jun Jul Aug Sep
We use cookies to give you the best experience on our website. By continuing to browse, you agree to their use.
""".replace("\n", "|").split("|")[:-1]


@dataclass(frozen=True)
class Example:
    lines: list[str]
    labels: list[float]
    """The share of each line's words that are main text."""
    is_clean: bool = False
    weight: float = 1.0
    """How often training draws it."""


def rows_of(path: Path) -> list[dict[str, str]]:
    with xopen(path, threads=0) as file:
        return [json.loads(line) for line in file]


def site_of(url: str) -> str:
    return (_SUFFIXES.privatesuffix(host_of(url)) or "").partition(".")[0]


def fold_of(url: str) -> int:
    """All the pages of a site are in one fold."""
    return zlib.crc32(site_of(url).encode()) % FOLDS


def words_of(text: str) -> list[str]:
    return WORD.findall(text.lower())


def overlap(found: str, true: str) -> tuple[float, float, float]:
    """Precision, recall and F1 of the multiset of words."""
    got, wanted = Counter(words_of(found)), Counter(words_of(true))
    if not got and not wanted:
        return 1, 1, 1
    shared = (got & wanted).total()
    return shared / max(got.total(), 1), shared / max(wanted.total(), 1), 2 * shared / (got.total() + wanted.total())


def lines_of(text: str) -> list[str]:
    return [line for line in map(str.strip, text.split("\n")) if line]


def labelled(text: str, true: str) -> Example:
    """Find the true text among the page's lines, by the runs of words that they share."""
    lines, wanted = lines_of(text), words_of(true)
    words = [words_of(line) for line in lines]
    flat, runs = [word for line in words for word in line], set(_shingles(wanted))
    covered = np.zeros(len(flat))
    for at, run in enumerate(_shingles(flat)):
        if run in runs:
            covered[at : at + SHINGLE] = 1
    ends = np.cumsum([len(line) for line in words])
    labels = np.array(
        [covered[end - len(ws) : end].sum() / max(len(ws), 1) for ws, end in zip(words, ends, strict=True)]
    )
    nearby = np.convolve(labels, np.ones(7))[3:-3]

    whole_lines, running, places = (
        {tuple(words_of(line)) for line in lines_of(true)},
        " ".join(wanted),
        defaultdict(list),
    )
    for number, line in enumerate(words):
        places[tuple(line)].append(number)
    for line, numbers in places.items():
        if line in whole_lines:
            labels[[number for number in numbers if nearby[number] >= 1]] = 1
        if line and len(numbers) > 1 and labels[numbers].any():  # Surplus copies: those furthest from the content.
            numbers.sort(key=lambda number: -nearby[number])
            labels[numbers[max(running.count(" ".join(line)), 1) :]] = 0
    worded = np.flatnonzero([len(line) for line in words])
    for number in places.get((), ()):  # A line of symbols stays if it is inside the content.
        after = np.searchsorted(worded, number)
        labels[number] = labels[worded[after - 1 : after + 1]].min() if 0 < after < len(worded) else 0
    return Example(lines, labels.tolist())


def _shingles(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[skip:] for skip in range(SHINGLE)), strict=False)


def clean(text: str, weight: float = 0.3) -> Example:
    lines = lines_of(text)[:300]
    return Example(lines, [1.0] * len(lines), True, weight)


def wrapped(example: Example, rng: random.Random) -> Example:
    """With its content broken into lines: at a fixed width, or after each sentence or clause."""
    style, width, lines, labels = rng.random(), rng.randint(40, 100), [], []
    for line, label in zip(example.lines, example.labels, strict=True):
        if label < 0.5 or len(line) <= width:
            pieces = [line]
        elif style < 0.75:
            pieces = re.findall(rf"\S.{{0,{width - 1}}}(?=\s|$)|\S{{1,{width}}}", line)
        elif style < 0.9:
            pieces = re.split(r"(?<=[.?!])\s+", line)
        else:  # As verse is set.
            pieces = [piece[0].upper() + piece[1:] for piece in textwrap.wrap(line, width // 2 + 10)]
        lines += map(str.strip, pieces)
        labels += [label] * len(pieces)
    most = 300 if example.is_clean else None
    return replace(example, lines=lines[:most], labels=labels[:most], weight=0.3)


def foreign(example: Example, rng: random.Random) -> Example:
    """In a made-up language: every letter is exchanged for another, of the same script or a different one."""
    script = rng.choice(["latin", "latin", "latin", "cyrillic", "arabic", "devanagari", "chinese", "chinese", "thai"])
    first = {"latin": 0x61, "cyrillic": 0x430, "arabic": 0x621, "devanagari": 0x915, "chinese": 0x4E00, "thai": 0xE01}
    letters = [chr(first[script] + place) for place in rng.sample(range(26), 26)]
    table = dict(zip(string.ascii_letters, letters + [letter.upper() for letter in letters], strict=True))
    if script == "latin":
        table[rng.choice("uypg")] = rng.choice("éäıłőaeo")
    elif script == "devanagari":
        table["."] = "।"
    elif script == "chinese":
        table |= dict.fromkeys(" aeiouhnst", "") | {".": "。", ",": "，", "?": "？", "!": "！", ":": "："}
    elif script == "thai":
        table |= {" ": "", ".": " ", ",": " "}
    mapping, lower = str.maketrans(table), rng.random() < 0.5  # Few languages capitalise every word of a title.
    lines = [
        (line[0] + line[1:].lower() if lower else line).translate(mapping).strip() or line for line in example.lines
    ]
    return replace(example, lines=lines, weight=example.weight * 0.5)


def without_content(example: Example, rng: random.Random) -> Example:
    """The site's frame around nothing, or around a notice. Long lines go too, for they may be readers' comments."""
    first = next((number for number, label in enumerate(example.labels) if label > 0.5), 0)
    frame = [(n, line) for n, line in enumerate(example.lines) if example.labels[n] < 0.1 and len(line) < 120]
    reach = rng.choice([2, 5, 15, 50, 200])
    above, below = [line for n, line in frame if n < first][:reach], [line for n, line in frame if n > first][-reach:]
    lines = above + rng.sample(NOTICES, rng.choice([0, 0, 1, 2, 3, 5, 8])) + below
    return Example(lines, [0.0] * len(lines), weight=0.25)


def shortened(example: Example, rng: random.Random) -> Example:
    """With less content or a thinner frame. The labelled pages are longer than most of a crawl's."""
    content = [number for number, label in enumerate(example.labels) if label > 0.5]
    if not content:
        return example
    stop = content[min(len(content) - 1, rng.choice([3, 6, 12, 30, 1000]))]
    head, tail = rng.choice([1, 3, 10, 1000]), rng.choice([2, 5, 15, 1000])
    rows = [
        number
        for number in range(len(example.lines))
        if number < min(head, content[0])
        or content[0] - 2 <= number <= stop
        or number > max(content[-1], len(example.lines) - 1 - tail)
    ]
    return Example([example.lines[row] for row in rows], [example.labels[row] for row in rows], weight=0.8)


def spliced(page: Example, other: Example, rng: random.Random) -> Example:
    """A page's title and content, with another's head, foot or both, so that a frame does not give a page away."""
    own, others = (np.flatnonzero(np.array(each.labels) > 0.5) for each in (page, other))
    if not len(own) or not len(others):
        return page
    style = rng.random()
    head = (other, slice(1, others[0])) if style < 0.6 else (page, slice(1, own[0]))
    foot = (other, slice(others[-1] + 1, None)) if style > 0.2 else (page, slice(own[-1] + 1, None))
    parts = [(page, slice(1)), head, (page, slice(max(own[0], 1), own[-1] + 1)), foot]
    lines = [line for source, rows in parts for line in source.lines[rows]]
    return Example(lines, [label for source, rows in parts for label in source.labels[rows]], weight=0.5)


def thinly_framed(text: Example, page: Example, rng: random.Random) -> Example:
    """A clean text between a few of the first and last lines of a page, so that it is no longer clean."""
    frame = [
        line for line, label in zip(page.lines[1:], page.labels[1:], strict=True) if label < 0.1 and len(line) < 60
    ]
    above, below = frame[: rng.randint(1, 5)], frame[-rng.randint(1, 5) :]
    labels = [0.0] * len(above) + text.labels + [0.0] * len(below)
    return Example(above + text.lines + below, labels, weight=0.15) if frame else text


def as_document(example: Example, code: list[str], rng: random.Random) -> Example:
    """A clean text with the furniture of a book or a Markdown file: a title, headings, lists and blocks of code."""
    is_book, lines = rng.random() < 0.4, []
    words = " ".join(example.lines[:20]).split() or ["one"]

    def phrase() -> str:
        start = rng.randrange(len(words))
        return " ".join(words[start : start + rng.randint(1, 6)]).strip(".,").capitalize() or "One"

    if is_book:
        lines += [phrase().upper(), f"by {phrase().title()}", "Contents"][: rng.randint(1, 3)]
        lines += [f"Chapter {number}. {phrase()}" for number in range(1, rng.choice([1, 1, 8, 20]))]
    for number, line in enumerate(example.lines[: rng.choice([8, 25, 80])]):
        if number == 0 or rng.random() < 0.2:
            lines.append(f"CHAPTER {number + 1}" if is_book else f"{rng.choice(['#', '##', '###'])} {phrase()}")
        lines.append(line)
        if is_book and rng.random() < 0.2:
            lines += [f"“{phrase()}{rng.choice('.?!')}”" for _ in range(rng.randint(1, 6))]
        elif not is_book and rng.random() < 0.15:
            lines += ["```", *lines_of(rng.choice(code))[: rng.randint(1, 10)], "```"]
        elif not is_book and rng.random() < 0.2:
            form = rng.choice(["- {}", "* {}", "1. {}", "- [{}](https://example.org/{})", "| {} | {} |", "{}: `{}`"])
            lines += [form.format(phrase(), phrase()) for _ in range(rng.randint(2, 8))]
    return clean("\n".join(lines))


def source_code(rng: random.Random) -> Iterator[str]:
    """Pieces of Python's own library, C headers and manual."""
    from pydoc_data.topics import topics

    paths = sysconfig.get_paths()
    files = sorted(Path(paths["stdlib"]).glob("*.py")) + sorted(Path(paths["include"]).glob("*.h"))
    for text in [file.read_text(errors="replace") for file in files] * 2 + list(topics.values()) * 2:
        lines, count = lines_of(text), rng.choice([5, 15, 40, 120])
        start = rng.choice([0, rng.randrange(max(len(lines) - count, 1))])
        yield "\n".join(lines[start : start + count])


def training_examples(data: Path, pages: list[dict[str, str]], seed: int) -> list[Example]:
    """The labelled pages come first, in order."""
    rng = random.Random(seed)
    real = [labelled(page["text"], page["main_text"]) for page in pages]
    made = [replace(foreign(page, rng), weight=0.25) for page in real] + [shortened(page, rng) for page in real]
    made += [wrapped(page, rng) for page in rng.sample(real + made[len(real) :], len(real) // 3)]
    made += [spliced(page, rng.choice(real), rng) for page in real * 2]
    empty = [without_content(page, rng) for page in real]
    made += empty + [foreign(page, rng) for page in empty[::3]]

    texts = [clean(page["main_text"]) for page in pages]
    texts += [clean(row["text"], 0.15) for row in rows_of(data / "target/c4.jsonl.gz")]
    made += texts + [wrapped(text, rng) for text in texts[::3]] + [foreign(text, rng) for text in texts[1::3]]
    made += [thinly_framed(text, rng.choice(real), rng) for text in texts[len(pages) :] if text.lines]
    made += [thinly_framed(wrapped(text, rng), rng.choice(real), rng) for text in texts[len(pages) :: 2] if text.lines]
    for text in texts[::2]:  # Short texts, down to a single line.
        start = rng.randrange(max(len(text.lines), 1))
        if len(piece := "\n".join(text.lines[start : start + rng.choice([1, 1, 2, 4, 8])])) > 40:
            made.append(clean(piece, 0.1))
    excerpts = [row["text"] for row in rows_of(data / "labelled/language.jsonl.xz")[::2] if row["source"] == "hplt"]
    for start in rng.sample(range(len(excerpts)), 1500):
        text = clean("\n".join(excerpts[start : start + rng.choice([1, 1, 3, 8])]), 0.1)
        made.append(wrapped(text, rng) if rng.random() < 0.2 else text)
    code = list(source_code(rng))
    documents = [as_document(text, code, rng) for text in texts[2::4]]
    made += [*map(clean, code), *documents, *(wrapped(text, rng) for text in documents[::2])]
    return real + [example for example in made if example.lines]

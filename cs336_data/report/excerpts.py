"""The start of a page, with the lines that the run took out marked."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from typing import NamedTuple

from cs336_data.report.texts import Versions

KEPT, CUT, REPEATED, SKIPPED = "kept", "cut", "repeated", "skipped"
Line = tuple[str, str]
"""One of the four marks, and the text. A skipped line's text says what is left out."""

SHOWN_OF_A_RUN, LATER_CHANGES = 2, 3
SHORT_LINE, LEAST_ROOM = 40, 200

# What may change within a line that stays: citation marks, and contact details, which become sentinels or stand-ins.
_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)\]")
_MAY_CHANGE = re.compile(r"[\[@]|\d\D{0,3}\d\D{0,3}\d\D{0,3}\d")


class Piece(NamedTuple):
    """A line that an excerpt shows, before it is masked and cut."""

    mark: str
    text: str
    room: int = LEAST_ROOM
    before: str = ""
    """The end of the line above, which may say that a number is a telephone's."""


def _essence(line: str) -> str:
    """The words that no mask can be part of. A phone number may end in an extension."""
    return " ".join(word for word in _CITATION.sub("", line).split() if word.isalpha() and word not in ("x", "ext"))


def _taker(earlier: list[str], later: str | None) -> Callable[[str], bool]:
    """Tells, for each earlier line in turn, whether a later version still has it."""
    if later is None:
        return lambda line: True
    lines = list(map(str.strip, later.split("\n")))
    left, altered = Counter(lines), set(lines).difference(earlier, [""])
    if altered:
        left = Counter(_essence(line) if line in altered else line for line in lines)

    def take(line: str) -> bool:
        if altered and line not in left and _MAY_CHANGE.search(line):
            line = _essence(line)
        if found := left[line] > 0:
            left[line] -= 1
        return found

    return take


def mark_lines(versions: Versions) -> Iterator[Line]:
    """Each line of the raw text, marked by whether cleaning cut it or line dedup did."""
    text = versions.raw if versions.raw is not None else versions.final or ""
    lines = list(filter(None, map(str.strip, text.split("\n"))))
    is_cleaned, is_final = _taker(lines, versions.cleaned), _taker(lines, versions.final)
    lost_later = CUT if versions.cleaned is None else REPEATED
    for line in lines:
        yield CUT if not is_cleaned(line) else KEPT if is_final(line) else lost_later, line


def pieces_of(versions: Versions, characters: int) -> Iterator[Piece]:
    """The first lines, and then a few later ones that were masked or repeated, which seldom come early."""
    room, before, has_kept, lines = characters, "", versions.cleaned != "", mark_lines(versions)
    for mark, group in groupby(lines, key=lambda line: line[0]):
        is_brief = has_kept and mark != KEPT
        for number, (_, text) in enumerate(group):
            if room <= 0:
                yield Piece(SKIPPED, "the page goes on")
                yield from islice(_later_changes(chain([(mark, text)], lines), versions, before), LATER_CHANGES)
                return
            if is_brief and number == SHOWN_OF_A_RUN and (rest := [line for _, line in group]):  # noqa: B031
                yield Piece(SKIPPED, f"{len(rest) + 1:,} more {mark} lines")
                before = rest[-1]
                break
            allowed = LEAST_ROOM if is_brief else max(room, LEAST_ROOM)
            yield Piece(mark, text, allowed, before[-SHORT_LINE:])
            room, before = room - max(min(len(text), allowed), SHORT_LINE), text


def _later_changes(lines: Iterable[Line], versions: Versions, before: str) -> Iterator[Piece]:
    if versions.raw is None or versions.final is None:
        return
    intact = set(map(str.strip, versions.final.split("\n")))
    for mark, text in lines:
        if mark == REPEATED or (mark == KEPT and text not in intact and not _CITATION.search(text)):
            yield Piece(mark, text, LEAST_ROOM * (3 if mark == KEPT else 1), before[-SHORT_LINE:])
        before = text


def excerpt(versions: Versions, characters: int) -> list[Line]:
    return [(piece.mark, shortened(piece.text, piece.room)) for piece in pieces_of(versions, characters)]


def shortened(text: str, limit: int) -> str:
    """Cut at the limit, or before a mask that lies across it."""
    if len(text) <= limit:
        return text
    masks = re.finditer(r"\|\|\|[A-Z_]+\|\|\|", text[: limit + SHORT_LINE])
    return text[: next((mask.start() for mask in masks if mask.start() < limit < mask.end()), limit)] + "…"

"""The tags of an HTML page, found as a parser would find them but many times faster, since no tree is built."""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from cs336_data.core.kernels import Bytes, Ints, byte_at, inline, kernel

# Kinds of element. From INLINE on they go by strength: an end tag cannot close what lies past a stronger one.
VOID, RAW, ROOT, UNKNOWN, INLINE, FORMATTING, LINK, FOREIGN, OPTION, PARAGRAPH, ITEM = range(11)
BLOCK, LIST, HTML_IN_FOREIGN, BARRIER, CELL, ROW, ROWS, TABLE, TEMPLATE = range(11, 20)
KINDS = {
    VOID: "area base basefont bgsound br embed frame hr image img input keygen link meta param source track wbr",
    RAW: "iframe noembed noframes script style textarea title xmp",
    ROOT: "body head html",
    INLINE: "ruby span sub sup var",
    FORMATTING: "b big code em font i s small strike strong tt u",
    LINK: "a nobr",
    FOREIGN: "math svg",
    OPTION: "option",
    PARAGRAPH: "p",
    ITEM: "dd dt li",
    BLOCK: "address article aside blockquote button center details dialog dir div dl fieldset figcaption figure footer "
    "form frameset h1 h2 h3 h4 h5 h6 header hgroup listing main menu nav noscript pre search section summary",
    LIST: "ol ul",
    HTML_IN_FOREIGN: "annotation-xml desc foreignobject mi mn mo ms mtext",
    BARRIER: "applet marquee object select",
    CELL: "caption td th",
    ROW: "tr",
    ROWS: "col colgroup tbody tfoot thead",
    TABLE: "table",
    TEMPLATE: "template",
}
# Columns of a tag, and the values of FORM. ALL_NAMES hashes the tag's name with those of its attributes.
NAME, KIND, FORM, ATTRIBUTES, ALL_NAMES, START, END = range(7)
OPENING, CLOSING, SELF_CLOSING = range(3)
SLOTS = 1024
LESS, GREATER, SLASH, EQUALS, BANG, QUERY, DASH, QUOTE, APOSTROPHE, SPACE = b"<>/=!?-\"' "


@inline
def extend_name(name: int, letter: int) -> int:
    return (name * 131 + (letter | 32)) & 0xFFFFFFFFFFFF


def name_of(tag: str) -> int:
    """The hash that stands for a tag's name, in any letter case."""
    name = 0
    for letter in tag.encode():
        name = extend_name(name, letter)
    return name


@cache
def _kind_table() -> Ints:
    table = np.tile(np.array([0, UNKNOWN], np.int64), (SLOTS, 1))
    for kind, tags in KINDS.items():
        for name in map(name_of, tags.split()):
            slot = name % SLOTS
            while table[slot, 0]:
                slot = (slot + 1) % SLOTS
            table[slot] = name, kind
    return table


def tags_of(html: Bytes, limit: int) -> Ints:
    """A row for each of the first `limit` tags. Comments count as void tags; scripts and such hide their content."""
    tags = np.empty((min(len(html) // 3 + 1, limit), END + 1), np.int64)
    return tags[: _scan_tags(html, _kind_table(), tags)]


def _find(html: Bytes, value: int, at: int) -> int:
    """Where a byte next occurs, or the length."""
    found = html.tobytes().find(value, at)
    return len(html) if found < 0 else found


_memchr = numba.types.ExternalFunction("memchr", numba.intp(numba.intp, numba.intc, numba.intp))


@overload(_find, jit_options={"forceinline": True})
def _compiled_find(html: Any, value: Any, at: Any) -> Any:
    # Most of a page is scripts and attribute values, which the C library crosses ten times as fast as a loop.
    def find(html: Any, value: Any, at: Any) -> Any:
        base = np.intp(html.ctypes.data)
        found: Any = _memchr(base + at, value, max(len(html) - at, 0))  # type: ignore[arg-type]
        return found - base if found else len(html)

    return find


@inline
def _name_at(html: Bytes, at: int) -> tuple[int, int]:
    name = 0
    while at < len(html):
        letter = byte_at(html, at)
        if letter <= SPACE or letter == GREATER or letter == SLASH:  # noqa: SIM109
            break
        name, at = extend_name(name, letter), at + 1
    return name, at


@kernel
def _scan_tags(html: Bytes, table: Ints, tags: Ints) -> int:
    size, count, at, foreign, raw = len(html), 0, 0, 0, 0
    while count < len(tags):
        start = at if at < size and byte_at(html, at) == LESS else _find(html, LESS, at)
        if start + 2 >= size:
            break
        at = start + 1
        first = byte_at(html, at)
        form, name, all_names, kind, attributes = CLOSING if first == SLASH else OPENING, 0, 0, VOID, 0
        if raw and form != CLOSING:
            continue
        if 97 <= byte_at(html, at + form) | 32 <= 122:
            name, at = _name_at(html, at + form)
            if raw and name != raw:
                continue
            slot = name % SLOTS
            while table[slot, 0] and table[slot, 0] != name:
                slot = (slot + 1) % SLOTS
            kind, all_names, between = table[slot, 1], name, True
            while at < size and byte_at(html, at) != GREATER:
                letter, at = byte_at(html, at), at + 1
                if letter == EQUALS and attributes:
                    while at < size and byte_at(html, at) <= SPACE:
                        at += 1
                    quote = byte_at(html, at) if at < size else 0
                    if quote == QUOTE or quote == APOSTROPHE:  # noqa: SIM109
                        at = _find(html, quote, at + 1) + 1
                    else:
                        while at < size and byte_at(html, at) > SPACE and byte_at(html, at) != GREATER:
                            at += 1
                    between = True
                else:
                    gap = letter <= SPACE or letter == SLASH
                    attributes, between = attributes + (between and not gap), gap
                    all_names = all_names * 129 + letter
            if form == OPENING and at < size and byte_at(html, at - 1) == SLASH:
                form = SELF_CLOSING
            if kind == FOREIGN and form != SELF_CLOSING:
                foreign = max(0, foreign + (1 if form == OPENING else -1))
            # Inside SVG, a title or a style holds ordinary tags.
            raw = name if kind == RAW and form != CLOSING and not foreign else 0
        elif raw or not (first == BANG or first == QUERY or first == SLASH):  # noqa: SIM109
            continue
        else:
            comment = first == BANG and start + 3 < size and html[at + 1] == DASH and html[at + 2] == DASH
            form, at = OPENING, _find(html, GREATER, at)
            while comment and at < size:
                last = at - 1 - (html[at - 1] == BANG)
                if html[last] == DASH and html[last - 1] == DASH:
                    break
                at = _find(html, GREATER, at + 1)
        at = min(at + 1, size)
        tags[count, NAME], tags[count, KIND], tags[count, FORM] = name, kind, form
        tags[count, ATTRIBUTES], tags[count, START], tags[count, END] = attributes, start, at
        tags[count, ALL_NAMES] = all_names
        count += 1
    return count

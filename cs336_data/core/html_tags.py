"""The tags of an HTML page, found as a parser would find them but many times faster, since no tree is built."""

from collections import Counter
from collections.abc import Mapping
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


def table_of(values: Mapping[int, int]) -> Ints:
    """For `look_up`. No key is 0."""
    keys = [0] * (size := 4 << len(values).bit_length())
    for key in values:
        slot = key % size
        while keys[slot]:
            slot = (slot + 1) % size
        keys[slot] = key
    return np.array([keys, [values.get(key, 0) for key in keys]], np.int64)


def table_of_names(groups: Mapping[int, str]) -> Ints:
    """From each name to the bits of all the groups that list it."""
    values: Counter[int] = Counter()
    for value, names in groups.items():
        values.update(dict.fromkeys(map(name_of, names.split()), value))
    return table_of(values)


@inline
def look_up(table: Ints, key: int, missing: int) -> int:
    last = table.shape[1] - 1
    slot = key & last
    while table[0, slot] and table[0, slot] != key:
        slot = (slot + 1) & last
    return table[1, slot] if table[0, slot] else missing


_KINDS = table_of_names(KINDS)
SCRIPT = name_of("script")


def tags_of(html: Bytes, limit: int, *, as_meant: bool = False) -> Ints:
    """A row for each of the first `limit` tags. Comments count as void tags; scripts and such hide their content.

    With `as_meant`, XHTML's `<script/>` hides nothing, where a parser would put the rest of the page inside it.
    """
    tags = np.empty((min(len(html) // 3 + 1, limit), END + 1), np.int64)
    return tags[: _scan_tags(html, _KINDS, as_meant, tags)]


def find_byte(html: Bytes, value: int, at: int) -> int:
    """Where a byte next occurs, or the length."""
    found = html.tobytes().find(value, at)
    return len(html) if found < 0 else found


_memchr = numba.types.ExternalFunction("memchr", numba.intp(numba.intp, numba.intc, numba.intp))


@overload(find_byte, jit_options={"forceinline": True})
def _compiled_find(html: Any, value: Any, at: Any) -> Any:
    # Most of a page is scripts and attribute values, which the C library crosses ten times as fast as a loop.
    def find(html: Any, value: Any, at: Any) -> Any:
        base = np.intp(html.ctypes.data)
        found: Any = _memchr(base + at, value, max(len(html) - at, 0))  # type: ignore[arg-type]
        return found - base if found else len(html)

    return find


@inline
def name_at(html: Bytes, at: int) -> tuple[int, int]:
    name = 0
    while at < len(html):
        letter = byte_at(html, at)
        if letter <= SPACE or letter == GREATER or letter == SLASH:  # noqa: SIM109
            break
        name, at = extend_name(name, letter), at + 1
    return name, at


@inline
def attribute_at(html: Bytes, at: int, end: int) -> tuple[int, int, int, int]:
    """The name of a tag's next attribute, where its value starts and ends, and where to go on. The first is the tag."""
    name = 0
    while at < end and (byte_at(html, at) <= SPACE or byte_at(html, at) == SLASH):
        at += 1
    while at < end and byte_at(html, at) > SPACE and byte_at(html, at) != EQUALS and byte_at(html, at) != SLASH:
        name, at = extend_name(name, byte_at(html, at)), at + 1
    at = _after_spaces(html, at, end)
    if at == end or byte_at(html, at) != EQUALS:
        return name, at, at, at
    start = at = _after_spaces(html, at + 1, end)
    if at < end and (byte_at(html, at) == QUOTE or byte_at(html, at) == APOSTROPHE):
        at = min(find_byte(html[:end], byte_at(html, at), at + 1), end)
        return name, start + 1, at, at + 1
    while at < end and byte_at(html, at) > SPACE:
        at += 1
    return name, start, at, at


@inline
def _after_spaces(html: Bytes, at: int, end: int) -> int:
    while at < end and byte_at(html, at) <= SPACE:
        at += 1
    return at


@inline
def _starts_comment(html: Bytes, at: int) -> bool:
    return at + 3 < len(html) and html[at + 1] == BANG and html[at + 2] == DASH and html[at + 3] == DASH


@inline
def _comment_end(html: Bytes, at: int) -> int:
    at = find_byte(html, GREATER, at)
    while at < len(html):
        last = at - 1 - (html[at - 1] == BANG)
        if html[last] == DASH and html[last - 1] == DASH:
            break
        at = find_byte(html, GREATER, at + 1)
    return at


@kernel
def _scan_tags(html: Bytes, kinds: Ints, as_meant: bool, tags: Ints) -> int:
    size, count, at, foreign, raw = len(html), 0, 0, 0, 0
    # Within a comment, a script may write out another, whose end tag is not its own.
    comment_start = comment_end = inner_script_until = 0
    while count < len(tags):
        start = at if at < size and byte_at(html, at) == LESS else find_byte(html, LESS, at)
        if start + 2 >= size:
            break
        at = start + 1
        first = byte_at(html, at)
        form, name, all_names, kind, attributes = CLOSING if first == SLASH else OPENING, 0, 0, VOID, 0
        if raw and form != CLOSING:
            if raw == SCRIPT and _starts_comment(html, start):
                comment_start, comment_end = start, comment_end if start < comment_end else _comment_end(html, start)
            elif (
                start < comment_end and comment_start > tags[count - 1, START] and name_at(html[: at + 7], at)[0] == raw
            ):
                inner_script_until = comment_end
            continue
        if 97 <= byte_at(html, at + form) | 32 <= 122:
            name, at = name_at(html[: at + 12] if raw else html, at + form)
            if raw and (name != raw or start < inner_script_until):
                at, inner_script_until = start + 1, inner_script_until if name != raw else 0
                continue
            kind, all_names, between = look_up(kinds, name, UNKNOWN), name, True
            while at < size and byte_at(html, at) != GREATER:
                letter, at = byte_at(html, at), at + 1
                if letter == EQUALS and attributes:
                    at = _after_spaces(html, at, size)
                    quote = byte_at(html, at) if at < size else 0
                    if quote == QUOTE or quote == APOSTROPHE:  # noqa: SIM109
                        at = find_byte(html, quote, at + 1) + 1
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
            raw = name if kind == RAW and (form == OPENING if as_meant else form != CLOSING and not foreign) else 0
        elif raw or not (first == BANG or first == QUERY or first == SLASH):  # noqa: SIM109
            continue
        else:
            form, at = OPENING, _comment_end(html, at) if _starts_comment(html, start) else find_byte(html, GREATER, at)
        at = min(at + 1, size)
        tags[count, NAME], tags[count, KIND], tags[count, FORM] = name, kind, form
        tags[count, ATTRIBUTES], tags[count, START], tags[count, END] = attributes, start, at
        tags[count, ALL_NAMES] = all_names
        count += 1
    return count

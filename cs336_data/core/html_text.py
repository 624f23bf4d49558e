"""The visible text of a page's tree, laid out as Resiliparse does it, and where in the tree each passage stands."""

from functools import cache
from html.entities import html5

import numpy as np

from cs336_data.core import html_tags as tag
from cs336_data.core import html_tree as tree
from cs336_data.core.html_tags import SPACE, look_up, table_of
from cs336_data.core.html_tree import KIND, PARENT, TRAITS, span_of
from cs336_data.core.kernels import Bytes, Ints, byte_at, inline, kernel

# Columns of a passage, which is a line or a preformatted block: its first line, its end in the text, the innermost
# element around all of it, its bytes without spaces, and how many of those link to other pages or describe images.
LINE, END, OWNER, SIZE, LINKED, DESCRIBING = range(6)
# The marks of `markup.with_indices`. The text has no other control characters but tabs and line feeds.
STARTS_RAISED, STARTS_LOWERED, ENDS_INDEX, ENDS_LINKED_INDEX = range(1, 5)
DEEPEST_LIST = 16
TAB, FEED, RETURN, AMPERSAND, NUMBER_SIGN, SEMICOLON, STOP, ZERO = b"\t\n\r&#;.0"
BULLET, LOST, POINT_BITS, LONGEST_ENTITY = ord("•"), 0xFFFD, 21, 32


def text_of(html: Bytes, tags: Ints, nodes: Ints) -> tuple[bytes, Ints]:
    """The text and its passages. A last one, without text, starts at the number of lines."""
    # An entity's text is at most a fifth longer than it, and a tag adds line feeds, an indent and a number.
    out = np.empty(2 * len(html) + (2 * DEEPEST_LIST + 16) * len(nodes), np.uint8)
    passages, numbers = np.zeros((len(nodes) + 2, DESCRIBING + 1), np.int64), np.zeros(DEEPEST_LIST + 1, np.int64)
    size, count = _write(html, tags, nodes, _entities(), numbers, passages, out)
    return out[:size].tobytes(), passages[: count + 1]


@inline
def _extend_entity(key: int, letter: int) -> int:
    return (key * 131 + letter) & 0xFFFFFFFFFFFF


@cache
def _entities() -> Ints:
    """The one or two code points of each name, and of the numbers that stand for Windows-1252's characters."""
    points = {number: ord(bytes([number]).decode("cp1252", "ignore") or chr(number)) for number in range(0x80, 0xA0)}
    for name, text in html5.items():
        key = 0
        for letter in name.encode():
            key = _extend_entity(key, letter)
        points[key] = ord(text[0]) | ord(text[1:] or "\0") << POINT_BITS
    return table_of(points)


@kernel
def _entity_at(html: Bytes, start: int, end: int, entities: Ints) -> tuple[int, int]:
    """What follows an ampersand: its code points and its end. If it is no entity, the ampersand itself."""
    points, after, key = AMPERSAND, start, 0
    if start + 1 < end and byte_at(html, start) == NUMBER_SIGN:
        base = 16 if byte_at(html, start + 1) | 32 == 120 else 10
        first = at = start + 1 + (base == 16)
        while at < end:
            letter = byte_at(html, at)
            digit = letter - ZERO if 0 <= letter - ZERO <= 9 else (letter | 32) - 87 if letter | 32 >= 97 else base
            if digit >= base:
                break
            key, at = min(key * base + digit, 0x110000), at + 1
        if at > first:
            points = LOST if not 0 < key < 0x110000 or 0xD800 <= key < 0xE000 else key
            points = look_up(entities, key, key) if 0x80 <= key < 0xA0 else points
            after = at + (at < end and byte_at(html, at) == SEMICOLON)
        return points, after
    for at in range(start, min(end, start + LONGEST_ENTITY)):
        letter = byte_at(html, at)
        if not ZERO <= letter < 0x80:
            break
        key = _extend_entity(key, letter)
        found = look_up(entities, key, 0)
        if found and at > start:
            points, after = found, at + 1
        if letter == SEMICOLON:
            break
    return points, after


@kernel
def _put(out: Bytes, size: int, points: int) -> int:
    """Append code points as UTF-8."""
    while points:
        point, points = points & (1 << POINT_BITS) - 1, points >> POINT_BITS
        more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        out[size] = (0xFF80 >> more) & 0xFF | point >> 6 * more if more else point
        for place in range(1, more + 1):
            out[size + place] = 0x80 | (point >> 6 * (more - place)) & 0x3F
        size += more + 1
    return size


@inline
def _repeat(out: Bytes, size: int, byte: int, times: int) -> int:
    for at in range(size, size + times):
        out[at] = byte
    return size + times


@kernel
def _start_item(out: Bytes, size: int, number: int) -> int:
    """Append a number, or for 0 a bullet."""
    power = 1
    while power * 10 <= number:
        power *= 10
    while number and power:
        out[size], size, power = ZERO + number // power % 10, size + 1, power // 10
    return _repeat(out, _put(out, size, STOP if number else BULLET), SPACE, 1)


@inline
def _is_within_page(html: Bytes, address: int) -> bool:
    start, end = span_of(address)
    return end - start > 1 and byte_at(html, start) == NUMBER_SIGN


@kernel
def _write(
    html: Bytes, tags: Ints, nodes: Ints, entities: Ints, numbers: Ints, passages: Ints, out: Bytes
) -> tuple[int, int]:
    size = count = line = 0
    # What is owed before the next character: line feeds, a new passage, tabs, a space, and an item's number or bullet.
    feeds, is_new, tabs, is_spaced, item = 0, True, 0, False, -1
    # Open elements: the innermost, the outermost hidden one, the link, and the innermost around the whole passage.
    inside = unseen = link = common = 0
    lists = pres = pre_start = last_link = 0
    for node in range(len(nodes)):
        while inside != nodes[node, PARENT]:
            traits = 0 if unseen else nodes[inside, TRAITS]
            if traits & tree.BREAK:
                feeds, is_new = max(feeds, 2 if traits & tree.GAP and not pres else 1), True
                lists, pres = lists - (traits & tree.LIST > 0), pres - (traits & tree.PRE > 0)
                item = -1 if traits & tree.BULLET else item
            elif traits & (tree.RAISED | tree.LOWERED) and size:
                size = _repeat(out, size, ENDS_LINKED_INDEX if link or last_link > inside else ENDS_INDEX, 1)
            unseen, link = unseen * (unseen != inside), link * (link != inside)
            common, inside = nodes[inside, PARENT] if common == inside else common, nodes[inside, PARENT]

        traits = nodes[node, TRAITS]
        inside = node if traits & tree.OPENS else inside
        if unseen or traits & (tree.UNSEEN | tree.CONCEALED):
            unseen, traits = unseen or node * (inside == node), 0
        elif node and tags[node - 1, tag.KIND] == tag.LINK:
            link = node * (nodes[node, tree.HREF] != 0)
            last_link = max(last_link, link)
        elif traits & tree.FEED:
            feeds, is_new = feeds + 1, is_new or not pres
        elif traits & tree.BREAK:
            feeds, is_new = max(feeds, 2 if traits & tree.GAP and not pres else 1), True
            if traits & tree.LIST and inside == node:
                lists += 1
                numbers[min(lists, DEEPEST_LIST)] = traits & tree.NUMBERED > 0
            elif traits & tree.PRE and inside == node:
                pres, pre_start = pres + 1, size
            elif traits & tree.BULLET and inside == node:
                item = numbers[min(lists, DEEPEST_LIST)]
                numbers[min(lists, DEEPEST_LIST)] += item > 0
        elif nodes[node, KIND] == tag.CELL:
            tabs += 2
        elif traits & (tree.RAISED | tree.LOWERED) and size:
            size = _repeat(out, size, STARTS_RAISED if traits & tree.RAISED else STARTS_LOWERED, 1)
        if unseen:
            continue

        # An image's description, if this is one, and then the text up to the next tag.
        for is_description in range(traits & tree.IMAGE > 0, -1, -1):
            at, end = tags[node - 1, tag.END] if node else 0, tags[node, tag.START] if node < len(tags) else len(html)
            at, end = span_of(nodes[node, tree.ALT]) if is_description else (at, end)
            written = 0
            while at < end:
                points, at = byte_at(html, at), at + 1
                is_entity = points == AMPERSAND
                if is_entity:
                    points, at = _entity_at(html, at, end, entities)
                if points <= SPACE and not (pres and (points == SPACE or points == TAB)):  # noqa: SIM109
                    if not pres:
                        is_spaced |= points >= TAB
                    elif points == FEED or (points == RETURN and at < end and byte_at(html, at) != FEED):
                        feeds += size > pre_start
                    continue
                if feeds or is_new:
                    size, line = _repeat(out, size, FEED, feeds * (size > 0)), line + feeds * (size > 0)
                    if is_new:
                        passages[count, LINE], common, count = line, inside, count + 1
                    if item >= 0:
                        size = _start_item(out, _repeat(out, size, SPACE, 2 * min(max(lists, 1), DEEPEST_LIST)), item)
                    elif lists and not pres:
                        size = _repeat(out, size, SPACE, 2 * min(lists, DEEPEST_LIST) + 2)
                    feeds, is_new, item = 0, False, -1
                elif tabs or is_spaced:
                    size = _repeat(out, size, TAB if tabs else SPACE, tabs or 1)
                first, tabs, is_spaced = size, 0, False
                size = _put(out, size, points) if is_entity else _repeat(out, size, points, 1)
                while at < end and byte_at(html, at) > SPACE and byte_at(html, at) != AMPERSAND:
                    out[np.uint64(size)], size, at = byte_at(html, at), size + 1, at + 1
                written += size - first
            if written:
                passages[count - 1, END], passages[count - 1, OWNER] = size, common
                passages[count - 1, SIZE] += written
                passages[count - 1, LINKED] += written * (
                    link > 0 and not _is_within_page(html, nodes[link, tree.HREF])
                )
                passages[count - 1, DESCRIBING] += written * is_description
    passages[count, LINE] = line + 1
    return size, count

"""Tell beforehand whether a page's markup would cost Resiliparse seconds or gigabytes.

Extraction cannot be stopped once begun, and is quadratic in several ways:

- many tags search all open elements;
- formatting left open is copied into each later block;
- an attribute is compared with its tag's others, an option with its menu's, and a name with a share of all names;
- text is copied whole each time that it grows across a tag that the parser ignores, or is moved out of a table;
- a line is indented once for each list around it, and for each empty list before it.

This follows the parser's stack of open elements roughly, in doubt leaving an element open, and adds up those costs.
"""

import numpy as np

from cs336_data.core import html_tags as tag
from cs336_data.core.html_tags import ALL_NAMES, ATTRIBUTES, END, FORM, KIND, NAME, START, name_of, tags_of
from cs336_data.core.kernels import Bytes, Ints, byte_at, inline, kernel

MAX_TAGS = 1_000_000
MAX_STEPS = 200_000_000
MAX_MEMORY = 512 << 20
MAX_OPEN_FORMATTING = 1000
NODE_BYTES, ATTRIBUTE_BYTES, INDENT_BYTES = 400, 200, 64
NAMES_PER_STEP, SEEN_SLOTS = 16, 2048
# Choosing the main content looks at an element's descendants.
MAIN_CONTENT_STEPS = 8
FORM_NAME, FRAME_NAME = name_of("form"), name_of("frame")
# Further columns of an open element: where its cell's formatting starts, lists and tables around it, is it SVG.
FLOOR, LISTS, TABLES, IN_SVG = range(2, 6)
# Further columns of a formatting element.
DIGEST, WEIGHT = 1, 2


def share_of_limits(html: bytes, *, main_content: bool = False) -> float:
    """The estimated time or memory, whichever is greater, as a share of its limit. It stops counting once past 1."""
    data = np.frombuffer(bytes(html), np.uint8)
    return share_for_tags(data, tags_of(data, MAX_TAGS + 1), main_content=main_content)


def share_for_tags(data: Bytes, tags: Ints, *, main_content: bool = False) -> float:
    stack = np.empty((len(tags) + 1, IN_SVG + 1), np.int64)
    stack[0] = 0, tag.TEMPLATE, 0, 0, 0, 0
    formatting, seen = np.empty((MAX_OPEN_FORMATTING + 1, WEIGHT + 1), np.int64), np.zeros(SEEN_SLOTS, np.int64)
    cost = _cost(data, tags, stack, formatting, seen, MAIN_CONTENT_STEPS if main_content else 1)
    return max(cost, len(tags) / MAX_TAGS)


@inline
def _level_closed(stack: Ints, top: int, name: int, kind: int) -> int:
    """Where in the stack an end tag takes effect, or 0 if nowhere."""
    passes = tag.OPTION if kind == tag.HTML_IN_FOREIGN else max(kind - 1, tag.OPTION)
    if tag.BLOCK <= kind <= tag.LIST:
        passes = tag.VOID if name == FORM_NAME else tag.LIST
    in_svg = stack[top, IN_SVG]  # If not, an HTML tag has already ended any SVG around it.
    while top and stack[top, NAME] != name and stack[top, KIND] <= passes:
        top -= 1
    return top if stack[top, NAME] == name and stack[top, IN_SVG] <= in_svg else 0


@inline
def _end_formatting(formatting: Ints, floor: int, active: int, name: int) -> int:
    found = active - 1
    while found >= floor and formatting[found, NAME] != name:
        found -= 1
    if found < floor:
        return active
    for later in range(found, active - 1):
        for column in range(WEIGHT + 1):
            formatting[later, column] = formatting[later + 1, column]
    return active - 1


@kernel
def _cost(html: Bytes, tags: Ints, stack: Ints, formatting: Ints, seen: Ints, steps_per_level: int) -> float:
    steps = memory = top = active = reopened = options = root_attributes = names = empty_lists = 0
    end = text = moved_text = 0
    for row in range(len(tags)):
        name, kind, attributes = tags[row, NAME], tags[row, KIND], tags[row, ATTRIBUTES]
        closing, floor = tags[row, FORM] == tag.CLOSING, stack[top, FLOOR]
        text_start, start, end = end, tags[row, START], tags[row, END]
        table_part = tag.CELL <= kind <= tag.ROWS
        in_svg = kind == tag.FOREIGN or (stack[top, IN_SVG] != 0 and not tag.INLINE <= kind <= tag.FORMATTING)
        ignored = kind == tag.ROOT or (table_part and not stack[top, TABLES] and not in_svg)
        if in_svg and (table_part or kind in (tag.RAW, tag.LINK, tag.OPTION)):
            kind = tag.UNKNOWN
        in_svg = in_svg and kind <= tag.FOREIGN

        steps += (top + active + reopened) * steps_per_level
        slot = tags[row, ALL_NAMES] & (SEEN_SLOTS - 1)
        if seen[slot] != tags[row, ALL_NAMES]:
            seen[slot], names = tags[row, ALL_NAMES], names + 1 + attributes
        steps += (1 + attributes) * names // NAMES_PER_STEP
        root_attributes += attributes if kind == tag.ROOT else 0
        steps += attributes * (root_attributes if kind == tag.ROOT else attributes)
        if kind == tag.OPTION and not closing:
            options += 1
            steps += options * (1 + attributes)

        memory += NODE_BYTES + ATTRIBUTE_BYTES * attributes
        if kind >= tag.PARAGRAPH or kind == tag.VOID:
            memory += INDENT_BYTES * (stack[top, LISTS] + empty_lists)
        text += start - text_start
        if closing or ignored or name == FORM_NAME or name == FRAME_NAME:  # noqa: SIM109
            memory += text if attributes else 0
        else:
            text = 0
        if top and stack[top, KIND] >= tag.ROW:
            for at in range(text_start, start):
                if byte_at(html, at) > tag.SPACE:
                    moved_text += start - text_start
                    memory += moved_text
                    break
        if steps > MAX_STEPS or memory > MAX_MEMORY or active == MAX_OPEN_FORMATTING:
            return 2.0
        if stack[top, KIND] == tag.LIST and text_start == start and tags[row - 1, KIND] == tag.LIST:
            empty_lists += tags[row - 1, FORM] != tag.CLOSING and (closing or ignored or kind >= tag.CELL)
        if kind <= tag.ROOT or ignored:
            continue

        if kind == tag.LINK or (kind == tag.FORMATTING and closing):
            active = _end_formatting(formatting, floor, active, name)
        copies_formatting = kind >= tag.BLOCK and not closing
        # Links, paragraphs, items and cells also end where the next one starts.
        ends_itself = kind == tag.LINK or tag.OPTION <= kind <= tag.ITEM or tag.CELL <= kind <= tag.ROWS
        closed = _level_closed(stack, top, name, kind) if closing or ends_itself else 0
        if closed:
            for level in range(closed, top + 1):
                if stack[level, KIND] == tag.CELL:
                    active = min(active, stack[level, FLOOR])
                if level > closed and stack[level, KIND] == tag.FORMATTING:
                    reopened += (closing and kind < tag.CELL) or kind == tag.LINK
            copies_formatting, top = kind > tag.LINK or closed < top, closed - 1
            options = 0 if kind == tag.BARRIER else options
            moved_text = 0 if kind == tag.TABLE and not stack[top, TABLES] else moved_text
        if copies_formatting:
            for entry in range(stack[top, FLOOR], active):
                memory += formatting[entry, WEIGHT]
        if closing or (in_svg and tags[row, FORM] == tag.SELF_CLOSING):
            continue

        if tag.FORMATTING <= kind <= tag.LINK:
            digest = alike = 0
            if kind == tag.FORMATTING:
                for at in range(start, end):
                    digest = digest * 1000003 + byte_at(html, at)
                for entry in range(floor, active):
                    alike += formatting[entry, DIGEST] == digest
            if alike < 3:  # The parser keeps no more than three that are alike.
                formatting[active, NAME], formatting[active, DIGEST] = name, digest
                formatting[active, WEIGHT] = NODE_BYTES + ATTRIBUTE_BYTES * attributes + end - start
                active += 1
        top += 1
        stack[top, NAME], stack[top, KIND], stack[top, IN_SVG] = name, kind, in_svg
        stack[top, FLOOR] = active if kind >= tag.HTML_IN_FOREIGN else stack[top - 1, FLOOR]
        stack[top, LISTS] = stack[top - 1, LISTS] + (kind == tag.LIST)
        stack[top, TABLES] = stack[top - 1, TABLES] + (kind == tag.TABLE)
    return max(steps / MAX_STEPS, memory / MAX_MEMORY)

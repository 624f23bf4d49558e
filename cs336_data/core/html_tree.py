"""Which element each tag lies in, and the attributes that matter to its text.

This follows a browser in the end tags that it implies or ignores, but moves no element, so text keeps its order.
"""

import numpy as np

from cs336_data.core import html_tags as tag
from cs336_data.core.html_tags import attribute_at, extend_name, look_up, name_of, table_of_names
from cs336_data.core.kernels import Bytes, Ints, byte_at, inline, kernel

# Columns of a node. Those from CLASS on hold the start and end of an attribute's value (see `span_of`), or 0.
PARENT, NAME, KIND, TRAITS, CLASS, ID, ROLE, ITEMPROP, ITEMTYPE, ALT, HREF, STYLE, HIDDEN, OPEN, TYPE = range(15)
_COLUMNS = ["class", "id", "role", "itemprop", "itemtype", "alt", "href", "style", "hidden", "open", "type"]
_ATTRIBUTES = table_of_names(dict(enumerate(_COLUMNS, CLASS)))

# Traits by tag name. BREAK: it starts a line. GAP: with a blank one before. UNSEEN: its text is left out. FEED: <br>.
BREAK, GAP, UNSEEN, HEADING, TITLE, LIST, NUMBERED, BULLET = (1 << bit for bit in range(8))
PRE, RAISED, LOWERED, IMAGE, FEED = (1 << bit for bit in range(8, 13))
# Traits that do not follow from the name. OPENS: the node is an element with content. ENDED: its end tag came early,
# inside a block. CONCEALED: its attributes hide it. FORMULA, of node 0 only: the page has MathML or TeX.
OPENS, ENDED, CONCEALED, FORMULA = (1 << bit for bit in range(13, 17))
_TRAITS = table_of_names(
    {
        BREAK: "address article aside blockquote caption center dd details dialog div dl dt fieldset figcaption figure "
        "footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol p pre section summary table tr ul",
        GAP: "h1 h2 h3 h4 p",
        UNSEEN: "button iframe label noembed noframes noscript option script select style template textarea title",
        HEADING: "h1 h2 h3 h4 h5 h6",
        TITLE: "h1",
        LIST: "ol ul",
        NUMBERED: "ol",
        BULLET: "li",
        PRE: "pre",
        RAISED: "sup",
        LOWERED: "sub",
        IMAGE: "area img",
        FEED: "br",
    }
)
ARTICLE, BODY, BUTTON, COL, COLGROUP, DIALOG = map(name_of, ["ARTICLE", "BODY", "BUTTON", "COL", "COLGROUP", "DIALOG"])
DL, FORM, H1, INPUT, LI, MAIN = map(name_of, ["DL", "FORM", "H1", "INPUT", "LI", "MAIN"])
MATH, P, SELECT, TABLE = map(name_of, ["MATH", "P", "SELECT", "TABLE"])
NO_DISPLAY, NO_VISIBILITY, UNTIL_FOUND, STREAMED, MATH_TYPE = map(
    name_of, ["display:none", "visibility:hidden", "until-found", "S:", "math/"]
)
SEMICOLON = ord(";")
FURTHEST_SEARCH = 256
"""How many open elements a tag may look through, which keeps the time linear."""


def tree_of(html: Bytes, tags: Ints) -> Ints:
    """Node 0 is the page, with its body's class, and then each tag has one. A parent comes before its children."""
    nodes = np.zeros((len(tags) + 1, TYPE + 1), np.int64)
    _build(html, tags, _TRAITS, _ATTRIBUTES, nodes)
    return nodes


@inline
def span_of(value: int) -> tuple[int, int]:
    return value >> 32, value & 0xFFFFFFFF


@inline
def _start_of(html: Bytes, value: int, size: int) -> int:
    """The first letters of an attribute's value, hashed as by `name_of`."""
    name, (start, end) = 0, span_of(value)
    for at in range(start, min(end, start + size)):
        name = extend_name(name, byte_at(html, at))
    return name


@inline
def _is_hidden(html: Bytes, nodes: Ints, node: int) -> bool:
    if nodes[node, HIDDEN]:
        # Readers do see hidden="until-found", and the parts that React streams in, whose ids start with "S:".
        return (
            _start_of(html, nodes[node, HIDDEN], 12) != UNTIL_FOUND and _start_of(html, nodes[node, ID], 2) != STREAMED
        )
    rule, (start, end) = 0, span_of(nodes[node, STYLE])
    for at in range(start, end):
        letter = byte_at(html, at)
        rule = 0 if letter == SEMICOLON else extend_name(rule, letter) if letter > tag.SPACE else rule
        if rule == NO_DISPLAY or rule == NO_VISIBILITY:  # noqa: SIM109
            return True
    return nodes[node, NAME] == DIALOG and not nodes[node, OPEN]


@inline
def _nearest(nodes: Ints, node: int, name: int, passes: int) -> int:
    """The innermost open element that has this name or is of a stronger kind than `passes`, or else the page."""
    for _ in range(FURTHEST_SEARCH):
        if nodes[node, KIND] > passes or (nodes[node, NAME] == name and not nodes[node, TRAITS] & ENDED):
            return node
        node = nodes[node, PARENT]
    return 0


@kernel
def _after_end_tag(nodes: Ints, inside: int, name: int, kind: int) -> int:
    """The innermost element that stays open."""
    passes = tag.BLOCK if kind == tag.ITEM else tag.LIST if tag.BLOCK <= kind <= tag.LIST else max(kind - 1, tag.OPTION)
    found = _nearest(nodes, inside, name, tag.OPTION if name == FORM else passes)
    if nodes[found, NAME] == name:
        inside = nodes[found, PARENT]
    elif tag.FORMATTING <= kind <= tag.LINK or name == FORM:  # These end once the blocks within them have.
        found = _nearest(nodes, inside, name, tag.LIST)
        nodes[found, TRAITS] |= ENDED * (nodes[found, NAME] == name)
    while nodes[inside, TRAITS] & ENDED:
        inside = nodes[inside, PARENT]
    return inside


@kernel
def _build(html: Bytes, tags: Ints, traits_by_name: Ints, columns: Ints, nodes: Ints) -> None:
    nodes[0, KIND], nodes[0, TRAITS] = tag.TEMPLATE + 1, OPENS
    inside = main = article = heading = 0  # The page's only <main>, <article> and <h1>, or -1 for several.
    for row in range(len(tags)):
        node, written, kind, form = row + 1, tags[row, tag.NAME], tags[row, tag.KIND], tags[row, tag.FORM]
        traits = look_up(traits_by_name, written, 0)
        # All headings share a name, and so do all items, since </h2> also ends <h3>, and <dd> ends <dt>.
        name = H1 if traits & HEADING else LI if kind == tag.ITEM else written
        kind = tag.LIST if name == DL else tag.VOID if name == COL or name == COLGROUP else kind  # noqa: SIM109
        if form == tag.CLOSING:
            before, inside = (
                inside,
                inside if kind in (tag.VOID, tag.ROOT) else _after_end_tag(nodes, inside, name, kind),
            )
            nodes[node, PARENT] = inside
            nodes[node, TRAITS] = traits if traits & FEED or (name == P and inside == before) else 0
            continue

        if traits & BREAK:
            inside = _after_end_tag(nodes, inside, P, tag.PARAGRAPH)
        if (
            kind in (tag.LINK, tag.OPTION, tag.ITEM)
            or name == BUTTON
            or (name == H1 and nodes[inside, NAME] == H1)
            or (name == TABLE and tag.ROW <= nodes[inside, KIND] <= tag.TABLE)
        ):
            inside = _after_end_tag(nodes, inside, name, kind)
        elif name == INPUT or name == SELECT:  # noqa: SIM109
            before, inside = inside, _after_end_tag(nodes, inside, SELECT, tag.BARRIER)
            kind = kind if inside == before else tag.VOID  # A <select> within another only ends it.
        elif tag.CELL <= kind <= tag.ROWS:
            holder = _nearest(nodes, inside, -1, kind)
            inside, kind = (holder, kind) if holder else (inside, tag.VOID)
        nodes[node, PARENT], nodes[node, NAME], nodes[node, KIND] = inside, name, kind

        end = tags[row, tag.END] - 1
        # Without its ">", the page was cut inside this tag, and `end` may fall within a character.
        if tags[row, tag.ATTRIBUTES] and (kind != tag.VOID or traits) and byte_at(html, end) == tag.GREATER:
            at = attribute_at(html, tags[row, tag.START] + 1, end)[3]
            while at < end:
                attribute, first, last, at = attribute_at(html, at, end)
                column = look_up(columns, attribute, 0)
                if column and not nodes[node, column]:
                    nodes[node, column] = first << 32 | last
        if name == BODY:
            nodes[0, CLASS] = nodes[node, CLASS]
        if name == MATH or (name == tag.SCRIPT and _start_of(html, nodes[node, TYPE], 5) == MATH_TYPE):
            nodes[0, TRAITS] |= FORMULA
        if name != MAIN and _is_hidden(html, nodes, node):
            traits |= CONCEALED
        if kind != tag.VOID and kind != tag.ROOT and (form == tag.OPENING or kind == tag.LINK or kind >= tag.CELL):
            inside, traits = node, traits | OPENS
        nodes[node, TRAITS] = traits
        main = main if written != MAIN else -1 if main else node
        article = article if written != ARTICLE else -1 if article else node
        heading = heading if written != H1 else -1 if heading else node

    # Some pages hide everything until a script has run. What holds the page's one main part or heading stays.
    for landmark in (main, article, heading):
        while landmark > 0:
            landmark = nodes[landmark, PARENT]
            nodes[landmark, TRAITS] &= ~CONCEALED

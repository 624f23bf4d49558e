"""A page without the bytes that cannot change its plain text, which are most of them and of a parser's work."""

import numpy as np

from cs336_data.core import html_tags as tag
from cs336_data.core.html_tags import END, FORM, KIND, NAME, START, find_byte, name_of
from cs336_data.core.kernels import Bytes, Ints, byte_at, inline, kernel

STYLE, IMG, IMAGE, AREA, PLAINTEXT = map(name_of, ["style", "img", "image", "area", "plaintext"])
BRACKET, CAPITAL_C = b"[C"


def slimmed(html: Bytes, tags: Ints) -> bytes:
    """Scripts and styles are emptied, and most tags lose their attributes."""
    out = np.empty_like(html)
    return out[: _slim(html, tags, out)].tobytes()


@inline
def _append(out: Bytes, size: int, source: Bytes) -> int:
    target = out[size:]
    for at in range(len(source)):
        target[at] = source[at]
    return size + len(source)


@inline
def _attributes_matter(name: int, kind: int) -> bool:
    """Images have descriptions, and the parser reads the attributes of the others."""
    return name in (IMG, IMAGE, AREA) or kind in (tag.FORMATTING, tag.HTML_IN_FOREIGN, tag.TEMPLATE)


@kernel
def _slim(html: Bytes, tags: Ints, out: Bytes) -> int:
    size = copied = 0
    for row in range(len(tags) - 1):  # The last may be cut short.
        name, form, start, end = tags[row, NAME], tags[row, FORM], tags[row, START], tags[row, END]
        kind, is_empty = tags[row, KIND], tags[row + 1, NAME] == name and tags[row + 1, FORM] == tag.CLOSING
        stop = end - 2 if form == tag.SELF_CLOSING else end - 1
        # A tag with another inside may be no tag at all, and a slash may be the end of a value.
        is_plain = find_byte(html[:end], tag.LESS, start + 1) == end
        is_plain &= form != tag.SELF_CLOSING or byte_at(html, stop - 1) in (tag.SPACE, tag.QUOTE)
        is_cdata = not name and end - start > 3 and html[start + 2] == BRACKET and html[start + 3] == CAPITAL_C
        is_doubtful = form != tag.CLOSING and (
            not is_empty if kind == tag.RAW else kind == tag.FOREIGN and not is_plain
        )
        if name == PLAINTEXT or is_cdata or is_doubtful:
            break  # From here on, as within odd SVG, a parser may see other tags than ours.
        if tags[row, tag.ATTRIBUTES] and is_plain and form != tag.CLOSING and not _attributes_matter(name, kind):
            size, copied = _append(out, size, html[copied : tag.name_at(html, start + 1)[1]]), stop
        if name in (tag.SCRIPT, STYLE) and form == tag.OPENING:
            size, copied = _append(out, size, html[copied:end]), tags[row + 1, START]
    return _append(out, size, html[copied:])

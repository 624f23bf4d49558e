"""The visible text of an HTML page: Resiliparse's, and the text that a run reads."""

import re
from html import unescape
from typing import TYPE_CHECKING, Any, NamedTuple

from cs336_data.markup import mark_indices, with_end_tags, with_indices, write_formulas

if TYPE_CHECKING:
    from cs336_data.core.kernels import Bytes, Ints

# No markup this short can be costly, so a small page needs no compiled code.
HARMLESS_BYTES = 2048
# In main content, Resiliparse takes any lone character of three bytes, such as €, for an icon. A guard keeps it.
_LONE_CHARACTER = re.compile(r">\s*+([^\x00-\u07ff]|&#?\w{1,30};)(?=\s*+<)", re.ASCII)
_GUARD = "\ufdd0"


class PageText(NamedTuple):
    text: bytes
    places: bytes = b""
    """For each line, where the markup puts it (`core/html_places.py`)."""


def extract_text(html: bytes, *, main_content: bool = False, encoding: str | None = None) -> str | None:
    """Resiliparse's text of a page in any encoding, or None if its markup would take seconds or gigabytes to parse.

    `main_content` leaves out menus, sidebars and footers. `encoding` is the charset that the server declared.
    """
    html = as_utf8(html, f"text/html; charset={encoding}" if encoding else "")
    tree = _parsed(html, main_content=main_content, slim=not main_content)
    return None if tree is None else _resiliparse_text(tree, main_content=main_content)


def page_text(html: bytes, *, main_content: bool = False, content_type: str = "") -> PageText | None:
    """The text that a run reads: as `extract_text`, with exponents and formulas, and without what is hidden."""
    from cs336_data.repair import repaired
    from cs336_data.text import Texts

    html = as_utf8(html, content_type)
    if (found := _main_content(html) if main_content else _all_shown(html)) is None:
        return None
    return PageText(repaired(Texts.of([with_indices(found.text)])).pack().data.tobytes(), found.places)


def as_utf8(html: bytes, content_type: str) -> bytes:
    """As a browser decodes it, unless its label would lose most characters beyond ASCII. Then the label is false."""
    from frostwork.encoding import autodetect_encoding, detect_encoding  # w3lib uses these too.
    from w3lib.encoding import html_to_unicode, http_content_type_encoding

    if html[-5:].lower() == b"<meta":  # frostwork 0.2.2 panics on a page that is cut just here.
        html += b" "
    if detect_encoding(html, http_content_type_encoding(content_type)) == "UTF-8" and _is_plainly_utf8(html):
        return html.removeprefix(b"\xef\xbb\xbf")
    text = html_to_unicode(content_type, html)[1]
    if "\ufffd" in text and 2 * text.count("\ufffd") > len(text) - len(text.encode("ascii", "ignore")):
        text = html_to_unicode(f"text/html; charset={autodetect_encoding(html)}", html)[1]
    return text.encode(errors="replace")


def _is_plainly_utf8(html: bytes) -> bool:
    if len(html) <= HARMLESS_BYTES:
        return html.isascii()
    import numpy as np

    from cs336_data.core.utf8 import is_utf8

    return is_utf8(np.frombuffer(html, np.uint8))


def _all_shown(html: bytes, *, may_have_formulas: bool = True) -> PageText | None:
    """Compiled code reads a page several times as fast as Resiliparse. Only formulas need a whole tree."""
    from cs336_data.core import html_places, html_text, html_tree

    if (scanned := _scanned(html, as_meant=True)) is None:
        return None
    (data, tags), nodes = scanned, html_tree.tree_of(*scanned)
    if may_have_formulas and nodes[0, html_tree.TRAITS] & html_tree.FORMULA:
        if (tree := _parsed(with_end_tags(html))) is None:
            return None
        write_formulas(tree)
        return _all_shown(tree.document.html.encode(), may_have_formulas=False)
    text, passages = html_text.text_of(data, tags, nodes)
    return PageText(text, html_places.places_of(data, nodes, text, passages))


def _scanned(html: bytes, *, as_meant: bool = False, main_content: bool = False) -> "tuple[Bytes, Ints] | None":
    """A page as an array, and its tags, or None if it is too complex."""
    import numpy as np

    from cs336_data.core import html_cost, html_tags

    data = np.frombuffer(html, np.uint8)
    tags = html_tags.tags_of(data, html_cost.MAX_TAGS + 1, as_meant=as_meant)
    return None if html_cost.share_for_tags(data, tags, main_content=main_content) > 1 else (data, tags)


def _main_content(html: bytes) -> PageText | None:
    if (tree := _parsed(with_end_tags(html), main_content=True)) is None:
        return None
    write_formulas(tree)
    mark_indices(tree)
    return PageText(_resiliparse_text(tree, main_content=True).encode(errors="replace"))


def _parsed(html: bytes, *, main_content: bool = False, slim: bool = False) -> Any:
    """Resiliparse's tree of a page in UTF-8, or None if it is too complex."""
    from resiliparse.parse.html import HTMLTree

    if len(html) > HARMLESS_BYTES:
        if (scanned := _scanned(html, main_content=main_content)) is None:
            return None
        if slim:
            from cs336_data.core.html_slim import slimmed

            html = slimmed(*scanned)
    return HTMLTree.parse(_LONE_CHARACTER.sub(_guarded, html.decode()) if main_content else html.decode())


def _resiliparse_text(tree: Any, *, main_content: bool) -> str:
    from resiliparse.extract.html2text import extract_plain_text

    text = extract_plain_text(tree, main_content=main_content)
    return text.replace(_GUARD, "") if main_content else text


def _guarded(match: re.Match[str]) -> str:
    character = unescape(match[1])
    return match[0] + _GUARD * (character >= "\u0800" and character.isprintable())

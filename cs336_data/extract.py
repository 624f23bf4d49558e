"""The visible text of an HTML page, by Resiliparse."""

import re
from html import unescape

from cs336_data.markup import rewrite_as_shown, with_end_tags

# No markup this short can be costly, so a small page needs no compiled code.
HARMLESS_BYTES = 2048
# In main content, Resiliparse takes any lone character of three bytes, such as €, for an icon. A guard keeps it.
_LONE_CHARACTER = re.compile(r">\s*+([^\x00-\u07ff]|&#?\w{1,30};)(?=\s*+<)", re.ASCII)
_GUARD = "\ufdd0"


def extract_text(html: bytes, *, main_content: bool = False, encoding: str | None = None) -> str | None:
    """Resiliparse's text of a page in any encoding, or None if its markup would take seconds or gigabytes to parse.

    `main_content` leaves out menus, sidebars and footers. `encoding` is the charset that the server declared.
    """
    content_type = f"text/html; charset={encoding}" if encoding else ""
    return _text_of(html, content_type, main_content=main_content, as_shown=False)


def page_text(html: bytes, *, main_content: bool = False, content_type: str = "") -> str | None:
    """The text that a run reads: as `extract_text`, with exponents and formulas, and without what is hidden."""
    from cs336_data.repair import repaired_text

    text = _text_of(html, content_type, main_content=main_content, as_shown=True)
    return text and repaired_text(text)


def decode_html(html: bytes, content_type: str) -> str:
    """As a browser decodes it, unless its label would lose most characters beyond ASCII. Then the label is false."""
    return _decoded(html, content_type)[0]


def _decoded(html: bytes, content_type: str) -> tuple[str, bool]:
    """The text, and whether the bytes are its UTF-8."""
    from w3lib.encoding import html_to_unicode

    encoding, text = html_to_unicode(content_type, html)
    if "\ufffd" not in text:
        return text, encoding == "utf-8"
    if 2 * text.count("\ufffd") > len(text) - len(text.encode("ascii", "ignore")):
        from frostwork.encoding import autodetect_encoding  # The guess that w3lib makes without a label.

        text = html_to_unicode(f"text/html; charset={autodetect_encoding(html)}", html)[1]
    return text, False


def _text_of(html: bytes, content_type: str, *, main_content: bool, as_shown: bool) -> str | None:
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.html import HTMLTree

    decoded, is_utf8 = _decoded(html, content_type)
    markup = with_end_tags(decoded) if as_shown else decoded
    if main_content:
        markup = _LONE_CHARACTER.sub(_guarded, markup)
    if not (is_utf8 and markup is decoded):  # Encoding again would add a tenth to the time.
        html = markup.encode()
    if len(html) > HARMLESS_BYTES:
        from cs336_data.core.html_cost import is_too_complex

        if is_too_complex(html, main_content=main_content):
            return None
    tree = HTMLTree.parse(markup)
    if as_shown:
        rewrite_as_shown(tree)
    text = extract_plain_text(tree, main_content=main_content)
    return text.replace(_GUARD, "") if main_content else text


def _guarded(match: re.Match[str]) -> str:
    character = unescape(match[1])
    return match[0] + _GUARD * (character >= "\u0800" and character.isprintable())

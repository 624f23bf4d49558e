"""The visible text of an HTML page, by Resiliparse."""

import codecs
import json

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# No markup this short can be costly, so a small page needs no compiled code.
HARMLESS_BYTES = 2048


def extract_text(html: bytes, *, main_content: bool = False, encoding: str | None = None) -> str | None:
    """The text of a page in any encoding, or None if its markup would take seconds or gigabytes to parse.

    `main_content` leaves out menus, sidebars and footers. `encoding` is the charset that the server declared.
    """
    from resiliparse.extract.html2text import extract_plain_text

    if html.startswith(BYTE_ORDER_MARKS):
        html = html.decode(json.detect_encoding(html), errors="replace").encode()
    # ISO-2022-JP passes for ASCII, but for its escapes.
    markup = None if b"\x1b" in html and b"\x1b$B" in html else decode_utf8(html)
    if markup is None:
        markup = _decode_legacy(html, encoding)
        html = markup.encode(errors="replace")
    if len(html) > HARMLESS_BYTES:
        from cs336_data.core.html_cost import is_too_complex

        if is_too_complex(html, main_content=main_content):
            return None
    return extract_plain_text(markup, main_content=main_content)


def decode_utf8(data: bytes) -> str | None:
    """The text of bytes that are UTF-8 but for stray bad ones, each replaced. None if they are in another encoding."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        text, used = codecs.utf_8_decode(data, "replace", False)  # Stops before a character cut by the end.
    bad = text.count("\ufffd") - data.count("\ufffd".encode())
    good = len(text) - len(text.encode("ascii", errors="ignore")) - bad
    return text + "\ufffd" * (used < len(data)) if good >= bad else None


def _decode_legacy(html: bytes, declared: str | None) -> str:
    """The server's word comes first, then the page's own, then a guess. A claim of UTF-8 is known to be false."""
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5

    encoding = declared and map_encoding_to_html5(declared, fallback_utf8=False)
    for from_html_meta in (True, False):
        if not encoding or encoding.startswith("utf"):
            encoding = detect_encoding(html, from_html_meta=from_html_meta)
    return bytes_to_str(html, encoding or "utf-8", errors="replace", fallback_encodings=[])

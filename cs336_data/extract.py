"""The visible text of an HTML page, by Resiliparse."""


def decode_utf8(data: bytes) -> str | None:
    """The text of bytes that are UTF-8 but for stray bad ones, each replaced. None if they are in another encoding."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        text = data.decode(errors="replace")
    bad = text.count("\ufffd") - data.count("\ufffd".encode())
    good = len(text) - len(text.encode("ascii", errors="ignore")) - bad
    return text if good >= bad else None


def extract_text(html: bytes, *, main_content: bool = False, encoding: str | None = None) -> str | None:
    """The text of a page. `encoding` is the charset that its server declared."""
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding

    text = decode_utf8(html)
    if text is None:
        text = bytes_to_str(html, encoding or detect_encoding(html), errors="replace", fallback_encodings=[])
    return extract_plain_text(text, main_content=main_content)

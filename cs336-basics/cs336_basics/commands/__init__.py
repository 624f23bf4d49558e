"""The trainer's command lines: argument parsing and printing only."""

import re


def printable(text: str) -> str:
    """Text from the web, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)

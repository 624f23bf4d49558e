"""What the patterns share. They read UTF-8, and every repeat in them is bounded, so time is linear in the text."""

import re
from functools import cache

Match = re.Match[bytes]


@cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.VERBOSE | re.IGNORECASE)


def follows(pattern: str, match: Match, within: int = 32) -> bool:
    """Whether the pattern is found in the bytes just before a match."""
    at = match.start()
    return compiled(pattern).search(match.string, max(0, at - within), at) is not None


def precedes(pattern: str, match: Match) -> bool:
    """Whether the pattern comes right after a match."""
    return compiled(pattern).match(match.string, match.end()) is not None

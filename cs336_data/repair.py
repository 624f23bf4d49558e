"""Undo what a wrong encoding did to a text, and remove soft hyphens. A kernel finds the few lines that may need it."""

import re

import numpy as np

from cs336_data.core.kernels import HIGH_BITS, Bytes, Ints, Mask, decode, eight_bytes, first_marked, inline, kernel
from cs336_data.text import Texts

SOFT_HYPHEN, LOST = 0xAD, 0xFFFD
# Windows-1252's apostrophe on a page that claimed to be UTF-8.
_LOST_APOSTROPHE = re.compile(
    r"\ufffd(?:(?<=[A-Za-z]{2}.)(?<!\b[a-z]{2}.)(?<!\b[Tt]r.)s|(?<=\b(?:it|he).)s|(?<=n.)t|(?<=\bI.)(?:m|d|ve|ll)"
    r"|(?:(?<=\b[Yy]ou.)|(?<=\b[Ww]e.)|(?<=\b[Tt]hey.))(?:re|ve|ll|d))\b"
)
_ENGLISH = re.compile(r"(?i)\b(?:the|and|of|to|is|you|that|with)\b|\b(?:it|he|she|let|what|t?here|i)\ufffd|n\ufffdt\b")
# What Windows-1252 and Latin-1 show for the bytes that continue a character of UTF-8.
_CONTINUES = np.zeros(0x2200, np.bool_)
_CONTINUES[[*range(0x80, 0xC0), *map(ord, bytes(range(0x80, 0xA0)).decode("cp1252", "ignore"))]] = True


def repaired(texts: Texts) -> Texts:
    """`isnâ€™t` as `isn’t`. The batch that was passed in, if nothing in it changes."""
    rows = np.flatnonzero(_suspects(texts))
    if not len(rows):
        return texts
    before = texts.take(rows)
    lines, offsets = before.lines()
    suspects = np.flatnonzero(_suspects(lines))
    chosen = lines.take(suspects)
    lines = lines.replaced(suspects, Texts.of(map(_repaired_line, chosen.strings(), _suspects(chosen, hyphens=False))))
    after = lines.join_lines(offsets, np.ones(len(lines), np.bool_))
    changed = ~after.equals(before)
    return texts.replaced(rows[changed], after.take(changed))


def _repaired_line(line: str, may_be_garbled: bool) -> str:
    if may_be_garbled:
        from ftfy import fix_encoding

        line = fix_encoding(line)
    line = line.replace(chr(SOFT_HYPHEN), "")
    # In other languages, the same place more often held an accented letter.
    if chr(LOST) in line and _ENGLISH.search(line):
        return _LOST_APOSTROPHE.sub(lambda match: f"’{match[0][1:]}", line)
    return line


def _suspects(texts: Texts, *, hyphens: bool = True) -> Mask:
    found = np.zeros(len(texts), np.bool_)
    _find_suspects(texts.data, texts.starts, texts.ends, _CONTINUES, hyphens, found)
    return found


@inline
def _is_suspect(first: int, second: int, third: int, continues: Mask) -> bool:
    """Whether three characters in a row may be UTF-8 that was read as Windows-1252, Windows-1251 or Mac Roman."""
    if first < 0xC2:
        return first < 0xA0
    if first <= 0xF4:
        if second == 0x20:  # A no-break space has since become a plain one.
            return first <= 0xC3
        if second >= len(continues) or not continues[second]:
            return False
        return first < 0xE0 or (first == 0xE2 and third == 0x20) or (third < len(continues) and continues[third])
    if first < 0x2000:  # вЂ™ and Р°
        return (first == 0x432 and second == 0x402) or (first == 0x420 and 0xB0 <= second <= 0xBF)
    # ‚Äô and √©
    return first == LOST or (first == 0x201A and second == 0xC4) or (first == 0x221A and 0xA0 < second <= 0xFF)


@kernel
def _find_suspects(data: Bytes, starts: Ints, ends: Ints, continues: Mask, hyphens: bool, found: Mask) -> None:
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        while at < end:
            block = eight_bytes(data, at)
            if not block & HIGH_BITS:
                at += 8
                continue
            at += first_marked(block)
            if at >= end:
                break
            first, at = decode(data, at)
            second, after = decode(data, at) if at < end else (0, at)
            third = decode(data, after)[0] if after < end and first <= 0xF4 else 0
            if _is_suspect(first, second, third, continues) or (hyphens and first == SOFT_HYPHEN):
                found[row] = True
                break

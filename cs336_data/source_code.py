"""Signs that a source file was not written by hand."""

import re
import string

HEADER_BYTES, HEADER_LINES = 2000, 30
LONG_LINE = 500
# Words alone are not enough: a generator's own source uses them too. They must be about this file.
_GENERATED = re.compile(
    rb"""(?imx)
    ^[\W_]*(?:(?:warning|note|caution)\W+)?
    (?: @?(?:auto(?:matically)?[- ]?)?generated(?:\W*$|\ (?:automatically|by|with|using|file|code)\b)
      | auto(?:matically)?[- ]?generated\ from\b
      | (?:this\ (?:\w+\ )?(?:file|code|module|header|class|source)|file|code)
        \ (?:(?:is|was|has\ been|an?)\ ){0,2}(?:(?:auto(?:matically)?|machine)[- ]?\ ?)?@?generated\b
      | this\ is\ an?\ (?:auto(?:matically)?[- ]?)?generated\b
      | "?lockfileVersion\b )
    | generated\b.{0,100}\bdo\ not\ (?:edit|modify) | \bdo\ not\ (?:edit|modify)\b.{0,100}generated\b
    """
)
_OF_WORDS = f"{string.ascii_letters} ".encode() + bytes(range(0x80, 0x100))


def is_generated(source: bytes) -> bool:
    """Whether its first lines say so."""
    header = b"\n".join(source[:HEADER_BYTES].splitlines()[:HEADER_LINES]).removeprefix(b"\xef\xbb\xbf")
    return _GENERATED.search(header) is not None


def packed_share(source: bytes) -> float:
    """The share of its bytes in very long lines of code or data. A paragraph of prose on one line is neither."""
    long_lines = (line for line in source.splitlines() if len(line) > LONG_LINE)
    return sum(len(line) for line in long_lines if not _is_prose(line)) / max(len(source), 1)


def _is_prose(line: bytes) -> bool:
    is_spaced = line.count(b" ") > len(line) / 12 or len(line.decode()) < 0.7 * len(line)
    return is_spaced and len(line.translate(None, _OF_WORDS)) < 0.2 * len(line)

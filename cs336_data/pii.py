"""Find and mask email addresses, phone numbers and IPv4 addresses.

A kernel finds the few places worth a look, and the patterns run only there. Every repeat in them is bounded, so time
is linear in the text.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from cs336_data.core.kernels import Bytes, Ints, byte_at, inline, kernel
from cs336_data.text import Texts, offsets_of

Kind = Literal["email", "ip", "phone"]
Span = tuple[int, int, Kind]

KINDS: tuple[Kind, ...] = ("email", "ip", "phone")
SENTINELS: Mapping[Kind, str] = {
    "email": "|||EMAIL_ADDRESS|||",
    "ip": "|||IP_ADDRESS|||",
    "phone": "|||PHONE_NUMBER|||",
}
STAND_INS: Mapping[Kind, str] = {"email": "name@example.com", "ip": "192.0.2.1", "phone": "202-555-0100"}
"""Values reserved for documentation and fiction: they read naturally and reach nobody."""

# The patterns read UTF-8. These bytes spell Latin, Greek and Cyrillic letters; scripts without spaces end an address.
_LETTER = r"a-z\xc3-\xd3\x80-\xbf"
_FILE_TYPES = ("png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "css", "js", "json", "mp4", "pdf", "html")
_NOT_A_FILE = "".join(rf"(?<!\.{ending})" for ending in _FILE_TYPES)
_EMAIL = rf"""
    (?<![a-z0-9_]) (?![\x80-\xbf+%-]) [{_LETTER}\d_%+-]{{1,64}}+ (?: [.'] [{_LETTER}\d_%+-]{{1,64}}+ ){{0,8}}+ \.? @
    (?> (?: [{_LETTER}\d-]{{1,63}}+ \. ){{1,8}} (?: xn--[a-z\d-]{{2,59}} | [{_LETTER}]{{2,24}} ) )
    {_NOT_A_FILE}
"""

_OCTET = r"(?: 25[0-5] | 2[0-4]\d | 1\d\d | [1-9]?\d )"
_PADDED_OCTET = r"(?: 25[0-5] | 2[0-4]\d | [01]\d\d )"
_IP = rf"""
    (?=\d) (?<!\w) (?<!\w\.)
    (?: {_OCTET} (?: \. {_OCTET} ){{3}} | (?!\d+\.\d+\.000) {_PADDED_OCTET} (?: \. {_PADDED_OCTET} ){{3}} )
    (?! \w | \.\d )
"""
_NOT_AN_IP = r"""
    (?: \b(?: v|ver|versi\w{1,4}|build|release|firmware|update|patch|rev|sections?|sec|chapter|clause|paragraph|para
            |article|rule|table|figure|fig|EC )
        [.:]? \ ? ["']? | \xc2\xa7\ ? | [a-z]/ ) \Z
"""

_SPACE = r"(?: \  | \xc2\xa0 | \xe2\x80[\x89\xaf] )"
_DASH = r"(?: - | \xe2\x80[\x90-\x93] )"
_GAP = rf"(?: {_SPACE}? {_DASH} {_SPACE}? | {_SPACE} | \. )"
_NEXT_DIGIT = rf"(?: (?: {_GAP}? \( \ ? | \ ? \) {_GAP}? | {_GAP} | \ ?/\ ? )? \d )"
_PHONE = rf"""
    (?=[\d(+]) (?: (?=\() | (?<![\w$=]) (?<!\d[-.]) )
    (?! \(? (?: \d\d?[-./]\d\d?[-./](?:19|20)\d\d | (?:19|20)\d\d [-./] \d\d?[-./]\d\d? ) \b (?![-.]\d) )  # a date
    (?:
        (?P<bare> 1?[2-9]\d{{9}} )
      | (?: (?:\+\ ?|00)? 1 {_GAP}? )? (?: \(\ ?\d{{3}}\ ?\) {_GAP}? \d{{3}} {_GAP}?                # North American
          | \d{{3}} (?!\.\d{{7}}) (?: (?:{_GAP}|/) \d{{3}} {_GAP}? | \d{{3}} (?!\.){_GAP} ) ) \d{{4}}
      | (?: \( (?=[^()]{{2,9}}\)) )? \+ \ ? (?! \d+\.\d{{1,9}}\b(?![-.]\d) ) [1-9] {_NEXT_DIGIT}{{8,14}}  # +country
      | (?<!\d\ ) (?!0\d/(?:19|20)\d\d)
        (?: \( 0[1-9]\d{{0,3}} \) {_GAP}? | 0[1-9]\d{{0,3}} (?:{_GAP}|\ ?/\ ?) )  # trunk prefix
        (?= (?:\d{_GAP}?){{7}} | \d{{3}}{_GAP}?\d{{3}} ) (?! (?:\d{_GAP}?){{10}} | \d{{4}}\ \d{{4}}\ \d{{4}} )
        \d{{2,8}} (?: {_GAP} \d{{2,6}} ){{0,3}} (?!\ \d\d\b)
      | (?P<loose> (?<!\d\ ) (?! (?:19|20)\d\d {_GAP} (?:19|20)\d\d\b )
        (?: \( (?=[^()]{{1,9}}\)) \ ? | \+ )? \d {_NEXT_DIGIT}{{6,13}} )
    )
    (?: ,?\ ? (?: x | ext\.?\ ? ) \d{{1,5}} )?
    (?! [\w%] | [-.:]\d | ,\d{{1,3}}\b(?![-.\ ]\d) )
"""
_PHONE_CUE = r"""
    (?: \b(?: (?:tele|cell)?phones?|ph|t(?:e|\xc3\xa9)l(?:(?:e|\xc3\xa9)(?:f|ph)on[eo]?)?|tlf|(?:tele)?fax|mob(?:ile?)?
            |cell|call(?:ing)?|dial|hotline|helpline|whatsapp|toll.free )
        (?: \ (?: us|me|on|at|no|nr|number|is|now|today ) ){0,3}
      | \b[tfmp]\ ?: | \xd1\x82\xd0\xb5\xd0\xbb | \xd0\xa2\xd0\xb5\xd0\xbb )
    [\s.:\#)-]{0,4} \Z
"""
_NOT_A_PHONE = r"""
    (?: \b(?: isbn(?:.?1[03])?|issn|asin|ean|upc|sku|doi|id|order|invoice|account|serial|tracking|patent|item|part|ref )
        (?: \ (?:no|number) )? [\s.:\#]{0,3} ) \Z
"""
_PART_OF_A_NAME = r"(?: [/\#_] | \w[-.] | \xc2\xa3 | \xe2\x82\xac ) \Z"
_DATE_IN_A_PATH = r"/(?:19|20)\d\d/(?:\d\d/)?\Z"

_DIGIT = re.compile("[0-9]")
_CONTEXT = 32  # Bytes before a number in which to look for a word that says what it is.
_REACH = 32  # Bytes past a number that its extension and the pattern's look-ahead can cover.
_LONGEST_GAP = 7
_AT, _DOT, _ZERO, _NINE = b"@.09"


@cache
def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.VERBOSE | re.IGNORECASE)


def _follows(pattern: str, text: memoryview, at: int) -> bool:
    return _compiled(pattern).search(text, max(0, at - _CONTEXT), at) is not None


def _is_meant(kind: Kind, match: re.Match[bytes], text: memoryview) -> bool:
    """Whether the words before a match agree that it is what it looks like."""
    at = match.start()
    if kind == "ip":
        return not _follows(_NOT_AN_IP, text, at)
    if kind == "phone":
        if match["loose"] or _follows(_PART_OF_A_NAME if match["bare"] else _DATE_IN_A_PATH, text, at):
            return _follows(_PHONE_CUE, text, at)
        return not _follows(_NOT_A_PHONE, text, at)
    return True


def _spans(kind: Kind, text: memoryview, start: int, stop: int) -> Iterator[Span]:
    """The matches of one kind that begin between two offsets."""
    search = _compiled(_EMAIL if kind == "email" else _IP if kind == "ip" else _PHONE).search
    while start < stop and (match := search(text, start, stop + _REACH)) and match.start() < stop:
        if _is_meant(kind, match, text):
            yield match.start(), match.end(), kind
            start = match.end()
        else:
            start = match.start() + 1


def find(texts: Texts, *, kinds: Collection[Kind] = KINDS) -> dict[int, list[Span]]:
    """For each text that has any, its (start, end, kind) in order, as byte offsets into that text."""
    places = np.empty((int(texts.sizes.sum()) // 2 + 1, 4), np.int64)
    count = _find_places(texts.data, texts.starts, texts.ends, places)
    data, starts, ends = texts.data.data, texts.starts.tolist(), texts.ends.tolist()
    found: dict[int, list[Span]] = {}
    for row, kind, start, stop in places[:count].tolist():
        if KINDS[kind] in kinds:
            for span in _spans(KINDS[kind], data[starts[row] : ends[row]], start, stop):
                found.setdefault(row, []).append(span)
    return {row: _without_overlaps(spans) for row, spans in found.items()}


def _without_overlaps(spans: list[Span]) -> list[Span]:
    """The first of two overlapping spans grows to cover both."""
    kept: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: (span[0], KINDS.index(span[2]))):
        if kept and start < kept[-1][1]:
            kept[-1] = (kept[-1][0], max(end, kept[-1][1]), kept[-1][2])
        else:
            kept.append((start, end, kind))
    return kept


@dataclass(frozen=True)
class Masked:
    texts: Texts
    """The batch that was passed in, if nothing in it matched."""
    counts: dict[Kind, Ints]
    masked_bytes: Ints
    """How much of each original text was replaced."""


def mask(texts: Texts, *, replacements: Mapping[Kind, str] = SENTINELS) -> Masked:
    """Replace the kinds of detail that `replacements` names, throughout a batch."""
    counts = {kind: np.zeros(len(texts), np.int64) for kind in replacements}
    masked_bytes = np.zeros(len(texts), np.int64)
    found = find(texts, kinds=replacements)
    if not found:
        return Masked(texts, counts, masked_bytes)
    encoded = {kind: replacement.encode() for kind, replacement in replacements.items()}
    pieces: list[bytes | memoryview] = []
    sizes = texts.sizes
    for row, text in enumerate(texts):
        done = 0
        for start, end, kind in found.get(row, ()):
            pieces += text[done:start], encoded[kind]
            counts[kind][row] += 1
            masked_bytes[row] += end - start
            done = end
        pieces.append(text[done:])
    sizes += sum(counts[kind] * len(encoded[kind]) for kind in counts) - masked_bytes
    return Masked(Texts.packed(np.frombuffer(b"".join(pieces), np.uint8), offsets_of(sizes)), counts, masked_bytes)


def _mask_string(text: str, *kinds: Kind) -> tuple[str, int]:
    if "@" not in text and (kinds == ("email",) or not _DIGIT.search(text)):
        return text, 0  # Setting up a batch costs more than reading a short text.
    # Nothing here decodes characters, so a lone surrogate can pass through unchanged.
    batch = Texts.of([text.encode(errors="surrogatepass")])
    masked = mask(batch, replacements={kind: SENTINELS[kind] for kind in kinds})
    count = sum(int(counts[0]) for counts in masked.counts.values())
    return masked.texts.data.tobytes().decode(errors="surrogatepass"), count


def mask_emails(text: str) -> tuple[str, int]:
    """The text with `|||EMAIL_ADDRESS|||` for each email address, and how many there were."""
    return _mask_string(text, "email")


def mask_phone_numbers(text: str) -> tuple[str, int]:
    """The text with `|||PHONE_NUMBER|||` for each phone number, and how many there were."""
    return _mask_string(text, "phone")


def mask_ips(text: str) -> tuple[str, int]:
    """The text with `|||IP_ADDRESS|||` for each IPv4 address, and how many there were."""
    return _mask_string(text, "ip")


def mask_all(text: str) -> str:
    """The text with a sentinel for each email address, phone number and IPv4 address."""
    return _mask_string(text, *KINDS)[0]


@inline
def _add_place(places: Ints, count: int, row: int, kind: int, start: int, stop: int) -> int:
    places[count, 0], places[count, 1], places[count, 2], places[count, 3] = row, kind, start, stop
    return count + 1


@inline
def _may_join_digits(byte: int) -> bool:
    # Space ( ) - . / and the bytes of Unicode's spaces and dashes.
    return byte == 0x20 or 0x28 <= byte <= 0x29 or 0x2D <= byte <= 0x2F or 0x80 <= byte <= 0xC2 or byte == 0xE2


@kernel
def _find_places(data: Bytes, starts: Ints, ends: Ints, places: Ints) -> int:
    """Rows of (text, index in `KINDS`, start, stop): words with an `@` inside, and long or dotted runs of digits."""
    count = 0
    for row in range(len(starts)):
        base, end = starts[row], ends[row]
        at, word_end = base, base
        while at < end:
            while at < end and not _ZERO <= byte_at(data, at) <= _AT:
                at += 1
            if at == end:
                break
            first, byte = at, byte_at(data, at)
            at += 1
            if byte == _AT and first >= word_end and first > base and byte_at(data, first - 1) > 0x20:
                word_end = at
                while first > base and byte_at(data, first - 1) > 0x20:
                    first -= 1
                while word_end < end and byte_at(data, word_end) > 0x20:
                    word_end += 1
                if word_end > at:
                    count = _add_place(places, count, row, 0, first - base, word_end - base)
            elif byte <= _NINE:
                digits, dots, stop = 1, 0, at
                while at < end and at - stop <= _LONGEST_GAP:
                    byte = byte_at(data, at)
                    if _ZERO <= byte <= _NINE:
                        digits, dots, stop = digits + 1, dots + (byte_at(data, at - 1) == _DOT), at + 1
                    elif not _may_join_digits(byte):
                        break
                    at += 1
                if dots >= 3:
                    count = _add_place(places, count, row, 1, first - base, stop - base)
                if digits >= 7:  # "(+ " may come before the first digit.
                    count = _add_place(places, count, row, 2, max(first - base - 3, 0), stop - base)
    return count

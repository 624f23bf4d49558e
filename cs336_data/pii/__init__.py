"""Find and mask email addresses, phone numbers, IP addresses, and the secrets in URLs."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Literal

import numpy as np

from cs336_data.core.kernels import Ints
from cs336_data.pii import emails, ips, phones, places
from cs336_data.pii.patterns import Match, compiled
from cs336_data.pii.secrets import SECRET, secrets_in
from cs336_data.text import Texts

Kind = Literal["email", "ip", "phone", "secret", "login"]
Span = tuple[int, int, Kind]
Rules = Mapping[int, tuple[Kind, str, Callable[[Match], bool]]]
"""For each sort of place: what it may hold, its pattern, and whether a match is what it looks like."""

KINDS: tuple[Kind, ...] = ("email", "ip", "phone")
"""The contact details. A URL's `user:password@` is a login, and a token or key in it a secret."""
SENTINELS: Mapping[Kind, str] = {
    "email": "|||EMAIL_ADDRESS|||",
    "ip": "|||IP_ADDRESS|||",
    "phone": "|||PHONE_NUMBER|||",
    "secret": SECRET,
    "login": "",
}
STAND_INS: Mapping[Kind, str] = {
    "email": "name@example.com",
    "ip": "192.0.2.1",
    "phone": "202-555-0100",
    "secret": "YOUR_KEY",
    "login": "",
}
"""Values reserved for documentation and fiction: they read naturally and reach nobody."""

RULES: Rules = {
    places.EMAIL: ("email", emails.EMAIL, emails.is_email),
    places.DISGUISED_EMAIL: ("email", emails.DISGUISED_EMAIL, emails.is_disguised_email),
    places.IP: ("ip", ips.IP, ips.is_ip),
    places.IPV6: ("ip", ips.IPV6, ips.is_ipv6),
    places.PHONE: ("phone", phones.PHONE, phones.is_phone),
}
PLAIN_RULES: Rules = {
    places.EMAIL: ("email", emails.EMAIL, lambda match: True),
    places.IP: ("ip", ips.IP, ips.is_plain_ip),
    places.PHONE: ("phone", phones.PHONE, phones.is_plain_phone),
}
"""The assignment's: they go by form alone, and hardly by the words around."""

_DIGIT = re.compile("[0-9]")
_REACH = 38  # Bytes past a place that an extension and a pattern's look-ahead can cover.
_URL_END = re.compile(rb"""[.,:!)\]'`*]{0,8}(?:["<>]|\Z)|\]\(|\xe2\x80""")


def _spans(rules: Rules, sort: int, text: memoryview, start: int, stop: int) -> Iterator[Span]:
    """The matches of one rule that begin between two offsets."""
    kind, pattern, is_meant = rules[sort]
    search, end = compiled(pattern).search, stop + _REACH
    while start < stop and (match := search(text, start, end)) and match.start() < stop:
        if is_meant(match):
            yield match.start(), match.end(), kind
            start = match.end()
        else:  # Nothing starts within a run of digits.
            start = match.start() + max(1, len(match[0]) - len(match[0].lstrip(b"0123456789")))


def _secret_spans(text: memoryview, start: int, stop: int) -> Iterator[Span]:
    """Those of the URL that is a word of the text, short of any punctuation that the sentence puts after it."""
    word = bytes(text[start:stop]).rstrip(b".,:!)]'`*")
    for first, last, replacement in secrets_in(word):
        ending = _URL_END.search(word, first + 1, last) if replacement else None
        yield start + first, start + (ending.start() if ending else last), "secret" if replacement else "login"


def find(texts: Texts, *, kinds: Collection[Kind] = KINDS, rules: Rules = RULES) -> dict[int, list[Span]]:
    """For each text that has any, its (start, end, kind) in order, as byte offsets into that text."""
    data, starts, ends = texts.data.data, texts.starts.tolist(), texts.ends.tolist()
    return {
        row: spans
        for row, own in groupby(places.places_in(texts).tolist(), itemgetter(0))
        if (spans := _spans_at(own, data[starts[row] : ends[row]], kinds, rules))
    }


def _spans_at(own_places: Iterable[list[int]], text: memoryview, kinds: Collection[Kind], rules: Rules) -> list[Span]:
    spans: list[Span] = []
    for _, sort, start, stop in own_places:
        if sort in rules and rules[sort][0] in kinds:
            spans += _spans(rules, sort, text, start, stop)
        elif sort == places.URL and ("secret" in kinds or "login" in kinds):
            spans += (span for span in _secret_spans(text, start, stop) if span[2] in kinds)
    return _without_overlaps(spans) if len(spans) > 1 else spans


def _without_overlaps(spans: list[Span]) -> list[Span]:
    """The first of two overlapping spans grows to cover both."""
    kept: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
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
    """How much of each original text was contact details."""


def mask(texts: Texts, *, replacements: Mapping[Kind, str] = SENTINELS, rules: Rules = RULES) -> Masked:
    """Replace the kinds of detail that `replacements` names, throughout a batch."""
    counts = {kind: np.zeros(len(texts), np.int64) for kind in replacements}
    masked_bytes = np.zeros(len(texts), np.int64)
    found = find(texts, kinds=replacements, rules=rules)
    if not found:
        return Masked(texts, counts, masked_bytes)
    rows = np.array(list(found))
    changed = [
        _replaced(text, spans, replacements) for text, spans in zip(texts.take(rows), found.values(), strict=True)
    ]
    for row, spans in found.items():
        for _, _, kind in spans:
            counts[kind][row] += 1
        masked_bytes[row] = sum(end - start for start, end, kind in spans if kind in KINDS)
    return Masked(texts.replaced(rows, Texts.of(changed)), counts, masked_bytes)


def _replaced(text: bytes | memoryview, spans: list[Span], replacements: Mapping[Kind, str]) -> bytes:
    pieces, done = list[bytes | memoryview](), 0
    for start, end, kind in spans:
        pieces += text[done:start], replacements[kind].encode()
        done = end
    return b"".join([*pieces, text[done:]])


def _mask_string(text: str, *kinds: Kind, rules: Rules = PLAIN_RULES) -> tuple[str, int]:
    if rules is PLAIN_RULES and ("@" not in text if kinds == ("email",) else not _DIGIT.search(text)):
        return text, 0
    # Nothing here decodes characters, so a lone surrogate can pass through unchanged.
    data = text.encode(errors="surrogatepass")
    spans = _spans_at(places.places_in_one(data).tolist(), memoryview(data), kinds, rules)
    return _replaced(data, spans, SENTINELS).decode(errors="surrogatepass") if spans else text, len(spans)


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
    """The text as a run masks it, with a sentinel for each contact detail and secret."""
    return _mask_string(text, *SENTINELS, rules=RULES)[0]

"""What is taken out of everything made for sharing: secrets and contact details, also within URLs and JSON.

A string that holds neither comes back unchanged, and so does the rest of one that does.
"""

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cs336_data import pii
from cs336_data.pii.secrets import (
    ESCAPE,
    MAY_HOLD_A_SECRET,
    SECRET,
    Cut,
    decodings,
    is_secret_field,
    may_be_secret_field,
    secrets_in,
    traced_back,
)
from cs336_data.report.json_strings import JsonStrings, Span
from cs336_data.text import Texts

# The masker reads prose, where `=` and `/` make a number part of a name, and `+` is no space.
_AS_SPACE = re.compile(rb"=(?=[(+]|\d{1,4}[-.+ ]\d)|\+(?<=[\w)]\+)(?=[\d(])(?![\w.+-]{0,64}@)")
_CUED_IN_A_URL = re.compile(
    rb"(?i)(?:\b|_)(?:(?:tel|(?:tele)?phone|call|fax|mobile|whatsapp|wa\.me|sms|msisdn)(?:[_-]?(?:number|no))?[=/]"
    rb"(?P<phone>\+?\(?\d(?:[-+. ()]{0,2}\d){6,14})|ip/(?P<ip>\d{1,3}(?:\.\d{1,3}){3}))\b"
)
_MAY_BE_A_URL_WITH_A_NUMBER = (
    r"(?:=|(?i:tel|phone|call|fax|mobile|whatsapp|wa\.me|sms|msisdn|ip|number|no)/)[+(]*\d|\+\d"
)

# Some of a UUID's groups can pass for a phone number.
_UUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"

# Most strings of metadata need no look in Python: they have no sign of anything private, or are an id or a time.
_MAY_BE_PRIVATE = (
    rf"{MAY_HOLD_A_SECRET}|[@%\\]|&#?\w+;|^[\[{{]|\b\d(?:\W{{0,7}}\d){{6}}|\d\.\d+\.\d+\.\d|:[0-9A-Fa-f]*:"
    r"|(?i:\bdot\b|at ?[\])}_])|＠"
)
_ID_OR_TIME = rf"^(?:<?(?:urn:uuid:)?{_UUID}>?|\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?)$"
_PHONE_FIELD = re.compile(rb"(?i)\b(tel|\w*phone|mobile|fax)( number| no)?: ")


def redacted(texts: Sequence[str], *, contacts: bool = True, fields: Sequence[str] | None = None) -> list[str]:
    """The texts or URLs with a sentinel for each secret and contact detail, and without any URL's `user:password@`.

    `fields` names the field that each text came from, which can tell an id from a phone number.
    """
    labels = [_label(name) for name in fields] if fields else [b""] * len(texts)
    originals = [text.encode(errors="surrogatepass") for text in texts]
    data = list(originals)
    for row in _matching(data, f"{ESCAPE.decode()}|{MAY_HOLD_A_SECRET}"):
        data[row] = _cut(data[row], secrets_in(data[row]))
    for row, name in enumerate(fields or ()):
        if is_secret_field(name, data[row]):
            data[row] = SECRET.encode()
    if contacts and data:
        for row, cuts in _contacts(data, labels).items():
            data[row] = _cut(data[row], cuts)
    return [
        text if after is before else after.decode(errors="replace")
        for text, before, after in zip(texts, originals, data, strict=True)
    ]


def redacted_json(documents: Sequence[str], *, contacts: bool = True) -> list[str]:
    """JSON texts with each string in them redacted, at any depth, also in a string that is itself JSON."""
    strings = JsonStrings(documents)
    distinct = strings.literals.dictionary_encode()  # Metadata repeats itself.
    literal_numbers = distinct.indices.to_numpy()
    wanted = np.zeros(len(distinct.dictionary), np.bool_)
    wanted[_matching(distinct.dictionary, _MAY_BE_PRIVATE)] = True
    wanted[_matching(distinct.dictionary, _ID_OR_TIME)] = False
    wanted = wanted[literal_numbers]
    is_secret = np.array([may_be_secret_field(name) for name in strings.names])
    wanted |= is_secret[strings.name_numbers] & ~strings.is_key
    alike: dict[tuple[int, int], list[Span]] = {}
    items = []
    rows = np.flatnonzero(wanted)
    names = np.where(strings.is_key, 0, strings.name_numbers)[rows].tolist()
    for row, key in zip(rows.tolist(), zip(literal_numbers[rows].tolist(), names, strict=True), strict=True):
        if key not in alike:
            items.append((alike.setdefault(key, []), strings.value(row), strings.field(row)))
        alike[key].append(strings.span(row))
    is_phone = np.array([_PHONE_FIELD.search(_label(name)) is not None for name in strings.names])
    for row in np.flatnonzero(is_phone[strings.name_numbers] & strings.is_key).tolist():
        if number := strings.integer_after(row):
            items.append(([number[0]], number[1], "phone"))
    if not items:
        return list(documents)
    spans, values, fields = zip(*items, strict=True)
    cleaned = redacted(values, contacts=contacts, fields=fields)
    if nested := [row for row, value in enumerate(values) if value.startswith(("{", "[")) and _is_json(value)]:
        for row, value in zip(nested, redacted_json([values[row] for row in nested], contacts=contacts), strict=True):
            cleaned[row] = value
    changes = zip(spans, values, cleaned, strict=True)
    return strings.replaced({span: new for same, old, new in changes if new != old for span in same})


def _is_json(text: str) -> bool:
    try:
        json.loads(text.encode())
    except (ValueError, RecursionError):
        return False
    return True


def _matching(data: Sequence[bytes] | pa.Array, pattern: str) -> list[int]:
    """The few rows worth a look in Python."""
    array = data if isinstance(data, pa.Array) else pa.array(data, pa.large_binary())
    return np.flatnonzero(pc.match_substring_regex(array, pattern).to_numpy(zero_copy_only=False)).tolist()


def _cut(data: bytes, cuts: Iterable[Cut]) -> bytes:
    """The first of two cuts that overlap grows to cover both."""
    parts, done = list[bytes](), 0
    for start, end, replacement in sorted(cuts):
        if start >= done:
            parts += data[done:start], replacement.encode()
        done = max(done, end)
    return b"".join([*parts, data[done:]]) if parts else data


@lru_cache(4096)
def _label(field: str) -> bytes:
    """The field's name as prose would put it before a value: `docId` as `doc Id: `."""
    words = re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", field[-30:], flags=re.ASCII).strip()
    return f"{words}: ".encode() if words else b""


def _contacts(data: Sequence[bytes], labels: Sequence[bytes]) -> dict[int, list[Cut]]:
    layers = {row: decodings(data[row]) for row in _matching(data, ESCAPE.decode())}
    views = [layers[row][-1] if row in layers else each for row, each in enumerate(data)]
    for row in _matching(views, _UUID):
        views[row] = re.sub(_UUID.encode(), b"x" * 36, views[row])
    found: dict[int, list[Cut]] = {}
    for row in _matching(views, _MAY_BE_A_URL_WITH_A_NUMBER):
        for match in _CUED_IN_A_URL.finditer(views[row]):
            kind: pii.Kind = "ip" if match["ip"] else "phone"
            found.setdefault(row, []).append((*match.span(kind), pii.SENTINELS[kind]))
        views[row] = _AS_SPACE.sub(b" ", views[row])
    for row, spans in pii.find(Texts.of([label + view for label, view in zip(labels, views, strict=True)])).items():
        skip = len(labels[row])
        found.setdefault(row, []).extend((start - skip, end - skip, pii.SENTINELS[kind]) for start, end, kind in spans)
    return {row: traced_back(cuts, layers.get(row, ())) for row, cuts in found.items()}

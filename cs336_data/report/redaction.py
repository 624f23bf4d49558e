"""What is taken out of everything made for sharing: secrets and contact details, also within URLs and JSON.

A string that holds neither comes back unchanged, and so does the rest of one that does.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from urllib.parse import unquote_to_bytes

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cs336_data import pii
from cs336_data.report.json_strings import JsonStrings
from cs336_data.text import Texts

SECRET = "|||SECRET|||"
MOST_ENCODINGS = 3
"""A URL within a URL's query is percent-encoded once more."""
Cut = tuple[int, int, str]
"""Two byte offsets, and what replaces the bytes between them."""

# Names of parameters and fields, in lower case and without punctuation, by how sure it is that the value is secret.
_ALWAYS_SECRET = re.compile(
    r"pwd?|pass|.*(password|passwd|passcode|passphrase|authorization|credentials?|cookies?|sess(ion)?(id|key)|jwt"
    r"|(api|access|auth|secret|private|license|subscription)key(id)?|(client|app|api|consumer)secret"
    r"|(access|auth|api|bearer|refresh|session|security)token)|aspsessionid.*"
)
_OFTEN_SECRET = re.compile(r".*(token|secret|signature|hmac)|sig|auth|otp")
_MAYBE_SECRET = re.compile(r"key|.*(session|sess|nonce|ticket)|(os|zen|c|s)?c?sid|zenid|cfid|keypairid|appid")
_SECRET_IF_LONG = re.compile(r"s|.*key|(auth|oauth|access|oob|reset|invite|activation|confirmation|verification)?code")
# Words and small numbers, as in `key=last_name` or `/reset/how-to-do-it-in-2020`.
_WORDS = re.compile(rb"(?:(?:[A-Z]?[a-z]{1,14}+|[A-Z]{1,5}+|\d{1,6}+(?:st|nd|rd|th)?)?(?:[-_+.,:/ ]|%[\dA-F]{2}|\Z))*+")
_LONG = 16
_FLAGS = {b"", b"0", b"1", b"yes", b"no", b"true", b"false", b"on", b"off", b"none", b"null"}

# Arrow reads these patterns too, so they have no look-arounds. Group 1 is the part that matters.
_ESCAPE = rb"%[0-9A-Fa-f]{2}"
_USER = rb"""(?:^|:)//([^/?#\s"<>]*@)"""
_PARAMETER = rb"[?&;#]([\w.\[\]-]{1,60})="
_AFTER_A_CUE = (
    rb"(?i)/(?:[a-z_-]{0,20}(?:token|secret|session|reset|password|verify|verification|confirm|activat|unsubscribe"
    rb"|invit|magic|api[_-]?key|signature)[a-z_-]{0,20}|auth|login|key|sid|sig)/(?:\w{1,12}/)?([\w.~=+-]{16,})"
)
_KNOWN_FORMS = (
    rb"(?:^|[^\w-]|/bot)(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|xox[abprs]-[\w-]{16,}"
    rb"|(?:gh[pousr]_|github_pat_|hf_|[sr]k_(?:live|test)_|sk-)[A-Za-z0-9]{20}\w*|(?:sk-proj|sk-ant|glpat)-[\w-]{20,}"
    rb"|\d{8,10}:AA[\w-]{33})",
    rb"(?:hooks\.slack\.com/services/\w+/\w+|/api/webhooks/\d+)/([\w-]+)",
    rb"/\((?:[A-Z]\([\w-]+\))?[SF]\(([\w-]{16,})\)",  # A session of ASP.NET without cookies.
    rb"\bBearer ([\w.~+/-]{20,}=*)",
)
# Counted repeats make Arrow's automaton large and slow to build, and a first sieve can do without their limits.
_MAY_HOLD_A_SECRET = "|".join(
    re.sub(r"\{(\d+)(,\d*)?\}", lambda count: "*" if count[1] == "0" else "+", f"(?:{pattern.decode()})")
    for pattern in (_USER, _PARAMETER, _AFTER_A_CUE, *_KNOWN_FORMS)
)
_VALUE = re.compile(rb"""[^&;#?\s"<>]+""")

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
    rf"{_MAY_HOLD_A_SECRET}|[@%\\]|&#?\w+;|^[\[{{]|\b\d(?:\W{{0,7}}\d){{6}}|\d\.\d+\.\d+\.\d|:[0-9A-Fa-f]*:"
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
    for row in _matching(data, f"{_ESCAPE.decode()}|{_MAY_HOLD_A_SECRET}"):
        data[row] = _without_secrets(data[row])
    for row, name in enumerate(fields or ()):
        if (kind := _kind_of(name)) in (_ALWAYS_SECRET, _OFTEN_SECRET) and _is_secret_field(kind, data[row]):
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
    wanted = np.zeros(len(strings.literals), np.bool_)
    wanted[_matching(strings.literals, _MAY_BE_PRIVATE)] = True
    wanted[_matching(strings.literals, _ID_OR_TIME)] = False
    is_secret = np.array([_kind_of(name) in (_ALWAYS_SECRET, _OFTEN_SECRET) for name in strings.names])
    wanted |= is_secret[strings.name_numbers] & ~strings.is_key
    items = [(strings.span(row), strings.value(row), strings.field(row)) for row in np.flatnonzero(wanted).tolist()]
    is_phone = np.array([_PHONE_FIELD.search(_label(name)) is not None for name in strings.names])
    for row in np.flatnonzero(is_phone[strings.name_numbers] & strings.is_key).tolist():
        if number := strings.integer_after(row):
            items.append((*number, "phone"))
    if not items:
        return list(documents)
    spans, values, fields = zip(*items, strict=True)
    cleaned = redacted(values, contacts=contacts, fields=fields)
    if nested := [row for row, value in enumerate(values) if value.startswith(("{", "[")) and _is_json(value)]:
        for row, value in zip(nested, redacted_json([values[row] for row in nested], contacts=contacts), strict=True):
            cleaned[row] = value
    return strings.replaced({span: new for span, old, new in zip(spans, values, cleaned, strict=True) if new != old})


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


def _decodings(data: bytes) -> list[bytes]:
    """The data, and what each further round of percent-decoding makes of it."""
    layers = [data]
    while len(layers) <= MOST_ENCODINGS and re.search(_ESCAPE, layers[-1]):
        layers.append(unquote_to_bytes(layers[-1]))
    return layers


def _traced_back(cuts: list[Cut], layers: Sequence[bytes]) -> list[Cut]:
    """Cuts in the last layer, as cuts in the first."""
    for layer in reversed(layers[:-1] if cuts else []):
        escapes = [match.start() - 2 * number for number, match in enumerate(re.finditer(_ESCAPE, layer))]
        cuts = [(a + 2 * bisect_left(escapes, a), b + 2 * bisect_left(escapes, b), text) for a, b, text in cuts]
    return cuts


def _without_secrets(data: bytes) -> bytes:
    # In every layer, since decoding makes an `&` within a value look like the value's end.
    layers = _decodings(data)
    found = (_traced_back(list(_secrets(layer)), layers[: depth + 1]) for depth, layer in enumerate(layers))
    return _cut(data, [cut for cuts in found for cut in cuts])


def _secrets(data: bytes) -> Iterator[Cut]:
    for match in re.finditer(_USER, data):
        yield *match.span(1), ""
    for match in re.finditer(_PARAMETER, data):
        kind = _kind_of(match[1].decode())
        if kind and (value := _VALUE.match(data, match.end())) and _is_secret_parameter(kind, value[0]):
            yield *value.span(), SECRET
    for match in re.finditer(_AFTER_A_CUE, data):
        if _has_a_random_part(match[1]):
            yield *match.span(1), SECRET
    for pattern in _KNOWN_FORMS:
        yield from ((*match.span(1), SECRET) for match in re.finditer(pattern, data))


@lru_cache(4096)
def _kind_of(name: str) -> re.Pattern[str] | None:
    plain = re.sub(r"[\W_]", "", name[-60:].lower())
    kinds = _ALWAYS_SECRET, _OFTEN_SECRET, _MAYBE_SECRET, _SECRET_IF_LONG
    return next((kind for kind in kinds if kind.fullmatch(plain)), None)


def _has_a_random_part(value: bytes) -> bool:
    """Unlike the title of an article, even one that names an "mp3" or ends in its number."""
    parts = re.split(rb"[-_.+]", value)
    return any(len(part) >= 8 and not part.isdigit() and not _WORDS.fullmatch(part) for part in parts) or (
        re.fullmatch(rb"(?i)[\da-f-]+", value) is not None
    )


def _is_secret_parameter(kind: re.Pattern[str], value: bytes) -> bool:
    if value.lower() in _FLAGS:
        return False
    if kind is _SECRET_IF_LONG:
        return len(value) >= _LONG and re.fullmatch(rb"[\w./=%-]+", value) is not None and _is_random(value)
    return kind is not _MAYBE_SECRET or (len(value) >= 6 and not value.isdigit() and not _WORDS.fullmatch(value))


def _is_random(value: bytes) -> bool:
    return _has_a_random_part(re.sub(_ESCAPE, b"-", value))


def _is_secret_field(kind: re.Pattern[str] | None, value: bytes) -> bool:
    """A `token` may be a tokenizer's, and a `signature` a function's."""
    if kind is _ALWAYS_SECRET:
        return value.lower() not in _FLAGS
    return re.fullmatch(rb"[\w.~+/=:-]{6,}", value) is not None and not _WORDS.fullmatch(value)


@lru_cache(4096)
def _label(field: str) -> bytes:
    """The field's name as prose would put it before a value: `docId` as `doc Id: `."""
    words = re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", field[-30:], flags=re.ASCII).strip()
    return f"{words}: ".encode() if words else b""


def _contacts(data: Sequence[bytes], labels: Sequence[bytes]) -> dict[int, list[Cut]]:
    layers = {row: _decodings(data[row]) for row in _matching(data, _ESCAPE.decode())}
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
    return {row: _traced_back(cuts, layers.get(row, ())) for row, cuts in found.items()}

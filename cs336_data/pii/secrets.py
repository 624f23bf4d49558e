"""Logins, tokens and keys in URLs. Pages' text and everything made for sharing lose them by this one rule."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from urllib.parse import unquote_to_bytes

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
ESCAPE = rb"%[0-9A-Fa-f]{2}"
_USER = rb"""(?:^|:)//([^/?#\s"<>]*@)"""
_PARAMETER = rb"[?&;#]([\w.\[\]-]{1,60})="
_CUE_PARTS = (
    b"token|secret|session|reset|password|verify|verification|confirm|activat|unsubscribe|invit|magic|api[_-]?key"
    b"|signature"
)
_CUES = b"auth|login|key|sid|sig"
_AFTER_A_CUE = rb"(?i)/(?:[a-z_-]{0,20}(?:%s)[a-z_-]{0,20}|%s)/(?:\w{1,12}/)?([\w.~=+-]{16,})" % (_CUE_PARTS, _CUES)
_ANY_CUE = b"|".join([_CUE_PARTS, _CUES])  # Ten times quicker to rule out.
KNOWN_FORMS = (
    rb"(?:^|[^\w-]|/bot)(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|xox[abprs]-[\w-]{16,}"
    rb"|(?:gh[pousr]_|github_pat_|hf_|[sr]k_(?:live|test)_|sk-)[A-Za-z0-9]{20}\w*|(?:sk-proj|sk-ant|glpat)-[\w-]{20,}"
    rb"|\d{8,10}:AA[\w-]{33})",
    rb"(?:hooks\.slack\.com/services/\w+/\w+|/api/webhooks/\d+)/([\w-]+)",
    rb"/\((?:[A-Z]\([\w-]+\))?[SF]\(([\w-]{16,})\)",  # A session of ASP.NET without cookies.
    rb"\bBearer ([\w.~+/-]{20,}=*)",
)
# Counted repeats make Arrow's automaton large and slow to build, and a first sieve can do without their limits.
MAY_HOLD_A_SECRET = "|".join(
    re.sub(r"\{(\d+)(,\d*)?\}", lambda count: "*" if count[1] == "0" else "+", f"(?:{pattern.decode()})")
    for pattern in (_USER, _PARAMETER, _AFTER_A_CUE, *KNOWN_FORMS)
)
# What a tutorial writes in the place of a secret, and logins that are the same for everyone.
_PLACEHOLDER = (
    rb"""(?:[$#]?\{.*|\$[A-Z_]+|\$[a-z_]+|%s|%\(\w+\)s|(?i:your|my)[-_][A-Za-z_-]+|YOUR[A-Z_]+|\[\w+\]|['`]\+?|\.{3})"""
)
_NOBODY = re.compile(rb"(?:git|hg|svn|root|user|anonymous|(?:[^:]*:)?%s)@" % _PLACEHOLDER)
_LONG_ENOUGH = re.compile(rb"[\w.~=+-]{16}|hooks")
_VALUE = re.compile(rb"""[^&;#?\s"<>]+""")


def decodings(data: bytes) -> list[bytes]:
    """The data, and what each further round of percent-decoding makes of it."""
    layers = [data]
    while len(layers) <= MOST_ENCODINGS and re.search(ESCAPE, layers[-1]):
        layers.append(unquote_to_bytes(layers[-1]))
    return layers


def traced_back(cuts: list[Cut], layers: Sequence[bytes]) -> list[Cut]:
    """Cuts in the last layer, as cuts in the first."""
    for layer in reversed(layers[:-1] if cuts else []):
        escapes = [match.start() - 2 * number for number, match in enumerate(re.finditer(ESCAPE, layer))]
        cuts = [(a + 2 * bisect_left(escapes, a), b + 2 * bisect_left(escapes, b), text) for a, b, text in cuts]
    return cuts


def secrets_in(data: bytes) -> list[Cut]:
    # In every layer, since decoding makes an `&` within a value look like the value's end.
    if b"%" not in data:
        return list(_secrets(data))
    layers = decodings(data)
    found = (traced_back(list(_secrets(layer)), layers[: depth + 1]) for depth, layer in enumerate(layers))
    return [cut for cuts in found for cut in cuts]


def _secrets(data: bytes) -> Iterator[Cut]:
    for match in re.finditer(_USER, data) if b"@" in data else ():
        if not _NOBODY.fullmatch(match[1]):
            yield *match.span(1), ""
    for match in re.finditer(_PARAMETER, data) if b"=" in data else ():
        kind = _kind_of(match[1].decode())
        if kind and (value := _VALUE.match(data, match.end())) and _is_secret_parameter(kind, value[0]):
            yield *value.span(), SECRET
    if not _LONG_ENOUGH.search(data):
        return
    for match in re.finditer(_AFTER_A_CUE, data) if re.search(_ANY_CUE, data.lower()) else ():
        if _has_a_random_part(match[1]):
            yield *match.span(1), SECRET
    for pattern in KNOWN_FORMS:
        for match in re.finditer(pattern, data):
            yield *match.span(1), SECRET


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
    if value.lower() in _FLAGS or re.fullmatch(_PLACEHOLDER, value):
        return False
    if kind is _SECRET_IF_LONG:
        return len(value) >= _LONG and re.fullmatch(rb"[\w./=%-]+", value) is not None and _is_random(value)
    return kind is not _MAYBE_SECRET or (len(value) >= 6 and not value.isdigit() and not _WORDS.fullmatch(value))


def _is_random(value: bytes) -> bool:
    return _has_a_random_part(re.sub(ESCAPE, b"-", value))


def may_be_secret_field(name: str) -> bool:
    return _kind_of(name) in (_ALWAYS_SECRET, _OFTEN_SECRET)


def is_secret_field(name: str, value: bytes) -> bool:
    """A `token` may be a tokenizer's, and a `signature` a function's."""
    if (kind := _kind_of(name)) is not _OFTEN_SECRET:
        return kind is _ALWAYS_SECRET and value.lower() not in _FLAGS
    return re.fullmatch(rb"[\w.~+/=:-]{6,}", value) is not None and not _WORDS.fullmatch(value)

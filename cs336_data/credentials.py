"""Keys and passwords in source code and configuration. Only the value is replaced, so a file still parses."""

import re
from collections.abc import Iterator

from cs336_data.pii.secrets import KNOWN_FORMS, secrets_in

REPLACEMENT = b"YOUR_KEY"
"""It can stand in a string, a shell command or YAML alike."""
Span = tuple[int, int]

_PASSWORD = re.compile(rb"(?:pass(?:word|wd|phrase)|pwd|_pass)\d*$")
_SECRET = re.compile(rb"(?:secret|(?:api|access|secret|private|auth|app|license|signing)_?(?:key|token))(?:_?id)?$")
_CUE = re.compile(rb"pass(?:word|wd|phrase)?\d*|pwd|secret|token|key(?:_?id)?")
_NAME_START = re.compile(rb"[\w.-]{0,60}\Z")
_QUOTED = re.compile(
    rb"""["']?\]?[ \t]*(?P<sign>(?::[ \t]*&?\w+(?:\[\w*\])?[ \t]*)?=|:=|=>|===?|!==?|:|(?<=[A-Z]["']),)
    \s{0,80}[bBrRuU@]{0,2}(?P<quote>\"\"\"|'''|["'`])
    (?P<value>(?:\\.|(?!(?P=quote))[^\\\r\n]){4,400}+)(?P=quote)""",
    re.VERBOSE,
)
_BARE = re.compile(rb"[ \t]*(?P<sign>[=:])[ \t]*(?P<value>[^\s\"'`$%{<\[(|>&*!][^\s\"'`]{3,400}+)(?=[ \t\r\n]|\Z)")
_WITHOUT_QUOTES = re.compile(r"(?i)(?:\.(?:env|ini|cfg|conf|properties|ya?ml|sh|bash|zsh)|^dockerfile|^\.env\..*)$")
_PLACEHOLDER = re.compile(
    rb"(?i).*(?:\{\{|\$\{|\$\(|\{\w*\}|%\(|%s|<\w[^<>]*>).*|\$[a-z_]+|your[-_ ].*|[*x.#]+|~?\.{0,2}/[\w./-]*"
    rb"|none|null|true|false|required|optional|string|hidden|[a-z_.:-]*(?:password|passwd)[a-z_.:-]*"
)
_URL = re.compile(rb"""://(?:[^\s/:@"'`<>{}\\]*:(?P<password>[^\s/"'`<>{}\\]{1,400})@)?[^\s"'`<>{}\\]*""")
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----")
_GAP = rb"""(?:[\s"'`,;#*>]|\\[nr]|\\(?=\s)|[b+](?=\s*["'`]|\s)|(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\"']*)*+"""
_KEY_LINE = re.compile(rb"%b([\w+/=]{32,}+|[\w+/=]++(?=%b(?:=[\w+/]{4}%b)?-----END))" % (_GAP, _GAP, _GAP))
_KNOWN = [re.compile(form) for form in KNOWN_FORMS]
_LONG_WORD = re.compile(rb"[\w-]{16,}")


def mask_credentials(source: bytes, name: str = "") -> tuple[bytes, int]:
    """The file with each key and password replaced, and how many were. Its name tells whether values need quotes."""
    bare = _WITHOUT_QUOTES.search(name.rpartition("/")[2]) is not None
    spans = sorted([*_assigned(source, bare=bare), *_in_urls(source), *_private_keys(source), *_known(source)])
    parts, done = list[bytes](), 0
    for start, end in spans:
        if start >= done:
            parts += source[done:start], REPLACEMENT
        done = max(done, end)
    return b"".join([*parts, source[done:]]), len(parts) // 2


def _assigned(source: bytes, *, bare: bool) -> Iterator[Span]:
    lower = source.lower()
    for cue in _CUE.finditer(lower):
        match = _QUOTED.match(source, cue.end()) or (_BARE.match(source, cue.end()) if bare else None)
        if not match or not (name := _NAME_START.search(lower, max(cue.end() - 60, 0), cue.end())):
            continue
        before = source[max(name.start() - 200, 0) : match.start("value")].rpartition(b"\n")[2]
        if match.re is _QUOTED and _closes_a_string(before, match["quote"]):
            continue
        # In `getenv("PASSWORD", "…")` the next string may be the value, and in `shown ? "password" : "text"` it is not.
        doubtful = match["sign"] == b"," or (match["sign"] == b":" and b"?" in before)
        if _is_credential(name[0].replace(b"-", b"_"), match["value"], doubtful=doubtful):
            yield match.span("value")


def _closes_a_string(line: bytes, quote: bytes) -> bool:
    """As the quote that ends this line does in `"password=" + typed + "&"`."""
    return re.sub(rb"\\.", b"", line).count(quote) % 2 == 0


def _is_credential(name: bytes, value: bytes, *, doubtful: bool) -> bool:
    if _PLACEHOLDER.fullmatch(value) or (b" " in value and not name.endswith(b"phrase")):
        return False
    has_digits_and_letters = bool(re.search(rb"\d", value) and re.search(rb"[A-Za-z]", value))
    if _PASSWORD.search(name):
        return has_digits_and_letters or not doubtful
    if _SECRET.search(name) or name == b"pass":
        return (len(value) >= 6 and has_digits_and_letters) or _looks_random(value)
    return len(value) >= 20 and _looks_random(value) and has_digits_and_letters and not (doubtful or b"public" in name)


def _looks_random(value: bytes) -> bool:
    """Long, with far shorter runs of one kind of character than words and names have."""
    runs = re.findall(rb"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    letters = sum(map(len, runs))
    return letters >= 16 and letters >= 0.75 * len(value) and letters < 3.5 * len(runs) and b"\\" not in value


def _in_urls(source: bytes) -> Iterator[Span]:
    for url in _URL.finditer(source):
        if url["password"] and not _PLACEHOLDER.fullmatch(url["password"]):
            yield url.span("password")
        for start, end, replacement in secrets_in(url[0].rstrip(b".,;)]")):
            # Only parameters: in a path such as /tokenizers/blob/HASH, the hash is no secret.
            if replacement and url[0][start - 1 : start] == b"=":
                yield url.start() + start, url.start() + end


def _private_keys(source: bytes) -> Iterator[Span]:
    """Line by line, which leaves any quotes and operators between the lines."""
    for header in _PRIVATE_KEY.finditer(source):
        at = header.end()
        while line := _KEY_LINE.match(source, at):
            yield line.span(1)
            at = line.end()


def _known(source: bytes) -> Iterator[Span]:
    """Each service's own form of key. They all hold a long word with a digit or capital, so few lines need a look."""
    done = 0
    for word in _LONG_WORD.finditer(source):
        if word.start() >= done and not (word[0].islower() and word[0].replace(b"_", b"").isalpha()):
            start, done = max(done, word.start() - 80), source.find(b"\n", word.end()) % (len(source) + 1)
            yield from (match.span(1) for form in _KNOWN for match in form.finditer(source, start, done))

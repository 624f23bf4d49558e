"""Hosts, registered domains, and the key under which two URLs count as one page."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

# Scheme, host, port, and path with query. No part is required, so any string matches.
_URL = r"(?:([A-Za-z][A-Za-z0-9+.-]*+)://|//)?(?:[^/?#\\]*@)?(\[[^\]/]*\]|[^/?#:\\]*)(?::([^/?#]*))?(.*)"
_USUAL_URL = re.compile(r"https?://(?:[a-z0-9-]++\.(?=[a-z0-9-]++\.))*+(?!xn--)([a-z0-9-]++\.([a-z]++))(?:/|\Z)")
_TRACKING = ("utm_", "fbclid=", "gclid=", "msclkid=", "mc_cid=", "mc_eid=")
_LONGEST_HOST = 254
_DEFAULT_PORTS = {"http": "80", "https": "443"}


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(_URL, re.DOTALL)


def _split(url: str) -> tuple[str, str, str, str]:
    match = _pattern().match(url.strip())
    assert match is not None
    scheme, host, port, rest = match.groups("")
    host = host.lower()
    if not host.isascii() and len(host) <= _LONGEST_HOST:
        with suppress(UnicodeError):
            host = ".".join(map(_ascii_label, host.replace("\u3002", ".").split(".")))
    return scheme.lower(), host.strip("."), port, rest


def _ascii_label(label: str) -> str:
    # Python's codec follows the 2003 rules, which would turn straße.de into strasse.de, another site.
    return "xn--" + label.encode("punycode").decode() if "ß" in label or "ς" in label else label.encode("idna").decode()


def host_of(url: str) -> str:
    """The host in lower-case ASCII, with no user, port or final dot. A bare host passes for a URL; "" gives ""."""
    return _split(url)[1]


def path_of(url: str) -> str:
    """All that follows the host and port."""
    return _split(url)[3]


def domain_of(url: str) -> str:
    """The domain that someone registered: `bbc.co.uk` for `https://news.bbc.co.uk/`, and an IP address as it is.

    Sites on a shared host that the Public Suffix List names (`a.blogspot.com`, `b.github.io`) are domains of their
    own. Under a suffix that it lacks, the domain is the last two labels.
    """
    usual = _USUAL_URL.match(url)  # Most end in two labels that no rule of the list goes beyond.
    if usual and usual[1] not in (tails := _tails_of_rules()) and f"*.{usual[2]}" not in tails:
        return usual[1]
    return _domain_of_host(host_of(url))


@cache
def _tails_of_rules() -> frozenset[str]:
    """The last two labels of each rule."""
    from publicsuffixlist import PSLFILE

    rules = Path(PSLFILE).read_text(encoding="utf-8").split("\n")
    return frozenset(".".join(rule.split(".")[-2:]).strip("! \r") for rule in rules if "." in rule and rule[0] != "/")


@lru_cache(maxsize=1 << 12)
def is_public_host(name: str) -> bool:
    """Whether a name ends in a suffix that the Public Suffix List has."""
    return bool(_suffixes(punycode="xn--" in name).publicsuffix(name, accept_unknown=False))


@cache
def _suffixes(*, punycode: bool) -> Any:
    """Spelling the list in punycode takes ten times as long as reading it."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_encoded_idn=punycode)


@lru_cache(maxsize=1 << 16)
def _domain_of_host(host: str) -> str:
    if not host or host[0] == "[" or host.rpartition(".")[2].isdecimal():
        return host
    return str(_suffixes(punycode="xn--" in host).privatesuffix(host) or host)


def canonical(url: str) -> str:
    """A key that two spellings of one page's address share, or "" for no URL.

    It ignores http against https, the host's case, a default port, tracking parameters and an anchor. It keeps
    whatever a server may tell apart: `www.`, the path's case, a final slash, and other parameters in their order.
    """
    scheme, host, port, rest = _split(url)
    if not (host and scheme):  # Not a web address, so there is no telling what may be ignored.
        return url.strip()
    rest, _, fragment = rest.partition("#")
    path, _, query = rest.partition("?")
    key = host if scheme in _DEFAULT_PORTS else f"{scheme}://{host}"
    if port and port != _DEFAULT_PORTS.get(scheme):
        key += f":{port}"
    key += path or "/"
    if query and (query := "&".join(part for part in query.split("&") if not part.startswith(_TRACKING))):
        key += f"?{query}"
    # Single-page sites keep their route in the fragment.
    return f"{key}#{fragment}" if fragment.startswith(("!", "/")) else key

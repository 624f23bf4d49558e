"""Where public data sets keep the address of a row."""

import json
import re
from contextlib import suppress
from typing import Any

from cs336_data.urls import is_public_host

URL_FIELDS = ("url", "URL", "Url", "uri")
# DCLM's and OSCAR's copies of the WARC header, HPLT's `u`, and Dolma's `id`. They count only if they hold a URL.
OTHER_URL_FIELDS = ("WARC-Target-URI", "warc-target-uri", "warc_target_uri", "u", "source_url", "page_url", "id")
NESTS = ("metadata", "meta", "warc_headers")
HOST_FIELDS = ("subdomain", "source_domain")
# Paloma puts a site's rank before its host. Its other subdomains, such as `00_AskReddit` and `cs.AI`, are no hosts.
RANKED_HOST = re.compile(r"(?:\d+_)?([a-z0-9-]+(?:\.[a-z0-9-]+)+)")


def take_url(fields: dict[str, Any]) -> str:
    """The row's URL, or else its bare host, or "". A top-level URL field is removed from the row."""
    for name in URL_FIELDS:
        if isinstance(url := fields.get(name), str) and url.strip():
            return fields.pop(name)
    levels = [fields, *_nested(fields)]
    levels += [inner for level in levels[1:] for inner in _nested(level)]
    for name in URL_FIELDS + OTHER_URL_FIELDS:
        for level in levels:
            if name in level and isinstance(value := level[name], str):
                url = value.strip(" <>")
                if url and (name in URL_FIELDS or url[:8].lower().startswith(("http://", "https://"))):
                    return url
    for name in HOST_FIELDS:
        for level in levels:
            host = RANKED_HOST.fullmatch(value) if isinstance(value := level.get(name), str) else None
            if host and is_public_host(host[1]):
                return host[1]
    return ""


def _nested(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Tables often hold these objects as JSON text."""
    found = []
    for name in NESTS:
        inner = fields.get(name)
        if isinstance(inner, str) and inner.startswith("{"):
            with suppress(ValueError, RecursionError):
                inner = json.loads(inner)
        if isinstance(inner, dict):
            found.append(inner)
    return found

"""The step that applies the user's lists of sites and URLs."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Self
from urllib.parse import unquote

import mmh3
import numpy as np

from cs336_data import urls
from cs336_data.core.errors import UsageError
from cs336_data.core.kernels import Mask
from cs336_data.steps.base.lists import entries, pinned_files
from cs336_data.steps.base.page import Measured, Pages, PageStep
from cs336_data.steps.base.step import Reason

_HOST = r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]"
_HOSTS_FILE_ADDRESS = r"\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:%]*"
_PATH_PIECE = r"[/?&#][^/?&#]*"
_MOST_LABELS = 127  # DNS allows no more, and the bound keeps a hostile URL cheap.


class UrlLists(PageStep):
    """Drop or keep pages by address. An entry is a domain, which covers its subdomains, or a URL, which covers
    everything under it: `example.com/forum` covers `/forum/12` and `/forum?page=2`, but not `/forums`."""

    name = "url"
    columns = {"blocked": "Whether it is on the block list.", "not_allowed": "Whether the allow list lacks it."}
    reasons = {
        "drop_blocked": Reason("its URL is on the block list", ".drop_blocked=false", unsavoury=True),
        "drop_not_allowed": Reason("its URL is not on the allow list", ".drop_not_allowed=false"),
    }
    judges_text = False

    block: tuple[str, ...] = ()
    """Domains and URLs to drop."""
    block_files: tuple[str, ...] = ()
    """Files of more, one to a line. Hosts files work too."""
    allow: tuple[str, ...] = ()
    """If any are given, keep only these domains and URLs. A blocked page is still dropped."""
    allow_files: tuple[str, ...] = ()
    """Files of more, one to a line."""
    drop_blocked: bool = True
    """Drop pages on the block list. If false, they are only marked in the ledger."""
    drop_not_allowed: bool = True
    """Drop pages missing from the allow list, if there is one."""

    def measure(self, pages: Pages) -> Measured:
        blocked, not_allowed = np.zeros((2, len(pages.urls)), np.bool_)
        if self.block or self.block_files:
            blocked = _load(self.block, self.block_files).covers(pages.urls.tolist())
        if self.allow or self.allow_files:
            not_allowed = ~_load(self.allow, self.allow_files).covers(pages.urls.tolist())
        return Measured({"blocked": blocked, "not_allowed": not_allowed})

    def pinned(self) -> Self:
        files = {"block_files": pinned_files(self.block_files), "allow_files": pinned_files(self.allow_files)}
        # A bad line should stop the run here, and not in every worker.
        _load(self.block, files["block_files"])
        _load(self.allow, files["allow_files"])
        return self.model_copy(update=files)


def _hash(key: str) -> int:
    return mmh3.mmh3_x64_128_utupledigest(key.encode(errors="replace"))[0]


def _path_pieces(url: str) -> Iterator[str]:
    path = unquote(urls.path_of(url)).lower()
    return (piece[0] for piece in re.finditer(_PATH_PIECE, path) if len(piece[0]) > 1)


class _Sites:
    """A list held as sorted hashes: eight bytes an entry, so that millions fit in every worker."""

    def __init__(self, lines: Iterable[tuple[str, int, str]]) -> None:
        self._deepest_path = 0
        self._hashes = np.sort(np.fromiter(map(_hash, self._keys_of_lines(lines)), np.uint64))

    def _keys_of_lines(self, lines: Iterable[tuple[str, int, str]]) -> Iterator[str]:
        is_host = re.compile(_HOST).fullmatch
        for source, number, line in lines:
            if is_host(line):
                yield line
            elif not line.startswith(("!", ";", "// ")):
                first, *names = line.split()
                for name in names if names and re.fullmatch(_HOSTS_FILE_ADDRESS, first) else [line]:
                    name = name.strip("\"',").removeprefix("||").removesuffix("^").rstrip("*").replace("*.", "", 1)
                    if not is_host(host := urls.host_of(name)):
                        raise UsageError(f"{source}, line {number}: {line[:80]!r} is not a domain or a URL")
                    pieces = list(_path_pieces(name)) if "/" in name or "?" in name else []
                    self._deepest_path = max(self._deepest_path, len(pieces))
                    yield host + "".join(pieces)

    def _keys_of_url(self, url: str) -> list[str]:
        """Every entry that would cover a URL."""
        labels = urls.host_of(url).split(".")[-_MOST_LABELS:]
        keys = level = [".".join(labels[first:]) for first in range(len(labels))]
        if self._deepest_path:
            for piece in islice(_path_pieces(url), self._deepest_path):
                level = [key + piece for key in level]
                keys = keys + level
        return keys

    def covers(self, page_urls: list[str]) -> Mask:
        covered = np.zeros(len(page_urls), np.bool_)
        if len(self._hashes):
            keys = [self._keys_of_url(url) for url in page_urls]
            hashes = np.array([_hash(key) for of_url in keys for key in of_url], np.uint64)
            listed = self._hashes.take(np.searchsorted(self._hashes, hashes), mode="clip") == hashes
            covered[np.repeat(np.arange(len(keys)), np.fromiter(map(len, keys), np.int64))[listed]] = True
        return covered


@lru_cache(maxsize=4)
def _load(inline: tuple[str, ...], files: tuple[str, ...]) -> _Sites:
    return _Sites(entries(inline, files))

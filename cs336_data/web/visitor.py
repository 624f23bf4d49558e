"""Fetch single pages as a well-behaved crawler does, from servers that may behave in any way."""

import asyncio
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from ipaddress import ip_network
from typing import NamedTuple

import httpx
from protego import Protego

from cs336_data.core import http
from cs336_data.core.errors import UsageError
from cs336_data.formats.pages import MAX_PAGE_BYTES
from cs336_data.formats.responses import HTML_TYPES
from cs336_data.web.addresses import PrivateAddress, PublicTransport

ROBOTS_BYTES = 500 << 10
# They describe the body as it travelled, not as it is stored. Cookies are the user's own business.
DROPPED_HEADERS = (b"content-encoding", b"transfer-encoding", b"content-length", b"set-cookie")


@dataclass(frozen=True, kw_only=True)
class FetchOptions:
    concurrency: int = 32
    per_host: int = 2
    """Requests to one host at a time."""
    timeout: float = 20
    """Seconds for one request, from looking up its host to its last byte."""
    max_bytes: int = 5_000_000
    """The largest page, before and after decompression."""
    robots: bool = True
    allow_private: bool = False
    allow_networks: tuple[str, ...] = ()
    """Private ranges to allow, such as `10.1.0.0/16`."""

    def __post_init__(self) -> None:
        if min(self.concurrency, self.per_host, self.timeout, self.max_bytes) <= 0:
            raise UsageError("concurrency, per_host, timeout and max_bytes must all be above 0")
        if self.max_bytes > MAX_PAGE_BYTES:
            raise UsageError(f"max_bytes can be at most {MAX_PAGE_BYTES:,}, the largest page that can be read back")
        for network in self.allow_networks:
            try:
                ip_network(network)
            except ValueError as error:
                raise UsageError(str(error)) from error


class Skipped(Exception):
    """Why a URL gave no page: one of a few `outcome`s, and any particulars."""

    def __init__(self, outcome: str, detail: object = "", *, status: int = 0) -> None:
        self.outcome, self.detail, self.status = outcome, str(detail), status


class Visit(NamedTuple):
    url: str
    """Where the redirects ended."""
    response: bytes
    """Status line, headers and decompressed body."""


def _is_web_address(url: httpx.URL) -> bool:
    has_host = re.fullmatch(rb"[\w.:-]+", url.raw_host) is not None
    return has_host and url.scheme in ("http", "https") and 0 < (url.port or 80) < 2**16


class Visitor:
    """Use inside `async with visitor.client`."""

    def __init__(self, options: FetchOptions) -> None:
        self.options = options
        guard = None if options.allow_private else PublicTransport([*map(ip_network, options.allow_networks)])
        self.client = httpx.AsyncClient(
            **http.client_options(),
            transport=guard,
            limits=httpx.Limits(max_connections=None),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        self.client.timeout = httpx.Timeout(None)  # Its time-outs are for each read, which a slow drip never meets.
        self.client.headers["Accept-Encoding"] = "gzip"
        self._turns: dict[bytes, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(options.per_host))
        # A task, so that visits which need the same rules at once share one request.
        self._rules = lru_cache(8 * options.concurrency)(lambda url: asyncio.create_task(self._read_rules(url)))

    async def visit(self, url: str) -> Visit:
        """The page at a URL. Raises `Skipped` if there is none to be had."""
        response, body = await self._follow(url, is_page=True)
        headers = [b"%b: %b" % header for header in response.headers.raw if header[0].lower() not in DROPPED_HEADERS]
        head = b"\r\n".join([b"HTTP/1.1 200 OK", *headers, b"Content-Length: %d" % len(body)])
        return Visit(str(response.url.copy_with(userinfo=b"", fragment=None)), head + b"\r\n\r\n" + body)

    async def _follow(self, address: str, *, is_page: bool) -> tuple[httpx.Response, bytes]:
        try:
            url = httpx.URL(address)
            for _ in range(self.client.max_redirects + 1):
                if not _is_web_address(url):
                    raise Skipped("invalid URL", url)
                if is_page and self.options.robots:
                    await self._ask_robots(url)
                # Waiting for a turn does not count against the time-out.
                async with self._turns[url.raw_host], asyncio.timeout(self.options.timeout):
                    async with self.client.stream("GET", url, follow_redirects=False) as response:
                        if response.next_request is None:
                            return response, await self._body(response, is_page=is_page)
                    url = response.next_request.url
        except PrivateAddress as error:
            raise Skipped("private address", error) from error
        except TimeoutError as error:
            raise Skipped("timed out") from error
        except (httpx.InvalidURL, ValueError) as error:
            raise Skipped("invalid URL", error) from error
        except (httpx.HTTPError, OSError) as error:
            raise Skipped("connection failed", error) from error
        raise Skipped("redirect loop")

    async def _body(self, response: httpx.Response, *, is_page: bool) -> bytes:
        if (status := response.status_code) != 200:
            raise Skipped(f"HTTP {status}", status=status)
        kind = response.headers.get("Content-Type", "").lower()
        if is_page and kind and not kind.startswith(HTML_TYPES):
            raise Skipped("not HTML", kind)
        limit = self.options.max_bytes if is_page else ROBOTS_BYTES
        received = bytearray()
        # Raw, because httpx would inflate a compressed body without any bound.
        async for chunk in response.aiter_raw():
            received += chunk
            if len(received) > limit:
                break
        body, coding = bytes(received), response.headers.get("Content-Encoding", "").strip().lower()
        if any(name in coding for name in ("gzip", "deflate", "br", "zstd")):
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
            try:
                body = inflater.decompress(body, limit + 1)
            except zlib.error as error:
                raise Skipped("undecodable", coding) from error
            if not inflater.eof and max(len(received), len(body)) <= limit:
                raise Skipped("undecodable", f"the {coding} data has no end")
        if is_page and max(len(received), len(body)) > limit:
            raise Skipped("too large")
        return body

    async def _ask_robots(self, url: httpx.URL) -> None:
        rules = await self._rules(f"{url.scheme}://{url.netloc.decode()}/robots.txt")
        if isinstance(rules, Skipped):
            raise Skipped(rules.outcome, f"robots.txt: {rules.detail or rules.outcome}")
        if not rules.can_fetch(str(url), http.AGENT):
            raise Skipped("robots.txt forbids")

    async def _read_rules(self, url: str) -> Protego | Skipped:
        """As RFC 9309 has it, a site without rules allows everything, and one that cannot be asked allows nothing."""
        try:
            _, body = await self._follow(url, is_page=False)
        except Skipped as skipped:
            absent = 0 < skipped.status < 500 and skipped.status != 429
            return Protego.parse("") if absent or skipped.outcome == "redirect loop" else skipped
        return Protego.parse(body.decode("utf-8-sig", "replace"))

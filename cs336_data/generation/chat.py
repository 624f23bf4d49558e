"""The client of an OpenAI-compatible chat server, and the only code that sees the key.

It uses aiohttp: with 256 requests in flight, that takes 0.1 ms of CPU for each, and httpx 0.6 to 11 ms.
"""

import json
import os
from typing import NamedTuple, Self
from urllib.parse import urlsplit

import aiohttp
import tenacity

from cs336_data.core.errors import DataError, UsageError

KEY_VARIABLE = "CS336_DATA_API_KEY"
SHORTEST_SECRET = 8  # Open servers are given keys such as EMPTY, which are also words.
PAUSE_SECONDS, MOST_PAUSES, MOST_PAUSES_ASKED = 1.0, 30, 300
BUSY_ATTEMPTS, BROKEN_ATTEMPTS = 15, 6
CONNECT_SECONDS = 20
BUSY_STATUSES, BAD_PROMPT_STATUSES = (429, 503), (400, 413, 422)


class Reply(NamedTuple):
    text: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int


class BadPrompt(DataError):
    """The server will not take this request, as when it is too long for the model."""


class NoAnswer(DataError):
    """The server failed on this request, and may not next time."""

    def __init__(self, message: str, attempts: int = BROKEN_ATTEMPTS, retry_after: str = "") -> None:
        super().__init__(message)
        self.attempts = attempts
        self.least_pause = min(int(retry_after), MOST_PAUSES_ASKED) if retry_after.isdecimal() else 0


def _endpoint(server: str) -> str:
    """The address is not quoted in these errors, since it may hold a secret."""
    try:
        parts = urlsplit(server.strip())
        valid = (
            parts.scheme in ("http", "https") and parts.hostname and parts.hostname.encode("idna") and parts.port != 0
        )
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("the server must be a URL such as http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(f"the server's URL may hold no password or query. Put the key in {KEY_VARIABLE}")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}/chat/completions"


class Chat:
    """Open it with `async with`. A plain `DataError` from `ask` means that no other request would do better."""

    def __init__(self, server: str, timeout: float) -> None:
        self._url, self._timeout = _endpoint(server), timeout
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{KEY_VARIABLE} holds a line break or another character that no key has")
        self._reached = False
        self.retries = True
        """Turned off by a job that is stopping."""

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=CONNECT_SECONDS),
        )
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._session.close()

    async def ask(self, body: bytes) -> Reply:
        def last_error(state: tenacity.RetryCallState) -> NoAnswer:
            return state.outcome.exception()  # type: ignore[union-attr, return-value]

        def pause(state: tenacity.RetryCallState) -> float:
            backoff = tenacity.wait_random_exponential(min=0.5, max=MOST_PAUSES)(state)
            return PAUSE_SECONDS * max(backoff, last_error(state).least_pause)

        return await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(NoAnswer),
            stop=lambda state: not self.retries or state.attempt_number >= last_error(state).attempts,
            wait=pause,
            reraise=True,
        )(self._post, body)

    async def _post(self, body: bytes) -> Reply:
        status, data, retry_after = await self._exchange(body)
        if status == 200:
            return self._reply_in(data)
        if status in (401, 403):  # The body is not shown, since servers quote parts of the key in it.
            cause = f"rejects the key in {KEY_VARIABLE}" if self._key else f"wants a key. Put it in {KEY_VARIABLE}"
            raise DataError(f"{self._url}: HTTP {status}: the server {cause}")
        if 300 <= status < 400:
            raise DataError(f"{self._url}: HTTP {status}: redirects are not followed. Give the server's final address")
        message = self._message(f"HTTP {status}: {_complaint_in(data)}")
        if status in BAD_PROMPT_STATUSES:
            raise BadPrompt(message)
        if status in BUSY_STATUSES:
            raise NoAnswer(message, BUSY_ATTEMPTS, retry_after)
        raise NoAnswer(message) if status >= 500 or status == 408 else DataError(message)

    async def _exchange(self, body: bytes) -> tuple[int, bytes, str]:
        try:
            async with self._session.post(self._url, data=body, allow_redirects=False) as response:
                self._reached = True
                return response.status, await response.read(), response.headers.get("Retry-After", "")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            kind, cause = NoAnswer if self._reached else DataError, getattr(error, "os_error", "timed out")
            refused = isinstance(cause, ConnectionRefusedError)
            failure = kind(self._message(f"cannot connect to the server ({'refused' if refused else cause})"))
        except TimeoutError:  # Not retried: the server may still be working on it.
            failure = NoAnswer(self._message(f"no reply within the timeout of {self._timeout:g} s"), attempts=1)
        except aiohttp.ClientError as error:
            failure = NoAnswer(self._message(f"the connection broke ({type(error).__name__})"))
        raise failure  # Outside the handler, so that it keeps no link to an error that holds the request's headers.

    def _reply_in(self, data: bytes) -> Reply:
        try:
            reply = json.loads(data.decode(errors="replace"))
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            text = (choice["message"].get("content") or "").encode(errors="replace").decode()
            reason = "content_filter" if choice["message"].get("refusal") else choice.get("finish_reason") or "stop"
            tokens = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or len(text) // 4 + 1)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise DataError(self._message(f"this is no chat completion: {_complaint_in(data)}")) from None
        return Reply(text.replace(self._key, "[key]") if len(self._key) >= SHORTEST_SECRET else text, reason, *tokens)

    def _message(self, cause: str) -> str:
        """One line, without any word that quotes the key or either end of it, as in `sk-ab***yz`."""
        ends = (self._key[:5], self._key[-4:]) if len(self._key) >= SHORTEST_SECRET else ()
        words = (cause.replace(self._key, "[key]") if self._key else cause).split()
        return (
            f"{self._url}: " + " ".join("[key]" if any(end in word for end in ends) else word for word in words)[:300]
        )


def _complaint_in(data: bytes) -> str:
    text = data.decode(errors="replace")
    try:
        found = json.loads(text)
        found = found.get("error", found)
        return str(found.get("message", found) if isinstance(found, dict) else found)
    except (ValueError, AttributeError):
        return text

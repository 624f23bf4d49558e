"""The one HTTP client: remote files as streams that survive busy servers and cut connections, and downloads."""

import glob
import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import httpx
import tenacity

from cs336_data.core.errors import DataError
from cs336_data.core.pins import sha256

AGENT = "cs336-data"
# Common Crawl asks for at most one retry a second.
PAUSE_SECONDS = 1.0
MAX_PAUSES = 30
BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
BUSY_ATTEMPTS = 100
BROKEN_ATTEMPTS = 5
TIMEOUT_SECONDS = 60.0
BUFFER_BYTES = 1 << 20
# A malformed host name surfaces from the resolver as a UnicodeError.
FAILURES = (httpx.HTTPError, httpx.InvalidURL, UnicodeError)

Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Called with the amount done and the whole amount, which is 0 when unknown."""


def client_options() -> dict[str, Any]:
    """What every request of this project has in common."""
    headers = {"User-Agent": f"{AGENT}/{version('cs336-data')}", "Accept-Encoding": "identity"}
    return {"headers": headers, "timeout": TIMEOUT_SECONDS, "follow_redirects": True, "max_redirects": 10}


@cache
def _client(process: int) -> httpx.Client:
    """One for each process: a forked child must not share its parent's sockets."""
    return httpx.Client(**client_options())


def _get(url: str, headers: dict[str, str]) -> httpx.Response:
    client = _client(os.getpid())
    response = client.send(client.build_request("GET", url, headers=headers), stream=True)
    if response.status_code not in (200, 206, 416):
        response.close()
        status = f"HTTP {response.status_code} {response.reason_phrase}"
        raise httpx.HTTPStatusError(status, request=response.request, response=response)
    return response


def _attempts_for(error: BaseException | None) -> int:
    if isinstance(error, httpx.HTTPStatusError):
        return BUSY_ATTEMPTS if error.response.status_code in BUSY_STATUSES else 1
    broken = httpx.NetworkError | httpx.TimeoutException | httpx.RemoteProtocolError
    return BROKEN_ATTEMPTS if isinstance(error, broken) else 1


def _patiently(url: str, action: Callable[[], Result]) -> Result:
    errors: list[BaseException] = []

    def worth_another(error: BaseException) -> bool:
        errors.append(error)
        # Counted by kind, so that a long spell of 503s does not use up the tries for a cut connection.
        return sum(type(earlier) is type(error) for earlier in errors) < _attempts_for(error)

    def pause(state: tenacity.RetryCallState) -> float:
        error = errors[-1]
        asked = error.response.headers.get("Retry-After", "") if isinstance(error, httpx.HTTPStatusError) else ""
        backoff = tenacity.wait_random_exponential(min=1, max=MAX_PAUSES, exp_base=1.3)(state)
        return PAUSE_SECONDS * max(backoff, min(int(asked), 10 * MAX_PAUSES) if asked.isdecimal() else 0)

    try:
        return tenacity.Retrying(retry=tenacity.retry_if_exception(worth_another), wait=pause)(action)
    except FAILURES as error:
        tries = f" (tried {len(errors)} times)" if len(errors) > 1 else ""
        raise DataError(f"{url}: {str(error) or type(error).__name__}{tries}") from error


def _identity(response: httpx.Response) -> tuple[int, str]:
    headers = response.headers
    size = headers.get("Content-Length" if response.status_code == 200 else "Content-Range", "").rpartition("/")[2]
    return int(size) if size.isdecimal() else 0, headers.get("ETag") or headers.get("Last-Modified", "")


class RemoteFile(io.RawIOBase):
    """The body of a URL. After a cut or a seek it asks for the rest, and makes sure that it is still the same file."""

    _response: httpx.Response | None = None

    def __init__(self, url: str) -> None:
        self.name = url
        self._position = 0
        self._pending = memoryview(b"")
        self._chunks: Iterator[bytes] | None = None
        self._response = response = _patiently(url, lambda: _get(url, {}))
        self.size, self.validator = _identity(response)
        self._chunks = self._body(response)
        # The Hugging Face Hub states a large file's hash as it redirects to the file.
        stated = (step.headers.get("X-Linked-ETag", "").strip('"') for step in [*response.history, response])
        self.stated_sha256 = next((tag for tag in stated if re.fullmatch("[0-9a-f]{64}", tag)), "")

    def _body(self, response: httpx.Response) -> Iterator[bytes]:
        """What the response holds from the current position on. A server may ignore Range and start from zero."""
        if response.status_code == 416 and not self.size:
            return
        start = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        skip = self._position - (int(start[1]) if start else 0)
        size, validator = _identity(response)
        resized = size and self.size and size != self.size
        if skip < 0 or resized or validator != self.validator or response.status_code == 416:
            raise DataError(f"{self.name}: the file changed on the server while it was being read")
        for chunk in response.iter_raw():
            if len(chunk) > skip:
                yield chunk[skip:]
            skip = max(0, skip - len(chunk))

    def _next_chunk(self) -> bytes:
        try:
            if self._chunks is None:
                if 0 < self.size <= self._position:
                    return b""
                self._response = _get(self.name, {"Range": f"bytes={self._position}-"})
                self._chunks = self._body(self._response)
            chunk = next(self._chunks, b"")
            if not chunk and self._position < self.size:
                raise httpx.RemoteProtocolError(f"the body ends after {self._position:,} of {self.size:,} bytes")
        except BaseException:
            self._disconnect()
            raise
        return chunk

    def _disconnect(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response, self._chunks, self._pending = None, None, memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        if not self._pending:
            # Each chunk has its own tries: a connection that is cut often but makes progress gets there.
            self._pending = memoryview(_patiently(self.name, self._next_chunk))
        count = min(len(buffer), len(self._pending))
        buffer[:count], self._pending = self._pending[:count], self._pending[count:]
        self._position += count
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END and not self.size:
            raise DataError(f"{self.name}: the server does not say how long this file is; download it first")
        position = offset + (0, self._position, self.size)[whence]
        if position != self._position:
            self._disconnect()
            self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._disconnect()
        super().close()


def open_url(url: str) -> BinaryIO:
    """A buffered, seekable stream of the URL's bytes. It raises `DataError` when the server cannot deliver them."""
    return io.BufferedReader(RemoteFile(url), BUFFER_BYTES)


def describe(url: str) -> tuple[int, str]:
    """The file's size, and its ETag or date, which changes when it does. 0 and "" if the server does not say."""

    def ask() -> tuple[int, str]:
        # Not HEAD, which signed URLs refuse.
        response = _get(url, {"Range": "bytes=0-0"})
        if response.status_code == 206 and response.headers.get("Content-Length") == "1":
            response.read()  # Keeps the connection for the next file.
        response.close()
        return _identity(response)

    return _patiently(url, ask)


def download(
    url: str,
    destination: Path,
    *,
    verify: Callable[[Path], None] = lambda path: None,
    progress: Progress = lambda done, total: None,
) -> None:
    """Save a URL as `destination`, once it is whole and `verify` has not raised `DataError`.

    An interrupted download leaves a hidden `.part` file, and the next call goes on from there. Callers that may
    overlap must hold a lock.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    with RemoteFile(url) as remote:
        # The name says which version of the file these bytes are from.
        edition = hashlib.sha256(repr((url, remote.size, remote.validator)).encode()).hexdigest()[:12]
        part = destination.with_name(f".{destination.name}.{edition}.part")
        for earlier in destination.parent.glob(f".{glob.escape(destination.name)}.{'?' * 12}.part"):
            if earlier != part or not remote.validator:
                earlier.unlink()
        with part.open("ab") as file:
            resumed_at = remote.seek(file.tell())
            while chunk := remote.read(BUFFER_BYTES):
                file.write(chunk)
                file.flush()
                progress(remote.tell(), remote.size)
            os.fsync(file.fileno())
    try:
        if remote.stated_sha256 and sha256(part) != remote.stated_sha256:
            raise DataError(f"its sha256 is not the {remote.stated_sha256} that the server states")
        verify(part)
    except DataError as error:
        part.unlink()
        if not resumed_at:
            raise DataError(f"{url}: {error}") from error
        # The fault may lie in the bytes kept from before.
        download(url, destination, verify=verify, progress=progress)
    else:
        part.replace(destination)

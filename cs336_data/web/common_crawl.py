"""Choose files of Common Crawl, and download them."""

import hashlib
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from cs336_data.core import http
from cs336_data.core.errors import DataError, UsageError, require_local
from cs336_data.core.locks import exclusive
from cs336_data.core.written import own_file
from cs336_data.formats.pages import Damage
from cs336_data.formats.sources import COMMON_CRAWL, MAX_CONNECTIONS
from cs336_data.formats.streams import chunks_of, codec_of, is_http
from cs336_data.web.lists import read_list, sample

CRAWL = re.compile(r"CC-MAIN-\d{4}-\d{2}", re.IGNORECASE)
ENTRY = re.compile(r"[^\s<>]+/[^\s<>/.][^\s<>/]*")
# A server that refuses this many files in a row will refuse the rest, and should be left alone.
MAX_FAILURES_IN_A_ROW = 10


def choose_files(
    sources: Sequence[str], *, files: int | None = None, seed: int = 0, kind: str = "wet", base_url: str = COMMON_CRAWL
) -> list[str]:
    """The sorted URLs of a seeded sample of `files` files, or of all for None.

    A source is a crawl (`CC-MAIN-2025-18`), one file's URL or path within Common Crawl, or a list of those files.
    """
    if not is_http(base_url):
        raise UsageError(f"{base_url}: the base URL must start with http:// or https://")
    base_url = base_url.rstrip("/") + "/"

    def entries(source: str) -> Iterator[bytes]:
        if CRAWL.fullmatch(source):
            if files is None:
                raise UsageError(f"{source} is terabytes in all: say how many files you want, with --files")
            source = f"{base_url}crawl-data/{source.upper()}/{kind}.paths.gz"
        elif source.startswith("crawl-data/") and not Path(source).is_file():
            source = base_url + source
        if is_http(source) and not source.lower().endswith((".paths", ".paths.gz")):
            found = iter([source.encode()])
        elif is_http(source) or Path(source).is_file():
            found = read_list(source)
        else:
            raise UsageError(f"{source}: not a list file, a URL, or the name of a crawl such as CC-MAIN-2025-18")
        for entry in found:
            if not ENTRY.fullmatch(text := entry.decode(errors="replace")):
                raise UsageError(f"{source}: {text[:80]!r} is neither a file's URL nor its path within Common Crawl")
            # Without the base, a sample is the same from any mirror.
            yield entry.removeprefix(base_url.encode()).lstrip(b"/")

    chosen = sample((entry for source in sources for entry in entries(source)), files, seed=seed)
    if not chosen:
        raise UsageError(f"{', '.join(sources)}: no files are listed")
    return sorted(entry if is_http(entry) else base_url + entry for entry in chosen)


def write_list(urls: Sequence[str], destination: Path) -> None:
    """Save URLs as a list that `run` reads as a stream."""
    if destination.suffix.lower() != ".paths":
        raise UsageError(f"{destination}: the name must end in .paths, which is how `run` knows a list")
    with own_file(destination) as temporary:
        temporary.write_text("".join(f"{url}\n" for url in urls), encoding="utf-8")


@dataclass
class Downloads:
    downloaded: list[Path] = field(default_factory=list)
    present: list[Path] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    """A message for each file, with its URL and the cause."""
    not_tried: int = 0


def _check(path: Path, name: str) -> None:
    """Common Crawl publishes no hashes, but each gzip member ends in a checksum of its content."""
    damage = Damage(name)
    with path.open("rb") as file:
        if name.lower().endswith(".gz") and not codec_of(file.peek(16)):
            raise damage.error("this is not gzip data")
        for _ in chunks_of(file, damage):
            pass
    damage.raise_if_any()


def _name_of(url: str) -> str:
    try:
        name = PurePosixPath(urlsplit(url).path).name
    except ValueError as error:
        raise UsageError(f"{url}: {error}") from error
    if not name or name.startswith("."):
        raise UsageError(f"{url}: this does not end in a file name")
    return name


def _file_of(url: str) -> str:
    """What a file's URLs share across mirrors of Common Crawl, and across signatures."""
    return url.partition("?")[0].rpartition("/crawl-data/")[2]


def _destinations(urls: Sequence[str], out: Path, stamps: set[str]) -> dict[Path, str]:
    """A file keeps its name. If another has that name, in this call or an earlier one, it gets its own folder."""
    names = {url: _name_of(url) for url in urls}
    uses, earlier = Counter(names.values()), dict[str, set[str]]()
    for url, _, state in (stamp.partition(" ") for stamp in stamps):
        earlier.setdefault(state, set()).add(_file_of(url))
    destinations: dict[Path, str] = {}
    for url, name in names.items():
        folder = re.sub(r"[^\w-]", "_", PurePosixPath(urlsplit(url).path).parent.name)[:60]
        plain, apart = out / name, out / f"{folder}-{hashlib.sha256(url.encode()).hexdigest()[:12]}".lstrip("-") / name
        owners = earlier.get(_stamp("", plain).lstrip(), set()) if plain.exists() else set()
        is_free = _file_of(url) in owners if owners else uses[name] == 1
        destinations[plain if is_free and plain not in destinations and not apart.exists() else apart] = url
    return destinations


def _stamp(url: str, path: Path) -> str:
    status = path.stat()
    return f"{url} {status.st_size} {status.st_mtime_ns}"


def _is_present(url: str, path: Path, checked: set[str]) -> bool:
    """Whether the file is here and whole. A broken download of ours is to be replaced, but never another file."""
    if not path.exists():
        return False
    if _stamp(url, path) in checked:
        return True
    try:
        _check(path, path.name)
    except DataError:
        if any(_file_of(stamp.partition(" ")[0]) == _file_of(url) for stamp in checked):
            return False
        raise DataError(f"{url}: {path} is broken, and was not downloaded by this command; move it away") from None
    if http.describe(url)[0] not in (0, path.stat().st_size):
        raise DataError(f"{url}: {path} is another file of the same name; move it away")
    return True


def download_files(
    urls: Sequence[str], out: Path, *, connections: int = 4, progress: http.Progress = lambda done, total: None
) -> Downloads:
    """Save each URL in `out` under its own file name. One failure stops no other file, and a later call resumes."""
    if not 1 <= connections <= MAX_CONNECTIONS:
        raise UsageError(f"connections must be from 1 to {MAX_CONNECTIONS}: Common Crawl blocks those who use more")
    require_local(out)
    result = Downloads()
    log, stop, refused = out / ".downloaded", threading.Event(), threading.Event()

    def heed_stop(done: int, total: int) -> None:
        if stop.is_set():
            raise InterruptedError

    def get(path: Path) -> tuple[Path, str | DataError]:
        url = destinations[path]
        if refused.is_set():
            return path, "not tried"
        try:
            if _is_present(url, path, checked):
                return path, "present"
            path.parent.mkdir(exist_ok=True)
            http.download(url, path, verify=lambda part: _check(part, path.name), progress=heed_stop)
        except DataError as error:
            return path, error
        return path, "downloaded"

    # Unlike an executor's threads, these do not make Ctrl-C wait for a busy server.
    with exclusive(out / ".download.lock", out), ThreadPool(connections) as pool, log.open("a+", 1, "utf-8") as notes:
        notes.seek(0)
        checked, in_a_row = set(notes.read().splitlines()), 0
        destinations = _destinations(urls, out, checked)
        try:
            for done, (path, outcome) in enumerate(pool.imap_unordered(get, destinations), 1):
                if isinstance(outcome, DataError):
                    result.failed.append(str(outcome))
                    if (in_a_row := in_a_row + 1) >= MAX_FAILURES_IN_A_ROW:
                        refused.set()
                elif outcome == "not tried":
                    result.not_tried += 1
                else:
                    in_a_row = 0
                    (result.present if outcome == "present" else result.downloaded).append(path)
                    if (stamp := _stamp(destinations[path], path)) not in checked:
                        print(stamp, file=notes)
                progress(done, len(destinations))
        finally:
            stop.set()
    return result

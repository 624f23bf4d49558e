"""Fetch a seeded sample of a list of URLs into a WARC, resumably."""

import asyncio
import json
import os
import shutil
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cs336_data.core.atomic import atomic_path
from cs336_data.core.errors import UsageError, require_local
from cs336_data.core.http import Progress
from cs336_data.core.locks import exclusive
from cs336_data.formats.warc import write_record
from cs336_data.urls import host_of
from cs336_data.web.lists import read_list, sample
from cs336_data.web.visitor import FetchOptions, Skipped, Visit, Visitor

FETCHED = "fetched"
# Any other outcome may be different next time, or with other options.
FINAL_OUTCOMES = (FETCHED, "HTTP 404", "HTTP 410", "not HTML")
DEFAULT_OPTIONS = FetchOptions()


class Entry(NamedTuple):
    """A line of the log."""

    url: str
    outcome: str
    detail: str
    warc_bytes: int
    """The size of the WARC after this URL. Whatever lies past the last entry's size was cut off by a crash."""


def log_path(out: Path) -> Path:
    """The JSON Lines file that says what became of each URL. Hidden, so that its folder can be given as input."""
    return out.with_name(f".{out.name}.log")


def _read_log(path: Path, warc_bytes: int) -> list[Entry]:
    entries = []
    with suppress(FileNotFoundError, ValueError, TypeError), path.open("rb") as file:  # The last line may be cut.
        for line in file:
            if (entry := Entry(**json.loads(line))).warc_bytes > warc_bytes:
                break
            entries.append(entry)
    return entries


def _line(entry: Entry) -> str:
    return json.dumps(entry._asdict()) + "\n"


def _earlier_work(out: Path, part: Path, urls: list[str]) -> list[Entry]:
    """The log as far as the WARC bears it out. Refuses to go on if that could cost the user a file."""
    warc = part if part.exists() else out
    entries = _read_log(log_path(out), warc.stat().st_size) if warc.exists() else []
    if out.exists() and out.stat().st_size not in {entry.warc_bytes for entry in entries if entry.warc_bytes}:
        raise UsageError(f"{out}: this file exists, and is not as fetch-pages left it; choose another name")
    if not {entry.url for entry in entries} <= set(urls):
        raise UsageError(f"{warc}: this holds a different or larger sample; choose another name, or delete it")
    return entries


def fetch_pages(
    url_list: str | os.PathLike[str],
    out: Path,
    *,
    count: int | None = None,
    seed: int = 0,
    options: FetchOptions = DEFAULT_OPTIONS,
    progress: Progress = lambda done, total: None,
) -> Counter[str]:
    """Try `count` URLs of the list, or all for None, and count the outcomes. No page at all leaves no file.

    Called again, it goes on where it stopped, adds what a larger `count` asks for, and retries what may have healed.
    It runs its own event loop: in a notebook, call it through `asyncio.to_thread`.
    """
    require_local(out)
    if not out.name.lower().endswith(".warc.gz"):
        raise UsageError(f"{out}: the name must end in .warc.gz")
    urls = sample(read_list(os.fspath(url_list)), count, seed=seed)
    if not urls:
        raise UsageError(f"{url_list}: no URLs are listed")
    part = out.with_name(f".{out.name}.part")
    with exclusive(out.with_name(f".{out.name}.lock"), out):
        entries = _earlier_work(out, part, urls)
        outcomes = {entry.url: entry.outcome for entry in entries}
        untried = [url for url in urls if url not in outcomes]
        failed = [url for url, outcome in outcomes.items() if outcome not in FINAL_OUTCOMES]
        if out.exists() and not part.exists():
            if not untried and not failed:
                return Counter(outcomes.values())
            with atomic_path(part) as temporary:
                shutil.copyfile(out, temporary)
        with atomic_path(log_path(out)) as temporary:
            temporary.write_text("".join(map(_line, entries)))
        done = len(urls) - len(untried) - len(failed)

        with part.open("ab") as warc, log_path(out).open("a", buffering=1) as log:
            warc.seek(warc.truncate(entries[-1].warc_bytes if entries else 0))

            def record(url: str, result: Visit | Skipped) -> None:
                nonlocal done
                if isinstance(result, Visit):
                    date = {"WARC-Date": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
                    try:
                        write_record(warc, "response", result.url, result.response, date)
                        warc.flush()
                    except BaseException:
                        log.close()  # No later entry may vouch for half a record.
                        raise
                outcome, detail = (FETCHED, "") if isinstance(result, Visit) else (result.outcome, result.detail)
                log.write(_line(Entry(url, outcome, detail, warc.tell())))
                outcomes[url], done = outcome, done + 1
                progress(done, len(urls))

            asyncio.run(_visit_all([untried, failed], options, record))
            os.fsync(warc.fileno())
        if FETCHED in outcomes.values():
            part.replace(out)
        else:
            part.unlink()
    return Counter(outcomes.values())


async def _visit_all(
    rounds: list[list[str]], options: FetchOptions, record: Callable[[str, Visit | Skipped], None]
) -> None:
    # Host names are looked up on these threads, and one that never answers keeps its thread past the time-out.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 * options.concurrency))
    visitor = Visitor(options)

    async def work(lanes: deque[deque[str]]) -> None:
        while lanes:
            queue = lanes.popleft()
            while queue:
                url = queue.popleft()
                try:
                    record(url, await visitor.visit(url))
                except Skipped as skipped:
                    record(url, skipped)

    async with visitor.client:
        for urls in rounds:
            by_host: dict[str, deque[str]] = defaultdict(deque)
            for url in urls:
                by_host[host_of(url)].append(url)
            # Only `per_host` workers take up a host, so a common one holds up no other. The longest starts first.
            queues = sorted(by_host.values(), key=len, reverse=True)
            lanes = deque(queue for queue in queues for _ in range(min(options.per_host, len(queue))))
            await asyncio.gather(*(work(lanes) for _ in range(options.concurrency)))

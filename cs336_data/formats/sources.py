"""From what the user typed to the list of input files."""

import glob
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import mmh3

from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.places import is_url
from cs336_data.formats.decoding import read_text
from cs336_data.formats.runs import MARKER, SUMMARY, check_whole, files_of, is_run, parse_summary, read_summary
from cs336_data.formats.streams import filesystem_of, is_http

COMMON_CRAWL = "https://data.commoncrawl.org/"
MAX_CONNECTIONS = 10  # Common Crawl blocks those who use more.
SAMPLED_BYTES = 16 << 10
STAMP_FIELDS = ("ETag", "etag", "md5Hash", "blob_id", "generation", "mtime", "LastModified", "last_modified", "created")


@dataclass(frozen=True)
class Source:
    """One input file."""

    location: str
    """An absolute path or a URL."""
    size: int
    """Bytes as stored; 0 where that is not known without a request, as for Common Crawl's files in a list."""
    fingerprint: int
    """64 bits, distinct among the sources of a run. A local file keeps its own when it is moved or renamed."""
    stamp: str
    """Changes whenever the file does."""


def find_sources(patterns: Iterable[str | os.PathLike[str]], *, skip: Path | None = None) -> list[Source]:
    """The files that some paths, folders, globs, URLs, lists of paths and earlier runs stand for, once each, sorted.

    A run's summary.json stands for that run's inputs.
    Folders and globs leave out `skip`, which is the folder being written.
    """
    found: dict[object, Source] = {}
    for given in [patterns] if isinstance(patterns, str | os.PathLike) else patterns:
        pattern = os.fspath(given).removeprefix("file://")
        try:
            matches = list(_remote(pattern) if is_url(pattern) else _local(pattern, skip and skip.resolve()))
        except OSError as error:
            raise DataError(f"{error.filename or pattern}: {error.strerror or error}") from error
        if not matches:
            raise UsageError(f"{pattern}: no input file matches")
        for identity, source in matches:
            if identity not in found or source.location < found[identity].location:
                found[identity] = source
    sources, copies = [], dict[int, int]()
    for source in sorted(found.values(), key=lambda source: source.location):
        copy = copies[source.fingerprint] = copies.get(source.fingerprint, -1) + 1
        sources.append(replace(source, fingerprint=_hash(f"{source.fingerprint} {copy}".encode())) if copy else source)
    return sources


def short_names(paths: Sequence[str]) -> list[str]:
    """Each file's name, with its folders where another file has the same name."""
    uses = Counter(Path(path).name for path in paths)
    shared = os.path.commonpath(paths) if len(set(paths)) > 1 else "/"
    return [Path(path).name if uses[Path(path).name] == 1 else os.path.relpath(path, shared) for path in paths]


def _hash(data: bytes) -> int:
    return mmh3.mmh3_x64_128_utupledigest(data)[0]


def _is_list(name: str) -> bool:
    return name.lower().endswith((".paths", ".paths.gz"))


def _is_wanted(name: str) -> bool:
    """Whether a file in a folder is an input. A list of paths there only describes the files beside it."""
    return not (name.startswith(".") or name.endswith(".part") or name == "_SUCCESS" or _is_list(name))


def _fixed_folder(pattern: str) -> str:
    """The folder that holds all of a glob's matches."""
    return re.split(r"[*?\[]", pattern + "/")[0].rpartition("/")[0]


def _listed(location: str) -> Iterator[tuple[object, Source]]:
    """Common Crawl's files never change, there or on a mirror, so they cost no requests. Any other is looked up."""
    from multiprocessing.pool import ThreadPool

    others: dict[str, None] = {}
    for number, line in enumerate(map(str.strip, read_text(location).split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not is_url(line) and re.search(r"[\s<>]", line):
            raise UsageError(f"{location}: line {number} is neither a URL nor a Common Crawl path: {line[:80]!r}")
        url = line if is_url(line) else COMMON_CRAWL + line.lstrip("/")
        if url.startswith(COMMON_CRAWL) or "/crawl-data/" in url:
            yield url, Source(url, 0, _hash(url.encode()), "listed")
        else:
            others[url] = None
    with ThreadPool(MAX_CONNECTIONS) as pool:
        for url, matches in zip(others, pool.imap(lambda url: list(_looked_up(url)), others), strict=True):
            if not matches:
                raise UsageError(f"{location}: no input file matches {url}")
            yield from matches


def _local(pattern: str, skip: Path | None) -> Iterator[tuple[object, Source]]:
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    if pattern and os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        paths = [path]
    else:
        paths = [Path(name) for name in glob.glob(str(path), recursive=True) if pattern]  # noqa: PTH207
        if skip and not Path(_fixed_folder(str(path))).resolve().is_relative_to(skip):
            paths = [path for path in paths if not path.resolve().is_relative_to(skip)]
        if not all(_is_list(path.name) for path in paths):
            paths = [path for path in paths if _is_wanted(path.name)]
    walked = {skip} if skip else set()
    for path in paths:
        if _is_list(path.name) and path.is_file():
            yield from _listed(str(path))
        elif path.name == SUMMARY and len(paths) == 1 and is_run(path.parent):
            yield from _inputs_of(path.parent)
        elif path.is_dir():
            if path.resolve() == skip:
                raise UsageError(f"{pattern}: the output folder cannot also be an input")
            yield from map(_local_source, _walk(path, walked))
        else:
            yield _local_source(path)


def _inputs_of(run: Path) -> Iterator[tuple[object, Source]]:
    """The files that a run read, as they are now."""
    for source in (Source(**each) for each in read_summary(run)["inputs"]):
        if source.stamp == "listed":
            yield source.location, source
        else:
            yield from (
                _looked_up(source.location) if is_url(source.location) else [_local_source(Path(source.location))]
            )


def _walk(folder: Path, walked: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in walked:
        return
    walked.add(real)
    if is_run(folder):
        read_summary(folder, needs=("documents",))
        yield from files_of(folder, "documents")
        return
    for path in folder.iterdir():
        if _is_wanted(path.name):
            if path.is_dir():
                # A run is an input only when it is named: otherwise an output kept beside the inputs would be read.
                if not (is_run(path) or (path / MARKER).exists()):
                    yield from _walk(path, walked)
            elif path.is_file() or not path.exists():  # A broken link is a missing input, and must be named.
                yield path


def _local_source(path: Path) -> tuple[object, Source]:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"{path}: an input must be a file that can be read again, not a pipe or a device")
    with path.open("rb", buffering=0) as file:
        head = file.read(SAMPLED_BYTES)
        file.seek(max(len(head), status.st_size - SAMPLED_BYTES))
        fingerprint = _hash(b"%d %b%b" % (status.st_size, head, file.read(SAMPLED_BYTES)))
    # A link keeps its own name, which may be the only one that tells the format.
    location = str(path.parent.resolve() / path.name)
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
    return identity, Source(location, status.st_size, fingerprint, stamp)


def _remote(url: str) -> Iterator[tuple[object, Source]]:
    return _listed(url) if _is_list(url) else _looked_up(url)


def _looked_up(url: str) -> Iterator[tuple[object, Source]]:
    if is_http(url):
        from cs336_data.core.http import describe

        size, validator = describe(url)
        yield url, Source(url, size or 0, _hash(url.encode()), f"{size} {validator}")
    else:
        try:
            yield from _in_filesystem(url)
        except (DataError, OSError):
            raise
        except Exception as error:  # Each backend has errors of its own, such as for missing credentials.
            raise DataError(f"{url}: {type(error).__name__}: {error}") from error


def _in_filesystem(url: str) -> Iterator[tuple[object, Source]]:
    """Sizes and stamps come with the listing, so no file is opened."""
    filesystem, root = filesystem_of(url)
    if filesystem.isfile(root):
        entries = {root: filesystem.info(root)}
    else:
        entries = _entries_under(filesystem, root, is_glob=glob.has_magic(root))
    _, chained, container = url.partition("::")
    for name, entry in entries.items():
        location = filesystem.unstrip_protocol(name) + chained + container
        stamp = " ".join(str(entry[field]) for field in ("size", *STAMP_FIELDS, "CRC") if field in entry)
        yield location, Source(location, entry["size"] or 0, _hash(location.encode()), stamp)


def _entries_under(filesystem: Any, root: str, *, is_glob: bool) -> dict[str, Any]:
    """The inputs that a remote folder or glob stands for, each with what the listing says of it."""
    listing = filesystem.glob(root, detail=True) if is_glob else filesystem.find(root, detail=True)
    files = {name: entry for name, entry in listing.items() if entry["type"] == "file"}
    entries = {name: files[name] for name in _inputs_among(filesystem, root, list(files), is_glob)}
    if is_glob and not root.endswith("**"):
        for folder in listing.keys() - files.keys():
            if _is_wanted(PurePosixPath(folder).name):
                entries |= _entries_under(filesystem, folder, is_glob=False)
    return entries


def _inputs_among(filesystem: Any, root: str, names: list[str], is_glob: bool) -> list[str]:
    """The inputs in a remote listing, by the rules for a local folder."""
    top = PurePosixPath(_fixed_folder(root) if is_glob else root)
    paths = {PurePosixPath(name): name for name in names}
    summaries = {path.parent: parse_summary(filesystem.cat_file(paths[path])) for path in paths if path.name == SUMMARY}
    wanted = [path for path in paths if all(map(_is_wanted, path.parts[len(top.parts) :]))]
    if not is_glob and (summary := summaries.get(top)):
        documents = [paths[path] for path in wanted if path.parent == top / "documents" and path.suffix == ".parquet"]
        check_whole(filesystem.unstrip_protocol(root), summary, {"documents": len(documents)})
        return documents
    runs = {folder for folder, summary in summaries.items() if summary}
    runs |= {path.parent.parent for path in paths if path.parent.name == MARKER}
    runs.discard(top)
    return [paths[path] for path in wanted if runs.isdisjoint(path.parents)]

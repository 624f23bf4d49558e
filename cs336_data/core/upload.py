"""Copy a folder of results to any fsspec URL, so that an interrupted upload goes on and no one else's file is lost.

A record at the URL lists our files with their checksums. A file is listed before it is sent, and one that is to change
is deleted before it is listed. So a listed file of the right size is the right file, and any other is not ours.
"""

import json
import posixpath
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path, PurePosixPath
from typing import Any

from isal.isal_zlib import crc32

from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.places import filesystem_at, remote_errors
from cs336_data.core.stamps import Stamp

CONNECTIONS = 8
STAGE = "upload"


class Upload:
    """`record` is the record's name. A change to one of the `editable` files makes it the user's."""

    def __init__(self, place: Path, record: str, *, editable: Collection[str] = ()) -> None:
        if str(place).lower().startswith(("http://", "https://")):
            raise UsageError(f"{place}: results cannot be written over HTTP. Name the store, as in s3://BUCKET/FOLDER")
        self.place, self._record, self._editable = place, record, editable
        self._store, self._root = filesystem_at(place)
        self.look()

    def look(self) -> None:
        with remote_errors(self.place):
            self._store.invalidate_cache()
            # Not `find`, which takes a refusal for an empty folder.
            try:
                self._store.ls(self._root)
            except FileNotFoundError:
                self._require_bucket()
            self._store.invalidate_cache()
            found = self._store.find(self._root, detail=True)
            self.sizes: dict[str, int] = {
                posixpath.relpath(f"/{path.lstrip('/')}", f"/{self._root.lstrip('/')}"): entry["size"]
                for path, entry in found.items()
                if not path.endswith("/")  # What a web console makes for an empty folder.
            }
            record = self._read_record() if self.sizes.pop(self._record, None) is not None else {}
        if "." in self.sizes:
            raise UsageError(f"{self.place}: this is a file. Give a new folder")
        self.key: str | None = record.get("key")
        """What the files were made from. None if we have never written here."""
        self.files: dict[str, list[int]] = record.get("files", {})

    def _require_bucket(self) -> None:
        """Folders are made as needed, but a bucket is not: its name may be mistyped."""
        path = PurePosixPath(self._root)
        with suppress(PermissionError):  # Keys may be good for one prefix only.
            if not path.is_absolute() and not any(map(self._is_there, [path, *path.parents[:-1]])):
                raise DataError(f"{self.place}: there is no bucket {path.parts[0]}. Make it first")

    def _is_there(self, path: PurePosixPath) -> bool:
        with suppress(FileNotFoundError):
            return bool(self._store.info(str(path)))
        return False

    def _read_record(self) -> dict[str, Any]:
        try:
            record = json.loads(self._store.cat_file(self._path(self._record)))
            return {"key": str(record["key"]), "files": dict(record["files"])}
        except (ValueError, LookupError, TypeError):
            raise DataError(f"{self.place}: its {self._record} is damaged. Give a new folder") from None

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _write(self, write: Callable[[str], Any], name: str) -> None:
        try:
            write(self._path(name))
        except FileNotFoundError:  # Only some stores have folders.
            self._store.makedirs(posixpath.dirname(self._path(name)), exist_ok=True)
            write(self._path(name))

    def _save(self) -> None:
        content = json.dumps({"key": self.key or "", "files": self.files}).encode()
        self._write(lambda path: self._store.pipe_file(path, content), self._record)

    def claim(self) -> None:
        """Before any work: the place must be new, empty or ours, and take a write."""
        if self.key is None and (other := next((name for name in self.sizes if name[0] != "."), None)):
            raise UsageError(f"{self.place}: it is not empty: it holds {other}. Give a new folder")
        with remote_errors(self.place):
            self._save()

    def has(self, name: str) -> bool:
        return name in self.files and self.sizes.get(name) == self.files[name][1]

    def require_ours(self, names: Iterable[str]) -> None:
        """Refuse if writing or deleting these would cost the user a file."""
        for name in sorted(self.sizes.keys() & names):
            if name not in self.files:
                cause = "cs336-data did not write this, and it is in the way of a result"
            elif name in self._editable and self._is_edited(name):
                cause = "it has been edited, and would be replaced"
            else:
                continue
            raise UsageError(f"{self.place}/{name}: {cause}. Move it, or use another folder")

    def _is_edited(self, name: str) -> bool:
        with remote_errors(self.place):
            content = self._store.cat_file(self._path(name))
        return bool(content) and crc32(content) != self.files[name][0]

    def send(
        self,
        folder: Path,
        stamps: dict[str, Stamp],
        key: str,
        *,
        last: str = "",
        progress: Callable[[str, int, int], None] | None = None,
    ) -> None:
        """Make our files there those of `stamps`. The file `last` is there only while all the others are."""
        self.look()
        files = {name: list(stamp[:2]) for name, stamp in stamps.items()}
        self.require_ours([*files, *self.files])
        stale = {name for name in self.files if self.files[name] != files.get(name) or not self.has(name)}
        missing = [name for name in sorted(files) if name != last and (name in stale or not self.has(name))]
        with remote_errors(self.place), ThreadPool(CONNECTIONS if self._store.async_impl else 1) as threads:
            if last in self.sizes:
                self._store.rm_file(self._path(last))
            threads.map(self._store.rm_file, map(self._path, (stale & self.sizes.keys()) - {last}))
            self.key, self.files = key, files
            self._save()
            for count, _ in enumerate(threads.imap_unordered(lambda name: self._put(folder, name), missing), 1):
                if progress:
                    progress(STAGE, len(files) - len(missing) + count - bool(last), len(files) - bool(last))
            self._store.invalidate_cache()
            if self._read_record().get("files") != files:
                raise DataError(f"{self.place}: another command wrote here at the same time. Repeat this one")
            if last:
                self._put(folder, last)

    def _put(self, folder: Path, name: str) -> None:
        self._write(lambda path: self._store.put_file(str(folder / name), path), name)

    def replace(self, name: str, content: bytes) -> None:
        """Add one file to ours, or replace it."""
        self.require_ours([name])
        with remote_errors(self.place):
            if name in self.sizes:
                self._store.rm_file(self._path(name))
            self.files[name] = [crc32(content), len(content)]
            self._save()
            self._write(lambda path: self._store.pipe_file(path, content), name)

    def hand_over(self) -> None:
        """Delete the record, which makes the files the user's."""
        with remote_errors(self.place):
            self._store.rm_file(self._path(self._record))

"""A store as DuckDB should see it."""

from typing import Any

from fsspec import AbstractFileSystem


class Ranges(AbstractFileSystem):
    """Fetches only the bytes that are asked for: a backend's own files read megabytes ahead, past unwanted columns.

    It has a protocol of its own, since DuckDB would want an extension for `s3://`.
    """

    cachable = False

    def __init__(self, store: Any, protocol: str) -> None:
        super().__init__()
        self._store, self.protocol = store, protocol

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.split("://", 1)[-1]

    def ls(self, path: str, detail: bool = True, **_: Any) -> Any:
        return self._store.ls(self._strip_protocol(path), detail=detail)

    def info(self, path: str, **_: Any) -> Any:
        return self._store.info(self._strip_protocol(path))

    def modified(self, path: str) -> Any:
        return self._store.modified(self._strip_protocol(path))

    def _open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        return self._store.open(path, mode, cache_type="none")

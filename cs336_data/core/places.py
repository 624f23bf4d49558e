"""A folder that may be local or at any fsspec URL."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from cs336_data.core.errors import DataError, UsageError

Location = str | os.PathLike[str]
# The libraries under fsspec's backends each have errors of their own, such as for missing credentials.
BACKENDS = ("botocore", "aiobotocore", "aiohttp", "s3fs", "gcsfs", "google", "azure", "paramiko", "huggingface_hub")


def is_url(location: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+(://|::)", location) is not None


def is_remote(place: object) -> bool:
    return is_url(str(place))


def place_of(location: Location) -> Path:
    """A `Path`, or for a URL a `UPath`. That has the same methods, but only they can open it."""
    name = os.fspath(location) if isinstance(location, os.PathLike) else str(location)
    if not is_url(name := name.removeprefix("file://")):
        return Path(name).expanduser()
    from upath import UPath

    try:
        with warnings.catch_warnings(action="ignore"):  # That it has no class of its own for a protocol.
            place = UPath(name.rstrip("/"))
        place.fs.invalidate_cache()
    except (ImportError, ValueError, NotImplementedError) as error:
        raise UsageError(f"{name}: {error}") from error
    return cast(Path, place)


def filesystem_at(place: Path) -> tuple[Any, str]:
    """A remote place's fsspec file system, and its path there."""
    remote: Any = place
    return remote.fs, remote.path.rstrip("/")


def full_name(place: Path) -> str:
    """One spelling for each place: that of the inputs found there."""
    if not is_remote(place):
        return str(place.resolve())
    store, path = filesystem_at(place)
    return str(store.unstrip_protocol(store._strip_protocol(path)))


@contextmanager
def remote_errors(place: object) -> Iterator[None]:
    """Turn a store's refusal into one line that names the place."""
    try:
        yield
    except Exception as error:
        of_store = isinstance(error, OSError) or type(error).__module__.partition(".")[0] in BACKENDS
        if not (of_store and is_remote(place)):
            raise
        raise DataError(f"{place}: {type(error).__name__}: {' '.join(str(error).split())}") from error

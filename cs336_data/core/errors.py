"""Problems the user can fix. The command prints their message and no traceback."""

import os
import re
from importlib.util import find_spec


class DataError(Exception):
    """The job cannot be done. The message names the file or step, and the cause."""

    exit_code = 1


class UsageError(DataError, ValueError):
    """An argument or setting is wrong."""

    exit_code = 2


class DamagedInput(DataError):
    """An input file is cut, corrupt or not what it claims to be. What was read before the damage is whole."""


class GarbledInput(DamagedInput):
    """The exception to that: a checksum failed after pages that it covers had been read, so they may be wrong."""


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Call it before any work. It does not import the module."""
    if not find_spec(module):
        raise UsageError(
            f"{purpose} needs the {extra} extra: uv sync --extra {extra}, or pip install 'cs336-data[{extra}]'"
        )


def require_utf8(name: str) -> None:
    """For a path that must be written into a recipe or handed to Arrow, neither of which can hold other bytes."""
    if name.encode(errors="replace").decode() != name:
        raise UsageError(f"{name!a}: this path is not UTF-8. Rename it")


def require_local(output: str | os.PathLike[str]) -> None:
    """Refuse a URL as the place to write, even once `Path` has made `s3:/bucket` of `s3://bucket`."""
    if found := re.match(r"([A-Za-z][A-Za-z0-9+.-]+)(?:::?[A-Za-z0-9+.-]+)*:(?:/|$)", os.fspath(output)):
        raise UsageError(
            f"cannot write to {found[1]}:// or any other URL. Give a local path, and copy the result there"
        )

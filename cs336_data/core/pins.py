"""A pin is `NAME@sha256:HASH`: it says which bytes a model or file must have, so settings alone identify a result."""

import hashlib
from pathlib import Path

from cs336_data.core.errors import DataError, UsageError, require_utf8

MARK = "@sha256:"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def name_of(reference: str) -> str:
    return reference.partition(MARK)[0]


def hash_of(reference: str) -> str:
    """The pinned hash, or "" for a plain name."""
    return reference.partition(MARK)[2]


def pin(reference: str, name: str, digest: str) -> str:
    """The pin for `name`, which must agree with any hash that `reference` already has."""
    require_utf8(name)
    if hash_of(reference) not in ("", digest):
        raise DataError(
            f"{name}: the recipe pins sha256 {hash_of(reference)}, but it now has {digest}. "
            f"Restore it, or delete the '{MARK}...' part to use this one."
        )
    return f"{name}{MARK}{digest}"


def pin_file(reference: str) -> str:
    path = Path(name_of(reference)).expanduser().absolute()
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    return pin(reference, str(path), sha256(path))

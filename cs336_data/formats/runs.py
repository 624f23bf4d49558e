"""Recognising a run folder, and checking that it is whole."""

import json
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.places import is_remote, remote_errors

FORMAT_VERSION = 1
MARKER, SUMMARY = ".cs336-data", "summary.json"
TABLES = ("ledger", "documents", "sample", "removed")


def parse_summary(data: bytes) -> dict[str, Any] | None:
    """None unless one of our runs wrote it. Other programs also write a summary.json with a format version."""
    try:
        summary = json.loads(data)
        return summary if type(summary["format_version"]) is int and summary["versions"]["cs336-data"] else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _summary_of(folder: Path) -> dict[str, Any] | None:
    # A store's refusal is no sign that the run is not there.
    with remote_errors(folder), suppress(FileNotFoundError if is_remote(folder) else OSError):
        return parse_summary((folder / SUMMARY).read_bytes())
    return None


def is_run(folder: Path) -> bool:
    return _summary_of(folder) is not None


def files_of(run: Path, table: str) -> list[Path]:
    return sorted((run / table).glob("[!.]*.parquet"))


def read_recipe(run: Path) -> dict[str, Any]:
    """As written, so it can be read after its models and files have gone."""
    try:
        return tomllib.loads((run / "recipe.toml").read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{run / 'recipe.toml'}: not valid TOML: {error}") from None


def read_summary(run: Path, *, needs: tuple[str, ...] = ()) -> dict[str, Any]:
    """The summary of a finished run, in which no file of the tables named by `needs` may be missing."""
    if (summary := _summary_of(run)) is None:
        raise UsageError(f"{run}: not a finished run (it has no readable {SUMMARY})")
    check_whole(run, summary, {table: len(files_of(run, table)) for table in needs})
    return summary


def check_whole(run: Path | str, summary: dict[str, Any], found: dict[str, int]) -> None:
    """Refuse a run of a newer format, or one whose tables do not hold as many files as it wrote."""
    if summary["format_version"] > FORMAT_VERSION:
        raise DataError(
            f"{run}: written in format {summary['format_version']} by a newer cs336-data; upgrade to read it"
        )
    for table, written in summary.get("files", {}).items():
        if found.get(table, written) != written:
            raise DataError(
                f"{run}/{table}: it holds {found[table]} files where the run wrote {written}. Repeat the run"
            )

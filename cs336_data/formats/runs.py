"""Recognising a run folder, and checking that it is whole."""

import json
import tomllib
from pathlib import Path
from typing import Any

from cs336_data.core.errors import DataError, UsageError

FORMAT_VERSION = 1
MARKER, SUMMARY = ".cs336-data", "summary.json"
TABLES = ("ledger", "documents", "sample")


def _summary_of(folder: Path) -> dict[str, Any] | None:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        return None
    return summary if isinstance(summary, dict) and "format_version" in summary else None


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
    if summary["format_version"] > FORMAT_VERSION:
        raise DataError(
            f"{run}: written in format {summary['format_version']} by a newer cs336-data; upgrade to read it"
        )
    for table, written in summary.get("files", {}).items():
        if table in needs and (found := len(files_of(run, table))) != written:
            raise DataError(f"{run / table}: it holds {found} files where the run wrote {written}. Repeat the run")
    return summary

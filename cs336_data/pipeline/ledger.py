"""Queries on a run's Parquet files. Every count that the project reports comes from here."""

import glob
import os
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from cs336_data.core.places import filesystem_at, is_remote
from cs336_data.engine.pool import available_cpus
from cs336_data.formats.runs import TABLES, files_of
from cs336_data.steps.base.step import CUT_BYTES, STOOD_ASIDE, VERDICT

MOST_THREADS = 4  # They share the memory limit.


def connect(run: Path) -> duckdb.DuckDBPyConnection:
    """A database with the views `ledger`, `documents` and `sample`, each if the run has such files."""
    database = duckdb.connect(
        config={
            "memory_limit": "1GB",
            "threads": min(available_cpus(), MOST_THREADS),
            # DuckDB makes this folder only if a query spills. Its own choice is the working directory.
            "temp_directory": str(Path(tempfile.gettempdir(), f"cs336-data-{os.urandom(6).hex()}")),
            "autoinstall_known_extensions": False,
            "parquet_metadata_cache": len(files_of(run, "ledger")) <= 1000,  # It is outside the memory limit.
        }
    )
    database.execute("SET enable_progress_bar = false")
    for table in TABLES:
        add_view(database, table, run / table)
    return database


def add_view(database: duckdb.DuckDBPyConnection, name: str, folder: Path, *, filename: bool = False) -> None:
    if any(folder.glob("*.parquet")):
        files = f"{name_in(database, folder)}/*.parquet"
        database.read_parquet(files, hive_partitioning=False, filename=filename).create_view(name)


def name_in(database: duckdb.DuckDBPyConnection, path: Path) -> str:
    """What the database calls a file or folder. It reads a remote one through fsspec, in ranges."""
    if not is_remote(path):
        return literal_path(path)
    store, name = filesystem_at(path)
    protocol = f"store{id(store)}"
    if not database.filesystem_is_registered(protocol):
        from cs336_data.core.ranges import Ranges

        database.register_filesystem(Ranges(store, protocol))
    return f"{protocol}://{glob.escape(name)}"


def literal_path(path: Path) -> str:
    """DuckDB reads every path as a glob."""
    return glob.escape(str(path.absolute()))


def count_steps(run: Path, steps: list[str], *, annotated: bool = False) -> dict[str, Any]:
    """The summary's counts: pages in and out, the pages that each step removed, and the bytes it cut from the rest."""
    with connect(run) as database:
        columns = database.table("ledger").columns
        cuts = [step for step in steps if f"{step}_{CUT_BYTES}" in columns and not annotated]
        totals = {
            "documents_in": "count(*)",
            "documents_out": "count(*) FILTER (step IS NULL)",
            "bytes_in": "sum(bytes)",
            "tokens": "sum(tokens * copies)",
            "distinct_tokens": "sum(tokens) FILTER (step IS NULL)",
            "lines_removed": "sum(lines_removed)",
        }
        sums = [*totals.values(), *(f'sum("{step}_{CUT_BYTES}") FILTER (step IS NULL)' for step in cuts)]
        (found,) = database.execute(
            f"SELECT {', '.join(f'coalesce({each}, 0)' for each in sums)} FROM ledger"
        ).fetchall()
        return {
            **dict(zip(totals, found, strict=False)),
            "steps": _removals(database, steps, ""),
            **({"verdicts": _removals(database, steps, VERDICT)} if annotated else {}),
            CUT_BYTES: dict(zip(cuts, found[len(totals) :], strict=True)),
            STOOD_ASIDE: _spared(database, [step for step in steps if f"{step}_{STOOD_ASIDE}" in columns]),
        }


def _spared(database: duckdb.DuckDBPyConnection, steps: list[str]) -> dict[str, dict[str, int]]:
    """By step and language, the pages that were spared what suits only English."""
    query = 'SELECT "{0}", count(*) FROM ledger WHERE "{0}" IS NOT NULL GROUP BY ALL ORDER BY 2 DESC, 1'
    found = {step: dict(database.execute(query.format(f"{step}_{STOOD_ASIDE}")).fetchall()) for step in steps}
    return {step: languages for step, languages in found.items() if languages}


def _removals(database: duckdb.DuckDBPyConnection, steps: list[str], prefix: str) -> list[dict[str, Any]]:
    reasons: dict[str | None, dict[str, int]] = {step: {} for step in (None, *steps)}
    query = f"SELECT {prefix}step, {prefix}reason, count(*) FROM ledger GROUP BY ALL ORDER BY 3 DESC, 2"
    for step, reason, pages in database.execute(query).fetchall():
        reasons[step][reason] = pages
    return [{"name": step, "removed": sum(reasons[step].values()), "reasons": reasons[step]} for step in steps]

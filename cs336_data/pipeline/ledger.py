"""Queries on a run's Parquet files. Every count that the project reports comes from here."""

import glob
import os
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from cs336_data.engine.pool import available_cpus
from cs336_data.formats.runs import TABLES, files_of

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
        files = f"{literal_path(folder)}/*.parquet"
        database.read_parquet(files, hive_partitioning=False, filename=filename).create_view(name)


def literal_path(path: Path) -> str:
    """DuckDB reads every path as a glob."""
    return glob.escape(str(path.absolute()))


def count_steps(run: Path, steps: list[str]) -> dict[str, Any]:
    """The summary's counts: pages in and out, and what each step removed, by reason."""
    with connect(run) as database:
        rows = database.execute(
            """SELECT step, reason, count(*), sum(bytes), sum(tokens * copies), sum(tokens), sum(lines_removed)
            FROM ledger GROUP BY ALL ORDER BY 3 DESC, 2"""
        ).fetchall()
    reasons: dict[str | None, dict[str, int]] = {step: {} for step in (None, *steps)}
    for step, reason, pages, *_ in rows:
        reasons[step][reason] = pages
    return {
        "documents_in": sum(row[2] for row in rows),
        "documents_out": sum(reasons[None].values()),
        "bytes_in": sum(row[3] for row in rows),
        "tokens": sum(row[4] or 0 for row in rows),
        "distinct_tokens": sum(row[5] for row in rows if row[0] is None),
        "lines_removed": sum(row[6] or 0 for row in rows),
        "steps": [{"name": step, "removed": sum(reasons[step].values()), "reasons": reasons[step]} for step in steps],
    }

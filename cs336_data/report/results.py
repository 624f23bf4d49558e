"""A finished run, open for queries."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from cs336_data.core.errors import DataError
from cs336_data.core.places import Location, place_of
from cs336_data.formats.runs import files_of, read_recipe, read_summary
from cs336_data.pipeline.ledger import add_view, connect, name_in
from cs336_data.steps.base.step import VERDICT

Row = dict[str, Any]

UNIFORM = "(hash({key}, {seed}::UBIGINT) + 1.0) / 18446744073709551617.0"
"""SQL for a seeded draw in (0, 1)."""


class Results:
    def __init__(self, folder: Path, summary: Row, database: duckdb.DuckDBPyConnection) -> None:
        self.folder, self.summary, self._database = folder, summary, database
        self.steps: list[str] = [step["name"] for step in summary["steps"]]
        self.rules: list[Row] = summary["rules"]
        self._shards: dict[int, str] = {}
        self._files: dict[str, list[str]] = {}
        self._ledger_columns = "*"
        add_view(database, "filed", folder / "ledger", filename=True)

    def rows(self, query: str, *parameters: Any) -> list[Row]:
        """Text from a page or from the user goes in `parameters`, never in the query."""
        names = [column[0] for column in self._database.execute(query, parameters).description]
        return [dict(zip(names, row, strict=True)) for row in self._database.fetchall()]

    def arrays(self, query: str) -> dict[str, Any]:
        return self._database.execute(query).fetchnumpy()

    def find(self, query: str, *parameters: Any) -> list[Row]:
        """A query on `filed`, the ledger with a `filename`. Later look-ups of these ids open only those files."""
        rows = self.rows(query, *parameters)
        self._shards |= {row["id"]: Path(row.pop("filename")).name for row in rows}
        return rows

    def pages(self, ids: Iterable[int]) -> dict[int, Row]:
        """Whole ledger rows, by id."""
        return self._look_up("ledger", self._ledger_columns, ids)

    def samples(self, ids: Iterable[int], columns: str = "* EXCLUDE (text, cleaned)") -> dict[int, Row]:
        """The sample's rows for those of the pages that are in it."""
        return self._look_up("sample", columns, ids)

    def documents(self, ids: Iterable[int]) -> dict[int, Row]:
        return self._look_up("documents", "id, text", ids)

    def removed(self, ids: Iterable[int]) -> dict[int, Row]:
        """The texts that the run kept of some pages that corpus steps removed."""
        return self._look_up("removed", "*", ids)

    def _look_up(self, table: str, columns: str, ids: Iterable[int]) -> dict[int, Row]:
        wanted = set(map(int, ids))
        if not (wanted and self.has(table)):
            return {}
        if unknown := wanted - self._shards.keys():
            self.find(f"SELECT id, filename FROM filed WHERE {among(unknown)}")
        # The tables' files are named by shard, and an input's sample by the first of its shards.
        names = self._file_names(table)
        places = {bisect_right(names, self._shards[each]) for each in wanted & self._shards.keys()} - {0}
        if not places:
            return {}
        files = [name_in(self._database, self.folder / table / names[place - 1]) for place in sorted(places)]
        self._database.read_parquet(files, hive_partitioning=False).create_view("some_files")
        return {row["id"]: row for row in self.rows(f"SELECT {columns} FROM some_files WHERE {among(wanted)}")}

    def attach(self, name: str, other: "Results") -> None:
        """Make another run's ledger a view here."""
        add_view(self._database, name, other.folder / "ledger")

    def has(self, table: str) -> bool:
        return bool(self._file_names(table))

    def _file_names(self, table: str) -> list[str]:
        if table not in self._files:
            self._files[table] = [path.name for path in files_of(self.folder, table)]
        return self._files[table]

    def apply_verdicts(self) -> None:
        """From now on, read a run that only annotated as if it had removed pages. Tokens stay those of raw text."""
        swapped = [f"{VERDICT}{name} AS {name}" for name in ("step", "reason", "duplicate_of", "similarity")]
        tokens = f"if({VERDICT}step IS NULL OR {VERDICT}tokens IS NOT NULL, tokens, NULL) AS tokens"
        self._ledger_columns = f"* REPLACE ({', '.join(swapped)}, {tokens}, ({VERDICT}step IS NULL)::BIGINT AS copies)"
        self._database.execute(f"CREATE OR REPLACE VIEW ledger AS SELECT {self._ledger_columns} FROM filed")
        left = self.summary["documents_in"] - sum(step["removed"] for step in self.summary["verdicts"])
        self.summary = self.summary | {"steps": self.summary["verdicts"], "documents_out": left}

    @cached_property
    def columns(self) -> list[str]:
        return self._database.table("ledger").columns

    @cached_property
    def declared(self) -> dict[str, Row]:
        """Each step's declaration."""
        if "declarations" in self.summary:
            return dict(self.summary["declarations"])
        from cs336_data.pipeline.migration import declarations_for

        return declarations_for(self.steps)

    @cached_property
    def corpus_steps(self) -> list[str]:
        return [step for step in self.steps if "after_cutting" in self.declared[step]]

    @cached_property
    def mask_columns(self) -> dict[str, str]:
        """By kind, the columns that count the contact details masked in a page."""
        steps = [] if self.is_annotated else self.steps
        return {kind: f"{step}_{kind}" for step in steps for kind in self.declared[step].get("masks", ())}

    @property
    def masks(self) -> str:
        """SQL for the number of details masked in a page."""
        return " + ".join(map(quoted, self.mask_columns.values())) or "0"

    @property
    def is_annotated(self) -> bool:
        """Whether the run recorded its verdicts and removed nothing."""
        return "verdicts" in self.summary

    @cached_property
    def recipe(self) -> Row:
        return read_recipe(self.folder)

    def setting(self, step: str, name: str) -> str:
        """The key that `--set` takes."""
        return f"{self.declared[step]['key']}.{name}"


@contextmanager
def open_run(run: Location) -> Iterator[Results]:
    folder = place_of(run)
    summary = read_summary(folder, needs=("ledger",))
    try:
        with connect(folder) as database:
            results = Results(folder, summary, database)
            if not results.has("ledger"):
                raise DataError(f"{folder}: its ledger/ folder is missing or empty. Run the job again to restore it")
            yield results
    except (duckdb.IOException, duckdb.InvalidInputException) as error:
        raise DataError(f"{folder}: cannot read its Parquet files: {str(error).splitlines()[0]}") from None


def among(ids: Iterable[int], column: str = "id") -> str:
    """A condition on ids. Spelled out, because DuckDB binds a list slowly and then cannot filter as it scans."""
    return f"{column} IN ({', '.join(f'{int(each)}::UBIGINT' for each in ids) or 'NULL'})"


def literal(text: str) -> str:
    """For the name of a step or a reason."""
    return "'" + text.replace("'", "''") + "'"


def quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity, and a user's filter may return them."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(1e308, value)
    return value


def only(row: Row, names: Sequence[str]) -> Row:
    return {name: row.get(name) for name in names}

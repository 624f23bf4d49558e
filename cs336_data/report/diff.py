"""How two runs differ: in settings, in counts, and page by page."""

from collections.abc import Iterator
from typing import Any

from cs336_data.report.results import UNIFORM, Location, Results, Row, finite, open_run

TOTALS = ("documents_in", "documents_out", "tokens", "lines_removed")


def diff_runs(first: Location, second: Location, *, examples: int = 3, seed: int = 0) -> Row:
    """Each pair of values is the first run's and then the second's."""
    with open_run(first) as one, open_run(second) as other:
        runs = one, other
        removed = [{step["name"]: step["removed"] for step in each.summary["steps"]} for each in runs]
        inputs = [{source["fingerprint"]: source["location"] for source in each.summary["inputs"]} for each in runs]
        return {
            "settings": dict(_differences(one.recipe, other.recipe)),
            "inputs_only_in": [[a[key] for key in a if key not in b] for a, b in (inputs, inputs[::-1])],
            "totals": {name: [each.summary[name] for each in runs] for name in TOTALS},
            "removed": {name: [each.get(name) for each in removed] for name in removed[0] | removed[1]},
            "changes": _changes(one, other, not inputs[0].keys().isdisjoint(inputs[1]), examples, seed),
        }


def _differences(one: Any, other: Any, key: str = "") -> Iterator[tuple[str, list[Any]]]:
    """By dotted key, the two values of each setting that differs."""
    tables = [each if isinstance(each, dict) else {} for each in (one, other)]
    for name in tables[0] | tables[1]:
        yield from _differences(tables[0].get(name), tables[1].get(name), f"{key}.{name}" if key else name)
    values = [None if isinstance(each, dict) else each for each in (one, other)]
    if values[0] != values[1]:
        yield key, list(map(finite, values))


def _changes(one: Results, other: Results, share_files: bool, examples: int, seed: int) -> list[Row]:
    """Pages by their two fates: `kept`, `absent`, or step and reason. If both are `kept`, tokens or copies differ."""
    one.attach("other", other)
    # An id belongs to a file. The same pages packed in other files are known by their URL and text.
    key = "id" if share_files else "hash(hash, row_number() OVER (PARTITION BY hash ORDER BY step, reason, id))"
    columns = (
        f"{key} AS key, id, coalesce(step || '.' || reason, 'kept') AS fate, coalesce(tokens * copies, 0) AS tokens"
    )
    groups = one.rows(
        f"""SELECT coalesce(a.fate, 'absent') AS first, coalesce(b.fate, 'absent') AS second, count(*) AS pages,
            sum(coalesce(b.tokens, 0) - coalesce(a.tokens, 0)) AS tokens,
            min_by([a.id, b.id], {UNIFORM.format(key="key", seed=seed)}, {max(examples, 1)}) AS ids
        FROM (SELECT {columns} FROM ledger) a FULL JOIN (SELECT {columns} FROM other) b USING (key)
        WHERE a.fate IS DISTINCT FROM b.fate OR a.tokens != b.tokens GROUP BY ALL ORDER BY 3 DESC, 1, 2"""
    )
    pairs = [pair for group in groups for pair in group["ids"]]
    rows = one.pages(a for a, _ in pairs if a is not None) | other.pages(b for a, b in pairs if a is None)
    for group in groups:
        ids = [b if a is None else a for a, b in group.pop("ids")[:examples]]
        group["examples"] = [{"id": str(each), "url": rows[each]["url"]} for each in ids]
    return groups

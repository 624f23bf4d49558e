"""The sample as the report's sliders need it. The estimates themselves are made in static/estimate.js."""

from typing import Any

import numpy as np

from cs336_data.report.fates import flag_reason, rechecks
from cs336_data.report.results import UNIFORM, Results, Row, quoted
from cs336_data.steps.base.step import INPUT

MOST_VALUES = 300_000
"""Rows times columns, which keeps this part of the page under 3 MB."""
MOST_ROWS = 8_000


def what_if(results: Results) -> Row | None:
    if not results.rules or not results.has("sample") or results.is_annotated:
        return None
    labels = {rule["only_if"][0] for rule in results.rules if rule["only_if"]}
    names = sorted({rule["column"] for rule in results.rules} | labels)
    again = {
        (rule["step"], rule["setting"]): later["column"] for rule, later in rechecks(results.declared, results.rules)
    }
    limit = min(MOST_ROWS, MOST_VALUES // len(names))
    # Priority sampling: thin the rows to a limit, and raise light weights so that sums stay unbiased.
    columns = results.arrays(
        f"""WITH drawn AS MATERIALIZED (
            SELECT id, weight, cleaned_bytes, step, {", ".join(map(quoted, names))},
                weight / ({UNIFORM.format(key="id", seed=0)}) AS priority
            FROM sample WHERE weight > 0 ORDER BY priority DESC LIMIT {limit + 1})
        SELECT drawn.* EXCLUDE (id, step), coalesce(drawn.step = '{INPUT}', false) OR cleaned_bytes = 0 AS hopeless,
            drawn.step IS NULL AS passed, coalesce(ledger.tokens, 0) AS tokens
            {"".join(f", {quoted(name)}" for name in again.values())}
        FROM drawn JOIN ledger USING (id) ORDER BY priority DESC"""
    )
    if len(columns["weight"]) > limit:
        columns["weight"] = np.maximum(columns["weight"], columns["priority"][limit])
    filters = {rule["step"] for rule in results.rules} | {INPUT}
    (totals,) = results.rows("SELECT count(tokens) AS pages, coalesce(sum(tokens), 0) AS tokens FROM ledger")
    removed = sum(step["removed"] for step in results.summary["steps"] if step["name"] in filters)
    return {
        "totals": totals | {"passed": results.summary["documents_in"] - removed},
        "rules": [
            _described(results, rule, columns[rule["column"]].dtype, again.get((rule["step"], rule["setting"])))
            for rule in results.rules
        ],
        "pages": {
            name: _listed(columns[name][:limit]) for name in ("weight", "cleaned_bytes", "hopeless", "passed", "tokens")
        },
        "columns": {name: _listed(columns[name][:limit]) for name in (*names, *again.values())},
    }


def _described(results: Results, rule: Row, dtype: np.dtype[Any], checked_again: str | None) -> Row:
    about, switch = results.declared[rule["step"]]["settings"].get(rule["setting"], ""), None
    if rule["only_if"]:
        about = f"The probability that the page is in {rule['only_if'][1]}."
    if dtype.kind == "b":
        sentence, switch = flag_reason(results.declared, rule)
        about = f"Drop a page if {sentence}."
    return rule | {
        "key": results.setting(rule["step"], rule["setting"]),
        "checked_again": checked_again,
        "about": (about or results.declared[rule["step"]]["about"]).replace("`", ""),
        "whole_numbers": dtype.kind in "iu",
        "switch": switch,
    }


def _listed(values: np.ndarray[Any, Any]) -> list[Any]:
    """Short in JSON: flags as 0 and 1, and six significant digits. NaN breaks no rule, and neither does null."""
    if values.dtype.kind != "f":
        return (values.astype(np.int8) if values.dtype.kind == "b" else values).tolist()
    values = np.clip(np.ma.filled(values, np.nan).astype(np.float64), -1e300, 1e300)
    scale = 10.0 ** np.clip(5 - np.floor(np.log10(np.abs(np.nan_to_num(values)) + 1e-15)), 0, 20)
    return [None if value != value else value or 0 for value in (np.rint(values * scale) / scale).tolist()]

"""The pages as the report's sliders need them. The estimates themselves are made in static/estimate.js.

A page that passed the filters has every measurement in the ledger, so a stricter setting is tried on those, and
exactly while they all fit. Only the sample says what later filters make of a removed page, and so of a looser setting.
"""

from typing import Any

import numpy as np

from cs336_data.report.fates import flag_reason, meaning_of, rechecks
from cs336_data.report.results import UNIFORM, Results, Row, literal, quoted
from cs336_data.steps.base.step import CUT_BYTES, EMPTY, INPUT

MOST_VALUES = 300_000
"""Rows times columns, which keeps this part of the page under 3 MB."""
MOST_ROWS = 8_000
LARGE_LEDGER = 500_000
"""With more pages, the ledger's measurements take long to read, and the sample's are used."""
Columns = dict[str, Any]


def what_if(results: Results) -> Row | None:
    rules = [rule for rule in results.rules if rule["column"] in results.columns]
    if not rules or not results.has("sample"):
        return None
    names = sorted({rule["column"] for rule in rules} | {rule["only_if"][0] for rule in rules if rule["only_if"]})
    again = {
        (rule["step"], rule["setting"]): later
        for rule, later in rechecks(results.declared, rules)
        if later["column"] in results.columns
    }
    later_names = [later["column"] for later in again.values()]
    limit = min(MOST_ROWS, MOST_VALUES // (len(names) + len(later_names) + 7))
    failed = _failed(results, names, limit // 2)
    passed = _passed(results, names, later_names, limit - len(failed["weight"]))

    def joined(name: str) -> np.ndarray[Any, Any]:
        absent = np.ma.masked_all(len(failed["weight"]), passed[name].dtype)
        return np.ma.concatenate([passed[name], failed.get(name, absent)])

    groups = _groups(results, rules, {(later["step"], later["setting"]) for later in again.values()})
    places = {(group.pop("step"), group.pop("reason")): place for place, group in enumerate(groups)}
    causes = zip(joined("step").tolist(), joined("reason").tolist(), strict=True)
    of_page = np.array([places[cause] for cause in causes], np.int64)
    rows = {each: row for row, each in enumerate(passed["id"].tolist())}
    (totals,) = results.rows("SELECT count(tokens) AS pages, coalesce(sum(tokens), 0) AS tokens FROM ledger")
    return {
        "totals": totals | {"passed": sum(group["pages"] for group in groups if group["passed"])},
        "rules": [_described(results, rule, passed[rule["column"]].dtype, again) for rule in rules],
        "groups": groups,
        "pages": {
            "group": of_page.tolist(),
            "weight": _listed(_weighted_to(np.ma.getdata(joined("weight")), of_page, groups)),
            "site": np.unique(passed["site"], return_inverse=True)[1].tolist(),
            "original": [rows.get(each) for each in passed["duplicate_of"].tolist()],
            **{name: _listed(joined(name)) for name in ("cleaned_bytes", "tokens", CUT_BYTES)},
        },
        "columns": {name: _listed(joined(name)) for name in (*names, *later_names)},
    }


def _is_past_filters(results: Results, step: str) -> str:
    return f"({step} IS NULL OR {step} IN ({', '.join(map(literal, ['', *results.corpus_steps]))}))"


def _failed(results: Results, names: list[str], limit: int) -> Columns:
    """Sampled pages that a filter removed. One that is only an example stands for itself."""
    return _thinned(
        results,
        f"""SELECT id, greatest(weight, 1) AS weight, step, reason, cleaned_bytes, {", ".join(map(quoted, names))}
        FROM sample WHERE step != '{INPUT}'""",
        limit,
    )


def _passed(results: Results, names: list[str], later_names: list[str], limit: int) -> Columns:
    is_large = results.summary["documents_in"] > LARGE_LEDGER
    cuts = [quoted(name) for step in results.corpus_steps if (name := f"{step}_{CUT_BYTES}") in results.columns]
    measured = [f"{'s' if is_large else 'l'}.{quoted(name)}" for name in names] + list(map(quoted, later_names))
    return _thinned(
        results,
        f"""SELECT id, {"s.weight" if is_large else "1.0::DOUBLE"} AS weight, l.step, l.reason, cleaned_bytes, tokens,
            hash({"s" if is_large else "l"}.domain) AS site, duplicate_of,
            {" + ".join(f"coalesce({cut}, 0)" for cut in cuts) or 0} AS {CUT_BYTES}, {", ".join(measured)}
        FROM ledger l {"" if is_large else "LEFT"} JOIN (FROM sample WHERE weight > 0 AND step IS NULL) s USING (id)
        WHERE {_is_past_filters(results, "l.step")}""",
        limit,
    )


def _thinned(results: Results, query: str, limit: int) -> Columns:
    """Priority sampling: thin the rows to a limit, and raise light weights so that sums stay unbiased."""
    priority = f"weight / ({UNIFORM.format(key='id', seed=0)})"
    columns = results.arrays(
        f"SELECT *, {priority} AS priority FROM ({query}) ORDER BY priority DESC LIMIT {limit + 1}"
    )
    if len(columns["weight"]) > limit:
        columns["weight"] = np.maximum(columns["weight"], columns["priority"][limit])
    return {name: values[:limit] for name, values in columns.items()}


def _groups(results: Results, rules: list[Row], rechecked: set[tuple[str, str]]) -> list[Row]:
    """The pages of each fate, which the summary counts exactly, and the rule whose bound decided it."""
    places = {(rule["step"], rule["setting"]): place for place, rule in enumerate(rules)}
    kept: Row = {"name": None, "reasons": {None: results.summary["documents_out"]}}
    return [
        {
            "step": step["name"],
            "reason": reason,
            "pages": pages,
            "passed": step is kept or step["name"] in results.corpus_steps,
            "rule": places.get((step["name"], reason)),
            "rechecked": (step["name"], reason) in rechecked,
            "hopeless": reason == EMPTY,
        }
        for step in (kept, *results.summary["steps"])
        for reason, pages in step["reasons"].items()
    ]


def _weighted_to(weights: np.ndarray[Any, Any], of_page: np.ndarray[Any, Any], groups: list[Row]) -> Any:
    """Weights that add up to each group's true size. A page counts once for itself, and shares the unseen ones."""
    shares = weights - 1 + 1e-9
    unseen = np.array([group["pages"] for group in groups]) - np.bincount(of_page, minlength=len(groups))
    return 1 + unseen[of_page] * shares / np.bincount(of_page, shares, len(groups))[of_page]


def _described(results: Results, rule: Row, dtype: np.dtype[Any], again: dict[tuple[str, str], Row]) -> Row:
    declared, later = results.declared[rule["step"]], again.get((rule["step"], rule["setting"]))
    about, switch = declared["settings"].get(rule["setting"]) or f"{meaning_of(results.declared, rule)}.", None
    if dtype.kind == "b":
        sentence, switch = flag_reason(results.declared, rule)
        about = f"Drop a page if {sentence}."
    limits = declared.get("limits", {}).get(rule["setting"], {})
    return rule | {
        "key": results.setting(rule["step"], rule["setting"]),
        "checked_again": later and later["column"],
        "about": about.replace("`", ""),
        "limits": limits,
        "whole_numbers": limits.get("whole") or dtype.kind in "iu",
        "switch": switch,
    }


def _listed(values: np.ndarray[Any, Any]) -> list[Any]:
    """Short in JSON: flags as 0 and 1, and six significant digits. NaN breaks no rule, and neither does null."""
    if values.dtype.kind != "f":
        return (values.astype(np.int8) if values.dtype.kind == "b" else values).tolist()
    values = np.clip(np.ma.filled(values, np.nan).astype(np.float64), -1e300, 1e300)
    scale = 10.0 ** np.clip(5 - np.floor(np.log10(np.abs(np.nan_to_num(values)) + 1e-15)), 0, 20)
    listed = (np.rint(values * scale) / scale).astype(object)
    listed[values == 0], listed[np.isnan(values)] = 0, None
    return listed.tolist()

"""What happened to a page, in words, and the settings that would have kept it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

from cs336_data.report.results import Results, Row, finite, only
from cs336_data.steps.base.step import CUT_BYTES, EMPTY, INPUT, STOOD_ASIDE

IDENTITY = ("url", "domain", "source", "record", "bytes", "step", "reason")
OUTCOME = ("tokens", "copies", "offsets", "lines_removed", "similarity")
NOT_MEASUREMENTS = {*IDENTITY, *OUTCOME, "id", "hash", "text_hash", "duplicate_of", "has_duplicates", "position"}
DIGITS = 3
Declared = Mapping[str, Row]
"""What each step of a run declared."""


def number(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def declared_reason(declared: Declared, step: str, reason: str, row: Row) -> tuple[str, list[str]]:
    """A step's own sentence for a removal, and the assignments that undo it."""
    key, found = declared[step]["key"], declared[step]["reasons"].get(reason)
    if found is None:
        return reason.replace("_", " "), [f"{key}.enabled=false"]
    sentence, undo = found["sentence"], [key + each if each[0] == "." else each for each in found["undo"].split()]
    with suppress(KeyError, IndexError, ValueError, TypeError, AttributeError):  # A brace that names no column.
        sentence = sentence.format_map(row)
    if (share := row.get(found["raise_above"])) is not None and (above := int(share * 100 + 1) / 100) <= 1:
        undo = [f"{key}.{reason}={above}"]
    return sentence, undo


def flag_reason(declared: Declared, rule: Row) -> tuple[str, str]:
    """The same for a rule on a flag, which a step need not declare."""
    step, setting = rule["step"], rule["setting"]
    sentence, undo = declared_reason(declared, step, setting, {})
    if setting not in declared[step]["reasons"]:
        sentence = f"it is flagged {_name_of(rule)}"
        undo = [f"{declared[step]['key']}.{setting}=false"] if setting.startswith("drop_") else undo
    return sentence, " ".join(undo)


def _name_of(rule: Row) -> str:
    return str(rule["column"]).removeprefix(f"{rule['step']}_").replace("_", " ")


def meaning_of(declared: Declared, rule: Row) -> str:
    """The first sentence that a step has about what a rule measures."""
    step = declared[rule["step"]]
    about = step["columns"].get(rule["column"].removeprefix(f"{rule['step']}_")) or _name_of(rule)
    sentence = re.split(r"\.(?: |$)", about)[0].replace("`", "")
    return f"{sentence} ({rule['only_if'][1]})" if rule["only_if"] and isinstance(rule["only_if"][1], str) else sentence


def reason_sentence(results: Results, step: str, reason: str) -> str:
    """Why a step removed all the pages that it gave one reason for."""
    declared = results.declared
    if found := declared[step]["reasons"].get(reason):
        sentence, least = found["sentence"], results.recipe.get(step, {}).get(reason)
        if found["raise_above"] and isinstance(least, float):
            sentence = re.sub(rf"\{{{re.escape(found['raise_above'])}(:[^}}]*)?\}}", f"at least {least:.0%}", sentence)
        sentence = re.sub(r"\{\w+(:[^}]*)?\}", "…", sentence)  # Each page has a value of its own.
        return str(sentence[:1].upper() + sentence[1:])
    for rule, applied in (*zip(results.rules, results.rules, strict=True), *rechecks(declared, results.rules)):
        if (applied["step"], applied["setting"]) == (step, reason):
            if rule["high"] == 0 and not reason.startswith("max"):
                return flag_reason(declared, rule)[0].capitalize()
            bound = f"below {number(rule['low'])}" if rule["low"] is not None else f"above {number(rule['high'])}"
            lead = declared[step].get("after_cutting")
            return f"{meaning_of(declared, rule)}{f', {lead}' if lead else ''}: {bound}"
    return reason.replace("_", " ").capitalize()


def rechecks(declared: Declared, rules: list[Row]) -> Iterator[tuple[Row, Row]]:
    """Each rule that a later step applies again, and the rule as it stands there."""
    for rule in (rule for rule in rules if rule["setting"] in declared[rule["step"]]["rechecked"]):
        measurement = rule["column"].removeprefix(f"{rule['step']}_")
        for step, later in declared.items():
            if later.get("after_cutting") and measurement in later["columns"]:
                key = f"{declared[rule['step']]['key']}.{rule['setting']}"
                reason = f"{rule['step']}.{rule['setting']}"
                yield rule, rule | {"step": step, "setting": reason, "column": f"{step}_{measurement}", "key": key}


def _rounded(value: float, rounding: str) -> str:
    return str(value) if isinstance(value, int) else repr(float(Context(DIGITS, rounding).create_decimal(repr(value))))


def _applies(rule: Row, row: Row) -> bool:
    only_if = rule["only_if"]
    return row.get(rule["column"]) is not None and not (only_if and row[only_if[0]] != only_if[1])


def breaks(rule: Row, row: Row) -> bool:
    value, low, high = row.get(rule["column"]), rule["low"], rule["high"]
    return _applies(rule, row) and ((low is not None and value < low) or (high is not None and value > high))


def check(declared: Declared, rule: Row, row: Row) -> Row | None:
    """One rule against one page. None if the page was gone before it, or the rule is for other pages."""
    if not _applies(rule, row):
        return None
    value, low, high = row[rule["column"]], rule["low"], rule["high"]
    under = low is not None and value < low
    step = declared[rule["step"]]
    key = rule.get("key") or f"{step['key']}.{rule['setting']}"
    result = {"step": rule["step"], "reason": rule["setting"], "setting": key, "measurement": rule["column"]}
    result |= {"value": finite(value), "low": low, "high": high, "passed": not breaks(rule, row)}
    if result["passed"]:
        return result
    if isinstance(value, bool):
        return result | dict(zip(("cause", "fix"), flag_reason(declared, rule), strict=True))
    bound = f"below the minimum of {number(low)}" if under else f"above the maximum of {number(high)}"
    cause = f"{_name_of(rule)} = {number(value)}, {bound}"
    result["loosened"] = f"{key}={_rounded(value, ROUND_FLOOR if under else ROUND_CEILING)}"
    if rule["only_if"] and (label := row.get(f"{rule['step']}_label")) not in (None, rule["only_if"][1]):
        cause = f"its language is “{label}”; {rule['only_if'][1]} {cause}"
        if confidence := row.get(f"{rule['step']}_confidence"):
            key, value = f"{key.rpartition('.')[0]}.{label}", min(confidence, low or 1)
    if lead := step.get("after_cutting"):
        cause = f"{lead}, {cause}"
    return result | {"cause": cause, "fix": f"{key}={_rounded(value, ROUND_FLOOR if under else ROUND_CEILING)}"}


def unsuited(declaration: Row) -> str:
    """The part of a step that suits only English."""
    parts = declaration["english_only"]
    return "all of it" if parts is True else ", ".join(part.replace("_", " ") for part in parts)


def stood_aside(declared: Declared, row: Row) -> list[Row]:
    """The steps that spared a page, wholly or in part, because it is not in English."""
    return [
        {"step": step, "language": language, "part": unsuited(declaration)}
        for step, declaration in declared.items()
        if (language := row.get(f"{step}_{STOOD_ASIDE}"))
    ]


def verdict(declared: Declared, row: Row, checks: list[Row]) -> Row:
    """Why a page went, and assignments that get it past every rule that it is known to break."""
    step, reason = row["step"], row["reason"]
    if step is None:
        return {"cause": None, "keep_with": [], "unsavoury": False}
    broken = [each for each in checks if not each["passed"]]
    if decisive := next((each for each in broken if (each["step"], each["reason"]) == (step, reason)), None):
        cause, undo = decisive["cause"], list[str]()
    else:
        cause, undo = declared_reason(declared, step, reason, row)
    objections = [(step, reason), *((each["step"], each["reason"]) for each in broken)]
    return {
        "cause": cause,
        "keep_with": [] if step == INPUT else list(dict.fromkeys([*undo, *(each["fix"] for each in broken)])),
        "unsavoury": any(
            declared[name]["unsavoury"] or declared[name]["reasons"].get(why, {}).get("unsavoury")
            for name, why in objections
        ),
    }


def _emptied_by(results: Results, sampled: Row | None) -> str | None:
    """The step that cut the last of a sampled page's text, if none was left."""
    if sampled is None or sampled["cleaned_bytes"] != 0:
        return None
    rewriters = [step for step in results.steps if results.declared[step].get("rewrites")]
    # A run of the first release had one such step, and did not record its cuts.
    return next((step for step in rewriters[::-1] if sampled.get(f"{step}_{CUT_BYTES}")), next(iter(rewriters), None))


def _beyond(results: Results, row: Row, sampled: Row | None, checks: list[Row], keep_with: list[str]) -> Row:
    """The steps that may still remove a page once `keep_with` is set, and the assignments that leave no such step.

    Those switch corpus steps off, but never decontamination or a filter. They are None if a filter is among the steps.
    """
    if not keep_with:
        return {"unjudged_by": [], "certain_with": None}
    declared, later = results.declared, results.steps[results.steps.index(row["step"]) :]
    if cutter := row["step"] if row["reason"] == EMPTY else _emptied_by(results, sampled):
        # No threshold keeps an empty page, and without the cut every later measurement would be another.
        earlier = results.steps[: results.steps.index(cutter)]
        fixes = [each["fix"] for each in checks if each["step"] in earlier and not each["passed"]]
        keep_with, unjudged = [*fixes, f"{declared[cutter]['key']}.enabled=false"], results.steps[len(earlier) + 1 :]
    else:
        # The sample's pages met every filter. Any other met those that have a measurement of it.
        measured = set(results.steps) if sampled else {each["step"] for each in checks} | {row["step"]}
        unjudged = [step for step in later if step not in measured or step in results.corpus_steps]
    filters = {rule["step"] for rule in results.rules}
    unjudged = [step for step in unjudged if step in filters or step in results.corpus_steps]
    sections = [key for step in unjudged if (key := declared[step]["key"]).partition(".")[0] in results.recipe]
    # Wanting another language changes what steps measure, and moving a bound does not.
    loosened = {each["fix"]: each["loosened"] for each in checks if "loosened" in each}
    certain = [
        loosened.get(each, each) for each in keep_with if not each.startswith(tuple(f"{key}." for key in sections))
    ]
    certain += [f"{key}.enabled=false" for key in sections]
    certain += ["earlier_runs=[]"] if results.recipe.get("earlier_runs") else []
    return {
        "keep_with": keep_with,
        "unjudged_by": [step for step in unjudged if step != row["step"]],
        "certain_with": list(dict.fromkeys(certain)) if filters.isdisjoint(unjudged) else None,
    }


def fate_of(results: Results, row: Row, sampled: Row | None = None) -> Row:
    """A ledger row, explained. Its row in the sample, if it has one, adds the measurements of later steps."""
    measured = {
        name: (sampled or {}).get(name) if value is None else value
        for name, value in row.items()
        if name not in NOT_MEASUREMENTS
    }
    rules = results.rules + [
        again for _, again in rechecks(results.declared, results.rules) if again["step"] == row["step"]
    ]
    checks = [each for rule in rules if (each := check(results.declared, rule, measured))]
    judged = verdict(results.declared, row, checks)
    return {
        "id": str(row["id"]),  # A string, because most JSON readers round a 64-bit number.
        **only(row, IDENTITY),
        "kept": row["step"] is None,
        **judged,
        **_beyond(results, row, sampled, checks, judged["keep_with"]),
        **only(row, OUTCOME),
        "measurements": {name: finite(value) for name, value in measured.items() if value is not None},
        "rules": checks,
        STOOD_ASIDE: stood_aside(results.declared, measured),
    }

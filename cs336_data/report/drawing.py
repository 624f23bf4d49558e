"""Seeded random pages of a run."""

import difflib
from dataclasses import dataclass
from typing import Any, Literal

from cs336_data.core.errors import UsageError
from cs336_data.report.fates import fate_of
from cs336_data.report.results import UNIFORM, Results, Row, quoted
from cs336_data.report.texts import Versions, versions_of
from cs336_data.steps.base.step import CUT_BYTES, INPUT
from cs336_data.urls import domain_of

Fate = Literal["any", "kept", "removed", "changed", "masked"]
Drawn = tuple[Row, Versions]

ENOUGH = 50
"""With this many sampled texts for each page wanted, the draw is from those, and no input need be read."""
ROUNDS = 10


@dataclass(frozen=True)
class Choice:
    fate: Fate = "any"
    step: str | None = None
    """Removed by this step, which may be followed by a dot and the reason."""
    domain: str | None = None
    alone: bool = False
    """Removed by one filter, while every other would keep it. Only the sample can tell."""
    reached: str | None = None
    """Not removed before this step."""
    passed: str | None = None
    """Not removed before or by this step."""


def known_step(name: str, steps: list[str]) -> str:
    if name not in steps:
        near = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(name, steps, n=1))
        raise UsageError(f"{name}: no such step here.{near} There are: {', '.join(steps) or 'none'}")
    return name


def _breaks(rule: Row, parameters: list[Any]) -> str:
    column, under = quoted(rule["column"]), rule["low"] is not None
    parameters.append(rule["low"] if under else rule["high"])
    test = f"{column}::DOUBLE {'<' if under else '>'} ? AND NOT isnan({column}::DOUBLE)"
    if rule["only_if"]:
        parameters.append(rule["only_if"][1])
        test += f" AND {quoted(rule['only_if'][0])} = ?"
    return test


def _changed(results: Results) -> str:
    """SQL for the pages that a step may have rewritten. A run of the first release does not say which they are."""
    if "declarations" not in results.summary:
        return "true"
    return " OR ".join(f"{quoted(f'{step}_{CUT_BYTES}')} IS NOT NULL" for step in results.summary[CUT_BYTES]) or "false"


def _condition(results: Results, choice: Choice) -> tuple[str, list[Any]]:
    fates = {"kept": "step IS NULL", "removed": "step IS NOT NULL", "masked": f"{results.masks} > 0"}
    tests = [(fates | {"any": "true", "changed": f"step IS NULL AND ({_changed(results)})"})[choice.fate]]
    parameters: list[Any] = []
    if choice.step:
        step, _, reason = choice.step.removeprefix("custom.").partition(".")
        tests.append("step = ? AND ? IN ('', reason)")
        parameters += [known_step(step, results.steps), reason]
        reasons = results.summary["steps"][results.steps.index(step)]["reasons"]
        if reason and reasons and reason not in reasons:
            raise UsageError(f"{choice.step}: it removed no page. That step's reasons here are: {', '.join(reasons)}")
    if choice.domain:
        tests.append("domain = ?")
        parameters.append(domain_of(choice.domain.encode(errors="replace").decode()))
    for name, beyond in ((choice.reached, 0), (choice.passed, 1)):
        if name:
            tests.append("(step IS NULL OR NOT list_contains(string_split(?, ' '), step))")
            parameters.append(" ".join(results.steps[: results.steps.index(known_step(name, results.steps)) + beyond]))
    if choice.alone:
        if not results.has("sample"):
            raise UsageError(f"{results.folder}: this run kept no sample, which --alone needs (output.sample_pages)")
        others = []
        for rule in results.rules:
            parameters.append(rule["step"])
            others.append(f" AND NOT (step != ? AND {_breaks(rule, parameters)})")
        tests.append(f"id IN (SELECT id FROM sample WHERE step != '{INPUT}'{''.join(others)})")
    return " AND ".join(tests), parameters


def draw(
    results: Results, choice: Choice, count: int, *, seed: int = 0, with_places: bool = False
) -> tuple[list[Drawn], int]:
    """Up to `count` fates with their texts, and how many pages there were to choose from.

    A page whose text can still be read goes before one whose text cannot. `kept` asks only for the final text.
    """
    condition, parameters = _condition(results, choice)
    uniform = UNIFORM.format(key="hash", seed=seed)
    matching = f"(SELECT id, hash FROM ledger WHERE {condition})"
    total = results.rows(f"SELECT count(*) AS total FROM {matching}", *parameters)[0]["total"]
    sampled = []
    if results.has("sample"):
        # An exponential race, in which a page that stands for more of its input wins more often.
        sampled = results.rows(
            f"""SELECT id FROM {matching} JOIN (SELECT id, text_weight FROM sample WHERE text_weight >= 0) USING (id)
            ORDER BY text_weight = 0, -ln({uniform}) / greatest(text_weight, 1), id LIMIT {ENOUGH * count}""",
            *parameters,
        )
    candidates = sampled
    if len(sampled) < ENOUGH * count:
        limit = count * (ROUNDS if choice.fate == "changed" else 1)
        candidates = (
            results.rows(f"SELECT id FROM {matching} ORDER BY {uniform}, id LIMIT {limit}", *parameters) + sampled
        )

    ids, readable, others = list(dict.fromkeys(row["id"] for row in candidates)), list[Drawn](), list[Drawn]()
    for start in range(0, min(len(ids), 2 * ROUNDS * count), count):
        rows = results.pages(ids[start : start + count])
        texts = versions_of(results, list(rows.values()), read_inputs=choice.fate != "kept", with_places=with_places)
        for each in ids[start : start + count]:
            versions = texts[each]
            if (
                choice.fate != "changed"
                or versions.raw is None
                or versions.raw.split() != (versions.final or "").split()
            ):
                has_text = versions.raw is not None or (versions.final is not None and choice.fate == "kept")
                (readable if has_text else others).append((fate_of(results, rows[each], versions.sampled), versions))
        if len(readable) >= count:
            break
    return (readable + others)[:count], total

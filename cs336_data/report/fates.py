"""What happened to a page, in words, and the settings that would have kept it."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

from cs336_data.report.results import Results, Row, finite, only

IDENTITY = ("url", "domain", "source", "record", "bytes", "step", "reason")
OUTCOME = ("tokens", "copies", "offsets", "lines_removed", "similarity")
NOT_MEASUREMENTS = {*IDENTITY, *OUTCOME, "id", "hash", "text_hash", "duplicate_of", "position"}
DIGITS = 3

# For each removal that no rule explains: its cause, and the settings that undo it.
CAUSES = {
    "input.empty": ("it holds no text", ""),
    "input.too_large": ("its record is over the size limit", ""),
    "input.http_status": ("the server answered with an error or a redirect", ""),
    "input.not_html": ("it is not HTML", ""),
    "input.undecodable": ("its body could not be decoded", ""),
    "input.html_too_complex": ("its HTML would take too long to parse", ""),
    "url_dedup.one_per_url": ("it repeats another page at the same URL", "url_dedup.one_per_url=false"),
    "url_dedup.max_per_domain": ("its domain has reached the cap", "url_dedup.max_per_domain=0"),
    "near_dedup.exact_copy": ("another page has the same text", "near_dedup.enabled=false"),
    "near_dedup.earlier_runs": ("an earlier run has it, or nearly the same text", "earlier_runs=[]"),
    "line_dedup.only_repeated_lines": ("other pages have all of its lines", "line_dedup.enabled=false"),
    "decontaminate.quotes_protected_text": ("it quotes the target or an excluded text", ""),
    "select.not_drawn": ("its score won it no copy within the token budget", "select.scorers=[] select.tokens="),
    "select.tiers": ("its score is in a tier that gets no copies", "select.tiers=[]"),
    "select.zero_weight": ("selection gives it no weight", ""),
}
CHECKED_AGAIN = {"gopher.min_words": "line_dedup_words", "c4.min_sentences": "line_dedup_sentences"}
FLAGS = {
    "language_header_unwanted": "the crawl's language header names no wanted language",
    "url_blocked": "its URL is on the block list",
    "url_not_allowed": "its URL is not on the allow list",
    "c4_lorem_ipsum": "a sentence holds “lorem ipsum”",
    "c4_curly_bracket": "a sentence holds a curly bracket",
}


def number(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def switch_of(rule: Row, key: str) -> str:
    """The assignment that turns off a rule on a flag."""
    return (
        f"{key}=false" if rule["setting"].startswith("drop_") else f"{key.removesuffix(rule['setting'])}enabled=false"
    )


def _rounded(value: float, rounding: str) -> str:
    return str(value) if isinstance(value, int) else repr(float(Context(DIGITS, rounding).create_decimal(repr(value))))


def check(rule: Row, key: str, row: Row) -> Row | None:
    """One rule against one page. None if the page was gone before it, or the rule is for other pages."""
    value, low, high = row.get(rule["column"]), rule["low"], rule["high"]
    if value is None or (rule["only_if"] and row[rule["only_if"][0]] != rule["only_if"][1]):
        return None
    under, over = low is not None and value < low, high is not None and value > high
    name = rule["column"].removeprefix(f"{rule['step']}_").replace("_", " ")
    result = {"step": rule["step"], "reason": rule["setting"], "setting": key, "measurement": rule["column"]}
    result |= {"value": finite(value), "low": low, "high": high, "passed": not (under or over)}
    if result["passed"]:
        return result
    if isinstance(value, bool):
        return result | {"cause": FLAGS.get(rule["column"], f"it is flagged {name}"), "fix": switch_of(rule, key)}
    bound = f"below the minimum of {number(low)}" if under else f"above the maximum of {number(high)}"
    cause = f"{name} = {number(value)}, {bound}"
    if rule["only_if"] and (label := row.get(f"{rule['step']}_label")) not in (None, rule["only_if"][1]):
        cause = f"it reads as {label}; {rule['only_if'][1]} {cause}"
        if confidence := row.get(f"{rule['step']}_confidence"):
            key, value = f"{key.rpartition('.')[0]}.{label}", confidence
    if rule["step"] == "line_dedup":
        cause = f"without its repeated lines, {cause}"
    return result | {"cause": cause, "fix": f"{key}={_rounded(value, ROUND_FLOOR if under else ROUND_CEILING)}"}


def verdict(row: Row, checks: list[Row]) -> Row:
    """Why a page went, and assignments that get it past every rule that it is known to break."""
    step, reason = row["step"], row["reason"]
    if step is None:
        return {"cause": None, "keep_with": []}
    broken = [each for each in checks if not each["passed"]]
    fixes = [each["fix"] for each in broken]
    if decisive := next((each for each in broken if (each["step"], each["reason"]) == (step, reason)), None):
        cause, fix = decisive["cause"], ""
    elif (step, reason) == ("near_dedup", "threshold"):
        cause, above = (
            f"it is {row['similarity']:.1%} similar to another page",
            int(row["similarity"] * 100 + 1) / 100,
        )
        fix = f"near_dedup.threshold={above}" if above <= 1 else "near_dedup.enabled=false"
    elif reason == "empty" and step != "input":
        cause, fix = "this step left none of its text", f"{step}.enabled=false"
    else:
        cause, fix = CAUSES.get(f"{step}.{reason}", (reason.replace("_", " "), ""))
    if reason == "not_drawn" and row.get("position") is not None:
        fix += " select.curriculum=none"  # It would need its scorer.
    return {"cause": cause, "keep_with": [] if step == "input" else list(dict.fromkeys([*fix.split(), *fixes]))}


def fate_of(results: Results, row: Row, sampled: Row | None = None) -> Row:
    """A ledger row, explained. Its row in the sample, if it has one, adds the measurements of later steps."""
    measured = {
        name: (sampled or {}).get(name) if value is None else value
        for name, value in row.items()
        if name not in NOT_MEASUREMENTS
    }
    found = (check(rule, results.setting(rule["step"], rule["setting"]), measured) for rule in results.rules)
    checks = [each for each in found if each]
    if row["reason"] in CHECKED_AGAIN:
        for rule in results.rules:
            if column := CHECKED_AGAIN.get(key := results.setting(rule["step"], rule["setting"])):
                again = check(rule | {"step": "line_dedup", "setting": key, "column": column}, key, measured)
                checks += [again] if again else []
    return {
        "id": str(row["id"]),  # A string, because most JSON readers round a 64-bit number.
        **only(row, IDENTITY),
        "kept": row["step"] is None,
        **verdict(row, checks),
        **only(row, OUTCOME),
        "measurements": {name: finite(value) for name, value in measured.items() if value is not None},
        "rules": checks,
    }

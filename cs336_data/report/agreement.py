"""How far a filter agrees with a person's verdicts. A positive is a page that the filter removes, or a mask."""

import math
from collections import Counter
from itertools import pairwise

from cs336_data.report.fates import breaks
from cs336_data.report.results import Row
from cs336_data.steps.language import Language
from cs336_data.steps.pii import Pii

Z_95 = 1.96


def interval(hits: int, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    spread = Z_95 * math.sqrt(hits * (count - hits) / count + Z_95**2 / 4)
    low, high = ((hits + Z_95**2 / 2 + sign * spread) / (count + Z_95**2) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def should_stay(audit: Row, page: Row) -> bool:
    answer = page["answer"]
    return answer["language"] in audit["languages"] if "language" in answer else answer["keep"]


def answered(audit: Row) -> list[Row]:
    return [page for page in audit["pages"] if page["answer"] and not page["answer"].get("skipped")]


def agreement(audit: Row) -> Row:
    pages = answered(audit)
    result: Row = {"filter": audit["filter"], "drawn": len(audit["pages"]), "answered": len(pages)}
    result["by_adapter"] = audit.get("by_adapter", False)
    result["notes"] = [{"url": page["url"], "note": page["answer"]["note"]} for page in pages if page["answer"]["note"]]
    if not pages or not audit["filter"]:
        return result
    if audit["filter"] == Pii.name:
        masks = sum(page["masks"] for page in pages)
        wrong, missed = sum(len(p["answer"]["wrong"]) for p in pages), sum(p["answer"]["missed"] for p in pages)
        agreed = sum(not (page["answer"]["wrong"] or page["answer"]["missed"]) for page in pages)
        result |= {"masks": masks, "false_positives": wrong, "false_negatives": missed}
    else:
        outcomes = Counter((page["kept"], should_stay(audit, page)) for page in pages)
        agreed = outcomes[True, True] + outcomes[False, False]
        result |= {
            "false_positives": outcomes[False, True],
            "false_negatives": outcomes[True, False],
            "filter_removes": outcomes[False, True] + outcomes[False, False],
            "you_remove": outcomes[True, False] + outcomes[False, False],
            "thresholds": best_thresholds(audit, pages),
        }
    if audit["filter"] == Language.name:
        truths = [page["answer"]["language"] for page in pages]
        labels = [page["measurements"][Language.column("label")] for page in pages]
        result["languages"] = dict(Counter(truths).most_common())
        result["right_labels"] = sum(truth == label for truth, label in zip(truths, labels, strict=True))
    if "classifiers" in pages[0]:
        result["classifiers"] = [_classifier_result(name, pages) for name in pages[0]["classifiers"]]
    return result | {"agreed": agreed, "agreement": agreed / len(pages), "interval": interval(agreed, len(pages))}


def _classifier_result(name: str, pages: list[Row]) -> Row:
    """How a harm classifier does alone, and at the lowest confidence that flags no page that should stay."""
    chances: dict[bool, list[float]] = {True: [], False: []}
    for page in pages:
        label, confidence = page["classifiers"][name]
        chances[page["answer"]["keep"]].append(confidence if label == name else 1 - confidence)
    threshold = math.ceil(100 * max([0.5, *chances[True]])) / 100
    return {
        "name": name,
        "rightly_flagged": sum(chance > 0.5 for chance in chances[False]),
        "wrongly_flagged": sum(chance > 0.5 for chance in chances[True]),
        "threshold": threshold,
        "flagged_at_threshold": sum(chance > threshold for chance in chances[False]),
    }


def best_thresholds(audit: Row, pages: list[Row]) -> list[Row]:
    """For each rule on a number, the bound with the fewest errors while the others stay put. Best rules first."""

    results = []
    for rule in audit["rules"]:
        side = "low" if rule["low"] is not None else "high"
        values = sorted({page["measurements"].get(rule["column"]) for page in pages} - {None})
        if not values or isinstance(values[0], bool):
            continue
        lost_anyway = [
            page["reason"] == "empty"
            or any(breaks(other, page["measurements"]) for other in audit["rules"] if other is not rule)
            for page in pages
        ]
        if isinstance(values[0], int):  # A whole number next to a value tells it from its neighbour.
            bounds = [max(value + step, 0) for value in values for step in (-1, 0, 1)]
        else:
            ends = [math.floor(values[0]), *values, math.ceil(values[-1])]
            bounds = [ends[0], *(_short_number_between(*pair) for pair in pairwise(ends)), ends[-1]]
        errors = {
            bound: sum(
                (lost or breaks(rule | {side: bound}, page["measurements"])) == should_stay(audit, page)
                for page, lost in zip(pages, lost_anyway, strict=True)
            )
            for bound in (rule[side], *bounds)
        }
        best = min(errors, key=lambda bound: (errors[bound], abs(bound - rule[side])))
        results.append(
            {"setting": rule["key"], "now": rule[side], "errors_now": errors[rule[side]], "best": best}
            | {"errors_at_best": errors[best]}
        )
    return sorted(results, key=lambda result: result["errors_at_best"])


def _short_number_between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return next((short for digits in range(17) if low < (short := round(middle, digits)) < high), middle)


def in_words(result: Row) -> list[str]:
    """An audit's result, a sentence to a line."""
    count, lines = result["answered"], [f"{result['answered']} of {result['drawn']} pages answered."]
    if "agreement" not in result:
        return lines
    if result["by_adapter"]:
        lines.append("The filter is the adapter's four rules, on each page as it was read.")
    low, high = result["interval"]
    lines.append(
        f"Agreement: {result['agreed']} of {count}, or {result['agreement']:.0%} (95%: {low:.0%} to {high:.0%})."
    )
    if "masks" in result:
        return [
            *lines,
            f"False positives (wrong masks): {result['false_positives']} of {result['masks']}.",
            f"False negatives (details missed): {result['false_negatives']}.",
        ]
    lines += [
        f"False positives (removed, but should stay): {result['false_positives']}.",
        f"False negatives (kept, but should go): {result['false_negatives']}.",
        f"The filter removes {result['filter_removes']}; by the answers {result['you_remove']} should go "
        f"({result['you_remove'] / count:.0%}).",
    ]
    if "languages" in result:
        shares = ", ".join(f"{code} {pages / count:.0%}" for code, pages in result["languages"].items())
        lines.append(f"The model's label was right for {result['right_labels']} of {count}. True languages: {shares}.")
    for each in result.get("classifiers", ()):
        line = f"The {each['name']} classifier alone flags {each['rightly_flagged']} of the {result['you_remove']} "
        line += f"that should go, and {each['wrongly_flagged']} that should stay."
        if each["wrongly_flagged"]:
            line += f" Above a confidence of {each['threshold']}, that is {each['flagged_at_threshold']} and 0."
        lines.append(line)
    better = [each for each in result["thresholds"] if each["errors_at_best"] < each["errors_now"]]
    lines += [
        f"Best threshold: {each['setting']}={each['best']} gets {each['errors_at_best']} wrong, "
        f"against {each['errors_now']} at {each['now']}."
        for each in better[:3]
    ]
    if result["thresholds"] and not better:
        (only, *others) = result["thresholds"]
        now = "the present ones" if others else f"{only['setting']}={only['now']}"
        lines.append(f"Best threshold: none does better on these pages than {now}.")
    return lines

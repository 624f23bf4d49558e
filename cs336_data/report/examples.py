"""The pages that the report shows."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from cs336_data.formats.generated import GENERATED_BY
from cs336_data.report.excerpts import CUT, REPEATED
from cs336_data.report.fates import fate_of, meaning_of, number
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Results, Row, among, only
from cs336_data.report.sharing import for_sharing, masked_urls
from cs336_data.report.texts import Versions, versions_of

PAGES_A_STEP, MASKED_PAGES, CHARACTERS = 6, 2, 1000
SHOWN = ("id", "url", "step", "reason", "cause", "tokens", "copies", "lines", "evidence", "harmful")
REMEDIES = ("keep_with", "unjudged_by", "certain_with")


def examples(results: Results, wanted: Sequence[int]) -> tuple[list[Row], dict[str, Row]]:
    """Random pages, and by id those of `wanted` that the run has. No input is read, so some may lack their text."""
    drawn = _draw(results)
    rows = results.pages([*drawn, *wanted])
    versions = versions_of(results, list(rows.values()), read_inputs=False)
    for each in rows.keys() - drawn:  # These are read for what they say, and not for what was cut.
        versions[each] = Versions(versions[each].final) if versions[each].final else versions[each]
    fates = [fate_of(results, row, versions[each].sampled) for each, row in rows.items()]
    shared = for_sharing(fates, [versions[each] for each in rows], CHARACTERS)
    cards = {each: _card(results, page, versions[each]) for each, page in zip(rows, shared, strict=True)}
    originals = _urls_of(results, {row["duplicate_of"] for row in rows.values()} - {None})
    for each, row in rows.items():
        cards[each]["gave_way_to"] = originals.get(row["duplicate_of"])
    # A label may be anything that a step took from the page.
    facts = iter(redacted([fact for card in cards.values() for fact in card["facts"]]))
    for card in cards.values():
        card["facts"] = [next(facts) for _ in card["facts"]]
    return [cards[each] for each in drawn], {str(each): cards[each] for each in wanted if each in cards}


def _urls_of(results: Results, ids: set[int]) -> dict[int, str]:
    rows = results.rows(f"SELECT id, url FROM ledger WHERE {among(ids)}") if ids else []
    return {row["id"]: url for row, url in zip(rows, masked_urls([row["url"] for row in rows]), strict=True)}


def _draw(results: Results) -> list[int]:
    """Kept pages, then each step's removals, taking its reasons in turn. Those whose text the run kept come first."""
    tables = {"sample": "SELECT id FROM sample WHERE text_weight IS NOT NULL", "removed": "SELECT id FROM removed"}
    readable = " UNION ALL ".join(query for table, query in tables.items() if results.has(table))
    groups = results.rows(
        f"""SELECT step, min_by({{id: id, unread: unread}}, (unread, hash(hash)), {PAGES_A_STEP}) AS pages,
            min_by(id, hash(hash), {MASKED_PAGES}) FILTER (step IS NULL AND masks > 0 AND NOT unread) AS masked
        FROM (SELECT step, reason, id, hash, {f"id NOT IN ({readable})" if readable else "true"} AS unread,
            {results.masks} AS masks FROM ledger)
        GROUP BY step, reason ORDER BY count(*) DESC, reason"""
    )
    ids = []
    for step in (None, *results.steps):
        in_turn = zip_longest(*(group["pages"] for group in groups if group["step"] == step))
        pages = list(filter(None, chain.from_iterable(in_turn)))
        with_text = [page for page in pages if step is None or not page["unread"]]
        ids += [page["id"] for page in sorted(with_text or pages, key=lambda page: page["unread"])[:PAGES_A_STEP]]
    # Masks are rare, so chance alone would seldom show one.
    return ids + [each for group in groups for each in group["masked"] or () if each not in ids]


def _card(results: Results, page: Row, versions: Versions) -> Row:
    others = dict.fromkeys(rule["step"] for rule in page["rules"] if not rule["passed"])
    by_filter = page["step"] in others and page["step"] not in results.corpus_steps and versions.sampled is not None
    masks = sum(page["measurements"].get(column, 0) for column in results.mask_columns.values())
    return only(page, [*SHOWN, *REMEDIES]) | {
        "masks": masks,
        "generated": bool(page["measurements"].get(GENERATED_BY)),
        "changed": masks > 0 or any(mark in (CUT, REPEATED) for mark, _ in page["lines"]),
        "also_fails": [step for step in others if step != page["step"]] if by_filter else None,
        "facts": _facts(results, page),
    }


def _facts(results: Results, page: Row) -> list[str]:
    """What the measurement behind a removal means, or what a corpus step without a rule recorded."""
    if not (step := page["step"]):
        return []
    for rule in results.rules:
        if (rule["step"], rule["setting"]) == (step, page["reason"]):
            value = page["measurements"].get(rule["column"])
            return [] if isinstance(value, bool | None) else [f"{meaning_of(results.declared, rule)}: {number(value)}"]
    if step not in results.corpus_steps or results.declared[step]["after_cutting"]:
        return []
    values = {
        about: page["measurements"].get(f"{step}_{name}") for name, about in results.declared[step]["columns"].items()
    }
    return [f"{about.rstrip('.')}: {number(value)[:200]}" for about, value in values.items() if value is not None]

"""The random pages that the report shows."""

from itertools import chain, zip_longest

from cs336_data.formats.generated import GENERATED_BY
from cs336_data.report.excerpts import CUT, REPEATED
from cs336_data.report.fates import fate_of
from cs336_data.report.results import Results, Row, only
from cs336_data.report.sharing import for_sharing
from cs336_data.report.texts import versions_of

PAGES_A_STEP, MASKED_PAGES, CHARACTERS = 6, 2, 1000
SHOWN = ("id", "url", "step", "reason", "cause", "keep_with", "tokens", "copies", "lines", "harmful")


def examples(results: Results) -> list[Row]:
    """Kept pages, then each step's removals, taking its reasons in turn. No input is read, so some lack their text."""
    unread = "id NOT IN (SELECT id FROM sample WHERE text_weight IS NOT NULL)" if results.has("sample") else "true"
    groups = results.rows(
        f"""SELECT step, min_by({{id: id, unread: unread}}, (unread, hash(hash)), {PAGES_A_STEP}) AS pages,
            min_by(id, hash(hash), {MASKED_PAGES}) FILTER (step IS NULL AND masks > 0 AND NOT unread) AS masked
        FROM (SELECT step, reason, id, hash, {unread} AS unread, {results.masks} AS masks FROM ledger)
        GROUP BY step, reason ORDER BY count(*) DESC, reason"""
    )
    ids = []
    for step in (None, *results.steps):
        in_turn = zip_longest(*(group["pages"] for group in groups if group["step"] == step))
        pages = sorted(filter(None, chain.from_iterable(in_turn)), key=lambda page: page["unread"])
        ids += [page["id"] for page in pages[:PAGES_A_STEP]]
    # Masks are rare, so chance alone would seldom show one.
    ids += [each for group in groups for each in group["masked"] or () if each not in ids]

    rows = results.pages(ids)
    versions = versions_of(results, list(rows.values()), read_inputs=False)
    fates = [fate_of(results, rows[each], versions[each].sampled) for each in ids]
    shown = []
    for each, page in zip(ids, for_sharing(fates, [versions[each] for each in ids], CHARACTERS), strict=True):
        others = dict.fromkeys(rule["step"] for rule in page["rules"] if not rule["passed"])
        by_filter = page["step"] in others and versions[each].sampled is not None
        changed = any(mark in (CUT, REPEATED) or "|||" in text for mark, text in page["lines"])
        shown.append(
            only(page, SHOWN)
            | {
                "changed": changed,
                "generated": bool(rows[each].get(GENERATED_BY)),
                "also_fails": [step for step in others if step != page["step"]] if by_filter else None,
            }
        )
    return shown

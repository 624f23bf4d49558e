"""The facts that the write-up quotes, fit to hand in: contact details masked, and harmful pages withheld."""

from collections.abc import Sequence
from pathlib import Path

from cs336_data.core.errors import UsageError
from cs336_data.formats import ReadOptions
from cs336_data.report import overview
from cs336_data.report.agreement import agreement, answered, in_words, should_stay
from cs336_data.report.audit import read_audit
from cs336_data.report.browsing import browse
from cs336_data.report.drawing import Choice, draw
from cs336_data.report.excerpts import shortened
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Results, Row, only
from cs336_data.report.sharing import for_sharing
from cs336_data.report.texts import Versions
from cs336_data.steps.harm import Harm
from cs336_data.steps.language import Language
from cs336_data.steps.pii import Pii
from cs336_data.urls import domain_of

CHARACTERS, GLIMPSE = 700, 110
WET_FILE_BYTES = 26_800 * 8_500
"""The text in one of Common Crawl's WET files, roughly."""
MOST_MASKS_A_PAGE = 3


def run_facts(results: Results, seed: int) -> Row:
    def pages(choice: Choice, count: int) -> list[Row]:
        drawn, _ = draw(results, choice, count, seed=seed + (choice.fate == "changed"))
        texts = [Versions(each.final) if choice.fate == "kept" else each for _, each in drawn]
        return for_sharing([fate for fate, _ in drawn], texts, CHARACTERS)

    summary, changed = results.summary, pages(Choice("changed"), 2)
    cpu_seconds = sum(stage["cpu_seconds"] for stage in summary["stages"])
    masks = results.mask_columns
    totals = ", ".join(f"coalesce(sum({column}), 0) AS {kind}" for kind, column in masks.items())
    return {
        "summary": summary,
        "funnel": overview.funnel(summary),
        "languages": overview.languages(results),
        "masks": results.rows(f"SELECT {totals} FROM ledger WHERE step IS NULL")[0] if masks else {},
        "rules": [rule | {"key": results.setting(rule["step"], rule["setting"])} for rule in results.rules],
        "cpu_seconds": cpu_seconds,
        "cpu_hours_a_file": cpu_seconds / 3600 * WET_FILE_BYTES / summary["bytes_in"],
        "kept": pages(Choice("kept"), 5),
        "removed": pages(Choice("removed"), 5 - len(changed)) + changed,
    }


def first_records(warc: str | None, wet: str | None, options: ReadOptions) -> Row | None:
    """The first page of a WARC file as HTML, as our text and as WET text; or of a WET file alone."""
    if not (location := warc or wet):
        return None
    records = browse(location, 1, options=options, beside=wet if warc else None)["records"]
    if not records or (warc and "extracted" not in records[0]):
        raise UsageError(f"{location}: it holds no {'HTML ' if warc else ''}page")
    (record,) = records
    texts = (
        {"wet": record.get("wet"), "html": record["text"], "ours": record["extracted"]}
        if warc
        else {"wet": record["text"]}
    )
    texts = {name: text for name, text in texts.items() if text is not None}
    shown = for_sharing([only(record, ["url"])] * len(texts), list(map(Versions, texts.values())), CHARACTERS)
    harmful = any(page["harmful"] for page in shown)
    return {
        name: page | {"harmful": harmful, "characters": len(texts[name])}
        for name, page in zip(texts, shown, strict=True)
    }


def audits_in(folders: Sequence[Path], rules: list[Row]) -> list[Row]:
    """Each audit that has answers, with its result and a row for each page."""
    found = []
    for path in sorted({path.resolve() for folder in folders for path in folder.glob("[!.]*.json")}):
        audit = read_audit(path)
        if pages := answered(audit):
            shared = for_sharing(
                [only(page, ["url", "cause"]) for page in pages],
                [Versions(page.get("final") or page["text"]) for page in pages],
                CHARACTERS,
            )
            found.append(
                only(audit, ["filter", "fate", "source", "seed"])
                | {
                    "result": in_words(agreement(audit)),
                    "pages": [_row(audit, *pair) for pair in zip(pages, shared, strict=True)],
                }
                | {"is_current": audit["rules"] == [rule for rule in rules if rule["step"] == audit["filter"]]}
            )
    return found


def _row(audit: Row, page: Row, shared: Row) -> Row:
    step, answer = audit["filter"], page["answer"]
    hidden = shared["harmful"] or (step == Harm.name and not (page["kept"] and answer["keep"]))
    longest = max((text for mark, text in shared["lines"] if mark == "kept"), key=len, default="")
    row = shared | {"harmful": hidden, "note": redacted([answer["note"]])[0], "id": page.get("id")}
    row |= {
        "domain": "(withheld)" if hidden else domain_of(shared["url"].replace("|||", "")),
        "header": page["languages"],
    }
    row |= {"glimpse": "(withheld)" if hidden else shortened(longest, GLIMPSE), "step": page.get("step")}
    if step == Pii.name:
        # By the user's word a wrong mask is no contact detail, so it is shown, though not the words around it.
        wrong = [page["mask_contexts"][each - 1] for each in answer["wrong"][:MOST_MASKS_A_PAGE]]
        row |= {"masks": page["masks"], "missed": answer["missed"]}
        row["wrong"] = "; ".join(f"“{detail}” as {kind}" for kind, _, detail, _ in wrong)
        row["glimpse"] = ""  # It could hold a detail that was missed.
    elif step:
        row["filter_says"] = "keep" if page["kept"] else f"drop: {row['cause']}"
        row["you_say"] = answer.get("language") or ("keep" if answer["keep"] else "drop")
        row["agrees"] = page["kept"] == should_stay(audit, page)
        if step == Language.name:
            label, wanted, score = (
                page["measurements"][Language.column(each)] for each in ("label", "wanted", "score")
            )
            row["filter_says"] = f"{label}; {wanted} {score:.2f}"
    return row

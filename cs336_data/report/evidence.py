"""The facts that the write-up quotes, fit to hand in: contact details masked, and harmful pages withheld."""

from collections.abc import Sequence
from pathlib import Path

import cs336_data
from cs336_data.core import pins
from cs336_data.core.errors import UsageError
from cs336_data.formats import ReadOptions
from cs336_data.pii import KINDS, SENTINELS
from cs336_data.pipeline.summary import rules_of
from cs336_data.quality import GOOD, classify_quality, own_model_in
from cs336_data.report import overview
from cs336_data.report.adapters import FourRules, classified
from cs336_data.report.agreement import agreement, answered, in_words, should_stay
from cs336_data.report.audit import draw_across_steps, read_audit
from cs336_data.report.browsing import browse
from cs336_data.report.drawing import Choice, Drawn, draw
from cs336_data.report.excerpts import KEPT, shortened
from cs336_data.report.handing_in import for_handing_in, with_verdicts, words_around
from cs336_data.report.questions import PAGES_TO_JUDGE
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Results, Row, only
from cs336_data.report.texts import Versions
from cs336_data.steps.harm import Harm
from cs336_data.steps.language import Language
from cs336_data.steps.pii import Pii
from cs336_data.urls import domain_of

GLIMPSE = 160
WET_FILE_BYTES = 26_800 * 8_500
"""The text in one of Common Crawl's WET files, roughly."""
MOST_MASKS_A_PAGE = 3
PAGES_TO_CLASSIFY = 100


def run_facts(results: Results, seed: int) -> Row:
    def shown(drawn: list[Drawn]) -> list[Row]:
        return for_handing_in([fate for fate, _ in drawn], [versions for _, versions in drawn])

    kept = [(fate, Versions(each.final)) for fate, each in draw(results, Choice("kept"), PAGES_TO_JUDGE, seed=seed)[0]]
    changed, _ = draw(results, Choice("changed"), 1, seed=seed + 1)
    summary, masks = results.summary, results.mask_columns
    totals = ", ".join(f"coalesce(sum({column}), 0) AS {kind}" for kind, column in masks.items())
    return {
        "summary": summary,
        "funnel": overview.explained_funnel(results),
        "languages": overview.languages(results),
        "masks": results.rows(f"SELECT {totals} FROM ledger WHERE step IS NULL")[0] if masks else {},
        "rules": [rule | {"key": results.setting(rule["step"], rule["setting"])} for rule in results.rules],
        "cpu_seconds": sum(stage["cpu_seconds"] for stage in summary["stages"]),
        # A run of 0.1.0 timed only its last try.
        "seconds": sum(max(stage["seconds"], stage.get("busy_seconds", 0)) for stage in summary["stages"]),
        "wet_files": summary["bytes_in"] / WET_FILE_BYTES,
        "kept": shown(kept),
        "removed": shown(draw_across_steps(results, PAGES_TO_JUDGE - len(changed), seed) + changed),
    }


def own_classifier(results: Results, seed: int) -> Row | None:
    """The student's model behind the adapter, in the project that this is run in or from."""
    projects = Path.cwd(), Path(cs336_data.__file__).parent.parent
    project = next((each for each in projects if (each / "tests/adapters.py").exists()), None)
    if not (project and (model := own_model_in(project / "tests"))):
        return None
    digest = pins.sha256(model)
    texts = [each.final for _, each in draw(results, Choice("kept"), PAGES_TO_CLASSIFY, seed=seed)[0] if each.final]
    return {
        "file": model.relative_to(project).as_posix(),
        "bytes": model.stat().st_size,
        "sha256": digest,
        "in_run": digest in map(pins.hash_of, results.summary["models"].values()),
        "pages": len(texts),
        "good": sum(classify_quality(text, model=model)[0] == GOOD for text in texts),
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
    shown = for_handing_in([only(record, ["url"])] * len(texts), list(map(Versions, texts.values())))
    return with_one_verdict(
        {name: page | {"characters": len(texts[name])} for name, page in zip(texts, shown, strict=True)}
    )


def with_one_verdict(first: Row) -> Row:
    """One verdict for all forms of the first page, whose excerpts an earlier release may have stored."""
    pages = with_verdicts(list(first.values()))
    prose = [page for name, page in zip(first, pages, strict=True) if name != "html"]
    verdict = {"harmful": any(page["harmful"] for page in pages), "foreign": any(page["foreign"] for page in prose)}
    return {name: page | verdict for name, page in zip(first, pages, strict=True)}


def audits_in(folders: Sequence[Path], rules: list[Row]) -> list[Row]:
    """Each audit that has answers, with its result and a row for each page."""
    found = []
    for path in sorted({path.resolve() for folder in folders for path in folder.glob("[!.]*.json")}):
        audit = read_audit(path)
        if not (pages := answered(audit)):
            continue
        for page in pages if audit["filter"] == Harm.name else ():
            page["classifiers"] = page.get("classifiers") or classified(page["text"])
        shared = for_handing_in(
            [only(page, ["url", "cause", "step"]) | {"unsavoury": bool(page.get("unsavoury"))} for page in pages],
            [
                Versions(page["text"], final=page.get("final"), languages=page["languages"])
                if audit["fate"] == "changed"
                else Versions(page.get("final") or page["text"], languages=page["languages"])
                for page in pages
            ],
        )
        by_adapter = audit.get("by_adapter", False)
        usual = rules_of({FourRules.name: FourRules()}) if by_adapter else rules
        found.append(
            only(audit, ["filter", "fate", "source", "seed"])
            | {"result": in_words(agreement(audit)), "by_adapter": by_adapter}
            | {"pages": [_row(audit, *pair) for pair in zip(pages, shared, strict=True)]}
            | {"is_current": _bounds(audit["rules"], audit["filter"]) == _bounds(usual, audit["filter"])}
        )
    return found


def _bounds(rules: list[Row], step: str) -> list[Row]:
    return [only(rule, ["setting", "low", "high", "only_if"]) for rule in rules if rule["step"] == step]


def _row(audit: Row, page: Row, shared: Row) -> Row:
    step, answer = audit["filter"], page["answer"]
    hidden = shared["harmful"] or page.get("step") == Harm.name
    hidden |= step == Harm.name and not (page["kept"] and answer["keep"])
    may_show = not (hidden or shared["foreign"])
    longest = max((text for mark, text in shared["lines"] if mark == KEPT and may_show), key=len, default="")
    row = shared | {"harmful": hidden, "note": redacted([answer["note"]])[0], "header": page["languages"]}
    row |= {"domain": "(withheld)" if hidden else domain_of(shared["url"].replace("|||", ""))}
    row |= {"glimpse": shortened(longest, GLIMPSE), "number": audit["pages"].index(page) + 1}
    if step == Pii.name:
        row |= {"missed": answer["missed"], "agrees": not (answer["wrong"] or answer["missed"])}
        row["masks"] = [] if hidden else _masks(page, may_show)
    elif step:
        row["filter_says"] = "keep" if page["kept"] else f"drop ({row['cause']})"
        row["you_say"] = answer.get("language") or ("keep" if answer["keep"] else "drop")
        row |= {"agrees": page["kept"] == should_stay(audit, page)} | only(page, ["kept", "classifiers"])
        if step == Language.name:
            label, wanted, score = (
                page["measurements"][Language.column(each)] for each in ("label", "wanted", "score")
            )
            row["filter_says"] = f"“{label}”, and {'keeps' if page['kept'] else 'drops'} it ({wanted} {score:.2f})"
            row["you_say"] = f"“{answer['language']}”"
            row["agrees"] &= label == answer["language"]
    return row


def _masks(page: Row, may_show: bool) -> list[Row]:
    """A page's wrong masks, or else its first. By the user's word a wrong one is no contact detail, so it is shown."""
    wrong, rows = page["answer"]["wrong"][:MOST_MASKS_A_PAGE], []
    for number in wrong or range(1, page["masks"] + 1)[:1]:
        kind, before, detail, after = page["mask_contexts"][number - 1]
        # The words around could hold a detail that was missed.
        before, after = words_around(before, after) if may_show and not page["answer"]["missed"] else ("", "")
        shown = detail if wrong and kind in KINDS else SENTINELS[kind]
        rows.append({"kind": kind, "wrong": bool(wrong), "before": before, "shown": shown, "after": after})
    return rows

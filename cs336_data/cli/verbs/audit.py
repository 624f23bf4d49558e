import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cs336_data.cli import pages
from cs336_data.cli.options import set_option
from cs336_data.cli.output import json_option, note, print_json, say, warn
from cs336_data.core.errors import UsageError

if TYPE_CHECKING:
    from cs336_data.report.audit import Audit

KEYS = "One line for each page, with any note after the verdict. Or: m shows more, s skips, u goes back, q quits."


@click.command("audit")
@click.argument("source", metavar="RUN_OR_FILE")
@click.option("--filter", "--step", "step", metavar="STEP", help="The filter to judge. Without one, you write notes.")
@click.option("-n", "count", default=20, show_default=True, type=click.IntRange(1, 1000), metavar="N", help="Pages.")
@pages.seed_option
@pages.fate_options
@click.option("--run", type=click.Path(path_type=Path), metavar="DIR", help="Keep a file's audit with this run.")
@click.option("--recipe", metavar="NAME_OR_FILE", help="Judge by this recipe.  [default: the run's, or else default]")
@set_option
@json_option
def command(
    source: str, seed: int | None, kept: bool, removed: bool, changed: bool, as_json: bool, **plan: Any
) -> None:
    """Judge random pages yourself, and see how far a filter agrees with you.

    Every answer is saved at once, under the run's audits/ folder or else ./audits. The same command resumes.
    With --set or --recipe, your answers score another recipe.
    """
    from cs336_data.report.agreement import agreement, in_words
    from cs336_data.report.audit import AuditRequest, open_audit

    fate = pages.chosen_fate(kept=kept, removed=removed, changed=changed)
    with open_audit(AuditRequest(source, fate=fate, seed=seed or 0, **plan)) as audit:
        for damage in audit.damage:
            warn(f"damaged input {damage}")
        _ask(audit)
    result = agreement(audit.data) | {"file": str(audit.path)}
    if as_json:
        print_json(result)
        return
    for sentence in in_words(result):
        say(sentence)
    say(f"The answers are in {audit.path}")


def _ask(audit: "Audit") -> None:
    """The conversation is on standard error, so that the result can go down a pipe."""
    items, question = audit.data["pages"], audit.question
    index, shown = 0, None
    while (index := next((at for at in range(index, len(items)) if not items[at]["answer"]), len(items))) < len(items):
        if shown is None:
            note(KEYS)
        if shown != index:
            _show(audit, shown := index, full=False)
        click.echo(f"{question}: ", nl=False, err=True)
        try:
            line = sys.stdin.buffer.readline().decode("utf-8-sig", errors="replace")
        except KeyboardInterrupt:
            line = ""
        if not (line and sys.stdin.isatty()):
            note(line.strip())
        key = line.strip().lower()
        if not line or key == "q":
            return
        if key == "m":
            _show(audit, index, full=True)
        elif key == "u":
            audit.answer(index := max(index - 1, 0), None)
        elif key == "s":
            audit.answer(index, {"skipped": True})
        elif key:
            try:
                audit.answer(index, audit.parse(index, line))
            except UsageError as error:
                note(f"{error}. {KEYS}")
            else:
                _reveal(audit, items[index])


def _show(audit: "Audit", index: int, *, full: bool) -> None:
    from cs336_data.report.texts import Versions

    page = audit.data["pages"][index]
    note("")
    pages.print_heading(f"[{index + 1}/{len(audit.seen)}] {page['url']}", err=True)
    if not audit.data["filter"] and page.get("step"):
        note(f"  Removed by {page['step']}: {page['cause']}.")
    if audit.data["fate"] == "changed" and page.get("final"):
        pages.print_versions(Versions(page["text"], page["final"]), full=full, err=True)
    else:
        pages.print_text(page.get("final") or audit.seen[index], full=full, err=True)
    for number, (kind, before, detail, after) in enumerate(page.get("mask_contexts", ()), 1):
        note(f"  {number}. {kind}: {before}«{detail}»{after}")


def _reveal(audit: "Audit", page: dict[str, Any]) -> None:
    """Only after the answer, so that it cannot sway it."""
    if audit.data["filter"] and not audit.is_of_masks:
        note("  The filter keeps it." if page["kept"] else f"  The filter removes it: {page['cause']}.")
    if "classifiers" in page:
        labels = ", ".join(f"{label} {confidence:.2f}" for label, confidence in page["classifiers"].values())
        note(f"  The classifiers say: {labels}.")

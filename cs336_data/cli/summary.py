"""The closing table of a run."""

import shlex
import sys
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from cs336_data.cli.output import print_json, print_table, say, warn
from cs336_data.cli.selection import print_selection
from cs336_data.core.pins import name_of

DAMAGED = 3
MOST_LANGUAGES = 8


def finish(folder: Path, summary: dict[str, Any], *, as_json: bool = False) -> None:
    """Print what the run did, and exit with 3 if some input was damaged."""
    if as_json:
        print_json(summary)
    else:
        _print_steps(folder, summary)
        _print_stood_aside(summary)
        print_selection(summary)
        _print_models(summary["models"])
        say(f"{summary['tokens']:,} tokens of {summary['documents_out']:,} documents are in {folder / 'train.bin'}")
        say(f"The report is {folder / 'report.html'}")
    for warning in summary["warnings"]:
        warn(warning)
    for damage in summary["damaged"]:
        warn(f"damaged input {damage['file']}: {damage['cause']}")
    if summary["damaged"]:
        sys.exit(DAMAGED)


def _print_models(pins: dict[str, str]) -> None:
    """Those that do not ship with the package. summary.json has all, with their hashes."""
    if named := [f"{setting}={name}" for setting, pin in pins.items() if (name := name_of(pin)) != "bundled"]:
        say(f"It used {', '.join(named)}{', and otherwise the bundled models' if len(named) < len(pins) else ''}.")


def _print_stood_aside(summary: dict[str, Any]) -> None:
    from cs336_data.report.fates import unsuited

    rows = []
    for step, pages in summary.get("stood_aside", {}).items():
        languages = ", ".join([*pages][:MOST_LANGUAGES]) + (", …" if len(pages) > MOST_LANGUAGES else "")
        rows.append((step, unsuited(summary["declarations"][step]), sum(pages.values()), languages))
    if rows:
        print_table(["step", "suits only English", ">pages spared", "in"], rows)


def _print_steps(folder: Path, summary: dict[str, Any]) -> None:
    steps, cuts = summary.get("verdicts", summary["steps"]), summary["cut_bytes"]
    left, discards = summary["documents_in"], max(sum(step["removed"] for step in steps), 1)
    rows = [("read", left, "", "", "", "")]
    for step in steps:
        left, cut = left - step["removed"], cuts.get(step["name"], 0)
        share, commonest = f"{step['removed'] / discards:.1%}", next(iter(step["reasons"]), "")
        rows.append((step["name"], left, step["removed"], share, decimal(cut) if cut > 0 else "", commonest))
    print_table(["step", ">kept", ">removed", ">of all discards", ">cut from kept", "commonest reason"], rows)
    if "verdicts" in summary:
        say("Those are the verdicts that the ledger records. This run removed nothing.")
    elif (worst := max(steps, key=lambda step: step["removed"]))["removed"]:
        say(f"To read what a step removed, and why: cs336-data look {shlex.quote(str(folder))} --step {worst['name']}")

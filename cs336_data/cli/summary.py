"""The closing table of a run."""

import sys
from pathlib import Path
from typing import Any

from cs336_data.cli.output import print_json, print_table, say, warn
from cs336_data.cli.selection import print_selection

DAMAGED = 3


def finish(folder: Path, summary: dict[str, Any], *, as_json: bool = False) -> None:
    """Print what the run did, and exit with 3 if some input was damaged."""
    if as_json:
        print_json(summary)
    else:
        _print_steps(summary)
        print_selection(summary)
        for setting, pin in summary["models"].items():
            say(f"{setting}: {pin[:-52]}")
        say(f"{summary['tokens']:,} tokens of {summary['documents_out']:,} documents are in {folder / 'train.bin'}")
        say(f"The report is {folder / 'report.html'}")
    for warning in summary["warnings"]:
        warn(warning)
    for damage in summary["damaged"]:
        warn(f"damaged input {damage['file']}: {damage['cause']}")
    if summary["damaged"]:
        sys.exit(DAMAGED)


def _print_steps(summary: dict[str, Any]) -> None:
    left, discards = summary["documents_in"], max(summary["documents_in"] - summary["documents_out"], 1)
    rows = [("read", left, "", "", "")]
    for step in summary["steps"]:
        left -= step["removed"]
        rows.append(
            (step["name"], left, step["removed"], f"{step['removed'] / discards:.1%}", next(iter(step["reasons"]), ""))
        )
    print_table(["step", ">kept", ">removed", ">of all discards", "commonest reason"], rows)

"""Printing pages and their fates, for `why`, `look` and `audit`."""

import shlex
from collections.abc import Callable, Iterable
from typing import Any

import click

from cs336_data.cli.options import Command
from cs336_data.cli.output import plain, say

CHARACTERS = 1500
STYLES: dict[str, tuple[str, str | None]] = {
    "kept": ("  │ ", None),
    "cut": ("  - ", "red"),
    "repeated": ("  = ", "magenta"),
    "skipped": ("  … ", "bright_black"),
}
LEGEND = "Lines marked - were cut by cleaning, and lines marked = were repeated elsewhere."

seed_option = click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Decides the random draw.")


def fate_options(command: Command) -> Command:
    helps = {"changed": "Kept pages whose text was changed.", "removed": "Removed pages.", "kept": "Kept pages."}
    for fate, text in helps.items():
        command = click.option(f"--{fate}", is_flag=True, help=text)(command)
    return command


def chosen_fate(**flags: bool) -> Any:
    chosen = [name for name, given in flags.items() if given]
    if len(chosen) > 1:
        raise click.UsageError(f"give only one of {' and '.join(f'--{name}' for name in chosen)}")
    return chosen[0] if chosen else "any"


def one_line(text: str) -> str:
    """So that a URL cannot pass for further lines of output."""
    return plain(text).replace("\n", "\\n")


def title_of(page: dict[str, Any]) -> str:
    return str(page["url"] or f"{page['source']}, record {page['record']}")


def flags(assignments: Iterable[str]) -> str:
    return " ".join(f"--set {shlex.quote(each)}" for each in assignments)


def print_heading(text: str, *, err: bool = False) -> None:
    click.secho(one_line(text), bold=True, err=err)


def print_fate(fate: dict[str, Any], write: Callable[[str], None] = say) -> None:
    if fate["step"]:
        write(f"  Removed by {fate['step']} ({fate['reason']}): {fate['cause']}.")
    elif "tokens" in fate:
        places = ", ".join(map(str, fate["offsets"][:8])) + (", …" if fate["copies"] > 8 else "")
        copies = "1 copy in train.bin, at token" if fate["copies"] == 1 else f"{fate['copies']} copies, at tokens"
        write(f"  Kept: {fate['tokens']:,} tokens; {copies} {places}.")
    else:
        write("  Every filter keeps it. Deduplication and selection depend on the other pages.")
    if fate["keep_with"]:
        write(f"  To get it past {'this' if len(fate['keep_with']) == 1 else 'these'}: {flags(fate['keep_with'])}")
    if fate.get("unjudged_by"):
        write(f"  It could then still be removed by {', '.join(fate['unjudged_by'])}.")


def print_lines(lines: Iterable[tuple[str, str]], *, err: bool = False) -> None:
    for mark, text in lines:
        margin, colour = STYLES[mark]
        click.secho(margin + plain(text), fg=colour, err=err)


def print_text(text: str | None, *, full: bool = False, err: bool = False) -> None:
    """Text as it is stored, behind a margin."""
    if text is None:
        print_lines([("skipped", "its text is not in the sample, and its input is remote, gone or changed")], err=err)
        return
    shown = text if full else text[:CHARACTERS]
    print_lines((("kept", line) for line in shown.split("\n")), err=err)
    if len(shown) < len(text):
        print_lines([("skipped", f"{len(text) - len(shown):,} more characters")], err=err)


def print_versions(versions: Any, *, full: bool = False, err: bool = False) -> None:
    """A page's raw text, with the lines that the run took out marked."""
    from cs336_data.report.excerpts import excerpt, mark_lines

    if versions.raw is None:
        print_text(versions.final, full=full, err=err)
    else:
        print_lines(mark_lines(versions) if full else excerpt(versions, CHARACTERS), err=err)

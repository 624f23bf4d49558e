import json
import re
from pathlib import Path
from typing import Any

import click

from cs336_data.cli.options import PLACE
from cs336_data.cli.output import json_option, print_json, print_table, say
from cs336_data.cli.pages import one_line, print_heading, seed_option

MOST_INPUTS = 5


@click.command("diff")
@click.argument("first", type=PLACE)
@click.argument("second", type=PLACE)
@click.option("-n", "count", default=3, show_default=True, type=click.IntRange(0, 10_000), metavar="N",
              help="Random pages to list for each kind of change.")  # fmt: skip
@seed_option
@json_option
def command(first: Path, second: Path, count: int, seed: int | None, as_json: bool) -> None:
    """Compare two runs: their settings, their counts, and the pages whose fate changed."""
    from cs336_data.report.diff import diff_runs

    result = diff_runs(first, second, examples=count, seed=seed or 0)
    if as_json:
        print_json(result)
        return
    if settings := result["settings"]:
        rows = [(key, *map(_shown, pair)) for key, pair in settings.items()]
        print_table(["setting", "first", "second"], rows)
    else:
        say("The settings are the same.")
    for run, inputs in zip((first, second), result["inputs_only_in"], strict=True):
        if inputs:
            more = f" and {len(inputs) - MOST_INPUTS:,} more" if len(inputs) > MOST_INPUTS else ""
            say(f"Only {run} read {one_line(', '.join(inputs[:MOST_INPUTS]))}{more}.")

    counts = result["totals"] | {f"removed by {name}": pair for name, pair in result["removed"].items() if any(pair)}
    print_table(
        ["count", ">first", ">second", ">change"],
        [
            (name, *("off" if each is None else each for each in (a, b)), f"{(b or 0) - (a or 0):+,}" if a != b else "")
            for name, (a, b) in counts.items()
        ],
    )
    if not result["changes"]:
        say("Every page had the same fate.")
    for change in result["changes"]:
        same = change["first"] == change["second"]
        kind = "kept by both, with other tokens or copies" if same else f"{change['first']} → {change['second']}"
        print_heading(f"{kind}: {change['pages']:,} ({change['tokens']:+,} tokens)")
        for page in change["examples"]:
            say(f"  {one_line(page['url']) or 'id ' + page['id']}")


def _shown(value: Any) -> str:
    return "(absent)" if value is None else re.sub(r"(@sha256:\w{12})\w+", r"\1", json.dumps(value, ensure_ascii=False))

from pathlib import Path
from typing import Any

import click

from cs336_data.cli.options import PLACE
from cs336_data.cli.output import json_option, print_json, print_table


@click.command("export", context_settings={"show_default": True})
@click.argument("run", type=PLACE)
@click.option("--out", required=True, type=PLACE, metavar="DIR", help="A new folder, or an fsspec URL.")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "parquet", "tokens", "megatron", "nanotron", "nanogpt", "llm.c"]),
    default="jsonl",
)
@click.option(
    "--validation",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.0,
    metavar="SHARE",
    help="Put this share of the documents in DIR/validation.",
)
@click.option("--seed", default=0, help="Decides which documents those are.")
@click.option("--shard-tokens", type=click.IntRange(1), default=100_000_000, help="Tokens in each shard.")
@click.option("--work", metavar="DIR", help="Where files for a URL are written first.  [default: the temporary folder]")
@json_option
def command(run: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Write a run's kept documents, or its tokens, for other tools."""
    from cs336_data.report.export import NANOGPT_FILES, export_run

    counts = export_run(run, out, **options)
    if as_json:
        print_json(counts)
    else:
        names = NANOGPT_FILES if options["format"] == "nanogpt" else {}
        rows = [(str(out / names.get(split, split)), *counts[split].values()) for split in counts]
        print_table(["path", ">documents", ">tokens"], rows)

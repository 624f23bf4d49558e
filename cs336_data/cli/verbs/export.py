from pathlib import Path
from typing import Any

import click

from cs336_data.cli.output import json_option, print_json, print_table


@click.command("export", context_settings={"show_default": True})
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="A new folder.")
@click.option("--format", type=click.Choice(["jsonl", "parquet", "tokens"]), default="jsonl")
@click.option(
    "--validation",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.0,
    metavar="SHARE",
    help="Put this share of the documents in DIR/validation.",
)
@click.option("--seed", default=0, help="Decides which documents those are.")
@click.option("--shard-tokens", type=click.IntRange(1), default=100_000_000, help="Tokens in each .bin file.")
@json_option
def command(run: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Write a run's kept documents, or its tokens, for other tools."""
    from cs336_data.report.export import export_run

    counts = export_run(run, out, **options)
    if as_json:
        print_json(counts)
    else:
        print_table(["folder", ">documents", ">tokens"], [(out / split, *counts[split].values()) for split in counts])

from dataclasses import asdict
from typing import Any

import click

from cs336_data.cli.options import job_options
from cs336_data.cli.output import json_option, print_json, print_table, say, warn


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return f"{seconds / size:,.1f} {unit}"


@click.command("forecast")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--files", type=click.IntRange(1), help="Files to run.  [default: a tenth of the input, up to 1 GB]")
@job_options
@json_option
def command(inputs: tuple[str, ...], as_json: bool, **job: Any) -> None:
    """Run a sample of the input files, and predict a run's time, memory, disk and tokens.

    It predicts for the given input, for 5,000 such files and for 100,000, with --workers workers.
    The sample runs on this machine, in a temporary folder that TMPDIR chooses.
    """
    from rich.filesize import decimal

    from cs336_data.cli.progress import progress_bars
    from cs336_data.forecast import forecast

    with progress_bars() as progress:
        result = forecast(inputs, progress=progress, **job)
    if as_json:
        print_json(asdict(result))
    else:
        rows = [
            (
                *(each.files, each.pages, each.tokens),
                *map(_duration, (each.cpu_seconds, each.wall_seconds)),
                *map(decimal, (each.memory_bytes, each.disk_bytes, each.pruned_bytes)),
            )
            for each in result.estimates
        ]
        columns = "files", "pages", "tokens", "CPU time", f"on {result.workers} workers", "memory", "disk", "pruned"
        title = f"From {result.sample_files:,} of {result.estimates[0].files:,} files"
        print_table([f">{name}" for name in columns], rows, title)
        for assumption in result.assumptions:
            say(assumption)
    for warning in result.warnings:
        warn(f"in the sample, {warning}")

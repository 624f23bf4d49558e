from pathlib import Path
from typing import Any

import click

from cs336_data.cli.options import job_options
from cs336_data.cli.output import json_option


@click.command("run")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The run folder.")
@job_options
@json_option
def command(inputs: tuple[str, ...], out: Path, as_json: bool, **job: Any) -> None:
    """Filter, deduplicate and tokenize pages into DIR/train.bin.

    An INPUT is a file, a folder, a glob or a URL. Running the command again resumes it.
    Exit status: 0 done, 1 failed, 2 bad usage, 3 done but some input was damaged.
    """
    from cs336_data.cli.progress import progress_bars
    from cs336_data.cli.summary import finish
    from cs336_data.job import run

    with progress_bars() as progress:
        result = run(inputs, out, progress=progress, **job)
    finish(out, result.summary, as_json=as_json)

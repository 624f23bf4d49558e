from pathlib import Path

import click

from cs336_data.cli.options import PLACE
from cs336_data.cli.output import json_option, print_json, say


@click.command("prune")
@click.argument("folder", type=PLACE, metavar="DIR")
@click.option("--work", metavar="DIR", help="For a run at a URL, the --work that it had.")
@json_option
def command(folder: Path, work: str | None, as_json: bool) -> None:
    """Delete the intermediate files of a finished run, unless another run uses them.

    All results stay, and the same `run` command still has nothing to do. A run with other settings or inputs
    then starts again from the input files.
    """
    from rich.filesize import decimal

    from cs336_data.pipeline.folder import prune

    freed = prune(folder, work=work)
    if as_json:
        print_json({"freed_bytes": freed})
    else:
        say(f"Freed {decimal(freed)} in {folder}")

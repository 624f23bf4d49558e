from pathlib import Path

import click

from cs336_data.cli.options import workers_option
from cs336_data.cli.output import json_option, note


@click.command("demo")
@click.option("--out", default="demo", show_default=True, type=click.Path(path_type=Path), help="Where to write.")
@workers_option
@json_option
def command(out: Path, workers: int | None, as_json: bool) -> None:
    """Run the whole job on a small synthetic crawl."""
    from cs336_data.cli.progress import progress_bars
    from cs336_data.cli.summary import finish
    from cs336_data.cli.without_pandas import spare_pyarrow_pandas
    from cs336_data.job import run_demo

    spare_pyarrow_pandas()
    note("The first run after an install takes about half a minute longer, since it compiles code.")
    with progress_bars() as progress:
        result = run_demo(out, workers=workers, progress=progress)
    finish(out / result.folder.name, result.summary, as_json=as_json)

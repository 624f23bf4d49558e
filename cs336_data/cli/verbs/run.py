import os
import signal
from pathlib import Path
from typing import Any

import click

from cs336_data.cli.options import PLACE, job_options
from cs336_data.cli.output import json_option, note
from cs336_data.core.errors import UsageError

POSITIVE = click.IntRange(1)
INTERRUPTED = 130
NO_HUGE_PAGES = {"ARROW_DEFAULT_MEMORY_POOL": "system", "NUMPY_MADVISE_HUGEPAGE": "0"}
"""A batch's arrays are brief and partly used. Given huge pages, the system spends a tenth of a run on zeroing them."""


@click.command("run")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--out", required=True, type=PLACE, metavar="DIR", help="The run folder, or an fsspec URL.")
@click.option(
    "--work",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where finished tasks are kept. Runs that name the same folder share them.  "
    "[default: work/ in --out, or for a URL in the user's cache folder]",
)
@job_options
@click.option(
    "--executor",
    type=click.Choice(["local", "slurm", "ray"], case_sensitive=False),
    default="local",
    show_default=True,
    help="Where tasks run. On Slurm, --workers is the number of jobs at a time, 16 by default. "
    "Ray joins the cluster in RAY_ADDRESS or on this machine, or else starts one.",
)
@click.option("--slurm-account", metavar="NAME", help="The account to charge.")
@click.option("--slurm-partition", metavar="NAME", help="The partition to use.")
@click.option("--slurm-qos", metavar="NAME", help="The quality of service.")
@click.option("--slurm-minutes", type=POSITIVE, metavar="N", help="Time limit of a job.  [default: 30]")
@click.option("--slurm-cpus", type=POSITIVE, metavar="N", help="CPUs of a job.  [default: 1]")
@click.option("--slurm-memory", metavar="SIZE", help="Memory of a job.  [default: 2G for each CPU]")
@click.option("--slurm-tasks-per-job", type=POSITIVE, metavar="N", help="The most tasks of a job.  [default: 20]")
@click.option(
    "--slurm-local-tasks",
    type=click.IntRange(0),
    metavar="N",
    help="After filtering, a round of at most N tasks runs here and skips the queue.  [default: 1]",
)
@json_option
def command(inputs: tuple[str, ...], out: Path, executor: str, as_json: bool, **options: Any) -> None:
    """Filter, deduplicate and tokenize pages into DIR/train.bin.

    An INPUT is a file, a folder, a glob or a URL. Running the command again resumes it.
    Exit status: 0 done, 1 failed, 2 bad usage, 3 done but some input was damaged.
    """
    for name, value in NO_HUGE_PAGES.items():
        os.environ.setdefault(name, value)
    from cs336_data.cli.progress import progress_bars
    from cs336_data.cli.summary import finish
    from cs336_data.cli.without_pandas import spare_pyarrow_pandas
    from cs336_data.job import run
    from cs336_data.pipeline.recipe_files import load_recipe

    job = {name: value for name, value in options.items() if not name.startswith("slurm_")}
    slurm = {name.removeprefix("slurm_"): options[name] for name in options.keys() - job if options[name] is not None}
    if executor == "slurm":
        from cs336_data.engine.slurm import Slurm

        job["executor"] = Slurm(jobs=job.pop("workers") or Slurm.jobs, **slurm)
    elif slurm:
        raise UsageError(f"--slurm-{min(slurm).replace('_', '-')} needs --executor slurm")
    elif executor == "ray":
        from cs336_data.engine.ray import Ray

        job["executor"] = Ray(workers=job.pop("workers"))

    job["recipe"] = load_recipe(job["recipe"], job.pop("overrides"))
    if not job["recipe"].custom:
        spare_pyarrow_pandas()
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` cancels the jobs, as Ctrl-C does.
    try:
        with progress_bars() as progress:
            result = run(inputs, out, progress=progress, **job)
    except KeyboardInterrupt:
        note("Interrupted. The same command continues from here.")
        raise SystemExit(INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, handler)
    finish(out, result.summary, as_json=as_json)

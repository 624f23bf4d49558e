"""Wall-clock and CPU time of one worker and of two, with the datatrove benchmark's recipe and with the default.

    uv run benchmarks/workers.py CRAWL

Start-up is included.
"""

import json
import tempfile
from pathlib import Path

import click
from measure import CS336_DATA, measure, print_table

from cs336_data.core.pins import sha256

RECIPES = {"like-datatrove": Path(__file__).with_name("like-datatrove.toml"), "default": "default"}


@click.command(help=__doc__)
@click.argument("crawl", type=click.Path(exists=True, path_type=Path))
def main(crawl: Path) -> None:
    rows = []
    for name, recipe in RECIPES.items():
        walls, hashes = [], set()
        for workers in (1, 2):
            with tempfile.TemporaryDirectory() as out:
                cost = measure([*CS336_DATA, "run", crawl, "--out", out, "--recipe", recipe, "--workers", str(workers)])
                megabytes = json.loads(Path(out, "summary.json").read_bytes())["bytes_in"] / 1e6
                hashes.add(sha256(Path(out, "train.bin")))
            walls.append(cost.wall_seconds)
            rows.append(
                [name, workers, walls[-1], walls[0] / walls[-1], cost.cpu_seconds, megabytes / cost.cpu_seconds]
            )
        if len(hashes) > 1:
            raise click.ClickException(f"{name}: one worker and two gave different bytes")
    print_table(["recipe", "workers", "seconds", "speed-up", "CPU seconds", "MB of text a CPU second"], rows)


if __name__ == "__main__":
    main()

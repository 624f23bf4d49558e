"""One run for each set of options, on the same input. Start-up is included.

    uv run benchmarks/side_by_side.py one.wet -- --workers=1 --workers=2
    uv run benchmarks/side_by_side.py tenfold/crawl -- --workers=2 '--workers=2 --executor=ray'

Equal hashes mean equal bytes in train.bin and in every Parquet file.
"""

import hashlib
import shlex
import tempfile
from pathlib import Path

import click
from measure import CS336_DATA, measure, print_table

from cs336_data.core.pins import sha256


@click.command(help=__doc__)
@click.argument("source")
@click.argument("variants", nargs=-1, required=True)
def main(source: str, variants: tuple[str, ...]) -> None:
    rows, walls = [], []
    for options in variants:
        with tempfile.TemporaryDirectory() as out:
            cost = measure([*CS336_DATA, "run", source, "--out", out, *shlex.split(options)])
            files = [Path(out, "train.bin"), *sorted(Path(out).glob("*/*.parquet"))]
            digest = hashlib.sha256("".join(map(sha256, files)).encode()).hexdigest()[:12]
        walls.append(cost.wall_seconds)
        rows.append([options, walls[-1], walls[0] / walls[-1], cost.cpu_seconds, digest])
    print_table(["options", "seconds", "speed against the first", "CPU seconds", "hash"], rows)


if __name__ == "__main__":
    main()

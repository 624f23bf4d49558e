"""The cost of each file in runs over many tiny files. It would rise with their number if any step were quadratic.

uv run benchmarks/many_files.py 500 5000
"""

import tempfile
from pathlib import Path

import click
from measure import CS336_DATA, measure, print_table

from cs336_data.demo import article
from cs336_data.formats.runs import read_summary
from cs336_data.formats.warc import write_record


def measure_files(count: int, workers: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        crawl, run = Path(folder, "crawl"), Path(folder, "run")
        crawl.mkdir()
        for number in range(count):
            with (crawl / f"{number}.warc.wet.gz").open("wb") as file:
                write_record(file, "conversion", f"https://site-{number}.example/", article(number).encode())
        command = [*CS336_DATA, "run", crawl, "--out", run, f"--workers={workers}"]
        first, again, summary = measure(command), measure(command), read_summary(run)
    outside = first.cpu_seconds - sum(stage["cpu_seconds"] for stage in summary["stages"])
    costs = first.cpu_seconds, 1000 * first.cpu_seconds / count, outside, again.cpu_seconds
    return [count, summary["documents_out"], *costs, first.largest_process_bytes / 1e9]


@click.command(help=__doc__)
@click.argument("counts", nargs=-1, required=True, type=int)
@click.option("--workers", default=2, show_default=True)
def main(counts: tuple[int, ...], workers: int) -> None:
    measure_files(2, workers)  # Compiles the kernels.
    headings = ["files", "pages kept", "CPU s", "ms a file", "CPU s outside tasks", "CPU s to run again"]
    print_table([*headings, "largest process, GB"], [measure_files(count, workers) for count in counts])


if __name__ == "__main__":
    main()

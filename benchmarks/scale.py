"""CPU time, memory and duplicates found, on crawls of several sizes from generate_crawl.py.

    uv run benchmarks/scale.py large --forecast

The runs go into a temporary folder (set TMPDIR to choose the disk). Each takes about twice its text there.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
from measure import CS336_DATA, measure, print_table

from cs336_data.formats.runs import read_summary
from cs336_data.pipeline.folder import bytes_in
from cs336_data.pipeline.ledger import connect
from cs336_data.steps.dedup.near import NearDedup


def planted_found(run: Path, planted: list[dict[str, Any]]) -> dict[str, str]:
    """Of the planted pairs that both reached deduplication, those that ended in one cluster."""
    with connect(run) as database:
        rows = database.execute(
            """SELECT url, id, duplicate_of FROM ledger
            WHERE coalesce(step, 'near_dedup') IN ('near_dedup', 'line_dedup') AND url IN (SELECT unnest(?))""",
            [[pair[side] for pair in planted for side in ("url", "original")]],
        ).fetchall()
        # An exact copy names its twin, which may itself have lost to a near copy.
        winners = dict(database.execute("SELECT id, duplicate_of FROM ledger WHERE reason = 'threshold'").fetchall())
    cluster = {url: winners.get(twin or own, twin or own) for url, own, twin in rows}
    pairs = [pair for pair in planted if pair["url"] in cluster and pair["original"] in cluster]
    found = np.array([cluster[pair["url"]] == cluster[pair["original"]] for pair in pairs])
    exact, similarity = (np.array([pair[field] for pair in pairs]) for field in ("exact", "similarity"))
    settings = NearDedup()
    near, far = ~exact & (similarity >= settings.threshold), similarity < settings.threshold
    chances = 1 - (1 - similarity[near] ** (settings.hashes // settings.bands)) ** settings.bands
    return {
        "exact copies found": f"{found[exact].sum():,} of {exact.sum():,}",
        "near copies found": f"{found[near].sum():,} of {near.sum():,}",
        "the bands predict": f"{chances.sum():,.0f} ± {np.sqrt((chances * (1 - chances)).sum()):.0f}",
        "pairs under the threshold joined": f"{found[far].sum():,} of {far.sum():,}",
    }


def measure_crawl(crawl: Path, workers: int, forecast: bool) -> dict[str, object]:
    manifest, job = json.loads((crawl / "manifest.json").read_bytes()), (crawl / "crawl", f"--workers={workers}")
    with tempfile.TemporaryDirectory() as folder:
        cost = measure([*CS336_DATA, "run", *job, "--out", folder])
        summary = read_summary(Path(folder))
        figures = {
            "GB of text": manifest["text_bytes"] / 1e9,
            "files": manifest["files"],
            "tokens": summary["tokens"],
            "CPU seconds": cost.cpu_seconds,
            **{f"  {stage['name']}": stage["cpu_seconds"] for stage in summary["stages"]},
            "wall seconds": cost.wall_seconds,
            "largest process, GB": cost.largest_process_bytes / 1e9,
            "run folder, GB": bytes_in(Path(folder)) / 1e9,
            "of which prunable, GB": bytes_in(Path(folder, "work")) / 1e9,
            **planted_found(Path(folder), manifest["planted"]),
        }
    if forecast:
        output = measure([*CS336_DATA, "forecast", *job, "--json"]).output
        result = json.JSONDecoder().raw_decode(output, output.index("{"))[0]
        figures["files that the forecast ran"] = result["sample_files"]
        for name, actual in (("cpu_seconds", cost.cpu_seconds), ("tokens", summary["tokens"])):
            figures[f"forecast's error, {name}"] = f"{result['estimates'][0][name] / actual - 1:+.1%}"
    return figures


@click.command(help=__doc__)
@click.argument("crawls", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--workers", default=2, show_default=True)
@click.option("--forecast", is_flag=True, help="Also forecast each run, and compare.")
def main(crawls: tuple[Path, ...], workers: int, forecast: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure([*CS336_DATA, "demo", "--out", folder])  # Compiles the kernels, so that no size pays for it.
    columns = [measure_crawl(crawl, workers, forecast) for crawl in crawls]
    print_table(["", *(crawl.name for crawl in crawls)], [[name, *(c[name] for c in columns)] for name in columns[0]])


if __name__ == "__main__":
    main()

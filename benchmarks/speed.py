"""Time every primitive beside its peers, and every verb that needs no network or training, on small and large inputs.

    uv run benchmarks/speed.py CRAWL WARC

CRAWL is a folder of WET files, and WARC a file of uncompressed HTML responses. The peers get environments of their own.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import Any

import click
import pyarrow.parquet as pq
from measure import CS336_DATA, measure, peer_python, print_table
from speed_cases import MODELS
from versus_datatrove import ONE_THREAD, datatrove_python

from cs336_data.classifier import model_for
from cs336_data.core import assets
from cs336_data.formats import find_sources, read_pages, read_records

OURS = ("adapter", "library")
BATCH_ONLY = "polars-textproc"
"""An adapter takes one string, so its peers are those that do too."""
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "SCARF_NO_ANALYTICS": "1", "DAFT_ANALYTICS_ENABLED": "0"}
PEER_SETTINGS = ONE_THREAD | NO_TELEMETRY | {"POLARS_MAX_THREADS": "1", "RAYON_NUM_THREADS": "1"}


def in_calls(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def inputs_of(crawl: Path, warc: Path) -> dict[str, dict[str, list[list[Any]]]]:
    """Each kind of input as a list of calls, after some to warm up on. No two kinds share a page."""
    pages = [page for source in islice(find_sources([crawl]), 8) for page in islice(read_pages(source.location), 2000)]
    english = [page.text.decode() for page in pages if page.languages == "eng"]
    other = [text for page in pages if len(page.text) > 1.5 * len(text := page.text.decode())]
    warm, single, plain, tiny, short, joined = (english[start::6] for start in range(6))
    lines, more_lines = (
        [line for text in texts for line in text.split("\n") if 40 < len(line) < 200] for texts in (tiny, short)
    )
    html = [record.body.partition(b"\r\n\r\n")[2] for record in read_records(str(warc)) if record.kind == "response"]
    return {
        "text": {
            "warm-up": [[*warm[:5], warm[0] + " again"], *in_calls(warm[5:], 20)],  # With a near copy to compare.
            "one page a call": in_calls(single, 1),
            "English pages": in_calls(plain, 200),
            "other scripts": in_calls(other, 200),
            "tiny pages": in_calls(lines, 2000),
            "short pages": in_calls(["\n".join(five) for five in in_calls(more_lines, 5)], 500),
            "huge pages": [["\n".join(texts)] for texts in in_calls(joined, 50)],
        },
        "html": {"warm-up": [[*html[:5], "It isnâ€™t right.".encode()]], "one page a call": in_calls(html[5:], 1)},
    }


def time_primitives(crawl: Path, warc: Path, scratch: Path, only: tuple[str, ...]) -> None:
    models = {role: (str(model_for(role).path), [f"__label__{model_for(role).labels[0]}"]) for role in MODELS}
    job = inputs_of(crawl, warc) | {"only": only, "models": models, "gpt2": str(assets.GPT2.path)}
    (scratch / "job").write_bytes(pickle.dumps(job))
    sides = {
        "ours": sys.executable,
        "libraries": sys.executable,
        "datatrove": datatrove_python(),
        "dolma_and_rensa": peer_python("dolma", ["dolma==1.2.1", "rensa==0.5.0"]),
        "trafilatura": peer_python("trafilatura", ["trafilatura==2.3.1", "lxml_html_clean"]),
        "dataframes": peer_python("daft", ["daft==0.7.26", "polars-textproc==0.1.6"]),
    }
    rates: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for side, python in sides.items():
        command = [python, Path(__file__).with_name("speed_cases.py"), side, scratch / "job", scratch / "rates"]
        subprocess.run(command, check=True, env=os.environ | PEER_SETTINGS | {"XDG_STATE_HOME": str(scratch)})
        for primitive, implementation, kind, rate in json.loads((scratch / "rates").read_text()):
            rates[primitive][implementation][kind] = rate

    kinds, rows = list(job["text"])[1:], []
    for primitive, found in rates.items():
        for name, own in found.items():
            ignored = (*OURS, BATCH_ONLY) if name == "adapter" else OURS
            peers = [rate for peer, rate in found.items() if peer not in ignored]
            cells = {kind: f"{rate:,.1f}" for kind, rate in own.items()}
            if name in OURS and peers:
                cells = {
                    kind: f"{cell} ({own[kind] / max(peer[kind] for peer in peers):.2f}x)"
                    for kind, cell in cells.items()
                }
            rows.append([f"{primitive}: {name}", *(cells.get(kind, "") for kind in kinds)])
    print_table(["MB a CPU second (times the fastest peer)", *kinds], rows)


def verbs_on(crawl: Path, folder: Path) -> dict[str, float]:
    run, other, first = folder / "run", folder / "other", sorted(crawl.iterdir())[0]

    def seconds(*arguments: str | Path) -> float:
        return measure([*CS336_DATA, *arguments]).wall_seconds

    times = {"run": seconds("run", crawl, "--out", run), "run again": seconds("run", crawl, "--out", run)}
    shutil.copytree(run, other)
    times["run, another dedup threshold"] = seconds("run", crawl, "--out", other, "--set", "near_dedup.threshold=0.5")
    url = pq.read_table(run / "ledger", columns=["url"])["url"][7].as_py()
    return times | {
        "why": seconds("why", run, url),
        "look": seconds("look", run, "--removed"),
        "audit, to the first page": seconds("audit", run, "--filter", "gopher"),
        "diff": seconds("diff", run, other),
        "report": seconds("report", run),
        "submission": seconds("submission", run),
        "export": seconds("export", run, "--out", folder / "export"),
        "forecast": seconds("forecast", crawl),
        "train-classifier": seconds(
            "train-classifier", "--positive", run, "--negative", first, "--out", folder / "model.bin"
        ),
        "prune": seconds("prune", other),
    }


def time_verbs(crawl: Path, scratch: Path) -> None:
    new_machine = {"NUMBA_CACHE_DIR": str(scratch / "kernels")}
    demos = [measure([*CS336_DATA, "demo", "--out", scratch / name], env=new_machine) for name in ("first", "later")]
    rows = [["demo, compiling", demos[0].wall_seconds], ["demo", demos[1].wall_seconds]]
    rows += [
        [" ".join(words), measure([*CS336_DATA, *words]).wall_seconds]
        for words in (["--help"], ["recipe"], ["assets", "--list"])
    ]
    print_table(["", "seconds"], rows)
    small, large = verbs_on(scratch / "later/crawl", scratch / "small"), verbs_on(crawl, scratch / "large")
    print_table(["seconds", "the demo's crawl", "CRAWL"], [[verb, small[verb], large[verb]] for verb in small])


@click.command(help=__doc__)
@click.argument("crawl", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("warc", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--only", multiple=True, metavar="PRIMITIVE", help="Time just this primitive, or `verbs`. Repeatable.")
def main(crawl: Path, warc: Path, only: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if only != ("verbs",):
            time_primitives(crawl, warc, Path(scratch), only)
        if not only or "verbs" in only:
            time_verbs(crawl, Path(scratch))


if __name__ == "__main__":
    main()

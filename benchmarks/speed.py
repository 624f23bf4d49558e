"""Time every primitive beside its peers on small and large inputs, and print the tables of docs/benchmarks.md.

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
from statistics import median
from typing import Any, NamedTuple

import click
import pyarrow.parquet as pq
from measure import CS336_DATA, measure, peer_python, print_table
from speed_cases import MODELS
from versus_datatrove import ONE_THREAD, datatrove_python

from cs336_data.classifier import model_for
from cs336_data.core import assets
from cs336_data.formats import find_sources, read_pages, read_records

Rates = dict[str, dict[str, dict[str, float]]]
"""MB a CPU second, by primitive, implementation and kind of input."""
OURS = ("adapter", "adapter, not cleaning", "library")
BATCH_ONLY = "polars-textproc"
"""An adapter takes one string, so its peers are those that do too."""
SINGLE, ENGLISH = "one page a call", "English"
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "SCARF_NO_ANALYTICS": "1", "DAFT_ANALYTICS_ENABLED": "0"}
PEER_SETTINGS = ONE_THREAD | NO_TELEMETRY | {"POLARS_MAX_THREADS": "1", "RAYON_NUM_THREADS": "1"}


class Row(NamedTuple):
    title: str
    primitive: str
    ours: str = "library"
    only_peer: str = ""


TABLE = [
    Row("language", "language"),
    Row("language adapter", "language", "adapter"),
    Row("NSFW (toxic is alike)", "nsfw"),
    Row("NSFW adapter", "nsfw", "adapter"),
    Row("quality", "quality"),
    Row("quality adapter", "quality", "adapter"),
    Row("the same with `clean=False`", "quality", "adapter, not cleaning"),
    Row("PII", "pii"),
    Row("PII adapters", "pii", "adapter"),
    Row("Gopher quality", "gopher"),
    Row("Gopher adapter", "gopher", "adapter"),
    Row("repetition", "repetition"),
    Row("C4", "c4"),
    Row("MinHash", "minhash"),
    Row("the same, both normalising", "minhash", only_peer="Daft"),
    Row("MinHash adapter", "minhash files", "adapter"),
    Row("line dedup adapter", "line dedup files", "adapter"),
    Row("GPT-2", "tokenize"),
]
SINGLE_TABLE = [
    Row("HTML to text, adapter", "extract", "adapter"),
    Row("HTML to main text", "main text"),
    Row("the same", "main text", only_peer="trafilatura"),
    Row("MinHash adapter", "minhash files", "adapter"),
    Row("line dedup adapter", "line dedup files", "adapter"),
]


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
            SINGLE: in_calls(single, 1),
            ENGLISH: in_calls(plain, 200),
            "other scripts": in_calls(other, 200),
            "tiny": in_calls(lines, 2000),
            "short": in_calls(["\n".join(five) for five in in_calls(more_lines, 5)], 500),
            "huge": [["\n".join(texts)] for texts in in_calls(joined, 50)],
        },
        "html": {"warm-up": [[*html[:5], "It isnâ€™t right.".encode()]], SINGLE: in_calls(html[5:], 1)},
    }


def time_primitives(crawl: Path, warc: Path, scratch: Path, only: tuple[str, ...], rounds: int) -> None:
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
    timings: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for side, python in list(sides.items()) * rounds:
        command = [python, Path(__file__).with_name("speed_cases.py"), side, scratch / "job", scratch / "rates"]
        subprocess.run(command, check=True, env=os.environ | PEER_SETTINGS | {"XDG_STATE_HOME": str(scratch)})
        for primitive, implementation, kind, rate in json.loads((scratch / "rates").read_text()):
            timings[primitive, implementation, kind].append(rate)
    rates: Rates = defaultdict(lambda: defaultdict(dict))
    for (primitive, implementation, kind), found in timings.items():
        rates[primitive][implementation][kind] = median(found)

    kinds = list(job["text"])[1:]
    rows = [
        [f"{primitive}: {name}", *(own.get(kind, "") for kind in kinds)]
        for primitive, found in rates.items()
        for name, own in found.items()
    ]
    print_table(["MB a CPU second", *kinds], rows)
    print_ratios(TABLE, rates, kinds[1:])
    print_ratios(SINGLE_TABLE, rates, [SINGLE])


def print_ratios(table: list[Row], rates: Rates, kinds: list[str]) -> None:
    """Our speed over the fastest peer's, in Markdown. Bold marks an adapter below 1, or a batch below 2."""
    print(
        f"\n| primitive | peer | {kinds[0]}, MB/s | {' | '.join(kinds)} |\n| --- | --- |{' --: |' * (len(kinds) + 1)}"
    )
    for row in (row for row in table if row.primitive in rates):
        found, is_batch = rates[row.primitive], row.ours == "library"
        others = [name for name in found if name not in OURS and (is_batch or name != BATCH_ONLY)]
        peers = [row.only_peer] if row.only_peer else others
        fastest = {kind: max((found[peer][kind], peer) for peer in peers) for kind in kinds}
        names = ", ".join(dict.fromkeys(peer for _, peer in fastest.values()))
        cells = [ratio_cell(found[row.ours][kind] / rate, 2 if is_batch else 1) for kind, (rate, _) in fastest.items()]
        print(f"| {row.title} | {names} | {found[row.ours][kinds[0]]:.0f} | {' | '.join(cells)} |")


def ratio_cell(ratio: float, goal: int) -> str:
    """Rounded down, so that a miss never reads as the goal."""
    cell = f"{int(ratio * 10) / 10:.1f}" if ratio < 10 else str(int(ratio))
    return cell if ratio >= goal else f"**{cell}**"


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
@click.option("--only", multiple=True, metavar="PRIMITIVE", help="Time just this primitive. Repeatable.")
@click.option("--rounds", default=3, show_default=True, help="Each figure is the median of so many new processes.")
@click.option("--verbs", is_flag=True, help="Instead, time every verb that needs no network or training.")
def main(crawl: Path, warc: Path, only: tuple[str, ...], rounds: int, verbs: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if verbs:
            time_verbs(crawl, Path(scratch))
        else:
            time_primitives(crawl, warc, Path(scratch), only, rounds)


if __name__ == "__main__":
    main()

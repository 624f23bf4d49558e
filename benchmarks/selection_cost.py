"""What selection adds to a run's CPU time, and its memory as the pool grows.

python benchmarks/selection_cost.py CRAWL --target FILE [--target FILE] [--pools 4 16]

The larger pools are synthetic: the crawl's surviving pages again and again, each time with their words shuffled.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from measure import CS336_DATA, Cost, measure, print_table

STAGES = ("target", "decontaminate", "fit", "score", "select")


def run(inputs: Path, out: Path, *options: str) -> tuple[Cost, dict]:
    cost = measure([*CS336_DATA, "run", inputs, "--out", out, "--workers", "1", *options])
    return cost, json.loads((out / "summary.json").read_text())


def seconds(summary: dict, stages: tuple[str, ...]) -> float:
    return sum(stage["cpu_seconds"] for stage in summary["stages"] if stage["name"] in stages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("crawl", type=Path)
    parser.add_argument("--target", action="append", required=True)
    parser.add_argument("--pools", type=int, nargs="*", default=[4, 16])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    targets = [word for path in arguments.target for word in ("--target", path)]
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), []
        for name, options in (("without", ["--set", "select.target=[]"]), ("with", targets)):
            tries = [
                run(arguments.crawl, folder / f"{name}{number}", "--recipe", "leaderboard", *options)
                for number in range(arguments.repeats)
            ]
            cost, summary = min(tries, key=lambda each: each[0].cpu_seconds)
            every = tuple(stage["name"] for stage in summary["stages"])
            rows.append([name, cost.cpu_seconds, *(seconds(summary, each) for each in (every, STAGES, STAGES[:1]))])
        print_table(["selection", "CPU s, whole command", "all tasks", "selection's", "of which the target's"], rows)
        print(f"Selection adds {rows[1][1] / rows[0][1] - 1:.0%} to the command.")

        pages = [text.split(" ") for text in pq.read_table(folder / "without0" / "documents")["text"].to_pylist()]
        (folder / "pool").mkdir()
        rng, rows = random.Random(0), []
        for size in range(1, max(arguments.pools, default=0) + 1):
            lines = (json.dumps({"text": " ".join(rng.sample(words, len(words)))}) + "\n" for words in pages)
            (folder / "pool" / f"{size}.jsonl").write_text("".join(lines))
            if size in arguments.pools:
                # Tokenized first, and then a small budget, so that the peak is selection's and not another stage's.
                plain = "--recipe", "tokenize-only", "--tokens", "1M"
                run(folder / "pool", folder / "large", *plain)
                cost, summary = run(folder / "pool", folder / "large", *plain, *targets)
                tokens = summary["selection"]["copies"]["pool_tokens"]
                rows.append([tokens, seconds(summary, STAGES), cost.largest_process_bytes >> 20])
        print_table(["pool tokens", "selection's CPU s", "largest process, MiB"], rows)


if __name__ == "__main__":
    main()

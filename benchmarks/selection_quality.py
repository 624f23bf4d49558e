"""The table of docs/selection.md: build a corpus with each recipe, then compare them all in one run.

python benchmarks/selection_quality.py CRAWL OUT --target FILE [--target FILE] [--only build|compare]

Comparing needs a GPU, and only each run's train.bin, summary.json and recipe.toml.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
PROXY_TOKENS = 750 * 32 * 256
LEADERBOARD = ["--recipe", "leaderboard"]
CORPORA = {
    "leaderboard": LEADERBOARD,
    "second-place": ["--recipe", EXAMPLES / "second-place.toml"],
    "dsir": ["--recipe", EXAMPLES / "dsir.toml"],
    "no-selection": [*LEADERBOARD, "--set", "select.scorers=[]"],
    "cross-entropy": [*LEADERBOARD, "--set", "select.scorers=cross_entropy"],
}


def cs336_data(*arguments: object) -> None:
    words = list(map(str, arguments))
    print(f"$ cs336-data {shlex.join(words)}", file=sys.stderr, flush=True)
    subprocess.run([sys.executable, "-m", "cs336_data", *words], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("crawl", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--target", action="append", required=True)
    parser.add_argument("--only", choices=["build", "compare"])
    parser.add_argument("--workers", type=int, default=3, help="trainings that share the GPU")
    arguments = parser.parse_args()
    targets = [word for path in arguments.target for word in ("--target", path)]
    if arguments.only != "compare":
        for name, recipe in CORPORA.items():
            cs336_data(
                "run", arguments.crawl, "--out", arguments.out / name, *recipe, *targets, "--tokens", PROXY_TOKENS
            )
    if arguments.only != "build":
        runs, plot = [arguments.out / name for name in CORPORA], arguments.out / "compare.png"
        options = "--model", "proxy", "--seeds", 5, "--workers", arguments.workers, "--plot", plot
        cs336_data("compare", *runs, *targets, *options)


if __name__ == "__main__":
    main()

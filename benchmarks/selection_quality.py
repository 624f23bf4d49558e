"""The tables of docs/selection.md: build a corpus with each recipe, then judge them all on the held-out target.

python benchmarks/selection_quality.py CRAWL OUT --target FILE [--target FILE] [--steps build bigram proxy]

`proxy` is one `compare` run, and needs a GPU. `tiny` is one that takes about 35 minutes of CPU, for three corpora.
`bigram` takes a minute: it counts token pairs in as many random windows as the proxy trains on.
The judges need only each run's train.bin, summary.json and recipe.toml.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"
WINDOWS, CONTEXT, SEEDS = 750 * 32, 256, 5
LEADERBOARD, DSIR = ["--recipe", "leaderboard"], ["--recipe", EXAMPLES / "dsir.toml"]
SECOND_PLACE = ["--recipe", EXAMPLES / "second-place.toml"]
CORPORA = {
    "leaderboard": LEADERBOARD,
    "second-place": SECOND_PLACE,
    "dsir": DSIR,
    "second-place-cut": [*SECOND_PLACE, "--set", "select.tiers=[[0.1, 4], [0.2, 3], [0.3, 2], [0.25, 1]]"],
    "dsir-50": [*DSIR, "--set", "select.tiers=[[0.5, 1]]"],
    "dsir-85": [*DSIR, "--set", "select.tiers=[[0.85, 1]]"],
    "dsir-per-feature": [*DSIR, "--set", "select.dsir={per_feature = true, standardise = true, strength = 5.0}"],
    "cross-entropy": [*LEADERBOARD, "--set", "select.scorers=cross_entropy"],
    "no-selection": [*LEADERBOARD, "--set", "select.scorers=[]"],
}
TINY = ["--model=laptop", "--set=d_model=32", "--set=d_ff=96", "--set=train_batch_size=16", "--set=train_steps=210"]
TINY += ["--set=dtype=bfloat16", "--set=device=cpu"]


def cs336_data(*arguments: object) -> None:
    words = list(map(str, arguments))
    print(f"$ cs336-data {shlex.join(words)}", file=sys.stderr, flush=True)
    subprocess.run([sys.executable, "-m", "cs336_data", *words], check=True)


def judge_by_bigrams(runs: list[Path], targets: list[str]) -> None:
    from measure import print_table

    from cs336_data.formats import ReadOptions
    from cs336_data.formats.runs import read_summary
    from cs336_data.selection.examples import Examples
    from cs336_data.selection.scorers.ngram import fit_model, mean_losses
    from cs336_data.selection.target import held_out, pin_texts, read_reference
    from cs336_data.tokenizer import load_tokenizer

    tokenizer, (passages, _) = load_tokenizer(), read_reference(pin_texts(targets), ReadOptions()).passages()
    ids, offsets = tokenizer.encode(passages.take(held_out(passages)))
    scored, rows = Examples(ids, offsets[:1], offsets[-1:], np.zeros(1, np.uint64)), []
    for run in runs:
        corpus, losses = np.fromfile(run / "train.bin", "<u2"), []
        for seed in range(SEEDS):
            starts = np.random.default_rng(seed).integers(0, len(corpus) - CONTEXT, WINDOWS)
            with tempfile.TemporaryDirectory() as folder:
                windows = Examples(corpus, starts, starts + CONTEXT, starts.astype(np.uint64))
                fit_model(windows, 2, tokenizer.vocabulary_size, Path(folder))
                losses.append(mean_losses(scored, Path(folder))[0])
        mean, error = np.mean(losses), np.std(losses, ddof=1) / SEEDS**0.5
        rows.append([run.name, read_summary(run)["distinct_tokens"], f"{mean:.3f}", f"{error:.3f}"])
    print_table(["corpus", "distinct tokens", "bigram loss", "standard error"], sorted(rows, key=lambda row: row[2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("crawl", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--target", action="append", required=True)
    parser.add_argument("--steps", nargs="+", choices=["build", "bigram", "proxy", "tiny"], default=["build", "proxy"])
    parser.add_argument("--workers", type=int, default=3, help="trainings at a time")
    arguments = parser.parse_args()
    targets = [word for path in arguments.target for word in ("--target", path)]
    runs = [arguments.out / name for name in CORPORA]
    shared = *targets, "--seeds", SEEDS, "--workers", arguments.workers
    if "build" in arguments.steps:
        for run, recipe in zip(runs, CORPORA.values(), strict=True):
            cs336_data("run", arguments.crawl, "--out", run, *recipe, *targets, "--tokens", WINDOWS * CONTEXT)
    if "bigram" in arguments.steps:
        judge_by_bigrams(runs, arguments.target)
    if "proxy" in arguments.steps:
        cs336_data("compare", *runs, "--model=proxy", *shared, "--plot", arguments.out / "proxy.png")
    if "tiny" in arguments.steps:
        cs336_data("compare", *runs[:3], *TINY, *shared, "--plot", arguments.out / "tiny.png")


if __name__ == "__main__":
    main()

"""The table of docs/model-selection.md: a corpus for each model-based method, its cost, and `compare` on them all.

python benchmarks/selection_models.py CRAWL OUT --target FILE [--target FILE]

It needs a GPU. The orders count only under an in-order sampler, so they are compared apart, with their own baseline.
"""

import argparse
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from selection_quality import CONTEXT, EXAMPLES, LEADERBOARD, SEEDS, WINDOWS, cs336_data


def example(name: str, *settings: str) -> list[object]:
    return ["--recipe", EXAMPLES / f"{name}.toml", *(f"--set=select.{each}" for each in settings)]


ORDERS = {
    "match-in-order": [*LEADERBOARD, "--set=select.oversize=1"],
    "easy-to-hard": example("easy-to-hard"),
    "influence-stages": example("influence-stages"),
}
CORPORA = {
    "random": {
        "match": LEADERBOARD,
        "reducible-loss": example("reducible-loss"),
        "distilled": example("reducible-loss", "reducible_loss.distil=true"),
        "match-and-reducible": example("match-and-reducible"),
        "self-influence": example("self-influence"),
        "perplexity-filter": example("perplexity-filter"),
    },
    "roughly_in_order": ORDERS,
    "in_order": ORDERS,
}
EVERY_SCORER = 'scorers=["match", "reducible_loss", "self_influence", "model_perplexity"]'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("crawl", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--target", action="append", required=True)
    parser.add_argument("--workers", type=int, default=3, help="builds or trainings at a time")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="changes every recipe")
    parser.add_argument("--train", action="append", default=[], metavar="KEY=VALUE", help="changes compare's model")
    arguments = parser.parse_args()
    out, targets = arguments.out, [f"--target={path}" for path in arguments.target]
    common = [*targets, f"--tokens={WINDOWS * CONTEXT}", *(f"--set={each}" for each in arguments.set)]

    # The models are trained once, with the GPU to themselves, and every other run starts from a copy of that work.
    cs336_data("run", arguments.crawl, "--out", out / "all", *example("reducible-loss", EVERY_SCORER), *common)

    def build(name: str, recipe: list[object]) -> None:
        if not (out / name).exists():
            shutil.copytree(out / "all" / "work", out / name / "work", copy_function=os.link)
            (out / name / ".cs336-data").mkdir()
        cs336_data("run", arguments.crawl, "--out", out / name, *recipe, *common)

    recipes = {name: recipe for group in CORPORA.values() for name, recipe in group.items()}
    with ThreadPoolExecutor(arguments.workers) as threads:
        list(threads.map(build, recipes, recipes.values()))
    for name in recipes:
        selection = json.loads((out / name / "summary.json").read_bytes())["selection"]
        print("cost of", name, json.dumps(selection.get("models", {})), flush=True)
    for sampler, group in CORPORA.items():
        options = ["--model=proxy", f"--seeds={arguments.seeds}", f"--workers={min(arguments.workers, 3)}"]
        options += [f"--set={each}" for each in (f"sampler={sampler}", *arguments.train)]
        cs336_data("compare", *(out / name for name in group), *options, f"--plot={out / sampler}.png")


if __name__ == "__main__":
    main()

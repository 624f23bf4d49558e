"""Do the model scorers find pages planted in a pool, and do their students rank like them? See docs/model-selection.md.

python benchmarks/selection_planted.py POOL TARGET OUT [--model window] [--seed N]

POOL is clean text, such as a run's documents/ folder. Some of TARGET's documents are moved into it, and some of its own
are turned into noise. `window` takes about a minute of one CPU core, and `proxy` needs a GPU.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from cs336_data import run
from cs336_data.formats import ReadOptions
from cs336_data.judges import JUDGES
from cs336_data.selection.target import pin_texts, read_reference

ON_TARGET, NOISE_OF_EACH_KIND = 100, 40


def shuffled_texts(path: str, rng: random.Random) -> list[str]:
    texts = [str(text, "utf-8") for text in read_reference(pin_texts([path]), ReadOptions()).texts]
    return rng.sample(texts, len(texts))


def planted(pool: list[str], on_target: list[str], rng: random.Random) -> dict[str, list[str]]:
    words = sorted({word for text in pool for word in text.split()})
    spoilers = {
        "shuffled-characters": lambda text: "".join(rng.sample(text, len(text))),
        "shuffled-words": lambda text: " ".join(rng.sample(text.split(), len(text.split()))),
        "random-words": lambda text: " ".join(rng.choices(words, k=len(text.split()))),
    }
    noise = {kind: [spoil(pool.pop()) for _ in range(NOISE_OF_EACH_KIND)] for kind, spoil in spoilers.items()}
    return {"pool": pool, "on-target": on_target, **noise}


def write_pages(path: Path, kinds: dict[str, list[str]]) -> Path:
    rows = [{"url": f"https://{kind}.example/", "text": text} for kind, texts in kinds.items() for text in texts]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def print_aucs(folder: Path, scorers: list[str], kinds: list[str]) -> None:
    """The chance that an on-target page scores above a page of the pool, and that noise scores below one."""
    ledger = pq.read_table(folder / "ledger").to_pylist()
    for scorer in scorers:
        by_kind = {
            kind: np.array([row[f"select_{scorer}"] for row in ledger if f"//{kind}." in row["url"]], float)
            for kind in kinds
        }
        by_kind = {kind: scores[~np.isnan(scores)] for kind, scores in by_kind.items()}  # Some quote the target.
        pool = by_kind.pop("pool")
        for kind, scores in by_kind.items():
            above = (np.sign(scores[:, None] - pool).mean() + 1) / 2
            auc = above if kind == "on-target" else 1 - above
            print(f"{scorer:18} {kind:20} AUC {auc:.3f} ({len(scores)} against {len(pool):,} pages)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pool")
    parser.add_argument("target")
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", choices=[*JUDGES, "proxy"], default="window")
    parser.add_argument("--seed", type=int, default=0, help="chooses the planted pages")
    arguments = parser.parse_args()
    out, rng, settings = arguments.out, random.Random(arguments.seed), {"select.model.preset": arguments.model}
    out.mkdir(parents=True, exist_ok=True)
    pool, target = shuffled_texts(arguments.pool, rng), shuffled_texts(arguments.target, rng)
    kinds = planted(pool, target[:ON_TARGET], rng)
    inputs = write_pages(out / "pool.jsonl", kinds)
    settings["select.target"] = write_pages(out / "target.jsonl", {"target": target[ON_TARGET:]})

    teachers = ["reducible_loss", "model_perplexity"]
    variants = {
        "models": {"select.scorers": [*teachers, "self_influence"]},
        "students": {"select.scorers": teachers} | {f"select.{name}.distil": True for name in teachers},
        "without forgetting": {"select.scorers": ["self_influence"], "select.self_influence.forget": 0},
    }
    if arguments.model == "ngram":  # It has no gradients.
        variants = {"models": {"select.scorers": teachers}, "students": variants["students"]}
    for title, more in variants.items():
        result = run(inputs, out / "run", recipe="tokenize-only", overrides=settings | more, workers=1)
        print(title, json.dumps(result.summary["selection"]["models"]))
        print_aucs(result.folder, more["select.scorers"], list(kinds))


if __name__ == "__main__":
    main()

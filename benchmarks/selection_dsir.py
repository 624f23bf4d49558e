"""Our DSIR against the authors' `data-selection` package: CPU time to fit and score, and agreement in rank.

python benchmarks/selection_dsir.py RUN TARGET [--pages N]

The pool is a finished run's documents. Both get the same text, one core, and 10,000 buckets; each has its own hash.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from measure import measure, peer_python, print_table

from cs336_data.formats import read_pages
from cs336_data.selection.examples import Examples
from cs336_data.selection.scorers.base import Evidence
from cs336_data.selection.scorers.dsir import Dsir, hashed_ngrams
from cs336_data.text import Texts

PEER = """
import sys, time
from data_selection import HashedNgramDSIR
folder, start = sys.argv[1], time.process_time()
dsir = HashedNgramDSIR([f"{folder}/pool.jsonl"], [f"{folder}/target.jsonl"], f"{folder}/cache", num_proc=1)
dsir.fit_importance_estimator(num_tokens_to_fit="all")
dsir.compute_importance_weights()
open(f"{folder}/seconds", "w").write(str(time.process_time() - start))
"""


def examples(strings: list[str]) -> Examples:
    texts = Texts.of(strings)
    return Examples(texts.data, texts.starts, texts.ends, texts.hashes(), texts)  # DSIR reads no token ids.


def ours(folder: Path) -> tuple[np.ndarray, np.ndarray, float]:
    start, scorer = time.process_time(), Dsir()
    target, pool = (
        examples([page.text.decode() for page in read_pages(str(folder / f"{name}.jsonl"))])
        for name in ("target", "pool")
    )
    scorer.fit(Evidence(target, pool, 0, 0), folder)
    scores = np.concatenate([scorer.score(batch, folder) for batch in pool.batches()])
    seconds = time.process_time() - start
    return scores, hashed_ngrams(pool, scorer.buckets).lengths, seconds


def spearman(first: np.ndarray, second: np.ndarray) -> str:
    return f"{np.corrcoef(first.argsort().argsort(), second.argsort().argsort())[0, 1]:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("target")
    parser.add_argument("--pages", type=int)
    arguments = parser.parse_args()
    pool = pq.read_table(arguments.run / "documents")["text"].to_pylist()[: arguments.pages]
    target = [page.text.decode() for page in read_pages(arguments.target)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, texts in (("pool", pool), ("target", target)):
            (folder / f"{name}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        ours(folder)  # Neither side is charged for imports or compiling.
        scores, lengths, seconds = ours(folder)
        measure([peer_python("data-selection", ["data-selection==1.0.3"]), "-c", PEER, folder])
        theirs, their_seconds = (
            np.load(next(folder.glob("cache/log_importance_weights/*.npy"))),
            float((folder / "seconds").read_text()),
        )
    print_table(
        ["pages", "their CPU s", "ours", "ratio", "Spearman", "Spearman per feature"],
        [
            [
                len(pool),
                their_seconds,
                seconds,
                their_seconds / seconds,
                spearman(scores, theirs),
                spearman(scores / lengths, theirs / lengths),
            ]
        ],
    )


if __name__ == "__main__":
    main()

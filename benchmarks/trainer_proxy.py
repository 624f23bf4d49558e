"""Seconds for each of several proxy runs in one process, and for scoring each. The first one compiles.

python benchmarks/trainer_proxy.py TRAIN_BIN VALID_BIN [--runs 4]
"""

import argparse
import time
from pathlib import Path

from cs336_basics.config import preset
from cs336_basics.score import score_file
from cs336_basics.train import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_bin", type=Path)
    parser.add_argument("valid_bin", type=Path)
    parser.add_argument("--runs", type=int, default=4)
    arguments = parser.parse_args()
    for seed in range(arguments.runs):
        started = time.perf_counter()
        result = train(preset("proxy", train_bin=arguments.train_bin, seed=seed, eval_iterations=0))
        trained = time.perf_counter()
        loss = score_file(result.model, arguments.valid_bin)
        times = f"{trained - started:.2f} s to train, {time.perf_counter() - trained:.2f} s to score"
        print(f"{result.record.device}, seed {seed}: {times}, loss {loss:.4f}", flush=True)


if __name__ == "__main__":
    main()

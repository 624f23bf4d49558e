"""The table of docs/compare.md: each judge's cost, and how well it orders seven corpora as the proxy did on an H100.

python benchmarks/judges.py RUNS [--judges ngram window] [--seeds 0]

RUNS holds the corpora that `selection_quality.py CRAWL RUNS --steps build` wrote at commit 7253d57, from the stand-in
pool and target. The proxy's losses hold for those only, so a corpus of another size is refused.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import print_table

from cs336_data.compare.inputs import open_corpora, scored_files, scored_text
from cs336_data.compare.trainings import train_all
from cs336_data.judges import JUDGES
from cs336_data.judges.presets import config_of
from cs336_data.selection.scorers.student import rank_correlation

# Distinct tokens, and the mean held-out loss of the `proxy` preset over seeds 0 to 4 on one H100, as docs/selection.md
# gave them at commit 7253d57. Standard errors were 0.003 to 0.011. Those corpora were built with slightly earlier harm
# models and repetition rules than that commit's.
PROXY = {
    "cross-entropy": (5.61e6, 5.858),
    "leaderboard": (5.72e6, 5.861),
    "dsir": (3.98e6, 5.882),
    "second-place": (5.67e6, 5.896),
    "dsir-85": (4.85e6, 5.904),
    "dsir-50": (2.84e6, 5.910),
    "no-selection": (5.68e6, 5.925),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--judges", nargs="+", choices=JUDGES, default=list(JUDGES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    corpora = open_corpora([arguments.runs / name for name in PROXY])
    for corpus, (tokens, _) in zip(corpora, PROXY.values(), strict=True):
        if abs(corpus.summary["distinct_tokens"] / tokens - 1) > 0.02:
            parser.error(f"{corpus.folder} is not the corpus that the proxy trained on")
    text, rows = scored_text(corpora[0], scored_files(corpora, (), ())[0], whole=False), []
    proxy = np.array([loss for _, loss in PROXY.values()])
    for name in arguments.judges:
        configs = [
            config_of(name, {}, {"train_bin": corpus.folder / "train.bin", "seed": seed})
            for corpus in corpora
            for seed in arguments.seeds
        ]
        start = time.process_time()
        with tempfile.TemporaryDirectory() as cache:
            results = train_all(name, configs, text, workers=1, cache=cache, progress=lambda *_: None)
        seconds = (time.process_time() - start) / len(configs)
        losses = np.reshape([sum(each.sums) for each in results], (len(corpora), -1)).mean(1) / text.lengths.sum()
        rows.append([name, f"{seconds:.1f}", f"{rank_correlation(losses, proxy):.2f}", *(f"{x:.4f}" for x in losses)])
    rows.append(["proxy, H100", "", "", *(f"{loss:.3f}" for loss in proxy)])
    print_table(["judge", "CPU s a training", "Spearman", *PROXY], rows)


if __name__ == "__main__":
    main()

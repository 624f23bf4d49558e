"""A corpus step: `--set custom.sites.step=examples/steps/small_sites.py:SmallSites`."""

from collections import Counter

import numpy as np

from cs336_data import Corpus, CorpusStep, Outcome, Reason, Shard


class SmallSites(CorpusStep):
    """Drop the sites that have only a few pages in the whole corpus."""

    reasons = {"least_pages": Reason("its site has too few pages", ".least_pages=0")}
    columns = {"pages": "Its site's pages."}

    least_pages: int = 2

    def run(self, corpus: Corpus) -> Corpus:
        totals = Counter[str]()
        for counts in corpus.map(count_sites):
            totals.update(counts)
        return corpus.apply(judge, totals, self.least_pages)


def count_sites(shard: Shard) -> Counter[str]:
    return Counter(shard.column("domain"))


def judge(shard: Shard, totals: Counter[str], least: int) -> Outcome:
    pages = np.array([totals[domain] for domain in shard.column("domain")])
    return Outcome(removed={"least_pages": pages < least}, columns={"pages": pages})

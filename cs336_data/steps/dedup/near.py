"""The step that removes copies and near-copies."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from cs336_data.core.kernels import Hashes
from cs336_data.core.settings import Positive, Share
from cs336_data.minhash import MinHasher
from cs336_data.steps.base.corpus import Corpus, CorpusStep
from cs336_data.steps.base.shard import Shard
from cs336_data.steps.base.step import Reason
from cs336_data.steps.dedup.rounds import EARLIER_RUNS, find_losers, page_keys, remove_duplicates
from cs336_data.steps.dedup.similar import find_near_copies


class NearDedup(CorpusStep):
    """Remove each page that is a copy or near-copy of one that stays, across all inputs."""

    name = "near_dedup"
    reasons = {
        "exact_copy": Reason("another page has the same text", ".enabled=false"),
        "threshold": Reason("it is {similarity:.1%} similar to another page", ".enabled=false", "similarity"),
        EARLIER_RUNS: Reason("an earlier run has it, or nearly the same text", "earlier_runs=[]"),
    }

    hashes: Positive = 112
    """MinHash functions; a multiple of `bands`."""
    bands: Positive = 14
    """Two pages of similarity s are compared with probability 1 - (1 - s^(hashes / bands))^bands."""
    ngram: Positive = 5
    """Words in a shingle."""
    threshold: Share = 0.8
    """Pages whose exact Jaccard similarity is at least this are near-copies."""

    def hasher(self, seed: int) -> MinHasher:
        return MinHasher(hashes=self.hashes, bands=self.bands, ngram=self.ngram, seed=seed)

    @model_validator(mode="after")
    def _bands_divide_hashes(self) -> Self:
        self.hasher(0)
        return self

    def run(self, corpus: Corpus) -> Corpus:
        # Exact copies go first, so that any number of them cost no comparison.
        corpus = corpus.apply(remove_duplicates, find_losers(corpus, corpus.with_earlier, _text_keys), "exact_copy")
        near_copies = find_near_copies(corpus, self.hasher(corpus.context.seed), self.threshold)
        return corpus.apply(remove_duplicates, near_copies, "threshold")


def _text_keys(shard: Shard, seed: int) -> Sequence[Hashes]:
    return page_keys(shard, seed, np.arange(len(shard)), shard.texts().hashes())

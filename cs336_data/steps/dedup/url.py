"""The step that removes repeated fetches, and caps each domain."""

from collections.abc import Sequence

import numpy as np

from cs336_data.core.kernels import Hashes, mix
from cs336_data.core.settings import Count
from cs336_data.engine.tasks import Done
from cs336_data.steps.base.corpus import Corpus, CorpusStep, Outcome
from cs336_data.steps.base.shard import Shard
from cs336_data.steps.base.step import Reason
from cs336_data.steps.dedup.rounds import find_losers, page_keys, remove_duplicates, rows_for
from cs336_data.text import Texts
from cs336_data.urls import canonical


class UrlDedup(CorpusStep):
    """Drop repeated fetches of a page, and cap each domain, across all inputs. The seed picks the pages that stay."""

    name = "url_dedup"
    reasons = {
        "one_per_url": Reason("it repeats another page at the same URL", ".one_per_url=false"),
        "max_per_domain": Reason("its domain has reached the cap", ".max_per_domain=0"),
    }

    one_per_url: bool = True
    """Keep one of the pages that have both the same URL and the same text. The cap then counts it once."""
    max_per_domain: Count = 0
    """Keep at most this many pages of a registered domain. 0 sets no cap."""

    @property
    def active(self) -> bool:
        return self.enabled and bool(self.one_per_url or self.max_per_domain)

    def run(self, corpus: Corpus) -> Corpus:
        if self.one_per_url:
            corpus = corpus.apply(remove_duplicates, find_losers(corpus, corpus.shards, _url_keys), "one_per_url")
        if self.max_per_domain:
            corpus = corpus.apply(_cap, find_losers(corpus, corpus.shards, _domain_keys, keep=self.max_per_domain))
        return corpus


def _url_keys(shard: Shard, seed: int) -> Sequence[Hashes]:
    urls = Texts.of(map(canonical, shard.column("url")))
    known = np.flatnonzero(urls.sizes)
    # A URL alone proves nothing: placeholders, chapters and changing pages all share theirs.
    return page_keys(shard, seed, known, mix(urls.take(known).hashes()) + shard.texts().take(known).hashes())


def _domain_keys(shard: Shard, seed: int) -> Sequence[Hashes]:
    domains = Texts.of(shard.column("domain"))
    known = np.flatnonzero(domains.sizes)
    return page_keys(shard, seed, known, domains.take(known).hashes())


def _cap(shard: Shard, losers: Sequence[Done]) -> Outcome:
    return Outcome({"max_per_domain": rows_for(shard, losers)[0]})

"""The recipe sections that are not filters."""

from typing import Literal, Self

from pydantic import model_validator

from cs336_data.core.settings import Count, Positive, Settings, Share
from cs336_data.minhash import MinHasher


class UrlDedup(Settings):
    """Drop repeated fetches of a page, and cap each domain, across all inputs. The seed picks the pages that stay."""

    one_per_url: bool = True
    """Keep one of the pages that have both the same URL and the same text. The cap then counts it once."""
    max_per_domain: Count = 0
    """Keep at most this many pages of a registered domain. 0 sets no cap."""


class NearDedup(Settings):
    """Remove each page that is a copy or near-copy of one that stays, across all inputs."""

    enabled: bool = True
    """Run this step."""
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


class LineDedup(Settings):
    """Remove lines that occur more than once among the pages left. Blank lines stay."""

    enabled: bool = True
    """Run this step."""
    keep: Literal["one", "none"] = "one"
    """How many copies of a repeated line stay. The one is in the longest page that has it."""
    ignore_case: bool = True
    """Count lines that differ only in case as the same."""


class Output(Settings):
    """What the run writes."""

    tokenizer: str = "gpt2"
    """`gpt2`, a Hugging Face name, or a tokenizer.json. A vocabulary over 65,536 gives uint32 ids."""
    end_token: str = ""
    """The token that follows each document. Empty means the tokenizer's own."""
    order: Literal["shuffled", "input"] = "shuffled"
    """The order of train.bin: seeded and independent of the files, or by sorted input and then by record."""
    sample_pages: Count = 200
    """Pages of each input on which every filter is measured, for the report. 0 keeps no sample or examples."""

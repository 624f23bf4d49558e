"""The step that keeps a share of the pages by any score that an earlier step recorded."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import Field

from cs336_data.core.errors import UsageError
from cs336_data.core.kernels import Hashes, Mask
from cs336_data.engine.exchange import ROWS, write_rows
from cs336_data.engine.tasks import Done
from cs336_data.steps.base.corpus import SHARED_COLUMNS, Corpus, CorpusStep, Outcome
from cs336_data.steps.base.shard import INPUT_NUMBER, ROW, Shard, blocks_of
from cs336_data.steps.base.step import STOOD_ASIDE, Reason

MOST_ROWS = 8_000_000
SIGN = np.uint64(1 << 63)


class KeepBest(CorpusStep):
    """Keep the pages with the best scores, across all inputs. The seed breaks ties."""

    name = "keep_best"
    reasons = {"share": Reason("its score is not among the best", ".enabled=false")}

    score: str = ""
    """A column of the ledger, such as `quality_score`, or `NAME_value` of a custom step. Empty keeps every page."""
    share: float = Field(default=0.1, gt=0, le=1)
    """The share to keep, of the pages that reach this step. Those that an English-only score spared all stay."""
    lowest: bool = False
    """Take the lowest scores as the best."""

    @property
    def active(self) -> bool:
        return self.enabled and bool(self.score)

    def run(self, corpus: Corpus) -> Corpus:
        english_only = (name for name, step in corpus.context.page_steps.items() if step.english_only() is True)
        scorer = next((name for name in english_only if self.score.startswith(f"{name}_")), "")
        counts = corpus.map(_count_judged, scorer) if scorer else [len(shard) for shard in corpus.shards]
        recorded = [each for each in corpus.schema if each.name not in (ROW, INPUT_NUMBER, *SHARED_COLUMNS.names)]
        numbers = [
            each.name for each in recorded if pa.types.is_floating(each.type) or pa.types.is_signed_integer(each.type)
        ]
        if not sum(counts):
            return corpus
        if self.score not in numbers:
            raise UsageError(f"keep_best.score: no earlier step records {self.score}. There are: {', '.join(numbers)}")
        blocks, seed = blocks_of(corpus.shards, counts, MOST_ROWS), corpus.context.seed
        ordered = corpus.tasks(_sort, [(block, self, scorer, seed) for block in blocks])
        return corpus.apply(_cut, self, scorer, seed, *_nth(ordered, max(1, round(self.share * sum(counts)))))

    def order(self, shard: Shard) -> Hashes:
        """Scores as integers that sort the best first, and a missing score last."""
        scores = shard.column(self.score).astype(np.float64) if shard.has(self.score) else np.full(len(shard), np.nan)
        bits = (np.where(np.isnan(scores), np.inf, scores if self.lowest else -scores) + 0.0).view(np.uint64)
        return np.where(bits & SIGN, ~bits, bits | SIGN)


def _judged(shard: Shard, scorer: str) -> Mask:
    spared = f"{scorer}_{STOOD_ASIDE}"
    return shard.arrow(spared).is_null().to_numpy() if shard.has(spared) else np.ones(len(shard), np.bool_)


def _count_judged(shard: Shard, scorer: str) -> int:
    return int(_judged(shard, scorer).sum())


def _sort(folder: Path, block: Sequence[Shard], step: KeepBest, scorer: str, seed: int) -> dict[str, int]:
    rows = np.hstack([np.stack([step.order(shard), shard.draws(seed)])[:, _judged(shard, scorer)] for shard in block])
    return write_rows(folder, rows[:, np.argsort(rows[1])], stable=True)


def _nth(ordered: Sequence[Done], count: int) -> tuple[int, int]:
    """The order and draw of the last page to keep, by bisection on the two as one number of 128 bits."""
    tables, low, high = [np.load(done.folder / ROWS, mmap_mode="r") for done in ordered], 0, 2**128 - 1
    while low < high:
        middle, up_to = (low + high) // 2, 0
        order, draw = map(np.uint64, divmod(middle, 2**64))
        for orders, draws in tables:
            first, last = np.searchsorted(orders, order), np.searchsorted(orders, order, side="right")
            up_to += int(first + np.searchsorted(draws[first:last], draw, side="right"))
        low, high = (low, middle) if up_to >= count else (middle + 1, high)
    return divmod(low, 2**64)


def _cut(shard: Shard, step: KeepBest, scorer: str, seed: int, last_order: int, last_draw: int) -> Outcome:
    order, last = step.order(shard), np.uint64(last_order)
    worse = (order > last) | (order == last) & (shard.draws(seed) > np.uint64(last_draw))
    return Outcome({"share": worse & _judged(shard, scorer)})

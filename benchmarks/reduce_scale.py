"""CPU time and memory of the deduplication stages alone, on synthetic hashes.

    uv run benchmarks/reduce_scale.py --pages 40e6 --lines 500e6

The stages' own code runs on shards that make up their hashes. Each stage needs about 14 GB of temporary disk at these
sizes. A tenth of the pages repeat another, and a third of the lines come from a common stock with Zipf's law.
"""

import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
from measure import measure, print_table

from cs336_data.core.kernels import Hashes, mix
from cs336_data.engine.exchange import ROWS
from cs336_data.engine.pool import Pool
from cs336_data.engine.tasks import Runner
from cs336_data.engine.work import WorkFolder
from cs336_data.formats import ReadOptions
from cs336_data.minhash import MinHasher
from cs336_data.steps.base.corpus import Context, Corpus
from cs336_data.steps.base.shard import Shard, Size
from cs336_data.steps.dedup import rounds
from cs336_data.steps.dedup.lines import find_repeats, spread_losers
from cs336_data.steps.dedup.near import NearDedup
from cs336_data.steps.dedup.similar import find_near_copies
from cs336_data.text import Texts

STAGES = ("copies", "near_duplicates", "lines")
PAGE_BYTES, COMMON_LINES = 5000, 10**7


@dataclass(frozen=True)
class SyntheticShard(Shard):
    """Every tenth page has the content of some earlier page."""

    def column(self, name: str) -> Hashes:
        return mix(self.serials(np.arange(len(self))) + np.uint64(1))

    def texts(self) -> Texts:
        numbers = np.arange(len(self), dtype=np.uint64) + np.uint64(self.number * len(self))
        copies = numbers[9::10]
        copies[:] = mix(copies) % copies // np.uint64(10) * np.uint64(10)
        return Texts.packed(mix(numbers + np.uint64(1)).view(np.uint8), np.arange(len(self) + 1) * 8)


class SyntheticHasher(MinHasher):
    def band_keys(self, texts: Texts) -> Hashes:
        return mix(texts.pack().data.view(np.uint64)[:, None] + np.arange(self.bands, dtype=np.uint64))

    def shingle_sets(self, texts: Texts) -> Iterator[Hashes]:
        return iter(texts.pack().data.view(np.uint64)[:, None])


def text_keys(shard: Shard, seed: int) -> Sequence[Hashes]:
    return rounds.page_keys(shard, seed, np.arange(len(shard)), shard.texts().data.view(np.uint64))


def line_keys(shard: Shard, seed: int) -> Sequence[Hashes]:
    indexes = np.arange(shard.size.lines)
    lines = shard.serials(indexes) + np.uint64(COMMON_LINES)
    lines[::3] = COMMON_LINES ** np.random.default_rng(shard.number).random(len(lines[::3]))
    return spread_losers(mix(lines), rounds.ranks_of(shard, seed)[indexes % len(shard)], shard.serials(indexes))


def run_stage(stage: str, pages: int, lines: int, count: int, workers: int) -> int:
    """Returns the number of pages or lines that the stage removes."""
    size, usual = Size(pages // count, pages // count * PAGE_BYTES, lines // count), NearDedup()
    shards = [SyntheticShard(number, (), (), size) for number in range(count)]
    with tempfile.TemporaryDirectory() as folder, closing(Pool(workers)) as pool:
        runner = Runner(WorkFolder(Path(folder), Path(folder, ".owner")), pool)
        corpus = Corpus(shards, runner, Context(0, ReadOptions(), {}, "gpt2", ""), pa.schema([]), step=stage)
        if stage == "copies":
            losers = rounds.find_losers(corpus, shards, text_keys)
        elif stage == "near_duplicates":
            hasher = SyntheticHasher(hashes=usual.hashes, bands=usual.bands, ngram=usual.ngram)
            losers = find_near_copies(corpus, hasher, usual.threshold)
        else:
            emitted, ranges = rounds.emit_keys(corpus, shards, [size.lines] * count, line_keys)
            repeats = corpus.tasks(find_repeats, [(emitted, keys, 1) for keys in ranges])
            return sum(int((np.load(done.folder / ROWS, mmap_mode="r")[1] == 0).sum()) for done in repeats)
        return sum(done.result["rows"] for done in losers)


@click.command(help=__doc__)
@click.option("--pages", default=40e6, show_default=True)
@click.option("--lines", default=500e6, show_default=True)
@click.option("--shards", default=5000, show_default=True)
@click.option("--workers", default=2, show_default=True)
@click.option("--stage", "stages", multiple=True, type=click.Choice(STAGES), default=STAGES)
@click.option("--inside", is_flag=True, hidden=True)
def main(pages: float, lines: float, shards: int, workers: int, stages: tuple[str, ...], inside: bool) -> None:
    if inside:
        print(run_stage(stages[0], int(pages), int(lines), shards, workers))
        return
    rows, options = [], [f"--pages={pages}", f"--lines={lines}", f"--shards={shards}", f"--workers={workers}"]
    for stage in stages:
        cost = measure([sys.executable, __file__, *options, f"--stage={stage}", "--inside"])
        items = int(lines if stage == "lines" else pages)
        rows.append([stage, items, json.loads(cost.output), cost.cpu_seconds, cost.largest_process_bytes / 1e9])
    print_table(["stage", "pages or lines", "removed", "CPU seconds", "largest process, GB"], rows)


if __name__ == "__main__":
    main()

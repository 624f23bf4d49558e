"""The bounded samples of the pool and of the target that scorers and their models learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cs336_data.core.kernels import seeded
from cs336_data.engine.tasks import Done
from cs336_data.selection.examples import Examples
from cs336_data.steps.base.corpus import Corpus
from cs336_data.steps.base.shard import Shard
from cs336_data.steps.base.tokens import tokenizer_of, tokens_of

STAGE = "fit"


@dataclass(frozen=True)
class Samples:
    drawn: Sequence[Done]
    prepared: Done | None
    """The target, if there is one."""
    tokens: int
    vocabulary_size: int
    seed: int

    def pool(self) -> Examples:
        folders = sorted(path for done in self.drawn for path in done.folder.iterdir() if path.is_dir())
        return Examples.load(*folders).sample(2 * self.tokens)

    def target(self) -> Examples:
        """Without the held-out fifth."""
        assert self.prepared, "only a scorer that needs a target asks for it"
        return Examples.load(self.prepared.folder / "fit").sample(self.tokens)


def draw_samples(
    corpus: Corpus, blocks: Sequence[Sequence[Shard]], prepared: Done | None, tokens: int, *, with_text: bool
) -> Samples:
    seed, highest = corpus.context.seed, min(2**64 - 1, 2**64 * tokens // corpus.token_count)
    while True:
        drawn = corpus.runner.map(STAGE, _draw, [(block, highest, seed, with_text) for block in blocks])
        if any(done.result["documents"] for done in drawn):
            return Samples(drawn, prepared, tokens, tokenizer_of(corpus.context).vocabulary_size, seed)
        highest = min(2**64 - 1, highest * 4)  # A pool of a few huge pages.


def examples_of(shard: Shard, seed: int, *, with_text: bool = False) -> Examples:
    # Seeded again, or the pages that win against their duplicates would be the likelier to be sampled.
    draws = seeded(shard.draws(seed), 1)
    return Examples(*tokens_of(shard), draws, shard.texts() if with_text else None)


def _draw(folder: Path, block: Sequence[Shard], highest: int, seed: int, with_text: bool) -> dict[str, int]:
    count = 0
    for shard in block:
        examples = examples_of(shard, seed, with_text=with_text)
        if len(drawn := examples.take(examples.draws <= np.uint64(highest))):
            drawn.save(folder / f"{shard.number}")
        count += len(drawn)
    return {"documents": count}

"""The middle of selection: fit each scorer on a bounded sample, then score every page that is not contaminated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.kernels import Floats, seeded
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.stages.target import Block
from cs336_data.pipeline.stages.tokenize import Documents
from cs336_data.pipeline.tasks import Done, Runner
from cs336_data.selection.examples import Examples, joined, load_arrays, save_arrays
from cs336_data.selection.scorers.base import Evidence, Scorer
from cs336_data.tokenizer import load_tokenizer

VERSION = 1


@dataclass(frozen=True)
class Scores:
    """One scorer's scores of some documents, and what turns them into a part of the log weight."""

    done: Done
    mean: float
    factor: float

    def raw(self, name: int | str) -> Floats:
        """Of a shard by its number, or of `held_out`."""
        return load_arrays(self.done.folder, f"{name}")[0]


def total_score(parts: Mapping[str, Scores], name: int | str, count: int) -> Floats:
    return sum(((part.raw(name) - part.mean) * part.factor for part in parts.values()), np.zeros(count))


def score(
    runner: Runner, blocks: Sequence[Block], pool_tokens: int, prepared: Done, recipe: Recipe
) -> tuple[list[dict[str, Scores]], dict[str, Scores]]:
    """By scorer: the scores of each block, and those of the target's held-out fifth."""
    scorers, size, seed = recipe.select.scorers_in_use(), recipe.select.sample_tokens, recipe.seed
    with_text = any(scorer.reads_text for scorer in scorers.values())
    highest = min(2**64 - 1, 2**64 * size // pool_tokens)
    while True:
        samples = runner.map("fit", _sample, [(block, highest, seed, with_text) for block in blocks])
        if any(done.result["documents"] for done in samples):
            break
        highest = min(2**64 - 1, highest * 4)  # A pool of a few huge pages.

    # Strength is applied later, so that changing it neither fits nor scores again.
    plain = [scorer.model_copy(update={"strength": 1.0}) for scorer in scorers.values()]
    vocabulary = load_tokenizer(recipe.output.tokenizer, end_token=recipe.output.end_token).vocabulary_size
    shared = prepared, samples, size, vocabulary, seed
    models = runner.map("fit", _fit, [(name, scorer, *shared) for name, scorer in zip(scorers, plain, strict=True)])
    tasks = [(scorer, model, block, seed) for block in blocks for scorer, model in zip(plain, models, strict=True)]
    finished = runner.map("score", _score, tasks)

    def by_name(tasks: Sequence[Done]) -> dict[str, Scores]:
        return {
            name: Scores(done, model.result["mean"], scorer.strength / model.result["deviation"])
            for (name, scorer), model, done in zip(scorers.items(), models, tasks, strict=True)
        }

    return [by_name(finished[at : at + len(models)]) for at in range(0, len(finished), len(models))], by_name(models)


def examples_of(documents: Documents, seed: int, *, with_text: bool = False) -> Examples:
    ids, offsets = documents.tokens()
    # Seeded again, or the pages that win against their duplicates would be the likelier to be sampled.
    draws = seeded(documents.shard.ranks(seed)[documents.indexes()], 1)
    return Examples(ids, offsets[:-1], offsets[1:], draws, joined(list(documents.texts())) if with_text else None)


def _sample(folder: Path, block: Block, highest: int, seed: int, with_text: bool) -> dict[str, int]:
    count = 0
    for documents in block.documents:
        examples = examples_of(documents, seed, with_text=with_text)
        drawn = examples.take((examples.draws <= np.uint64(highest)) & (block.quoted(documents) < 0))
        if len(drawn):
            drawn.save(folder / f"{documents.shard.number}")
        count += len(drawn)
    return {"documents": count}


def _scores(scorer: Scorer, examples: Examples, model: Path) -> Floats:
    return np.concatenate([np.empty(0), *(scorer.score(batch, model) for batch in examples.batches())])


def _fit(
    folder: Path,
    _name: str,
    scorer: Scorer,
    prepared: Done,
    samples: Sequence[Done],
    size: int,
    vocabulary_size: int,
    seed: int,
) -> dict[str, Any]:
    """The name is there for the task's key: two scorers may have the same settings."""
    pool = Examples.load(*sorted(path for done in samples for path in done.folder.iterdir() if path.is_dir()))
    pool, model = pool.sample(2 * size), folder / "model"
    model.mkdir()
    scorer.fit(Evidence(Examples.load(prepared.folder / "fit").sample(size), pool, vocabulary_size, seed), model)
    save_arrays(folder, held_out=_scores(scorer, Examples.load(prepared.folder / "held_out"), model))
    if not scorer.standardise:
        return {"mean": 0.0, "deviation": 1.0}
    scores = _scores(scorer, pool, model)
    mean = np.average(scores, weights=pool.lengths)
    return {"mean": mean, "deviation": max(np.average((scores - mean) ** 2, weights=pool.lengths) ** 0.5, 1e-9)}


def _score(folder: Path, scorer: Scorer, fitted: Done, block: Block, seed: int) -> None:
    for documents in block.documents:
        clean, scores = block.quoted(documents) < 0, np.zeros(documents.count)
        examples = examples_of(documents, seed, with_text=scorer.reads_text).take(clean)
        scores[clean] = _scores(scorer, examples, fitted.folder / "model")
        save_arrays(folder, **{f"{documents.shard.number}": scores})

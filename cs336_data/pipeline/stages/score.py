"""The middle of selection: fit each scorer on a bounded sample, then score every page that is not contaminated."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core.kernels import Floats, seeded
from cs336_data.engine.fresh_process import FreshProcess
from cs336_data.engine.tasks import Done, Runner, TaskFunction
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.stages.models import pool_sample, target_sample, train_models
from cs336_data.pipeline.stages.target import Block
from cs336_data.pipeline.stages.tokenize import Documents
from cs336_data.selection.copies import quantiles
from cs336_data.selection.curriculum import SHARES
from cs336_data.selection.examples import Examples, joined, load_arrays, save_arrays
from cs336_data.selection.scorers.base import Evidence, Scorer
from cs336_data.selection.scorers.neural import ModelScorer
from cs336_data.tokenizer import load_tokenizer

SLOW_SCORER_PAGES = 1000  # Enough to find the mean and the spread of its scores.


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
    runner: Runner,
    blocks: Sequence[Block],
    pool_tokens: int,
    prepared: Done | None,
    scorers: Mapping[str, Scorer],
    recipe: Recipe,
) -> tuple[list[dict[str, Scores]], dict[str, Scores], dict[str, dict[str, Any]]]:
    """By scorer: the scores of each block, those of the target's held-out fifth, and what its model cost, if any.

    `prepared` is given only if there is a target.
    """
    model, size, seed = recipe.select.model, recipe.select.sample_tokens, recipe.seed
    with_text = any(scorer.reads_text for scorer in scorers.values())
    highest = min(2**64 - 1, 2**64 * size // pool_tokens)
    while True:
        samples = runner.map("fit", _sample, [(block, highest, seed, with_text) for block in blocks])
        if any(done.result["documents"] for done in samples):
            break
        highest = min(2**64 - 1, highest * 4)  # A pool of a few huge pages.

    # Strength is applied later, so that changing it neither fits nor scores again.
    plain = {name: scorer.model_copy(update={"strength": 1.0}) for name, scorer in scorers.items()}
    vocabulary = load_tokenizer(recipe.output.tokenizer, end_token=recipe.output.end_token).vocabulary_size
    shared = prepared, samples, size, vocabulary, seed
    with closing(FreshProcess(runner.progress)) as process:
        with_torch = replace(runner, executor=process)
        checkpoints = train_models(with_torch, plain, model, *shared)
        fits = {
            name: (name, scorer, *shared, *((checkpoints[name], model.device) if name in checkpoints else ()))
            for name, scorer in plain.items()
        }
        fitted = _map_both(runner, with_torch, "fit", _fit, fits, checkpoints)
        tasks = {
            (name, at): (plain[name], fitted[name], block, seed) for at, block in enumerate(blocks) for name in plain
        }
        slow = {(name, at) for name, at in tasks if is_slow(plain[name])}
        finished = _map_both(runner, with_torch, "score", _score, tasks, slow)

    def scores_of(name: str, done: Done) -> Scores:
        return Scores(done, fitted[name].result["mean"], scorers[name].strength / fitted[name].result["deviation"])

    def seconds(tasks: Iterable[Done]) -> float:
        return round(sum(done.result["seconds"] for done in tasks), 2)

    models = {
        name: fitted[name].result["described"]
        | {
            "trained_tokens": sum(done.result["tokens"] for done in own.values()),
            "training_seconds": seconds(own.values()),
            "fitting_seconds": seconds([fitted[name]]),
            "scoring_seconds": seconds(finished[name, at] for at in range(len(blocks))),
        }
        for name, own in checkpoints.items()
    }
    by_block = [{name: scores_of(name, finished[name, at]) for name in plain} for at in range(len(blocks))]
    return by_block, {name: scores_of(name, fitted[name]) for name in plain}, models


def is_slow(scorer: Scorer) -> bool:
    return isinstance(scorer, ModelScorer) and not scorer.distilled


def _map_both(
    usual: Runner,
    with_torch: Runner,
    stage: str,
    function: TaskFunction,
    tasks: Mapping[Any, tuple[Any, ...]],
    needs_torch: Collection[Any],
) -> dict[Any, Done]:
    finished: dict[Any, Done] = {}
    for runner in (usual, with_torch):
        if keys := [key for key in tasks if (key in needs_torch) == (runner is with_torch)]:
            finished |= zip(keys, runner.map(stage, function, [tasks[key] for key in keys]), strict=True)
    return finished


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
    prepared: Done | None,
    samples: Sequence[Done],
    size: int,
    vocabulary_size: int,
    seed: int,
    checkpoints: Mapping[str, Done] | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """The name is there for the task's key: two scorers may have the same settings."""
    start, pool, model = time.monotonic(), pool_sample(samples, size), folder / "model"
    model.mkdir()
    target = target_sample(prepared, size) if prepared else pool.take(slice(0))
    folders = {name: done.folder for name, done in (checkpoints or {}).items()}
    described = scorer.fit(Evidence(target, pool, vocabulary_size, seed, folders, device), model)
    if prepared:
        save_arrays(folder, held_out=_scores(scorer, Examples.load(prepared.folder / "held_out"), model))
    result: dict[str, Any] = {"described": described, "mean": 0.0, "deviation": 1.0}
    if scorer.standardise or checkpoints:
        pool = pool.take(slice(SLOW_SCORER_PAGES)) if is_slow(scorer) else pool
        scores = _scores(scorer, pool, model)
        result["quantiles"] = quantiles(scores, pool.lengths, SHARES).tolist()
    if scorer.standardise:
        mean = result["mean"] = np.average(scores, weights=pool.lengths)
        result["deviation"] = max(np.average((scores - mean) ** 2, weights=pool.lengths) ** 0.5, 1e-9)
    return result | {"seconds": time.monotonic() - start}


def _score(folder: Path, scorer: Scorer, fitted: Done, block: Block, seed: int) -> dict[str, float]:
    start = time.monotonic()
    for documents in block.documents:
        clean, scores = block.quoted(documents) < 0, np.zeros(documents.count)
        examples = examples_of(documents, seed, with_text=scorer.reads_text).take(clean)
        scores[clean] = _scores(scorer, examples, fitted.folder / "model")
        save_arrays(folder, **{f"{documents.shard.number}": scores})
    return {"seconds": time.monotonic() - start}

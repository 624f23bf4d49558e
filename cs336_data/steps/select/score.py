"""The middle of selection: fit each scorer on a bounded sample, then score every page."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core.kernels import Floats, Ints
from cs336_data.engine.fresh_process import runner_for
from cs336_data.engine.tasks import Done, Runner
from cs336_data.selection.copies import quantiles
from cs336_data.selection.curriculum import SHARES
from cs336_data.selection.examples import Examples, load_arrays, save_arrays
from cs336_data.selection.scorers.base import Evidence, Scorer, shrunk
from cs336_data.selection.scorers.neural import ModelScorer
from cs336_data.selection.small_model import SmallModel
from cs336_data.steps.base.shard import Shard
from cs336_data.steps.select import sample
from cs336_data.steps.select.models import train_models
from cs336_data.steps.select.sample import Samples, examples_of

STAGE = "score"
SLOW_SCORER_PAGES = 1000  # Enough to find the mean and the spread of its scores.


@dataclass(frozen=True)
class Scores:
    """One scorer's scores of some pages, and what turns them into a part of the log weight."""

    done: Done
    mean: float
    factor: float
    prior_tokens: int

    def raw(self, name: int | str) -> Floats:
        """Of a shard by its number, or of `held_out`."""
        return load_arrays(self.done.folder, f"{name}")[0]


@dataclass(frozen=True)
class Scored:
    """Each dictionary is by scorer."""

    blocks: list[dict[str, Scores]]
    held_out: dict[str, Scores] = field(default_factory=dict)
    """Of the target's held-out fifth."""
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What a scorer's model cost."""


def total_score(parts: Mapping[str, Scores], name: int | str, lengths: Ints) -> Floats:
    terms = (shrunk(part.raw(name) - part.mean, lengths, part.prior_tokens) * part.factor for part in parts.values())
    return sum(terms, np.zeros(len(lengths)))


def is_slow(scorer: Scorer) -> bool:
    return isinstance(scorer, ModelScorer) and not scorer.distilled


def score(
    runner: Runner,
    blocks: Sequence[Sequence[Shard]],
    scorers: Mapping[str, Scorer],
    model: SmallModel,
    samples: Samples,
    views: float,
) -> Scored:
    """`views` is the budget over the pool's tokens."""
    # Strength is applied later, so that changing it neither fits nor scores again.
    plain = {name: scorer.model_copy(update={"strength": 1.0}) for name, scorer in scorers.items()}
    scored = Scored([{} for _ in blocks])
    with runner_for(runner, needs_torch=True, here=True) as with_torch:
        checkpoints = train_models(with_torch, plain, model, samples)
        quick = [name for name in plain if name not in checkpoints]
        jobs = [(name, plain[name], samples, views if plain[name].follows_budget else 1.0) for name in quick]
        fits = dict(zip(quick, runner.map(sample.STAGE, _fit, jobs), strict=True))
        for name, own in checkpoints.items():
            (fits[name],) = with_torch.map(sample.STAGE, _fit, [(name, plain[name], samples, 1.0, own, model.device)])

        for name, scorer in plain.items():
            tasks = [(scorer, fits[name], block, samples.seed) for block in blocks]
            finished = (with_torch if is_slow(scorer) and model.needs_torch else runner).map(STAGE, _score, tasks)
            scale = fits[name].result["mean"], scorers[name].strength / fits[name].result["deviation"]
            for parts, done in zip([scored.held_out, *scored.blocks], [fits[name], *finished], strict=True):
                parts[name] = Scores(done, *scale, scorer.prior_tokens if scorer.standardise else 0)
            if name in checkpoints:
                scored.models[name] = _cost(list(checkpoints[name].values()), fits[name], finished)
    return scored


def _cost(training: Sequence[Done], fit: Done, scoring: Sequence[Done]) -> dict[str, Any]:
    parts = {"training": training, "fitting": [fit], "scoring": scoring}
    seconds = {f"{name}_seconds": round(sum(done.result["seconds"] for done in parts[name]), 2) for name in parts}
    return fit.result["described"] | {"trained_tokens": sum(done.result["tokens"] for done in training), **seconds}


def _scores(scorer: Scorer, examples: Examples, model: Path) -> Floats:
    return np.concatenate([np.empty(0), *(scorer.score(batch, model) for batch in examples.batches())])


def _fit(
    folder: Path,
    _name: str,
    scorer: Scorer,
    samples: Samples,
    views: float,
    checkpoints: Mapping[str, Done] | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """The name is there for the task's key: two scorers may have the same settings."""
    start, pool, model = time.monotonic(), samples.pool(), folder / "model"
    model.mkdir()
    target = samples.target() if samples.prepared else pool.take(slice(0))
    folders = {name: done.folder for name, done in (checkpoints or {}).items()}
    described = scorer.fit(Evidence(target, pool, samples.vocabulary_size, samples.seed, folders, device, views), model)
    if samples.prepared:
        save_arrays(folder, held_out=_scores(scorer, Examples.load(samples.prepared.folder / "held_out"), model))
    result: dict[str, Any] = {"described": described, "mean": 0.0, "deviation": 1.0}
    if scorer.standardise or checkpoints:
        pool = pool.take(slice(SLOW_SCORER_PAGES)) if is_slow(scorer) else pool
        scores = _scores(scorer, pool, model)
        result["quantiles"] = quantiles(scores, pool.lengths, SHARES).tolist()
    if scorer.standardise:
        mean = result["mean"] = np.average(scores, weights=pool.lengths)
        result["deviation"] = max(np.average((scores - mean) ** 2, weights=pool.lengths) ** 0.5, 1e-9)
    return result | {"seconds": time.monotonic() - start}


def _score(folder: Path, scorer: Scorer, fitted: Done, block: Sequence[Shard], seed: int) -> dict[str, float]:
    start = time.monotonic()
    for shard in block:
        examples = examples_of(shard, seed, with_text=scorer.reads_text)
        save_arrays(folder, **{f"{shard.number}": _scores(scorer, examples, fitted.folder / "model")})
    return {"seconds": time.monotonic() - start}

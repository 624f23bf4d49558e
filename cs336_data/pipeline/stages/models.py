"""The train stage: the checkpoints that scorers ask. They stay under `work/`, and serve only to score."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from cs336_data.engine.fresh_process import report_progress
from cs336_data.engine.tasks import Done, Runner
from cs336_data.selection.examples import Examples
from cs336_data.selection.scorers.base import Scorer
from cs336_data.selection.scorers.neural import ModelScorer, ReducibleLoss, SelfInfluence
from cs336_data.selection.small_model import Cost, Job, SmallModel, copy_checkpoint, train_model, tune_model

FORGETTING = 0.2  # Of the tokens that the model was trained on.


def pool_sample(samples: Sequence[Done], size: int) -> Examples:
    folders = sorted(path for done in samples for path in done.folder.iterdir() if path.is_dir())
    return Examples.load(*folders).sample(2 * size)


def target_sample(prepared: Done, size: int) -> Examples:
    """Without the held-out fifth."""
    return Examples.load(prepared.folder / "fit").sample(size)


def train_models(
    runner: Runner,
    scorers: Mapping[str, Scorer],
    model: SmallModel,
    prepared: Done | None,
    samples: Sequence[Done],
    size: int,
    vocabulary_size: int,
    seed: int,
) -> dict[str, dict[str, Done]]:
    """For each scorer that asks a model, its checkpoints by name. They all share one `base`."""
    asking = {name: scorer for name, scorer in scorers.items() if isinstance(scorer, ModelScorer)}
    if not asking:
        return {}
    if model.checkpoint:
        (base,) = runner.map("train", _copy, [(model.checkpoint,)])
    else:
        (base,) = runner.map("train", _train, [(model, samples, size, vocabulary_size, seed)])
    checkpoints = {name: {"base": base} for name in asking}
    for name, scorer in asking.items():
        if isinstance(scorer, ReducibleLoss):
            task = model, base, prepared, size, scorer.tuning_passes, scorer.tuning_rate, seed
            (checkpoints[name]["tuned"],) = runner.map("train", _tune, [task])
        elif isinstance(scorer, SelfInfluence) and scorer.forget and not model.checkpoint:
            forgetting = model, base, samples, size, SelfInfluence(forget=scorer.forget), seed
            (checkpoints[name]["tuned"],) = runner.map("train", _forget, [forgetting])
    return checkpoints


def _job(folder: Path, title: str) -> Job:
    """A task's own folder is lost if it is killed. The state's is named by the task's key, and outlasts it."""
    return Job(folder, folder.with_name(f"{folder.name.partition('.')[0]}.state"), partial(report_progress, title))


def _copy(folder: Path, pin: str) -> Cost:
    copy_checkpoint(pin, folder)
    return {"tokens": 0, "seconds": 0.0}


def _train(
    folder: Path, model: SmallModel, samples: Sequence[Done], size: int, vocabulary_size: int, seed: int
) -> Cost:
    pool, job = pool_sample(samples, size), _job(folder, "training steps")
    return train_model(model, pool, job, vocabulary_size=vocabulary_size, seed=seed)


def _tune(
    folder: Path, model: SmallModel, base: Done, prepared: Done, size: int, passes: float, rate: float, seed: int
) -> Cost:
    target, job = target_sample(prepared, size), _job(folder, "tuning steps")
    return tune_model(model.config(seed=seed), base.folder, target, job, passes=passes, rate=rate)


def _forget(
    folder: Path, model: SmallModel, base: Done, samples: Sequence[Done], size: int, scorer: SelfInfluence, seed: int
) -> Cost:
    tokens, job = FORGETTING * base.result["tokens"], _job(folder, "forgetting steps")
    pages = pool_sample(samples, size).sample(math.ceil(tokens / (1 - scorer.forget)))
    pages = scorer.remembered(pages, base.folder, model.device)
    return tune_model(model.config(seed=seed), base.folder, pages, job, passes=tokens / pages.lengths.sum(), rate=1)

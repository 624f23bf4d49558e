"""Train the small language models that some scorers measure pages with. They stay in the work folder."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from cs336_data.engine.fresh_process import report_progress
from cs336_data.engine.tasks import Done, Runner
from cs336_data.selection.scorers.base import Scorer
from cs336_data.selection.scorers.neural import ModelScorer, ReducibleLoss, SelfInfluence
from cs336_data.selection.small_model import Cost, Job, SmallModel, copy_checkpoint, train_model, tune_model
from cs336_data.steps.select.sample import Samples

STAGE = "train"
FORGETTING = 0.2  # Of the tokens that the model was trained on.


def train_models(
    runner: Runner, scorers: Mapping[str, Scorer], model: SmallModel, samples: Samples
) -> dict[str, dict[str, Done]]:
    """For each scorer that uses a model, its checkpoints by name. They all share one `base`."""
    using = {name: scorer for name, scorer in scorers.items() if isinstance(scorer, ModelScorer)}
    if not using:
        return {}
    of_pool = replace(samples, prepared=None)
    if model.checkpoint:
        (base,) = runner.map(STAGE, _copy, [(model.checkpoint,)])
    else:
        (base,) = runner.map(STAGE, _train, [(model, of_pool)])
    checkpoints = {name: {"base": base} for name in using}
    for name, scorer in using.items():
        if isinstance(scorer, ReducibleLoss):
            tuning = model, base, samples, scorer.tuning_passes, scorer.tuning_rate
            (checkpoints[name]["tuned"],) = runner.map(STAGE, _tune, [tuning])
        elif isinstance(scorer, SelfInfluence) and scorer.forget and not model.checkpoint:
            forgetting = model, base, of_pool, SelfInfluence(forget=scorer.forget)
            (checkpoints[name]["tuned"],) = runner.map(STAGE, _forget, [forgetting])
    return checkpoints


def _job(folder: Path, title: str) -> Job:
    """A task's own folder is lost if it is killed. The state's is named by the task's key, and outlasts it."""
    return Job(folder, folder.with_name(f"{folder.name.partition('.')[0]}.state"), partial(report_progress, title))


def _copy(folder: Path, pin: str) -> Cost:
    copy_checkpoint(pin, folder)
    return {"tokens": 0, "seconds": 0.0}


def _train(folder: Path, model: SmallModel, samples: Samples) -> Cost:
    job = _job(folder, "training steps")
    return train_model(model, samples.pool(), job, vocabulary_size=samples.vocabulary_size, seed=samples.seed)


def _tune(folder: Path, model: SmallModel, base: Done, samples: Samples, passes: float, rate: float) -> Cost:
    job = _job(folder, "tuning steps")
    return tune_model(model, base.folder, samples.target(), job, seed=samples.seed, passes=passes, rate=rate)


def _forget(folder: Path, model: SmallModel, base: Done, samples: Samples, scorer: SelfInfluence) -> Cost:
    tokens, job = FORGETTING * base.result["tokens"], _job(folder, "forgetting steps")
    pages = scorer.remembered(samples.pool().sample(math.ceil(tokens / (1 - scorer.forget))), base.folder, model.device)
    return tune_model(model, base.folder, pages, job, seed=samples.seed, passes=tokens / pages.lengths.sum(), rate=1)

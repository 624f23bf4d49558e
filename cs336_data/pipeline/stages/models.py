"""The train stage: the checkpoints that scorers ask. They stay under `work/`, and serve only to score."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from cs336_data.pipeline.tasks import Done, Runner
from cs336_data.selection.examples import Examples
from cs336_data.selection.scorers.base import Scorer
from cs336_data.selection.scorers.neural import ModelScorer, ReducibleLoss
from cs336_data.selection.small_model import SmallModel, copy_checkpoint, train_model, tune_model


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
        (base,) = runner.map("train", _copy, [(model.checkpoint, vocabulary_size)])
    else:
        (base,) = runner.map("train", _train, [(model, samples, size, vocabulary_size, seed)])
    checkpoints = {name: {"base": base} for name in asking}
    for name, scorer in asking.items():
        if isinstance(scorer, ReducibleLoss):
            task = model, base, prepared, size, scorer.tuning_passes, scorer.tuning_rate, seed
            (checkpoints[name]["tuned"],) = runner.map("train", _tune, [task])
    return checkpoints


def _state_of(folder: Path) -> Path:
    """A task's own folder is lost if it is killed. This one is named by the task's key, and outlasts it."""
    return folder.with_name(f"{folder.name.partition('.')[0]}.state")


def _copy(folder: Path, pin: str, vocabulary_size: int) -> dict[str, float]:
    copy_checkpoint(pin, folder, vocabulary_size)
    return {"seconds": 0.0}


def _train(
    folder: Path, model: SmallModel, samples: Sequence[Done], size: int, vocabulary_size: int, seed: int
) -> dict[str, float]:
    start, config = time.monotonic(), model.config(vocab_size=vocabulary_size, seed=seed)
    train_model(config, pool_sample(samples, size), folder, _state_of(folder))
    return {"seconds": time.monotonic() - start}


def _tune(
    folder: Path, model: SmallModel, base: Done, prepared: Done, size: int, passes: float, rate: float, seed: int
) -> dict[str, float]:
    start, target = time.monotonic(), target_sample(prepared, size)
    tune_model(model.config(seed=seed), base.folder, target, folder, _state_of(folder), passes=passes, rate=rate)
    return {"seconds": time.monotonic() - start}

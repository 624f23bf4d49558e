"""Language models small enough to train on a CPU in seconds, to judge a corpus or to score pages.

A judge is a preset of the trainer's settings and a kind of model. It draws its windows with the trainer's own code, so
it meets a page's copies as the frozen run would.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cs336_basics.config import Config, ModelConfig
from cs336_basics.tokens import TokenFile
from cs336_basics.windows import step_windows
from cs336_data.judges.base import Model, Progress
from cs336_data.judges.network import Network
from cs336_data.judges.ngram import Ngrams
from cs336_data.judges.window import WindowBody

SAVED = "judge.npz"
# 6.144M tokens, as many as the proxy draws.
_DRAWS = {"context_length": 128, "train_batch_size": 16, "train_steps": 3000, "gradient_accumulation_steps": 1}
_NETWORK = {"lr": 5e-3, "warmup_ratio": 0.01, "weight_decay": 0.1, "adam_beta1": 0.9, "adam_beta2": 0.98}
_NETWORK |= {"adam_eps": 1e-9}


@dataclass(frozen=True)
class Judge:
    build: Callable[[ModelConfig, int], Model]
    """An untrained model of a shape, from a seed."""
    settings: Mapping[str, Any]
    """The trainer's settings that it follows, besides the seed and the sampler."""
    needs_torch: bool = False
    has_gradients: bool = True


def _recurrent(shape: ModelConfig, seed: int) -> Model:
    from cs336_data.judges.torch_bodies import Recurrent, TorchBody

    return Network(TorchBody(Recurrent, shape, seed), shape, seed)


def _transformer(shape: ModelConfig, seed: int) -> Model:
    from cs336_data.judges.torch_bodies import TorchBody, Transformer

    return Network(TorchBody(Transformer, shape, seed), shape, seed)


JUDGES = {
    "ngram": Judge(lambda shape, _: Ngrams(2, shape.vocab_size), _DRAWS, has_gradients=False),
    "window": Judge(
        lambda shape, seed: Network(WindowBody(shape, seed), shape, seed),
        _DRAWS | _NETWORK | {"d_model": 32, "d_ff": 96},
    ),
    "recurrent": Judge(_recurrent, _DRAWS | _NETWORK | {"d_model": 48, "d_ff": 96, "num_layers": 1}, needs_torch=True),
    "transformer": Judge(
        _transformer,
        _DRAWS | _NETWORK | {"d_model": 64, "d_ff": 128, "num_layers": 1, "num_heads": 2, "rope_theta": 10000.0},
        needs_torch=True,
    ),
}


def train(name: str, config: Config, *, start: Model | None = None, progress: Progress = lambda *_: None) -> Model:
    """A new model, or `start`, trained on `config.paths.train_bin`."""
    assert config.paths.train_bin
    shape, training = config.model, config.training
    tokens = TokenFile(config.paths.train_bin, vocab_size=shape.vocab_size, at_least=shape.context_length + 1)
    steps = np.stack([step_windows(tokens, config, step) for step in range(training.train_steps)])
    model = start or JUDGES[name].build(shape, training.seed)
    model.learn(steps.reshape(len(steps), -1, shape.context_length + 1), training, progress)
    return model


def save(model: Model, name: str, shape: ModelConfig, folder: Path) -> None:
    np.savez(folder / SAVED, name=name, shape=json.dumps(asdict(shape)), **model.arrays())


def is_saved(folder: Path) -> bool:
    return (folder / SAVED).exists()


def shape_of(folder: Path) -> ModelConfig:
    with np.load(folder / SAVED) as saved:
        return ModelConfig(**json.loads(saved["shape"].item()))


def load(folder: Path) -> Model:
    with np.load(folder / SAVED) as saved:
        model = JUDGES[saved["name"].item()].build(shape_of(folder), 0)
        model.restore(dict(saved))
    return model

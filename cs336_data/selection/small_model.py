"""The small model that some scorers ask: its settings, and how it is trained, tuned and run.

Torch is imported only inside the functions that need it, and the driver calls none of those.
"""

import hashlib
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field

from cs336_basics.config import Config, layer_numbers
from cs336_basics.records import read_model_config
from cs336_data.core import pins
from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.settings import Settings
from cs336_data.judges.presets import config_of, trainer_errors
from cs336_data.selection.examples import Examples

if TYPE_CHECKING:
    from cs336_basics.windows import Measures

CHECKPOINT_FILES = "model_config.json", "model.pt"
VOCABULARY_PADDING = 128
TUNING_WARMUP = 0.1
CPU_RESUME_INTERVAL = 100
# A model that has learnt the sample by heart no longer tells noise from prose.
MOST_PASSES = 2
LEAST_STEPS = 100
Cost = dict[str, float]
"""The `tokens` and `seconds` of a training, summed over its restarts."""


class SmallModel(Settings):
    """The model of the pool that `reducible_loss`, `self_influence` and `model_perplexity` share."""

    preset: Literal["laptop", "proxy", "frozen"] = "proxy"
    """The trainer's preset that is trained on the sample of the pool."""
    settings: dict[str, bool | int | float | str] = {}
    """Changes to the preset, such as { train_steps = 3000 }."""
    checkpoint: str = ""
    """A checkpoint folder to use, in place of training one."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """cpu, cuda, cuda:N, or auto for a GPU if there is one."""

    def pinned(self, vocabulary_size: int, layers: Sequence[int]) -> Self:
        """A model that does not fit the run's tokenizer, or lacks the `layers` to be asked for, is refused here."""
        if find_spec("torch") is None:
            raise UsageError("a scorer that asks a model needs the train extra: pip install 'cs336-data[train]'")
        shape, pin = self.config(vocab_size=vocabulary_size).model, ""
        with trainer_errors(UsageError):
            if self.checkpoint:
                folder = Path(pins.name_of(self.checkpoint)).expanduser().absolute()
                pin, shape = _pin_checkpoint(self.checkpoint, folder, folder), read_model_config(folder)
                if not 0 <= (size := shape.vocab_size) - vocabulary_size < VOCABULARY_PADDING:
                    raise UsageError(
                        f"{folder}: this model knows {size:,} tokens, and the run's tokenizer has {vocabulary_size:,}"
                    )
            layer_numbers(shape, layers)
        return self.model_copy(update={"checkpoint": pin})

    def config(self, *, vocab_size: int = 1, seed: int = 0) -> Config:
        fixed = {"train_bin": None, "eval_iterations": 0, "sampler": "in_order", "device": self.device}
        return config_of(self.preset, self.settings, fixed | {"vocab_size": vocab_size, "seed": seed})


def _pin_checkpoint(reference: str, name: Path, folder: Path) -> str:
    if not all((folder / file).is_file() for file in CHECKPOINT_FILES):
        raise UsageError(f"{name}: not a checkpoint, which is a folder with {' and '.join(CHECKPOINT_FILES)}")
    hashes = "".join(pins.sha256(folder / file) for file in CHECKPOINT_FILES)
    return pins.pin(reference, str(name), hashlib.sha256(hashes.encode()).hexdigest())


def copy_checkpoint(pin: str, folder: Path) -> None:
    """A copy that is known to have the pinned bytes, whatever happens to the original during the run."""
    from cs336_basics.checkpoint import load_model

    source = Path(pins.name_of(pin))
    with trainer_errors():
        load_model(source, device="cpu")  # So that an error names the user's folder, and not the copy.
    for file in CHECKPOINT_FILES:
        shutil.copyfile(source / file, folder / file)
    _pin_checkpoint(pin, source, folder)


@dataclass(frozen=True)
class Job:
    """A training writes its checkpoint into `folder`. If stopped, it goes on from what it left in `state`."""

    folder: Path
    state: Path
    progress: Callable[[int, int], None]
    """Called with the steps done, and all steps."""


def train_model(model: SmallModel, examples: Examples, job: Job, *, vocabulary_size: int, seed: int) -> Cost:
    config = model.config(vocab_size=vocabulary_size, seed=seed)
    if not any(key.endswith("train_steps") for key in model.settings):
        _shorten(config, MOST_PASSES * examples.lengths.sum())
    return _train(config, examples, job, None)


def tune_model(config: Config, base: Path, examples: Examples, job: Job, *, passes: float, rate: float) -> Cost:
    """As `train_model`, from the weights in `base`, at a share of the learning rate and for no more steps."""
    from cs336_basics.checkpoint import load_model

    with trainer_errors():
        model = load_model(base, device="cpu")
    config.model, training = model.config, config.training
    _shorten(config, passes * examples.lengths.sum())
    training.lr, training.warmup_ratio = training.lr * rate, TUNING_WARMUP
    return _train(config, examples, job, model.state_dict())


def _shorten(config: Config, tokens: float) -> None:
    """Train on no more than about this many tokens. Batches shrink before the steps get too few to learn from."""
    training = config.training
    windows = math.ceil(tokens / (config.model.context_length * training.gradient_accumulation_steps))
    training.train_batch_size = min(training.train_batch_size, math.ceil(windows / LEAST_STEPS))
    training.train_steps = min(training.train_steps, math.ceil(windows / training.train_batch_size))


def _train(config: Config, examples: Examples, job: Job, weights: Mapping[str, Any] | None) -> Cost:
    from cs336_basics.devices import find_device
    from cs336_basics.train import train

    if config.model.vocab_size > 1 << 16:
        raise UsageError(f"the trainer reads uint16 ids, and this tokenizer has {config.model.vocab_size:,} tokens")
    with trainer_errors():
        kind = find_device(config.training.device).type
        output = config.paths.model_output = job.state / kind
        if kind == "cpu":
            config.training.resume_interval = min(config.training.resume_interval, CPU_RESUME_INTERVAL)
        tokens = config.paths.train_bin = job.folder / "train.bin"
        _shuffled_windows(examples, config).astype("<u2").tofile(tokens)
        job.progress(0, steps := config.training.train_steps)
        result = train(config, initial_weights=weights, on_metric=lambda metric: job.progress(metric.step, steps))
    tokens.unlink()
    for file in reversed(CHECKPOINT_FILES):  # The weights first: without them, `state` counts as empty.
        (output / file).replace(job.folder / file)
    shutil.rmtree(job.state)
    return {"tokens": result.record.tokens, "seconds": result.record.seconds}


def _shuffled_windows(examples: Examples, config: Config) -> np.ndarray:
    """Read in order, these show every token equally often, and a step mixes many pages."""
    ids, context = examples.packed_ids(), config.model.context_length
    windows = np.resize(ids, (math.ceil(len(ids) / context), context))
    np.random.default_rng(config.training.seed).shuffle(windows)
    return np.append(windows, ids[-1])


def measure(checkpoint: Path, documents: Sequence[np.ndarray], device: str, layers: Sequence[int] = ()) -> "Measures":
    from cs336_basics.checkpoint import load_model
    from cs336_basics.documents import measure_documents

    with trainer_errors():
        measures = measure_documents(load_model(checkpoint, device=device), documents, layers=layers)
    if not all(np.isfinite(each).all() for each in vars(measures).values()):
        raise DataError("the model of select.model gives losses that are not finite, so its weights are damaged")
    return measures


def device_name(device: str) -> str:
    import torch

    from cs336_basics.devices import find_device

    with trainer_errors():
        found = find_device(device)
    return torch.cuda.get_device_name(found) if found.type == "cuda" else "cpu"

"""The small model that some scorers ask: its settings, and how it is trained, tuned and run.

Torch is imported only inside the functions that need it, and the driver calls none of those.
"""

import hashlib
import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field

from cs336_basics.config import Config, layer_numbers, tokens_trained
from cs336_basics.records import read_model_config
from cs336_basics.windows import Measures
from cs336_data import judges
from cs336_data.core import pins
from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.settings import Settings
from cs336_data.judges import JUDGES
from cs336_data.judges.presets import config_of, needs_torch, require_torch_for, trainer_errors, unused_settings
from cs336_data.selection.examples import Examples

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

    preset: Literal["ngram", "window", "recurrent", "transformer", "laptop", "proxy", "frozen"] = "proxy"
    """What is trained on the sample of the pool: a preset of the trainer, or for a CPU a judge, such as window."""
    settings: dict[str, bool | int | float | str] = {}
    """Changes to the preset, such as { train_steps = 3000 }."""
    checkpoint: str = ""
    """A checkpoint folder to use, in place of training one."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """cpu, cuda, cuda:N, or auto for a GPU if there is one."""

    def pinned(self, vocabulary_size: int, layers: Sequence[int]) -> Self:
        """A model that does not fit the run's tokenizer, or lacks the `layers` to be asked for, is refused here."""
        require_torch_for(self.preset)
        if self.preset in JUDGES:
            self._check_judge(layers)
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

    def _check_judge(self, layers: Sequence[int]) -> None:
        if self.checkpoint or self.device.startswith("cuda"):
            raise UsageError(f"the {self.preset} model trains from nothing on a CPU: it takes no checkpoint and no GPU")
        if unused := unused_settings(self.preset, self.settings):
            raise UsageError(f"the {self.preset} model does not use the setting {unused[0]}")
        if layers and not JUDGES[self.preset].has_gradients:
            raise UsageError(f"self_influence needs gradients, which the {self.preset} model does not have")

    @property
    def needs_torch(self) -> bool:
        return needs_torch(self.preset)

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
        # Counting all twice would only undo the smoothing.
        counts = model.preset in JUDGES and not JUDGES[model.preset].has_gradients
        _shorten(config, (1 if counts else MOST_PASSES) * examples.lengths.sum())
    return _train(model.preset, config, examples, job, None)


def tune_model(
    model: SmallModel, base: Path, examples: Examples, job: Job, *, seed: int, passes: float, rate: float
) -> Cost:
    """As `train_model`, from the weights in `base`, at a share of the learning rate and for no more steps."""
    config = model.config(seed=seed)
    with trainer_errors():
        config.model, training = (
            judges.shape_of(base) if judges.is_saved(base) else read_model_config(base),
            config.training,
        )
    _shorten(config, passes * examples.lengths.sum())
    training.lr, training.warmup_ratio = training.lr * rate, TUNING_WARMUP
    return _train(model.preset, config, examples, job, base)


def _shorten(config: Config, tokens: float) -> None:
    """Train on no more than about this many tokens. Batches shrink before the steps get too few to learn from."""
    training = config.training
    windows = math.ceil(tokens / (config.model.context_length * training.gradient_accumulation_steps))
    training.train_batch_size = min(training.train_batch_size, math.ceil(windows / LEAST_STEPS))
    training.train_steps = min(training.train_steps, math.ceil(windows / training.train_batch_size))


def _train(name: str, config: Config, examples: Examples, job: Job, base: Path | None) -> Cost:
    if config.model.vocab_size > 1 << 16:
        raise UsageError(f"the trainer reads uint16 ids, and this tokenizer has {config.model.vocab_size:,} tokens")
    tokens = config.paths.train_bin = job.folder / "train.bin"
    _shuffled_windows(examples, config).astype("<u2").tofile(tokens)
    job.progress(0, config.training.train_steps)
    with trainer_errors():
        cost = _train_judge(name, config, job, base) if name in JUDGES else _train_preset(config, job, base)
    tokens.unlink()
    return cost


def _train_judge(name: str, config: Config, job: Job, base: Path | None) -> Cost:
    """It takes seconds, so it saves no state on the way."""
    started = time.monotonic()
    model = judges.train(name, config, start=judges.load(base) if base else None, progress=job.progress)
    judges.save(model, name, config.model, job.folder)
    return {"tokens": tokens_trained(config), "seconds": time.monotonic() - started}


def _train_preset(config: Config, job: Job, base: Path | None) -> Cost:
    from cs336_basics.checkpoint import load_model
    from cs336_basics.devices import find_device
    from cs336_basics.train import train

    kind, steps = find_device(config.training.device).type, config.training.train_steps
    output = config.paths.model_output = job.state / kind
    if kind == "cpu":
        config.training.resume_interval = min(config.training.resume_interval, CPU_RESUME_INTERVAL)
    weights = load_model(base, device="cpu").state_dict() if base else None
    result = train(config, initial_weights=weights, on_metric=lambda metric: job.progress(metric.step, steps))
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


def measure(checkpoint: Path, documents: Sequence[np.ndarray], device: str, layers: Sequence[int] = ()) -> Measures:
    if judges.is_saved(checkpoint):
        measures = judges.load(checkpoint).measure(documents, layers)
    else:
        from cs336_basics.checkpoint import load_model
        from cs336_basics.documents import measure_documents

        with trainer_errors():
            measures = measure_documents(load_model(checkpoint, device=device), documents, layers=layers)
    if not all(np.isfinite(each).all() for each in vars(measures).values()):
        raise DataError("the model of select.model gives losses that are not finite, so its weights are damaged")
    return measures


def device_name(checkpoint: Path, device: str) -> str:
    if judges.is_saved(checkpoint):
        return "cpu"
    import torch

    from cs336_basics.devices import find_device

    with trainer_errors():
        found = find_device(device)
    return torch.cuda.get_device_name(found) if found.type == "cuda" else "cpu"

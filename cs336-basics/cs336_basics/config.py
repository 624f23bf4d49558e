"""The settings of a run. The defaults are the course's frozen ones of 2025, and a preset lists what it changes."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cs336_basics.errors import TrainerError

VALIDATION_FILE = "tokenized_paloma_c4_100_domains_validation.bin"
EDITIONS = {"frozen": 2, "frozen-2026": 8}
"""The presets of the scored runs of spring 2025 and 2026, and the GPUs that each uses."""
SAMPLERS = "random", "in_order", "roughly_in_order"


def asset_folder() -> Path:
    """Where `cs336-data assets` puts what it fetches."""
    import platformdirs

    return Path(os.environ.get("CS336_DATA_HOME") or platformdirs.user_cache_dir("cs336-data")).expanduser()


def fetched_validation_file() -> Path:
    path = asset_folder() / VALIDATION_FILE
    if not path.exists():
        raise TrainerError(f"{path}: no such file. Run get_assets.sh, or name another (in training: paths.valid_bin).")
    return path


@dataclass(slots=True)
class ModelConfig:
    vocab_size: int = 50257
    context_length: int = 512
    d_model: int = 768
    d_ff: int = 2048
    num_layers: int = 12
    num_heads: int = 12
    rope_theta: float = 10000.0


def layer_numbers(model: ModelConfig, layers: Sequence[int]) -> list[int]:
    """The distinct blocks that `layers` names, from 0 or from -1 backwards."""
    if wrong := [layer for layer in layers if not -model.num_layers <= layer < model.num_layers]:
        raise TrainerError(f"the model has layers 0 to {model.num_layers - 1}, and no layer {wrong[0]}")
    return sorted({layer % model.num_layers for layer in layers})


@dataclass(slots=True)
class TrainingConfig:
    seed: int = 0
    dtype: str = "bfloat16"  # or float32; or auto: bfloat16 on a GPU
    train_batch_size: int = 128  # per process
    eval_batch_size: int | None = None  # None: train_batch_size
    train_steps: int = 100_000
    gradient_accumulation_steps: int = 1
    compile: bool | None = True  # None: on a GPU
    eval_iterations: int = 1000  # 0: no validation, and no need for valid_bin
    eval_interval: int = 2000
    max_grad_norm: float | None = 1.0
    device: str = "cuda"  # or cpu; or auto: a GPU if there is one
    lr: float = 1e-3
    warmup_ratio: float = 0.01
    weight_decay: float = 0.1
    adam_beta1: float = 0.9
    adam_beta2: float = 0.98
    adam_eps: float = 1e-9
    wandb_project: str | None = None
    wandb_entity: str | None = None
    log_interval: int = 20
    save_checkpoints: bool = False
    sampler: str = "random"  # or in_order; or roughly_in_order
    resume_interval: int = 1000


@dataclass(slots=True)
class PathsConfig:
    train_bin: Path | None = None
    valid_bin: Path | None = None  # None: the fetched Paloma tokens
    model_output: Path | None = None  # None: write nothing


@dataclass(slots=True)
class Config:
    model: ModelConfig = field(default_factory=ModelConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    paths: PathsConfig = field(default_factory=PathsConfig)


_ANY_MACHINE = {"device": "auto", "dtype": "auto", "compile": None}
PRESETS: dict[str, dict[str, Any]] = {
    "frozen": {},
    "frozen-2026": {
        **{"d_model": 1024, "num_layers": 24, "num_heads": 16, "d_ff": 3072},
        **{"train_steps": 16_384, "lr": 6e-4, "warmup_ratio": 0.03},
    },
    "proxy": {
        **{"d_model": 256, "num_layers": 4, "num_heads": 4, "d_ff": 704, "context_length": 256},
        **{"train_steps": 750, "train_batch_size": 32, "lr": 3e-3, "eval_interval": 250, "eval_iterations": 20},
        **_ANY_MACHINE,
    },
    "laptop": {
        **{"d_model": 64, "num_layers": 2, "num_heads": 2, "d_ff": 192, "context_length": 64},
        **{"train_steps": 200, "train_batch_size": 6, "lr": 1e-2, "warmup_ratio": 0.05},
        **{"eval_interval": 40, "eval_iterations": 8, "log_interval": 10},
        **{**_ANY_MACHINE, "compile": False},
    },
}

# These change how a run is carried out and watched, never its mathematics.
_INCIDENTAL = {
    f"training.{name}"
    for name in (
        *("compile", "device", "log_interval", "resume_interval"),
        *("save_checkpoints", "wandb_entity", "wandb_project"),
    )
}


def preset(name: str, **changes: Any) -> Config:
    """A fresh copy of a preset. `changes` names settings of any section: `preset("proxy", seed=1, train_bin=path)`."""
    if name not in PRESETS:
        raise TrainerError(f"no preset is named {name!r}; there are {', '.join(PRESETS)}")
    return configured(PRESETS[name] | changes)


def configured(changes: Mapping[str, Any]) -> Config:
    """The frozen settings with some changed, each named without its section."""
    config = Config()
    for key, value in changes.items():
        sections = [section for section in (config.model, config.training, config.paths) if hasattr(section, key)]
        if not sections:
            raise TrainerError(f"no setting is named {key!r}")
        setattr(sections[0], key, value)
    return config


def learning_rate(step: int, training: TrainingConfig) -> float:
    warmup, floor = int(training.train_steps * training.warmup_ratio), training.lr / 10
    if step < warmup:
        return training.lr * step / warmup
    progress = (step - warmup) / (training.train_steps - warmup)
    return floor + (training.lr - floor) * (1 + math.cos(math.pi * progress)) / 2


def tokens_trained(config: Config) -> int:
    """By one process."""
    training = config.training
    windows = training.train_steps * training.train_batch_size * training.gradient_accumulation_steps
    return windows * config.model.context_length


def decisive_settings(config: Config) -> dict[str, Any]:
    """The settings that decide a run's weights and losses, by dotted name."""
    settings = {f"{part}.{key}": v for part in ("model", "training") for key, v in asdict(config)[part].items()}
    if config.training.eval_batch_size is None:
        settings["training.eval_batch_size"] = config.training.train_batch_size
    return {key: value for key, value in settings.items() if key not in _INCIDENTAL}


def differences(settings: dict[str, Any], reference: dict[str, Any]) -> list[str]:
    return [f"{key} is {settings.get(key)}, not {v}" for key, v in reference.items() if settings.get(key) != v]


def departures_from_frozen(settings: dict[str, Any]) -> list[str]:
    """From the edition that the settings are nearest to."""
    editions = (
        decisive_settings(preset(name)) | {"processes": processes, "initial_weights": None}
        for name, processes in EDITIONS.items()
    )
    return min((differences(settings, edition) for edition in editions), key=len)


def check(config: Config) -> None:
    model, training = config.model, config.training
    settings = decisive_settings(config) | {f"training.{key}": value for key, value in asdict(training).items()}

    def require(key: str, holds: bool, rule: str) -> None:
        if not holds:
            raise TrainerError(f"{key} is {settings[key]!r}, but must be {rule}")

    may_be_zero = {f"training.{name}" for name in ("seed", "eval_iterations", "warmup_ratio", "weight_decay")}
    may_be_zero |= {"training.adam_beta1", "training.adam_beta2"}
    for key, value in settings.items():
        if type(value) in (int, float):
            require(key, *((value >= 0, "0 or more") if key in may_be_zero else (value > 0, "above 0")))
    for key in ("training.warmup_ratio", "training.adam_beta1", "training.adam_beta2"):
        require(key, settings[key] < 1, "below 1")
    require("model.d_model", model.d_model % (2 * model.num_heads) == 0, "a multiple of twice model.num_heads")
    require("training.dtype", training.dtype in ("bfloat16", "float32", "auto"), "bfloat16, float32 or auto")
    require("training.device", training.device.partition(":")[0] in ("cuda", "cpu", "auto"), "cuda, cpu or auto")
    require("training.sampler", training.sampler in SAMPLERS, f"one of {', '.join(SAMPLERS)}")

"""What a run writes about itself: `run.json`, `metrics.jsonl` and `model_config.json`. Reading them needs no torch."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from cs336_basics.config import Config, ModelConfig, check
from cs336_basics.errors import TrainerError

RECORD_FILE, METRICS_FILE, CURVE_FILE = "run.json", "metrics.jsonl", "learning_curve.png"
CONFIG_FILE = "model_config.json"


@dataclass
class Metric:
    """One line of `metrics.jsonl`."""

    step: int  # updates done
    seconds: float | None = None  # wall-clock time, summed over restarts
    tokens: int | None = None
    lr: float | None = None
    train_loss: float | None = None  # the mean over the ranks, and over the steps since the last one
    val_loss: float | None = None

    def values(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass
class RunRecord:
    frozen: bool
    departures: list[str]  # from the frozen settings, in words
    settings: dict[str, Any]  # all that decides the result; a run resumes only under the same
    config: dict[str, Any]
    parameters: int
    device: str
    torch_version: str
    finished: bool = False
    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0
    best_val_loss: float | None = None
    final_val_loss: float | None = None
    format_version: int = 1


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2, default=str).encode() + b"\n")


def read_record(folder: Path | str) -> RunRecord:
    path = Path(folder) / RECORD_FILE
    try:
        return RunRecord(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise TrainerError(f"{path}: cannot be read as the record of a training run ({error})") from None


def read_model_config(folder: Path) -> ModelConfig:
    try:
        config = ModelConfig(**json.loads((folder / CONFIG_FILE).read_bytes()))
        for name, value in asdict(config).items():
            if type(value) not in (int, type(getattr(ModelConfig(), name))):
                raise TrainerError(f"{name} cannot be {value!r}")
        check(Config(model=config))
    except (OSError, ValueError, TypeError, TrainerError) as error:
        raise TrainerError(f"{folder}: is not a checkpoint folder with a valid {CONFIG_FILE} ({error})") from None
    return config


def metric_line(metric: Metric) -> bytes:
    return json.dumps(metric.values()).encode() + b"\n"


def read_metrics(path: Path | str) -> list[Metric]:
    """The metrics in a file or a run's folder, without a last line that is still being written."""
    path = Path(path) / METRICS_FILE if Path(path).is_dir() else Path(path)
    try:
        *lines, last = path.read_text(encoding="utf-8-sig").split("\n")
        whole = [*lines, last] if last.rstrip().endswith("}") else lines
        return [Metric(**json.loads(line)) for line in whole if line.strip()]
    except (OSError, ValueError, TypeError) as error:
        raise TrainerError(f"{path}: cannot be read as training metrics ({error})") from None

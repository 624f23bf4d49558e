"""What the course's own trainer leaves behind: a log with no steps in it, and Hydra's copy of the settings."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from cs336_basics.config import EDITIONS, Config, decisive_settings, preset
from cs336_basics.records import Metric
from cs336_data.core.errors import UsageError
from cs336_data.formats import read_text

# In a job's output, a progress bar may stand before it on the same line.
_ENTRY = re.compile(r"\[(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d+)\]\[[\w.]+\]\[INFO\] - (.*)")
_VALIDATION = re.compile(r"(Final e|E)stimated validation loss: (?:tensor\()?([-+\d.e]*\d|nan|inf)")
_PROGRESS = re.compile(r"Training step (\d+), Loss: (\d+\.\d+)[^\[\n]*\[((?:\d+:)+\d+)<")
_START = re.compile(r"Total number of tokens per training step: (\d+)")
_OUTPUT = re.compile(r"Saving model config to (.+)/model_config\.json")
_TERMINAL_STYLE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
POINTS = 1000


@dataclass(frozen=True)
class CourseLog:
    metrics: list[Metric]
    has_steps: bool
    """If not, a metric's `step` only counts validations."""
    finished: bool
    settings: dict[str, Any]
    """Those that were recorded, by dotted name, and `processes`."""


def is_course_log(text: str) -> bool:
    return bool(_ENTRY.search(text))


def find_log(folder: Path) -> Path:
    """The latest log in a folder of Hydra's. A model's folder has none, so for one, the latest log that names it."""
    logs = [log for depth in range(4) for log in folder.glob("*/" * depth + "*.log")]
    logs = [log for log in logs if _VALIDATION.search(read_text(log))]
    if not logs:
        folder = folder.absolute()
        for start in folder.parents:  # Hydra writes to outputs/DATE/TIME where the trainer was started.
            for log in start.glob("outputs/*/*/*.log"):
                text = read_text(log)
                # A folder that was copied from the cluster keeps the end of its path.
                names = [Path(name).parts[-2:] for name in _OUTPUT.findall(text)]
                if any(folder.parts[-len(name) :] == name for name in names) and _VALIDATION.search(text):
                    logs.append(log)
            if logs:
                break
    elif len(logs) > 1:
        raise UsageError(f"{folder}: it holds {len(logs)} trainings, such as {max(logs)}. Give the log of one")
    if not logs:
        raise UsageError(
            f"{folder}: it has no metrics.jsonl, and no log with a validation loss was found. "
            "The course's trainer writes one to outputs/DATE/TIME/train.log"
        )
    return max(logs)


def read_course_log(path: Path) -> CourseLog:
    """From Hydra's log, or from all that the job printed. Of a job that started again, the last try."""
    text = _TERMINAL_STYLE.sub("", read_text(path))
    hydra = path.parent / ".hydra/config.yaml"
    settings = _settings_in(read_text(hydra) if hydra.exists() else text)
    if starts := list(_START.finditer(text)):
        text = text[text.rfind("\n", 0, starts[-1].start()) + 1 :]
        factors = ["training.gradient_accumulation_steps", "training.train_batch_size", "model.context_length"]
        with suppress(KeyError, TypeError, ZeroDivisionError):
            accumulated, batch, context = (settings[name] for name in factors)
            settings["processes"] = int(starts[-1][1]) // (accumulated * batch * context)
    try:
        entries = [(datetime.strptime(at, "%Y-%m-%d %H:%M:%S,%f"), line) for at, line in _ENTRY.findall(text)]
        found = [(at, match) for at, line in entries if (match := _VALIDATION.match(line))]
        metrics = [
            Metric(count, (at - entries[0][0]).total_seconds(), val_loss=float(match[2]))
            for count, (at, match) in enumerate(found, 1)
        ]
    except ValueError as error:
        raise UsageError(f"{path}: not a log of the course's trainer: {error}") from None
    if not metrics:
        raise UsageError(f"{path}: this log has no validation loss yet")
    finished = found[-1][1][1] != "E"
    interval, steps = settings.get("training.eval_interval"), settings.get("training.train_steps")
    if not (interval and steps) and finished:
        editions = (preset(name).training for name in EDITIONS)
        schedules = {(each.train_steps - 1) // each.eval_interval + 1: each for each in editions}
        if frozen := schedules.get(len(metrics)):
            interval, steps = frozen.eval_interval, frozen.train_steps
    if not (isinstance(interval, int) and isinstance(steps, int)):
        return CourseLog(metrics, False, finished, settings)
    for metric in metrics:
        metric.step = steps if finished and metric is metrics[-1] else metric.step * interval
    metrics = sorted([*_training_losses(text), *metrics], key=lambda metric: metric.step)
    return CourseLog(metrics, True, finished, settings)


def _training_losses(text: str) -> list[Metric]:
    """From the progress bar, which only a job's output has."""
    by_step = {int(step): (float(loss), clock) for step, loss, clock in _PROGRESS.findall(text)}
    return [
        Metric(step, sum(int(part) * 60**at for at, part in enumerate(clock.split(":")[::-1])), train_loss=loss)
        for step, (loss, clock) in list(by_step.items())[:: len(by_step) // POINTS + 1]
    ]


def _settings_in(text: str) -> dict[str, Any]:
    """From YAML, or from the dictionary that the trainer prints. No two sections share a setting's name."""
    settings: dict[str, Any] = {}
    for name in (*decisive_settings(Config()), "paths.train_bin", "paths.valid_bin"):
        values = re.findall(rf"\b{name.partition('.')[2]}'?: (?:'([^'\n]*)'|([^\n,}}]+))", text)
        if values and not (value := "".join(values[-1]).strip()).startswith("$"):  # `${...}` refers to another.
            try:
                settings[name] = int(value) if value.isdigit() else float(value)
            except ValueError:
                settings[name] = value
    return settings

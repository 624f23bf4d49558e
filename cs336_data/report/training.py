"""A training run's losses: from our trainer's folder, or from CSV that Weights & Biases exports for the course's."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cs336_basics.config import EDITIONS, VALIDATION_FILE, preset
from cs336_basics.errors import TrainerError
from cs336_basics.records import RECORD_FILE, Metric, RunRecord, read_metrics, read_record
from cs336_data.core.errors import UsageError
from cs336_data.formats import read_text

# A chart's export calls a column "RUN NAME - KEY", and a history's calls it "KEY".
COLUMNS = {
    "step": r"_?step|global_step",
    "seconds": r"_runtime|relative time \((process|wall)\)",
    "train_loss": r"train(ing)?[_/ ]loss",
    "val_loss": r"(eval|val|valid|validation)[_/ ]loss",
}


@dataclass(frozen=True)
class Training:
    metrics: list[Metric]
    departures: list[str]
    """The known ways in which the run was not the scored one."""
    settings_known: bool
    """A CSV file says nothing of settings or data."""
    device: str = ""

    @property
    def validations(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.val_loss is not None and math.isfinite(metric.val_loss)]


def read_training(paths: Sequence[Path], *, train_bin: Path) -> Training:
    """From one trainer's folder or metrics.jsonl, or from CSV files of one run."""
    if not any(path.is_dir() or path.suffix.lower() == ".jsonl" for path in paths):
        return _without_record(_merged([metric for path in paths for metric in _read_csv(path)]))
    if len(paths) > 1:
        raise UsageError("--metrics takes one folder or metrics.jsonl, or else CSV files")
    folder = paths[0] if paths[0].is_dir() else paths[0].parent
    try:
        metrics = read_metrics(paths[0])
        if not (folder / RECORD_FILE).exists():
            return _without_record(metrics)
        record = read_record(folder)
    except TrainerError as error:
        raise UsageError(str(error)) from None
    departures = list(record.departures)
    if not record.finished:
        departures.append(f"it stopped at step {record.steps:,}")
    if (validation := record.config["paths"]["valid_bin"]) and Path(validation).name != VALIDATION_FILE:
        departures.append(f"it was validated on {Path(validation).name}, not on Paloma")
    if not _was_trained_on(record, train_bin):
        departures.append("it was not trained on this run's train.bin")
    return Training(metrics, departures, True, record.device)


def _was_trained_on(record: RunRecord, train_bin: Path) -> bool:
    from cs336_basics.tokens import TokenFile

    try:
        tokens = TokenFile(train_bin, vocab_size=2**16, at_least=1)
    except TrainerError:
        return False
    digest = record.settings.get("train_bin_sha256")  # Records of 0.1.0 have none.
    return tokens.sha256 == digest if digest else tokens.fingerprint == record.settings["train_bin"]


def _without_record(metrics: list[Metric]) -> Training:
    last = max((metric.step for metric in metrics), default=0)
    frozen = min((preset(name).training for name in EDITIONS), key=lambda each: abs(last - each.train_steps))
    is_full = abs(last - frozen.train_steps) <= frozen.eval_interval
    return Training(metrics, [] if is_full else [f"it has {last:,} steps, not {frozen.train_steps:,}"], False)


def _read_csv(path: Path) -> list[Metric]:
    text = read_text(path).strip()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        header, *rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)) or [[]]
    except csv.Error as error:
        raise UsageError(f"{path}: not CSV: {error}") from None
    found = {
        name: [at for at, title in enumerate(header) if re.fullmatch(f"(.* - )?({pattern})", title.strip().lower())]
        for name, pattern in COLUMNS.items()
    }
    if not (found["step"] and (found["train_loss"] or found["val_loss"])):
        raise UsageError(
            f"{path}: it needs a Step column, and eval_loss or train_loss. "
            f"It has: {', '.join(header)[:300] or 'nothing'}"
        )
    for name in ("train_loss", "val_loss"):
        if len(found[name]) > 1:
            raise UsageError(
                f"{path}: it holds several runs ({', '.join(header[at] for at in found[name])}). Export one"
            )
    metrics = []
    for line, row in enumerate(rows, 2):
        cells = {name: row[at[0]].strip() for name, at in found.items() if at and at[0] < len(row)}
        try:
            values = {name: float(cell) for name, cell in cells.items() if cell}
            if "step" in values:
                metrics.append(Metric(int(values.pop("step")), **values))  # type: ignore[arg-type]
        except (ValueError, OverflowError) as error:
            raise UsageError(f"{path}: line {line}: {error}") from None
    return metrics


def _merged(metrics: list[Metric]) -> list[Metric]:
    by_step: dict[int, dict[str, float]] = {}
    for metric in metrics:
        by_step.setdefault(metric.step, {}).update(metric.values())
    return [Metric(**by_step[step]) for step in sorted(by_step)]  # type: ignore[arg-type]

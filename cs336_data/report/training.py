"""A training run's losses: from the folder or log of the course's trainer or ours, or from CSV files."""

import csv
import filecmp
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from cs336_basics.config import EDITIONS, VALIDATION_FILE, decisive_settings, differences, preset
from cs336_basics.errors import TrainerError
from cs336_basics.records import METRICS_FILE, RECORD_FILE, Metric, RunRecord, read_metrics, read_record
from cs336_data.core.errors import UsageError
from cs336_data.formats import read_text
from cs336_data.report.course_log import CourseLog, find_log, is_course_log, read_course_log

# Weights & Biases calls a chart's column "RUN NAME - KEY", and a history's "KEY".
COLUMNS = {
    "step": r"_?step|global_step",
    "seconds": r"_?runtime|relative time.*|(elapsed|wall([-_ ]?clock)?)([-_ ]?time)?( \(\w+\))?|time( \(\w+\))?"
    r"|_?timestamp|(elapsed[_ ])?(seconds|minutes|hours)",
    "train_loss": r"train(ing)?[_/ ]loss",
    "val_loss": r"(eval|val|valid|validation)[_/ ]loss",
}
VALUES = "seconds", "train_loss", "val_loss"
SECONDS_IN = {r"hours|\(h\)": 3600, r"minutes|\(min\)": 60, r"\(ms\)": 0.001}
EPOCH = 1e9
"""A time above this is a date, in seconds since 1970; and above a thousand times this, in milliseconds."""
Point = dict[str, float]


@dataclass(frozen=True)
class Training:
    metrics: list[Metric]
    departures: list[str]
    """The known ways in which the run was not the scored one."""
    unverified: str = ""
    """What the record does not say."""
    trainer: Literal["ours", "course", ""] = ""
    device: str = ""
    has_steps: bool = True
    """If not, a metric's `step` only gives its place."""

    @property
    def validations(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.val_loss is not None and math.isfinite(metric.val_loss)]


def read_training(paths: Sequence[Path], *, train_bin: Path) -> Training:
    """From one folder, log or metrics.jsonl, or from CSV files of one run."""
    path = paths[0]
    if not any(each.is_dir() or each.suffix.lower() == ".jsonl" or is_course_log(read_text(each)) for each in paths):
        return _from_csv(paths)
    if len(paths) > 1:
        raise UsageError("--metrics takes one folder, log or metrics.jsonl, or else CSV files")
    if path.suffix.lower() == ".jsonl" or (path / METRICS_FILE).exists():
        return _from_our_trainer(path, train_bin)
    return _from_course(read_course_log(find_log(path) if path.is_dir() else path), train_bin)


def _from_our_trainer(path: Path, train_bin: Path) -> Training:
    folder = path if path.is_dir() else path.parent
    try:
        metrics = read_metrics(path)
        if not (folder / RECORD_FILE).exists():
            return _without_settings(metrics)
        record = read_record(folder)
    except TrainerError as error:
        raise UsageError(str(error)) from None
    departures = list(record.departures)
    if not record.finished:
        departures.append(f"it stopped at step {record.steps:,}")
    departures += _other_data(record.config["paths"]["valid_bin"], _was_trained_on(record, train_bin))
    return Training(metrics, departures, trainer="ours", device=record.device)


def _from_course(log: CourseLog, train_bin: Path) -> Training:
    stopped = [] if log.finished else ["its log ends before the final validation"]
    if not log.has_steps:
        count = [f"it was validated {len(log.metrics):,} times, unlike a frozen run"]
        return Training(log.metrics, stopped or count, "the settings or the data", "course", has_steps=False)
    if "training.train_steps" not in log.settings:
        return replace(_without_settings(log.metrics), trainer="course")
    editions = (decisive_settings(preset(name)) | {"processes": count} for name, count in EDITIONS.items())
    # What the log does not name is taken to be as frozen.
    departures = min((differences(edition | log.settings, edition) for edition in editions), key=len)
    used = Path(str(log.settings.get("paths.train_bin", "")))
    can_tell = used.is_file() and train_bin.is_file()
    is_same = not can_tell or used.samefile(train_bin) or filecmp.cmp(used, train_bin)
    departures += stopped + _other_data(str(log.settings.get("paths.valid_bin", "")), is_same)
    return Training(log.metrics, departures, "" if can_tell else "whether the data was this run's train.bin", "course")


def _other_data(validation: str | None, was_trained_on_run: bool) -> list[str]:
    name = Path(validation or VALIDATION_FILE).name
    departures = [] if name == VALIDATION_FILE else [f"it was validated on {name}, not on Paloma"]
    return departures + ([] if was_trained_on_run else ["it was not trained on this run's train.bin"])


def _was_trained_on(record: RunRecord, train_bin: Path) -> bool:
    from cs336_basics.tokens import TokenFile

    try:
        tokens = TokenFile(train_bin, vocab_size=2**16, at_least=1)
    except TrainerError:
        return False
    digest = record.settings.get("train_bin_sha256")  # Records of 0.1.0 have none.
    return tokens.sha256 == digest if digest else tokens.fingerprint == record.settings["train_bin"]


def _without_settings(metrics: list[Metric]) -> Training:
    last = max((metric.step for metric in metrics), default=0)
    frozen = min((preset(name).training for name in EDITIONS), key=lambda each: abs(last - each.train_steps))
    is_full = abs(last - frozen.train_steps) <= frozen.eval_interval
    departures = [] if is_full else [f"it has {last:,} steps, not {frozen.train_steps:,}"]
    return Training(metrics, departures, "the settings or the data, only that the run had the frozen length")


def _from_csv(paths: Sequence[Path]) -> Training:
    points = [point for path in paths for point in _read_csv(path)]
    axis = next((name for name in ("step", "seconds") if all(name in point for point in points)), None)
    if not axis:
        raise UsageError("--metrics: some rows have only a step and others only a time. Export all against one axis")
    dated = [point for point in points if point.get("seconds", 0) > EPOCH]
    start = min((point["seconds"] for point in dated), default=0)
    for point in dated:
        point["seconds"] -= start
    merged: dict[float, Point] = {}
    for point in points:
        merged.setdefault(point[axis], {}).update(point)
    metrics = [
        Metric(int(at if axis == "step" else count), **{name: row.get(name) for name in VALUES})  # type: ignore[arg-type]
        for count, (at, row) in enumerate(sorted(merged.items()))
    ]
    if axis == "step":
        return _without_settings(metrics)
    return Training(metrics, [], "the settings, the steps or the data", has_steps=False)


def _read_csv(path: Path) -> list[Point]:
    text = read_text(path).strip()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        header, *rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)) or [[]]
    except csv.Error as error:
        raise UsageError(f"{path}: not CSV: {error}") from None
    titles = [title.strip().lower().rpartition(" - ")[2] for title in header]
    found = {
        name: [at for at, title in enumerate(titles) if re.fullmatch(pattern, title)]
        for name, pattern in COLUMNS.items()
    }
    if not ((found["step"] or found["seconds"]) and (found["train_loss"] or found["val_loss"])):
        raise UsageError(
            f"{path}: it is no trainer's log, and as CSV it needs a Step or Time column, and eval_loss or train_loss. "
            f"It has: {', '.join(header)[:300] or 'nothing'}"
        )
    for name in ("train_loss", "val_loss"):
        if len(found[name]) > 1:
            raise UsageError(
                f"{path}: it holds several runs ({', '.join(header[at] for at in found[name])}). Export one"
            )
    points = []
    for line, row in enumerate(rows, 2):
        cells = {name: row[at[0]].strip() for name, at in found.items() if at and at[0] < len(row)}
        try:
            point = {
                name: _seconds(cell, titles[found[name][0]]) if name == "seconds" else float(cell)
                for name, cell in cells.items()
                if cell
            }
            if not all(math.isfinite(point.get(name, 0)) for name in ("step", "seconds")):
                raise ValueError("its step or time is not finite")
        except ValueError as error:
            raise UsageError(f"{path}: line {line}: {error}") from None
        if ("step" if found["step"] else "seconds") in point:
            points.append(point)
    if not points:
        raise UsageError(f"{path}: it has no rows")
    return points


def _seconds(cell: str, title: str) -> float:
    if re.match(r"\d{4}-\d\d-", cell):
        return datetime.fromisoformat(cell).timestamp()
    if (value := float(cell)) > 1000 * EPOCH:
        return value / 1000
    return value * next((size for unit, size in SECONDS_IN.items() if re.search(unit, title)), 1)

"""A run's folder: who may write to it, what it holds, and the state from which a stopped run goes on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from cs336_basics.checkpoint import WEIGHTS_FILE, load_tensors, save_model, save_tensors
from cs336_basics.config import differences
from cs336_basics.curve import plot_learning_curve, require_plotting
from cs336_basics.errors import TrainerError
from cs336_basics.model import TransformerLM
from cs336_basics.records import (
    CONFIG_FILE,
    CURVE_FILE,
    METRICS_FILE,
    RECORD_FILE,
    Metric,
    RunRecord,
    metric_line,
    read_record,
    replacing,
    write_json,
)
from cs336_basics.step import Updater

STATE_FILE = "resume.pt"


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        if re.match(r"[A-Za-z][\w+.-]+:(/|$)", str(self.path)):
            raise TrainerError(f"{path}: cannot write to a URL. Set paths.model_output to a local folder")
        require_plotting()

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise TrainerError(f"{self.path}: another run is writing here") from None
        with held:
            yield

    def earlier_try(self, record: RunRecord) -> RunRecord | None:
        """The record of this same run, if it left weights here. Any other run's weights are never overwritten."""
        if not any(any(self.path.glob(name)) for name in (WEIGHTS_FILE, STATE_FILE, f"step_*/{WEIGHTS_FILE}")):
            self._refuse_foreign_files()
            return None
        advice = "Set paths.model_output to another folder, or delete this one."
        if not (self.path / RECORD_FILE).exists():
            raise TrainerError(f"{self.path}: already holds a model. {advice}")
        earlier = read_record(self.path)
        if changed := differences(record.settings, earlier.settings):
            raise TrainerError(f"{self.path}: holds a different run (now {'; '.join(changed)}). {advice}")
        return earlier

    def _refuse_foreign_files(self) -> None:
        """A run writes its record first, so without one, files with these names are the user's."""
        names = METRICS_FILE, CURVE_FILE, CONFIG_FILE, f"step_*/{CONFIG_FILE}"
        taken = [path for name in names for path in self.path.glob(name)]
        if (self.path / RECORD_FILE).exists():
            read_record(self.path)
        elif taken:
            raise TrainerError(f"{taken[0]}: is not from this trainer. Set paths.model_output to another folder.")

    def restore(self, updater: Updater) -> list[Metric]:
        """Loads the saved state, if any, and returns the metrics up to it. The last of them has its step."""
        if not (self.path / STATE_FILE).exists():
            return []
        state = load_tensors(self.path / STATE_FILE)
        updater.model.load_state_dict(state["model"])
        updater.optimizer.load_state_dict(state["optimizer"])
        return [Metric(**values) for values in state["metrics"]]

    def begin(self, record: RunRecord, metrics: list[Metric]) -> None:
        """Drops the metrics of steps that a kill undid."""
        write_json(self.path / RECORD_FILE, asdict(record))
        with replacing(self.path / METRICS_FILE) as file:
            file.writelines(map(metric_line, metrics))

    def append(self, metric: Metric) -> None:
        with (self.path / METRICS_FILE).open("ab") as file:
            file.write(metric_line(metric))

    def save_state(self, updater: Updater, record: RunRecord, metrics: list[Metric]) -> None:
        state = {"model": updater.model.state_dict(), "optimizer": updater.optimizer.state_dict()}
        save_tensors(state | {"metrics": [metric.values() for metric in metrics]}, self.path / STATE_FILE)
        self._describe(record, metrics)

    def finish(self, model: TransformerLM, record: RunRecord, metrics: list[Metric]) -> None:
        save_model(model, self.path)
        self._describe(record, metrics)
        (self.path / STATE_FILE).unlink(missing_ok=True)

    def _describe(self, record: RunRecord, metrics: list[Metric]) -> None:
        plot_learning_curve(metrics, self.path / CURVE_FILE, title="" if record.frozen else "not the frozen settings")
        write_json(self.path / RECORD_FILE, asdict(record))

"""The training run, from checking its files to the final checkpoint. It works with or without torchrun."""

import copy
import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import chain
from threading import Event

import torch
from torch import Tensor

from cs336_basics.checkpoint import WEIGHTS_FILE, load_model, save_model
from cs336_basics.config import (
    Config,
    check,
    decisive_settings,
    departures_from_frozen,
    fetched_validation_file,
    learning_rate,
)
from cs336_basics.devices import Ranks, computing_on, find_device, process_group
from cs336_basics.errors import TrainerError
from cs336_basics.folder import RunFolder
from cs336_basics.model import TransformerLM, new_model
from cs336_basics.records import Metric, RunRecord, read_metrics
from cs336_basics.step import Updater, training_batches, validation_loss
from cs336_basics.tokens import TokenFile, check_apart

log = logging.getLogger(__name__)
STOP_CHECK_INTERVAL = 20  # the ranks must agree to stop, and agreeing waits for the GPU


@dataclass
class Result:
    model: TransformerLM
    record: RunRecord
    metrics: list[Metric]


def train(
    config: Config,
    *,
    initial_weights: Mapping[str, Tensor] | None = None,
    on_metric: Callable[[Metric], None] | None = None,
    stop: Event | None = None,
) -> Result:
    """Trains a model, or goes on with the same run in `paths.model_output`. With no such path, nothing is written.

    `initial_weights` is a state dict, which is copied. `on_metric` is called on the first rank. Once `stop` is set on
    any rank, the run saves its state and returns with `record.finished` false.
    """
    check(config)
    config = copy.deepcopy(config)
    training_tokens, validation_tokens = _open_files(config)
    device = _settle_device(config)
    with computing_on(device), process_group(device) as ranks, ExitStack() as locks:
        model = new_model(config.model, seed=config.training.seed, device=device)
        if initial_weights is not None:
            try:
                model.load_state_dict(initial_weights)
            except RuntimeError as error:
                raise TrainerError(f"the initial weights do not fit the model's settings: {error}") from None
        inputs = {
            "processes": ranks.count,
            "initial_weights": None if initial_weights is None else _fingerprint(model),
            "train_bin": training_tokens.fingerprint,
            "valid_bin": validation_tokens and validation_tokens.fingerprint,
        }
        if config.paths.model_output:  # A run that cannot be resumed need not read its files whole.
            inputs["train_bin_sha256"] = training_tokens.sha256
            inputs["valid_bin_sha256"] = validation_tokens and validation_tokens.sha256
        result = Result(model, _new_record(config, model, decisive_settings(config) | inputs), [])
        updater = Updater(model, config.training, ranks)
        folder = RunFolder(config.paths.model_output) if config.paths.model_output else None
        if folder:
            if ranks.rank == 0:
                locks.enter_context(folder.locked())
            earlier = folder.earlier_try(result.record)
            if earlier and earlier.finished and (folder.path / WEIGHTS_FILE).exists():
                log.info("%s already holds this run, finished", folder.path)
                return Result(load_model(folder.path, device=device), earlier, read_metrics(folder.path))
            result.metrics = folder.restore(updater)
        loop = _Loop(config, ranks, updater, result, folder if ranks.rank == 0 else None, on_metric)
        loop.run(training_tokens, validation_tokens, stop or Event())
        return result


def _open_files(config: Config) -> tuple[TokenFile, TokenFile | None]:
    paths, limits = config.paths, {"vocab_size": config.model.vocab_size, "at_least": config.model.context_length + 1}
    if paths.train_bin is None:
        raise TrainerError("paths.train_bin is not set: give it the train.bin to learn from")
    training_tokens = TokenFile(paths.train_bin, **limits)
    if config.training.eval_iterations == 0:
        return training_tokens, None
    paths.valid_bin = paths.valid_bin or fetched_validation_file()
    validation_tokens = TokenFile(paths.valid_bin, **limits)
    check_apart(training_tokens, validation_tokens)
    return training_tokens, validation_tokens


def _settle_device(config: Config) -> torch.device:
    """Finds the device, and fills in the settings that depend on it."""
    training = config.training
    device = find_device(training.device)
    training.device = device.type
    if training.dtype == "auto":
        training.dtype = "bfloat16" if device.type == "cuda" else "float32"
    if training.compile is None:
        training.compile = device.type == "cuda"
    return device


def _fingerprint(model: TransformerLM) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().numpy().data)
    return digest.hexdigest()[:16]


def _new_record(config: Config, model: TransformerLM, settings: dict) -> RunRecord:
    departures = departures_from_frozen(settings)
    return RunRecord(
        frozen=not departures,
        departures=departures,
        settings=settings,
        config=asdict(config),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        device=torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else "cpu",
        torch_version=str(torch.__version__),
    )


@dataclass
class _Loop:
    config: Config
    ranks: Ranks
    updater: Updater
    result: Result
    folder: RunFolder | None  # only the first rank writes
    on_metric: Callable[[Metric], None] | None

    def run(self, training_tokens: TokenFile, validation_tokens: TokenFile | None, stop: Event) -> None:
        training, result = self.config.training, self.result
        model, record, metrics = result.model, result.record, result.metrics
        if metrics:
            self._update_record()
        # A validation can take longer than a scheduler waits, so a stop cuts it short and the next start repeats it.
        unfinished = [(metrics.pop(), False)] if metrics and self._lacks_validation(metrics[-1]) else []
        self._begin()
        started = time.monotonic() - record.seconds
        for metric, stopping in chain(unfinished, self._train(training_tokens, record.steps, stop)):
            if validation_tokens and self._lacks_validation(metric):
                metric.val_loss = validation_loss(model, validation_tokens, training, self.ranks, stop)
            metric.seconds = round(time.monotonic() - started, 3)
            self._note(metric)
            if self.folder and self._is_milestone(metric.step) and training.save_checkpoints:
                save_model(model, self.folder.path / f"step_{metric.step - 1:010d}")
            more = metric.step < training.train_steps
            stopping = (stopping and more) or self._lacks_validation(metric)
            if self.folder and (stopping or (more and metric.step % training.resume_interval == 0)):
                self.folder.save_state(self.updater, record, metrics)
            if stopping:
                break
        else:
            record.finished, record.final_val_loss = True, metrics[-1].val_loss
            if self.folder:
                self.folder.finish(model, record, metrics)
        self._mean(torch.zeros(()))  # torchrun ends all ranks once one fails, so none leaves before the files are whole

    def _train(self, tokens: TokenFile, start: int, stop: Event) -> Iterator[tuple[Metric, bool]]:
        """Yields after each step that has something to log or save, and says whether the ranks have agreed to stop."""
        training, losses = self.config.training, []
        for step, batches in enumerate(training_batches(tokens, self.config, self.ranks, start=start), start):
            losses.append(self.updater.update(step, batches))
            done = step + 1
            stopping = done % STOP_CHECK_INTERVAL == 0 and self._mean(torch.tensor(float(stop.is_set()))) > 0
            intervals = training.train_steps, training.resume_interval, training.log_interval
            if stopping or self._is_milestone(done) or any(done % interval == 0 for interval in intervals):
                metric = Metric(done, tokens=done * batches[..., 1:].size * self.ranks.count)
                metric.lr, metric.train_loss = learning_rate(step, training), self._mean(torch.stack(losses).mean())
                losses.clear()
                if not math.isfinite(metric.train_loss):
                    raise TrainerError(f"the loss is {metric.train_loss} by step {done}; try a lower training.lr")
                yield metric, stopping

    def _is_milestone(self, done: int) -> bool:
        """The course's trainer counts its interval in zero-based steps."""
        return done > 1 and (done - 1) % self.config.training.eval_interval == 0

    def _lacks_validation(self, metric: Metric) -> bool:
        training = self.config.training
        is_due = self._is_milestone(metric.step) or metric.step == training.train_steps
        return is_due and training.eval_iterations > 0 and metric.val_loss is None

    def _mean(self, value: Tensor) -> float:
        if self.ranks.grouped:
            value = self.ranks.total(value.to(self.result.model.device))
        return value.item() / self.ranks.count

    def _begin(self) -> None:
        record = self.result.record
        log.info("%s parameters, on %d x %s", f"{record.parameters:,}", self.ranks.count, record.device)
        log.info("the frozen settings" if record.frozen else f"not the frozen settings: {'; '.join(record.departures)}")
        if record.steps:
            log.info("resuming after step %d", record.steps)
        if self.folder:
            self.folder.begin(record, self.result.metrics)

    def _note(self, metric: Metric) -> None:
        self.result.metrics.append(metric)
        self._update_record()
        if self.folder:
            self.folder.append(metric)
        if self.on_metric and self.ranks.rank == 0:
            self.on_metric(metric)

    def _update_record(self) -> None:
        record, metrics = self.result.record, self.result.metrics
        record.steps, record.tokens, record.seconds = (
            metrics[-1].step,
            metrics[-1].tokens or 0,
            metrics[-1].seconds or 0,
        )
        record.best_val_loss = min((m.val_loss for m in metrics if m.val_loss is not None), default=None)

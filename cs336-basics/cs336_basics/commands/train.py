"""Train the course's model, with Hydra's configs and overrides. Running the same command again resumes."""

import argparse
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from threading import Event
from typing import Any, cast

from cs336_basics.config import PRESETS, Config, preset
from cs336_basics.errors import TrainerError, exit_on_error
from cs336_basics.records import Metric

log = logging.getLogger("cs336_basics")
STOPPED_EARLY = 75  # EX_TEMPFAIL: run it again


def main(configs: Path | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as +training.save_checkpoints=True")
    parser.add_argument(
        "--config-name",
        "-cn",
        default="experiment/your_data" if configs else "frozen",
        help=f"a YAML file in the config folder, or a preset: {', '.join(PRESETS)} (default: %(default)s)",
    )
    parser.add_argument("--config-dir", "--config-path", "-cd", "-cp", type=Path, default=configs, help="that folder")
    parser.add_argument("--cfg", choices=["job"], help="print every setting, and stop")
    arguments = parser.parse_intermixed_args()
    with exit_on_error():
        config = compose_config(arguments.config_name, arguments.overrides, folder=arguments.config_dir)
        if arguments.cfg:
            from omegaconf import OmegaConf

            print(OmegaConf.to_yaml(config), end="")
        else:
            _exit(0 if _train(config) else STOPPED_EARLY)


def _exit(status: int) -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ:
        # All is saved by now. A gloo thread that frees its last tensor while Python shuts down aborts the process.
        sys.stdout.flush()
        os._exit(status)
    if status:
        sys.exit(status)


def compose_config(name: str, overrides: Sequence[str], *, folder: Path | None = None) -> Config:
    try:
        import hydra
    except ImportError:
        raise TrainerError(
            "training needs the train extra: uv sync --extra train, or pip install 'cs336-data[train]'"
        ) from None
    from hydra.core.config_store import ConfigStore
    from hydra.errors import HydraException
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException
    from yaml import YAMLError

    for preset_name in PRESETS:
        ConfigStore.instance().store(preset_name, preset(preset_name, model_output=Path("output", preset_name)))
    # Every setting exists, so Hydra would refuse the course's +key=value; and a new key could only be a typing error.
    overrides = [re.sub(r"^\++(?=\w+\.)", "", override) for override in overrides]
    known = [f"{section}.{key}" for section, values in asdict(Config()).items() for key in values]
    for key in (override.partition("=")[0] for override in overrides):
        if key not in known:
            from difflib import get_close_matches

            raise TrainerError(f"no setting is named {key}; the nearest is {get_close_matches(key, known, 1, 0)[0]}")
    search = hydra.initialize_config_dir(str(folder.absolute()), version_base="1.3") if folder else None
    try:
        with search or hydra.initialize(config_path=None, version_base="1.3"):
            return cast(Config, OmegaConf.to_object(OmegaConf.merge(Config, hydra.compose(name, overrides))))
    except (HydraException, OmegaConfBaseException, YAMLError, UnicodeError) as error:
        cause = f"{error} {error.__cause__ or ''}".split("\n\nConfig search path")[0].split("\n    full_key")[0]
        raise TrainerError(f"{name}: {cause.strip()}") from None


def _train(config: Config) -> bool:
    from cs336_basics.train import train

    first_rank = os.environ.get("RANK", "0") == "0"
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO if first_rank else logging.WARNING)
    with _weights_and_biases(config, enabled=first_rank) as upload:

        def show(metric: Metric) -> None:
            validation = "" if metric.val_loss is None else f"  validation {metric.val_loss:.4f}"
            steps = f"{metric.step}/{config.training.train_steps}"
            log.info("step %s  %.0f s  loss %.4f%s", steps, metric.seconds, metric.train_loss, validation)
            upload(metric)

        record = train(config, on_metric=show, stop=_stop_on_signals()).record
    if not record.finished:
        log.info("stopped after step %d; the same command goes on from there", record.steps)
    elif record.final_val_loss is not None:
        log.info("validation loss: best %.4f, final %.4f", record.best_val_loss, record.final_val_loss)
    log.info("output: %s", config.paths.model_output)
    return record.finished


def _stop_on_signals() -> Event:
    """Slurm warns with SIGTERM or SIGUSR1. After any warning, Ctrl-C stops without saving."""
    stop = Event()

    def request_stop(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
        signal.signal(number, request_stop)
    return stop


@contextmanager
def _weights_and_biases(config: Config, *, enabled: bool) -> Iterator[Any]:
    """A function that uploads a metric, if a project is named."""
    training = config.training
    if not (enabled and training.wandb_project):
        yield lambda metric: None
        return
    try:
        import wandb
    except ImportError:
        raise TrainerError(
            "training.wandb_project needs the wandb extra: uv sync --extra wandb, or pip install 'cs336-data[wandb]'"
        ) from None
    name = config.paths.model_output.name if config.paths.model_output else None
    try:
        run = wandb.init(project=training.wandb_project, entity=training.wandb_entity, name=name, config=asdict(config))
    except wandb.Error as error:
        raise TrainerError(f"Weights & Biases: {error}") from None
    with run:
        yield lambda metric: run.log(metric.values(), step=metric.step)


if __name__ == "__main__":
    main()

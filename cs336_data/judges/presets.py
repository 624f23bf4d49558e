"""The settings of a model by name, which is a judge or one of the trainer's presets, with a user's changes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from cs336_basics.config import PRESETS, Config, check, configured
from cs336_basics.errors import TrainerError
from cs336_data.core.errors import DataError, UsageError
from cs336_data.judges import JUDGES

DEFAULT_JUDGE = "window"
# In place of the frozen run's, where a judge has no such setting.
_JUDGES_OWN = {"num_layers": 1, "num_heads": 1, "device": "cpu"}


def config_of(name: str, settings: Mapping[str, Any], fixed: Mapping[str, Any]) -> Config:
    """A user's `settings` may not change the `fixed` ones. Those that a judge does not follow are left out."""
    if name not in JUDGES and name not in PRESETS:
        raise UsageError(f"no model is named {name!r}; there are {', '.join([*JUDGES, *PRESETS])}")
    base = _JUDGES_OWN | dict(JUDGES[name].settings) if name in JUDGES else PRESETS[name]
    changes = _short(settings)
    if taken := sorted(changes.keys() & {*fixed, "model_output"}):
        raise UsageError(f"{taken[0]} cannot be set here")
    with trainer_errors(UsageError):
        configured(changes)
        usual = configured(base)
        for key, value in changes.items():
            own = next(getattr(part, key) for part in (usual.model, usual.training, usual.paths) if hasattr(part, key))
            if own is not None and type(value) is not type(own) and (type(own), type(value)) != (float, int):
                raise UsageError(f"{key} needs a value such as {own!r}, not {value!r}")
        followed = {key: value for key, value in changes.items() if key not in unused_settings(name, changes)}
        config = configured(base | followed | dict(fixed))
        check(config)
    return config


def unused_settings(name: str, settings: Mapping[str, Any]) -> list[str]:
    if name not in JUDGES:
        return []
    known = {*JUDGES[name].settings, "sampler"}
    return [key for key, value in _short(settings).items() if key not in known and (key, value) != ("device", "cpu")]


def _short(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key.rpartition(".")[2]: value for key, value in settings.items()}


def needs_torch(name: str) -> bool:
    return name not in JUDGES or JUDGES[name].needs_torch


def require_torch_for(name: str) -> None:
    if needs_torch(name) and find_spec("torch") is None:
        raise UsageError(
            f"the {name} model needs the train extra: uv sync --extra train, or pip install 'cs336-data[train]'. "
            f"The {DEFAULT_JUDGE} model does not"
        )


@contextmanager
def trainer_errors(kind: type[DataError] = DataError) -> Iterator[None]:
    try:
        yield
    except TrainerError as error:
        raise kind(str(error)) from error

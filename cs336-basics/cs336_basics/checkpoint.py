"""A checkpoint folder in the course's format: `model_config.json` and `model.pt`."""

import pickle
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from cs336_basics.devices import find_device
from cs336_basics.errors import TrainerError
from cs336_basics.model import TransformerLM
from cs336_basics.records import CONFIG_FILE, read_model_config, replacing, write_json

WEIGHTS_FILE = "model.pt"
_WRAPPERS = re.compile(r"^(_orig_mod\.|module\.)+")


def save_tensors(value: Any, path: Path) -> None:
    try:
        with replacing(path) as file:
            torch.save(value, file)
    except RuntimeError as error:  # how torch reports a full disk
        raise TrainerError(f"{path}: cannot be written ({error.__context__ or error})") from None


def load_tensors(path: Path) -> Any:
    """Tensors and plain values only: a file from a stranger cannot run code."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise TrainerError(f"{path}: no such file") from None
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, LookupError, ValueError):
        raise TrainerError(f"{path}: is damaged, or is not a torch file of plain tensors") from None


def save_model(model: TransformerLM, folder: Path | str) -> None:
    write_json(Path(folder) / CONFIG_FILE, asdict(model.config))
    save_tensors({key: value.cpu() for key, value in model.state_dict().items()}, Path(folder) / WEIGHTS_FILE)


def load_model(folder: Path | str, *, device: str | torch.device = "auto") -> TransformerLM:
    """Reads our checkpoints and the course's."""
    folder = Path(folder).expanduser()
    with torch.device("meta"):
        model = TransformerLM(read_model_config(folder))
    saved = load_tensors(folder / WEIGHTS_FILE)
    try:
        model.load_state_dict({_WRAPPERS.sub("", key): value.float() for key, value in saved.items()}, assign=True)
    except (RuntimeError, AttributeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise TrainerError(f"{folder / WEIGHTS_FILE}: does not fit {CONFIG_FILE} ({cause})") from None
    return model.to(find_device(device))

"""A page step that scores with a Hugging Face sequence classifier."""

import hashlib
import json
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from cs336_data.core import assets, pins
from cs336_data.core.errors import DataError, UsageError
from cs336_data.steps.base.page import Measured, Pages
from cs336_data.steps.custom.bounded import VALUE, Bounded

MODEL_FILES = ("*.json", "*.txt", "*.model", "*.safetensors")
MOST_TOKENS = 8192
# More than any real text has, so cutting a page this short first changes no token that is read.
CHARACTERS_A_TOKEN = 12
BATCH_TOKENS = {"cuda": 65_536, "cpu": 4096}


class Transformer(Bounded):
    """Score the start of each page with a Hugging Face sequence classifier."""

    columns = {VALUE: "The probability of the chosen label, or the output of a model that has only one."}
    uses_torch = True

    model: str
    label: str = ""

    def measure(self, pages: Pages) -> Measured:
        import torch

        tokenizer, model, longest = _load(self.model)
        starts = [text[: CHARACTERS_A_TOKEN * longest] for text in pages.texts.strings()]
        encoded = tokenizer(starts, truncation=True, max_length=longest)
        lengths, outputs = np.array([len(ids) for ids in encoded["input_ids"]]), []
        order, start = np.argsort(-lengths, kind="stable"), 0  # Pages of like length need little padding.
        while start < len(order):
            rows = order[start : start + max(1, BATCH_TOKENS[model.device.type] // max(lengths[order[start]], 1))]
            batch = tokenizer.pad({name: [encoded[name][row] for row in rows] for name in encoded}, return_tensors="pt")
            with torch.inference_mode():
                outputs.append(model(**batch.to(model.device)).logits.double().cpu())
            start += len(rows)
        scores = torch.cat(outputs)
        if model.config.problem_type == "multi_label_classification":
            scores = scores.sigmoid()
        elif model.config.num_labels > 1 and model.config.problem_type != "regression":
            scores = scores.softmax(dim=1)
        return Measured({VALUE: scores[:, self._output(self.model)].numpy()[np.argsort(order)]})

    def pinned(self) -> Self:
        if not (find_spec("transformers") and find_spec("torch")):
            raise UsageError(f'{self.model}: a Hugging Face model needs an extra: pip install ".[transformers]"')
        name = pins.name_of(self.model)
        self._output(name)
        files = sorted(file for pattern in MODEL_FILES for file in _folder_of(name).glob(pattern))
        digest = hashlib.sha256("".join(map(assets.digest_of, files)).encode()).hexdigest()
        name = str(_folder_of(name)) if Path(name).expanduser().is_dir() else name
        return self.model_copy(update={"model": pins.pin(self.model, name, digest)})

    def _output(self, model: str) -> int:
        """Which of the model's outputs is the score."""
        path = _folder_of(pins.name_of(model)) / "config.json"
        try:
            config = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"{pins.name_of(model)}: not a Hugging Face model ({error})") from None
        if not any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ()):
            raise UsageError(f"{pins.name_of(model)}: this model is not a sequence classifier")
        labels = {label: int(at) for at, label in config.get("id2label", {0: "LABEL_0", 1: "LABEL_1"}).items()}
        if len(labels) == 1 and not self.label:
            return 0
        if self.label not in labels:
            raise UsageError(f"{pins.name_of(model)}: set label to one of {', '.join(labels)}")
        return labels[self.label]


def _folder_of(name: str) -> Path:
    path = Path(name).expanduser().absolute()
    return path if path.is_dir() else assets.hub_folder(name, MODEL_FILES)


@lru_cache(maxsize=2)
def _load(pin: str) -> tuple[Any, Any, int]:
    """The tokenizer, the model, and how many tokens it reads."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, logging

    logging.disable_progress_bar()
    folder = _folder_of(pins.name_of(pin))
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model = AutoModelForSequenceClassification.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise DataError(f"{pins.name_of(pin)}: cannot load this model: {' '.join(str(error).split())}") from error
    longest = min(tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", MOST_TOKENS))
    return tokenizer, model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), min(longest, MOST_TOKENS)

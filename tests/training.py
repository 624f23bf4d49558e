"""Small models and token files for the trainer's tests."""

import numpy as np
import torch

from cs336_basics.config import ModelConfig, preset
from cs336_basics.model import new_model

CPU = torch.device("cpu")
SHAPE = {"vocab_size": 257, "context_length": 32, "d_model": 64, "d_ff": 128, "num_layers": 2, "num_heads": 4}
SHORT_RUN = {"train_steps": 12, "train_batch_size": 4, "eval_interval": 5, "eval_iterations": 3, "log_interval": 2}


def reference_start(**changes):
    """The weights and the batch from which the course's implementation gave the reference losses."""
    model = new_model(ModelConfig(**SHAPE | changes), seed=0, device=CPU)
    random = np.random.RandomState(0)
    for _, tensor in sorted(model.state_dict().items()):
        tensor.copy_(torch.from_numpy(0.1 * random.standard_normal(tensor.shape) + (tensor.dim() == 1)))
    return model, random.randint(0, 257, (4, 33))


def write_tokens(path, *, seed, count=5000):
    """A walk with short steps: there is something to learn."""
    (np.random.default_rng(seed).integers(1, 4, count).cumsum() % 257).astype("<u2").tofile(path)
    return path


def small_settings(folder, **changes):
    paths = {"train_bin": folder / "train.bin", "valid_bin": folder / "valid.bin"}
    for seed, path in enumerate(paths.values()):
        if not path.exists():
            write_tokens(path, seed=seed)
    return SHAPE | SHORT_RUN | paths | {"device": "cpu"} | changes


def small_config(folder, **changes):
    return preset("laptop", **small_settings(folder, **changes))


def same_weights(one, other):
    return all(torch.equal(a, b) for a, b in zip(one.parameters(), other.parameters(), strict=True))

"""The loss of a model on every token of a set, where training's validation draws random windows."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from cs336_basics.devices import computing_on, to_device
from cs336_basics.fused import rows_of_logits
from cs336_basics.model import TransformerLM
from cs336_basics.tokens import TokenFile


@torch.no_grad()
def window_losses(model: TransformerLM, windows: np.ndarray) -> np.ndarray:
    """For ids of shape (count, length + 1), the float32 loss of each but a row's first: (count, length)."""
    rows, length = rows_of_logits(model.device) // 2, windows.shape[1] - 1
    at_once = max(1, max(rows, 2048) // length)
    losses = np.empty((len(windows), length), dtype=np.float32)
    with computing_on(model.device):
        for start in range(0, len(windows), at_once):
            batch = to_device(windows[start : start + at_once], model.device)
            features, targets = model.features(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()
            parts = zip(features.split(rows), targets.split(rows), strict=True)
            each = torch.cat([F.cross_entropy(model.lm_head(some), theirs, reduction="none") for some, theirs in parts])
            losses[start : start + at_once] = each.view(-1, length).cpu().numpy()
    return losses


def token_losses(model: TransformerLM, ids: np.ndarray) -> np.ndarray:
    """The loss of each of `ids[1:]`, predicted once, in back-to-back windows of the model's context."""
    context, targets = model.config.context_length, len(ids) - 1
    if targets < 1:
        return np.empty(0, dtype=np.float32)
    padded = np.pad(ids, (0, -targets % context))  # attention is causal, so padding at the end changes nothing
    windows = np.lib.stride_tricks.sliding_window_view(padded, context + 1)[::context]
    return window_losses(model, windows).ravel()[:targets]


def score_file(model: TransformerLM, path: Path | str) -> float:
    """The mean loss over a whole token file, in nats."""
    return float(token_losses(model, read_ids(model, path)).mean(dtype=np.float64))


def read_ids(model: TransformerLM, path: Path | str) -> np.ndarray:
    tokens = TokenFile(path, vocab_size=model.config.vocab_size, at_least=2)
    return tokens.windows(np.array([0]), len(tokens.ids))[0]

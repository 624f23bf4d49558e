"""One update of the weights: the batches, the gradients, clipping and AdamW."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from threading import Event

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cs336_basics.config import Config, TrainingConfig, learning_rate
from cs336_basics.devices import Ranks, to_device
from cs336_basics.fused import FusedLoss
from cs336_basics.model import TransformerLM
from cs336_basics.tokens import VALIDATION_STREAM, TokenFile, read_ahead
from cs336_basics.windows import step_windows


def training_batches(tokens: TokenFile, config: Config, ranks: Ranks, *, start: int = 0) -> Iterator[np.ndarray]:
    """For each step from `start`, this rank's windows, shaped (accumulation steps, batch, context + 1)."""
    read = partial(step_windows, tokens, config, rank=ranks.rank, ranks=ranks.count)
    return read_ahead(read, range(start, config.training.train_steps))


class Updater:
    """Owns the optimizer. Nothing here waits for the GPU, so the next step is queued while this one runs."""

    def __init__(self, model: TransformerLM, training: TrainingConfig, ranks: Ranks) -> None:
        self.model, self.training = model, training
        self.parameters = list(model.parameters())
        self.loss: nn.Module = FusedLoss(model, dtype=getattr(torch, training.dtype), compile=bool(training.compile))
        if ranks.grouped:
            # Blocks are compiled one by one, so gradients are already shared while earlier blocks compute theirs.
            torch._dynamo.config.optimize_ddp = False
            self.loss = DistributedDataParallel(self.loss, gradient_as_bucket_view=True)
        if ranks.count > 2:
            # DDP regroups gradients after its first pass, which reorders sums of three or more terms. A pass that is
            # thrown away makes the first step after a restart round like any other.
            shape = (training.train_batch_size, model.config.context_length + 1)
            self.loss(torch.zeros(shape, dtype=torch.int64, device=model.device)).backward()
            model.zero_grad()
        self.optimizer = torch.optim.AdamW(
            [
                {"params": [p for p in self.parameters if p.dim() >= 2], "weight_decay": training.weight_decay},
                {"params": [p for p in self.parameters if p.dim() < 2], "weight_decay": 0.0},
            ],
            betas=(training.adam_beta1, training.adam_beta2),
            eps=training.adam_eps,
            fused=True,
        )

    def update(self, step: int, batches: np.ndarray | Sequence[np.ndarray]) -> Tensor:
        """Learns from the batches of zero-based `step`, and returns this rank's loss before the update."""
        losses = []
        for number, windows in enumerate(batches, 1):
            loss_of = self.loss
            keep_local = isinstance(loss_of, DistributedDataParallel) and number < len(batches)
            with loss_of.no_sync() if keep_local else nullcontext():  # type: ignore[operator]
                loss = loss_of(to_device(windows, self.model.device)) / len(batches)
                loss.backward()
            losses.append(loss.detach())
        if self.training.max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.training.max_grad_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(step, self.training)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.stack(losses).sum()


@torch.no_grad()
def validation_loss(
    model: TransformerLM, tokens: TokenFile, training: TrainingConfig, ranks: Ranks, stop: Event | None = None
) -> float | None:
    """The float32 loss on the same random batches every time, dealt out among the ranks. None if it was stopped."""
    loss_of = FusedLoss(model, dtype=torch.float32, compile=bool(training.compile))
    count, width = training.eval_batch_size or training.train_batch_size, model.config.context_length + 1
    sums = torch.zeros(2, dtype=torch.float64, device=model.device)  # Of the losses, and of the ranks that stopped.
    for batch in range(ranks.rank, training.eval_iterations, ranks.count):
        if stop and stop.is_set():
            sums[1] = 1
            break
        windows = tokens.random_windows(count, width, stream=VALIDATION_STREAM, seed=training.seed, batch=batch)
        sums[0] += loss_of(to_device(windows, model.device))
    total, stopped = ranks.total(sums).tolist()
    return None if stopped else total / training.eval_iterations

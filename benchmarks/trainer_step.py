"""Time and memory of a training step, beside a plain implementation, and how closely the two agree.

    python benchmarks/trainer_step.py [--train-bin FILE] [--preset frozen] [--steps 200] [--no-plain]

Ours is timed through `train` itself: reading batches, the forward and backward passes, clipping, AdamW and logging.
The plain one is the compiled model under autocast, with the loss outside the graph and a wait for it in each step.
"""

import argparse
import gc
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from cs336_basics.config import PRESETS, Config, preset
from cs336_basics.devices import Ranks, computing_on, find_device, to_device
from cs336_basics.fused import FusedLoss
from cs336_basics.model import TransformerLM, new_model
from cs336_basics.step import training_batches
from cs336_basics.tokens import TokenFile
from cs336_basics.train import train

WARM_UP = 20


def peak_memory(device: torch.device) -> dict[str, float]:
    """The peak since the last call."""
    if device.type != "cuda":
        return {}
    peak = {"GiB": torch.cuda.max_memory_allocated() / 2**30, "GiB reserved": torch.cuda.max_memory_reserved() / 2**30}
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peak


def autocast(config: Config, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=config.training.dtype == "bfloat16")


def time_plain(config: Config, tokens: TokenFile, device: torch.device, *, steps: int) -> float:
    model = new_model(config.model, seed=0, device=device)
    # Block by block compiles in seconds, where the whole model takes minutes.
    for part in (*model.layers, model.ln_final, model.lm_head) if config.training.compile else ():
        part.compile()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    times = []
    for _, (windows,) in zip(range(3 + steps), training_batches(tokens, config, Ranks()), strict=False):
        batch = to_device(windows, device)
        with autocast(config, device):
            loss = F.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        times.append(time.perf_counter())
    return (times[-1] - times[2]) / (len(times) - 3)


def agreement(model: TransformerLM, config: Config, batch: torch.Tensor) -> dict[str, float]:
    """How far the fused path, and plain autocast, are from plain float32, at the trained weights."""

    def gradients(loss_of, pieces):  # the plain model's activations for a whole batch would not fit
        model.zero_grad()
        total = 0.0
        for piece in batch.chunk(pieces):
            loss = loss_of(piece) * len(piece) / len(batch)
            loss.backward()
            total += loss.item()
        return total, [parameter.grad.clone() for parameter in model.parameters()]

    exact_loss, exact = gradients(model.loss, 8)
    with computing_on(model.device):
        fused = FusedLoss(model, dtype=getattr(torch, config.training.dtype), compile=bool(config.training.compile))
        found = {"fused": gradients(fused, 1), "autocast": gradients(autocast(config, model.device)(model.loss), 8)}
    figures = {"float32 loss": exact_loss}
    for name, (loss, theirs) in found.items():
        errors = [((a - b).norm() / b.norm()).item() for a, b in zip(theirs, exact, strict=True)]
        figures[f"{name}: loss error"] = abs(loss - exact_loss)
        figures[f"{name}: gradient error, median tensor"] = float(np.median(errors))
        figures[f"{name}: gradient error, worst tensor"] = max(errors)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train-bin", type=Path, help="default: 50M synthetic tokens, Zipf-distributed")
    parser.add_argument("--preset", default="frozen", choices=PRESETS)
    parser.add_argument("--steps", type=int, default=200, help="timed steps")
    parser.add_argument("--no-plain", action="store_true", help="do not time the plain implementation")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = arguments.train_bin or Path(scratch, "train.bin")
        if not arguments.train_bin:
            (np.random.default_rng(0).zipf(1.2, 50_000_000) % 50257).astype("<u2").tofile(path)
        changes = {"train_steps": WARM_UP + arguments.steps, "eval_iterations": 0, "log_interval": WARM_UP}
        config = preset(arguments.preset, train_bin=path, **changes)
        device, result = find_device(config.training.device), train(config)
        config.training.dtype, config.training.compile = map(result.record.config["training"].get, ("dtype", "compile"))
        first, last = result.metrics[0], result.metrics[-1]
        ours = {"ms a step": 1000 * (last.seconds - first.seconds) / (last.step - first.step)} | peak_memory(device)
        print(json.dumps({"device": result.record.device, "torch": torch.__version__, "ours": ours}), flush=True)

        tokens = TokenFile(path, vocab_size=config.model.vocab_size, at_least=config.model.context_length + 1)
        batch = to_device(next(training_batches(tokens, config, Ranks()))[0], device)
        print(json.dumps(agreement(result.model, config, batch)), flush=True)
        if not arguments.no_plain:
            del result
            peak_memory(device)
            with computing_on(device):
                seconds = time_plain(config, tokens, device, steps=min(arguments.steps, 20))
            print(json.dumps({"plain": {"ms a step": 1000 * seconds} | peak_memory(device)}))


if __name__ == "__main__":
    main()

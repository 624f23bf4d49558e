"""Where a run computes: its device, and its place among the processes that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from cs336_basics.errors import TrainerError


def find_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise TrainerError(f"{name!r} is not a device; use cuda, cuda:N, cpu or auto") from None
    if device.type != "cuda":
        return device
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if index >= torch.cuda.device_count():
        raise TrainerError(
            f"the device is cuda:{index}, but torch sees {torch.cuda.device_count()} GPUs. "
            "Start one process per GPU, or use the cpu device (experiment/laptop is made for it)."
        )
    return torch.device("cuda", index)


def to_device(ids: np.ndarray, device: torch.device) -> Tensor:
    """Token ids as a tensor. From pinned memory, the copy does not wait for the GPU's earlier work."""
    tensor = torch.from_numpy(ids.astype(np.int64))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """On a GPU: make it the current one, and use TF32 for float32 products, as the course does."""
    if device.type != "cuda":
        yield
        return
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        with torch.cuda.device(device):
            yield
    finally:
        torch.set_float32_matmul_precision(before)


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1
    grouped: bool = False

    def total(self, value: Tensor) -> Tensor:
        """The sum of `value` over all ranks, in place."""
        if self.grouped:
            dist.all_reduce(value)
        return value


@contextmanager
def process_group(device: torch.device) -> Iterator[Ranks]:
    """Joins torchrun's processes, if torchrun started this one."""
    ours = dist.is_torchelastic_launched() and not dist.is_initialized()
    if ours and device.type == "cuda":
        dist.init_process_group("nccl", device_id=device)
    elif ours:
        dist.init_process_group("gloo")
    try:
        yield Ranks(dist.get_rank(), dist.get_world_size(), grouped=True) if dist.is_initialized() else Ranks()
    finally:
        if ours:
            dist.destroy_process_group()

"""The model's loss, rearranged so that a GPU moves fewer bytes. It shares the plain model's parameters.

Each rearrangement is exact algebra on the weights, which are far smaller than a batch's activations. Precision is that
of autocast: matrix products and attention in `dtype`; weights, the residual stream, norms and softmax in float32.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from cs336_basics.model import NORM_EPSILON, Block, TransformerLM, rotary_table

ATTENTION_KERNELS = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]
HEAD_ALIGNMENT = 128  # tensor cores are several times slower on 50,257 columns than on 50,304


def rows_of_logits(device: torch.device) -> int:
    """How many tokens' logits exist at once."""
    return 16384 if device.type == "cuda" else 128


def _normalize(x: Tensor, dtype: torch.dtype) -> Tensor:
    """RMSNorm without its gain. That multiplies the next matrix, so its gradient needs no pass over the batch."""
    return (x * torch.rsqrt(x.square().mean(-1, keepdim=True) + NORM_EPSILON)).to(dtype)


def _pairs_apart(weight: Tensor, heads: int) -> Tensor:
    """Each head's even rows, then its odd rows: q.k does not change, and the rotation reads contiguous memory."""
    return weight.unflatten(0, (heads, -1, 2)).transpose(1, 2).flatten(0, 2)


def _rotate(x: Tensor, heads: int, cos: Tensor, signed_sin: Tensor) -> Tensor:
    halves = x.unflatten(-1, (heads, 2, -1)).float()
    return (halves * cos + halves.flip(-2) * signed_sin).to(x.dtype).flatten(-2)


def _block(block: Block, x: Tensor, update: Tensor, cos: Tensor, signed_sin: Tensor) -> tuple[Tensor, Tensor]:
    """A block's last addition is left to the next one (`update`), where it shares a kernel with the norm."""
    attn, ffn, dtype = block.attn, block.ffn, update.dtype
    x = x + update
    normed = _normalize(x, dtype)
    weights = (_pairs_apart(attn.q_proj.weight, attn.heads), _pairs_apart(attn.k_proj.weight, attn.heads))
    q, k, v = (F.linear(normed, (w * block.ln1.weight).to(dtype)) for w in (*weights, attn.v_proj.weight))
    q, k = _rotate(q, attn.heads, cos, signed_sin), _rotate(k, attn.heads, cos, signed_sin)
    v = v.unflatten(-1, (attn.heads, -1))
    mixed = F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), is_causal=True)
    x = x + F.linear(mixed.transpose(1, 2).flatten(2), attn.output_proj.weight.to(dtype))
    normed = _normalize(x, dtype)
    gate, value = (F.linear(normed, (w * block.ln2.weight).to(dtype)) for w in (ffn.w1.weight, ffn.w3.weight))
    return x, F.linear(F.silu(gate) * value, ffn.w2.weight.to(dtype))


def _head_inputs(x: Tensor, update: Tensor, gain: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    padding = -len(weight) % HEAD_ALIGNMENT
    return _normalize(x + update, update.dtype).flatten(0, 1), F.pad(weight * gain, (0, 0, 0, padding))


def _log_probabilities(features: Tensor, weight: Tensor, vocab_size: int) -> Tensor:
    logits = F.linear(features, weight).float()
    if len(weight) > vocab_size:
        logits = logits.masked_fill(torch.arange(len(weight), device=weight.device) >= vocab_size, -torch.inf)
    return logits.log_softmax(-1)


def _summed_loss(features: Tensor, weight: Tensor, targets: Tensor, vocab_size: int) -> Tensor:
    return -_log_probabilities(features, weight, vocab_size).gather(1, targets[:, None]).sum()


def _summed_loss_and_gradients(
    features: Tensor, weight: Tensor, targets: Tensor, vocab_size: int
) -> tuple[Tensor, Tensor, Tensor]:
    log_probabilities = _log_probabilities(features, weight, vocab_size)
    loss = -log_probabilities.gather(1, targets[:, None]).sum()
    is_target = torch.arange(len(weight), device=weight.device) == targets[:, None]
    slope = log_probabilities.exp_().add_(is_target, alpha=-1).to(weight.dtype)
    return loss, slope @ weight, slope.T @ features


class _HeadLoss(torch.autograd.Function):
    """Takes the gradients along with the loss, some rows at a time, so no logits wait for the backward pass."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, targets: Tensor, vocab_size: int, part: Callable) -> Tensor:
        rows, rounded = rows_of_logits(weight.device), weight.detach().to(features.dtype)
        losses, by_features, by_weight = [], [], torch.zeros_like(weight)
        for some, their_targets in zip(features.detach().split(rows), targets.split(rows), strict=True):
            loss, of_features, of_weight = part(some, rounded, their_targets, vocab_size)
            losses.append(loss)
            by_features.append(of_features)
            by_weight += of_weight
        ctx.save_for_backward(torch.cat(by_features), by_weight)
        return torch.stack(losses).sum()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        by_features, by_weight = ctx.saved_tensors
        return (by_features.float() * scale).to(by_features.dtype), by_weight * scale, None, None, None


@cache
def _compiled(function: Callable) -> Callable:
    """Compiled once a process. All layers, and all models of one shape, share the result."""
    return torch.compile(function, dynamic=False)


class FusedLoss(nn.Module):
    """`model.loss(windows)`, with matrix products in `dtype`."""

    def __init__(self, model: TransformerLM, *, dtype: torch.dtype, compile: bool) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype
        self.prepared: Callable[[Callable], Callable] = _compiled if compile else lambda function: function
        cos, sin = rotary_table(model.config, model.config.context_length, model.device)
        self.cos = torch.stack((cos, cos), dim=1)[:, None]
        self.signed_sin = torch.stack((-sin, sin), dim=1)[:, None]

    def forward(self, windows: Tensor) -> Tensor:
        model, targets = self.model, windows[:, 1:].flatten()
        x = model.token_embeddings(windows[:, :-1])
        # It asks for a gradient only to look like every later update, so that one compiled block serves all layers.
        update = torch.zeros_like(x, dtype=self.dtype, requires_grad=x.requires_grad)
        with sdpa_kernel(ATTENTION_KERNELS, set_priority=True):
            for block in model.layers:
                x, update = self.prepared(_block)(block, x, update, self.cos, self.signed_sin)
        features, weight = self.prepared(_head_inputs)(x, update, model.ln_final.weight, model.lm_head.weight)
        vocab_size = model.config.vocab_size
        if torch.is_grad_enabled():
            total = _HeadLoss.apply(features, weight, targets, vocab_size, self.prepared(_summed_loss_and_gradients))
        else:
            rows, weight = rows_of_logits(weight.device), weight.to(self.dtype)
            parts = zip(features.split(rows), targets.split(rows), strict=True)
            total = sum(self.prepared(_summed_loss)(some, weight, theirs, vocab_size) for some, theirs in parts)
        return total / len(targets)

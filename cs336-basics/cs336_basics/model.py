"""The Transformer, written plainly. Training computes the same function through `fused.py`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cs336_basics.config import ModelConfig

NORM_EPSILON = 1.1920929e-7
Memory = dict[nn.Module, tuple[Tensor, Tensor]]  # while sampling: each attention's keys and values so far


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def reset_parameters(self) -> None:
        _draw(self.weight, sigma=math.sqrt(2 / (self.in_features + self.out_features)))


class Embedding(nn.Embedding):
    def reset_parameters(self) -> None:
        _draw(self.weight, sigma=1.0)


def _draw(weight: Tensor, *, sigma: float) -> None:
    if not weight.is_meta:
        nn.init.trunc_normal_(weight, std=sigma, a=-3 * sigma, b=3 * sigma)


def rotary_table(config: ModelConfig, length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The cosine and sine of the angle by which each position (row) turns each pair of a head (column)."""
    head = config.d_model // config.num_heads
    frequencies = config.rope_theta ** -(torch.arange(0, head, 2, device=device) / head)
    angles = torch.arange(length, device=device)[:, None] * frequencies
    return angles.cos(), angles.sin()


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    even, odd = x[..., 0::2], x[..., 1::2]
    return torch.stack((even * cos - odd * sin, even * sin + odd * cos), dim=-1).flatten(-2)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = Linear(width, width)
        self.k_proj = Linear(width, width)
        self.v_proj = Linear(width, width)
        self.output_proj = Linear(width, width)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, memory: Memory | None = None) -> Tensor:
        projections = (self.q_proj, self.k_proj, self.v_proj)
        q, k, v = (project(x).unflatten(-1, (self.heads, -1)).transpose(1, 2) for project in projections)
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        if memory is not None:
            if self in memory:
                k, v = (torch.cat(pair, dim=2) for pair in zip(memory[self], (k, v), strict=True))
            memory[self] = k, v
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=q.shape[2] > 1)
        return self.output_proj(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.w1 = Linear(width, inner)
        self.w2 = Linear(inner, width)
        self.w3 = Linear(width, inner)

    def forward(self, x: Tensor) -> Tensor:
        return self.w2(F.silu(self.w1(x)) * self.w3(x))


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attn = Attention(config.d_model, config.num_heads)
        self.ffn = FeedForward(config.d_model, config.d_ff)
        self.ln1 = nn.RMSNorm(config.d_model, eps=NORM_EPSILON)
        self.ln2 = nn.RMSNorm(config.d_model, eps=NORM_EPSILON)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, memory: Memory | None = None) -> Tensor:
        x = x + self.attn(self.ln1(x), cos, sin, memory)
        return x + self.ffn(self.ln2(x))


class TransformerLM(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.token_embeddings = Embedding(config.vocab_size, config.d_model)
        self.layers = nn.ModuleList(Block(config) for _ in range(config.num_layers))
        self.ln_final = nn.RMSNorm(config.d_model, eps=NORM_EPSILON)
        self.lm_head = Linear(config.d_model, config.vocab_size)

    @property
    def device(self) -> torch.device:
        return self.lm_head.weight.device

    def features(self, ids: Tensor, memory: Memory | None = None) -> Tensor:
        """What the head sees, for ids of shape (batch, length). Given a `memory` of all but the last, only for that."""
        cos, sin = rotary_table(self.config, ids.shape[1], ids.device)
        if memory:
            ids, cos, sin = ids[:, -1:], cos[-1:], sin[-1:]
        x = self.token_embeddings(ids)
        for layer in self.layers:
            x = layer(x, cos, sin, memory)
        return self.ln_final(x)

    def forward(self, ids: Tensor) -> Tensor:
        """Logits of the token after each position."""
        return self.lm_head(self.features(ids))

    def loss(self, windows: Tensor) -> Tensor:
        """The mean loss of every token of `windows`, (batch, length + 1), but each row's first."""
        return F.cross_entropy(self(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def new_model(config: ModelConfig, *, seed: int, device: torch.device) -> TransformerLM:
    """Fresh weights that depend only on the seed and the kind of device. The caller's random state is left alone."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []), device:
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)
        return TransformerLM(config)

"""Sampling from a model."""

from collections.abc import Sequence

import torch

from cs336_basics.model import Memory, TransformerLM


@torch.no_grad()
def generate(
    model: TransformerLM,
    prompt: Sequence[int],
    *,
    samples: int,
    length: int,
    temperature: float,
    top_k: int,
    end_token: int | None = None,
    seed: int = 0,
) -> list[list[int]]:
    """Continuations of at most `length` ids, cut before `end_token`. Temperature 0 is greedy; `top_k` 0 keeps all."""
    generator = torch.Generator(model.device).manual_seed(seed)
    ids = torch.tensor([list(prompt)] * samples, device=model.device)
    context, vocab_size = model.config.context_length, model.config.vocab_size
    memory: Memory = {}
    for _ in range(length):
        if ids.shape[1] > context:
            memory.clear()  # the window has moved, which changes every key and value
        logits = model.lm_head(model.features(ids[:, -context:], memory)[:, -1])
        best, candidates = logits.topk(min(top_k or vocab_size, vocab_size) if temperature else 1)
        chances = ((best - best[:, :1]).double() / (temperature or 1)).softmax(-1)
        ids = torch.cat((ids, candidates.gather(1, torch.multinomial(chances, 1, generator=generator))), dim=1)
        if end_token is not None and (ids[:, len(prompt) :] == end_token).any(1).all():
            break
    return [row[: row.index(end_token)] if end_token in row else row for row in ids[:, len(prompt) :].tolist()]

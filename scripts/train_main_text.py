"""Train the main-text model, on one core.

python scripts/train_main_text.py DATA

The sites fall into five folds, and the bundled model learns from all. Fold 4 is for the final score: give
benchmarks/main_text.py a model trained with --hold-out 4. --hold-out 0 to 3 leaves out that fold as well, and prints
its scores. Choose settings by the mean of those four.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from main_text_examples import TEST_FOLD, Example, fold_of, overlap, rows_of, site_of, training_examples, words_of
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import OneCycleLR

from cs336_data.boilerplate import LINE_OVERHEAD, MODEL, main_texts
from cs336_data.core.kernels import Floats, Hashes, Ints
from cs336_data.line_features import describe, slot_of
from cs336_data.line_network import LAYERS, MEMORIES, PASSES, VOCABULARY_BITS, WORD_WIDTH, remember
from cs336_data.text import Texts, offsets_of

LEAST_SITES = 5
"""A token must occur on this many sites to be learned."""
PAGES_A_STEP, LEARNING_RATE, MATRIX_LEARNING_RATE, WEIGHT_DECAY = 48, 0.02, 0.04, 0.05
# With so few labelled pages, the network would otherwise know each by its words and its totals.
WORD_DECAY, WORD_DROPOUT, PAGE_NOISE = 3, 0.5, 0.1
PAGE_WEIGHT, BACKUP_WEIGHT = 0.3, 0.1
MARGINS = (-1.0, 1.0)
"""The log odds above which a page counts as clean, and as having no content."""
TEMPERATURE = 1.5
"""Training on F1 makes a line's log odds too sure by about this factor."""


@dataclass(frozen=True)
class Page:
    numbers: Floats
    slots: Ints
    token_counts: Ints
    labels: Floats
    sizes: Floats
    is_clean: bool
    weight: float


def remembered(kept: Tensor, added: Tensor, offsets: Ints, *, reverse: bool) -> Tensor:
    state = torch.cat([kept.T, added.T], dim=1).detach().contiguous()
    remember(state.numpy(), offsets, reverse)
    return state[:, :MEMORIES].T.contiguous()


class Remember(torch.autograd.Function):
    """The gradient of reading a page in one direction is found by reading it in the other."""

    @staticmethod
    def forward(context: Any, kept: Tensor, added: Tensor, offsets: Ints) -> Tensor:
        out = remembered(kept, added, offsets, reverse=False)
        context.save_for_backward(kept, out)
        context.offsets = offsets
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        kept, out = context.saved_tensors
        back = remembered(kept, gradient, context.offsets, reverse=True)
        return back * out, back, None


class Network(nn.Module):
    """`cs336_data.line_network.Network`, with gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.zeros(1 << VOCABULARY_BITS, WORD_WIDTH))
        self.layers = nn.ModuleList(nn.Linear(*shape) for shape in LAYERS)
        for layer in self.layers[1:-1:2]:  # Memories start out lasting from one line to a few hundred.
            layer.bias.data[:MEMORIES] = torch.linspace(2, -6, MEMORIES // 2).repeat(2)

    def forward(self, numbers: Tensor, slots: Tensor, token_counts: Tensor, offsets: Ints) -> Tensor:
        def layer(number: int, inputs: Tensor) -> Tensor:
            return torch.addmm(self.layers[number].bias[:, None], self.layers[number].weight, inputs)

        seen = torch.rand(len(slots)) > WORD_DROPOUT
        owners, vectors = torch.repeat_interleave(token_counts)[seen], self.embeddings.index_select(0, slots[seen])
        words = torch.zeros(len(token_counts), WORD_WIDTH).index_add(0, owners, vectors) / (1 - WORD_DROPOUT)
        hidden = layer(0, torch.cat([numbers, words.T * token_counts.rsqrt()])).relu()
        for number in range(1, 2 * PASSES, 2):
            gates, values = layer(number, hidden).split(MEMORIES)
            opening = (0.5 + 0.5 * functional.softsign(gates)) ** 2
            memories = Remember.apply(1 - opening, values * opening, offsets)
            hidden = hidden + layer(number + 1, torch.cat([hidden, memories])).relu()
        return layer(-1, hidden)


class Muon(torch.optim.Optimizer):
    """Momentum, with every singular value of a matrix's step set to 1. PyTorch 2.7 does not have it."""

    def __init__(self, matrices: list[Tensor], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})
        self.momenta = [torch.zeros_like(matrix) for matrix in matrices]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix, momentum in zip(group["params"], self.momenta, strict=True):
            momentum.lerp_(matrix.grad, 0.1)
            left, _, right = torch.linalg.svd(matrix.grad.lerp(momentum, 0.9), full_matrices=False)
            matrix.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(left @ right, alpha=group["lr"])


def features_of(example: Example) -> Any:
    return describe(Texts.of(example.lines), np.array([0, len(example.lines)]))


def choose_vocabulary(examples: list[Example], sites: list[str]) -> Hashes:
    """Each slot goes to the token on most sites."""
    by_site = defaultdict(list)
    for example, site in zip(examples, sites, strict=False):
        by_site[site].append(features_of(example).tokens)
    tokens, counts = np.unique(
        np.concatenate([np.unique(np.concatenate(each)) for each in by_site.values()]), return_counts=True
    )
    vocabulary = np.zeros(1 << VOCABULARY_BITS, np.uint64)
    common = tokens[np.argsort(counts, kind="stable")][-int((counts >= LEAST_SITES).sum()) :]
    vocabulary[slot_of(common, VOCABULARY_BITS)] = common
    vocabulary[0] = 0
    return vocabulary


def encode(example: Example, vocabulary: Hashes) -> Page:
    features = features_of(example)
    slots = slot_of(features.tokens, VOCABULARY_BITS).astype(np.int64)
    slots[vocabulary[slots] != features.tokens] = 0
    # The score counts words, at six characters each here. Some scripts have no spaces to count them by.
    sizes = np.array([max(6 * len(words_of(line)), len(line) / 2) + LINE_OVERHEAD for line in example.lines], "f4")
    labels, counts = np.array(example.labels, np.float32), np.diff(features.token_offsets)
    return Page(features.table.T, slots, counts, labels, sizes, example.is_clean, example.weight)


def loss_of(network: Network, pages: list[Page]) -> Tensor:
    """Cross-entropy for each line and each page, and a smooth form of the F1 by which the model is judged."""
    numbers, slots, token_counts, labels, sizes = (
        torch.from_numpy(np.concatenate([getattr(page, name) for page in pages], axis=-1))
        for name in ("numbers", "slots", "token_counts", "labels", "sizes")
    )
    counts = torch.tensor([len(page.labels) for page in pages])
    owners = torch.repeat_interleave(counts)

    def by_page(values: Tensor) -> Tensor:
        return torch.zeros(len(pages)).index_add(0, owners, values)

    numbers = numbers + (PAGE_NOISE * torch.randn(len(numbers), len(pages))).index_select(1, owners)
    is_main, *votes, _ = network(numbers, slots, token_counts, offsets_of(counts.numpy()))
    found, true, total = is_main.sigmoid() * sizes, by_page(labels * sizes), by_page(sizes)
    errors = by_page(functional.binary_cross_entropy_with_logits(is_main, labels, reduction="none") * sizes)
    f1 = (2 * by_page(found * labels) + 200) / (by_page(found) + true + 200)
    kinds = torch.tensor([[float(page.is_clean), float(not page.labels.any())] for page in pages]).T
    verdicts = torch.stack([by_page(each) / counts for each in votes])
    page_errors = functional.binary_cross_entropy_with_logits(verdicts, kinds, reduction="none").sum(0)
    # The lines of a clean or empty page matter only where the verdict on the page is wrong.
    line_weights = torch.where(kinds.any(0), BACKUP_WEIGHT, 1)
    # A wrong line costs more F1 on a page with little content.
    scale = (total * (true + 0.1 * total)).sqrt()
    return (line_weights * (errors / scale + 1 - f1) + PAGE_WEIGHT * page_errors).mean()


def train(pages: list[Page], steps: int, seed: int) -> Network:
    torch.manual_seed(seed)
    network, rng, weights = Network(), np.random.default_rng(seed), np.array([page.weight for page in pages])
    others = [network.layers[-1].weight, *(layer.bias for layer in network.layers)]
    groups = [{"params": others}, {"params": [network.embeddings], "weight_decay": WORD_DECAY}]
    adam = torch.optim.AdamW(groups, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    muon = Muon([layer.weight for layer in network.layers[:-1]], MATRIX_LEARNING_RATE)
    schedules = [
        OneCycleLR(adam, LEARNING_RATE, steps, pct_start=0.1),
        OneCycleLR(muon, MATRIX_LEARNING_RATE, steps, pct_start=0.1, cycle_momentum=False),
    ]
    for rows in rng.choice(len(pages), (steps, PAGES_A_STEP), p=weights / weights.sum()):
        network.zero_grad()
        loss_of(network, [pages[row] for row in rows]).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        for schedule in schedules:
            schedule.optimizer.step()
            schedule.step()
    return network


def save(network: Network, vocabulary: Hashes, path: Path) -> None:
    layers = [torch.cat([layer.weight, layer.bias[:, None]], 1).detach().numpy() for layer in network.layers]
    layers[-1][0] /= TEMPERATURE
    layers[-1][1:3, -1] -= MARGINS
    arrays: dict[str, Any] = {f"layer_{number}": layer for number, layer in enumerate(layers)}
    np.savez_compressed(path, vocabulary=vocabulary, embeddings=network.embeddings.detach().half().numpy(), **arrays)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=Path, default=MODEL)
@click.option("--hold-out", type=click.IntRange(0, TEST_FOLD))
@click.option("--steps", default=1300)
@click.option("--seed", default=0)
def main(data: Path, out: Path, hold_out: int | None, steps: int, seed: int) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    rows = rows_of(data / "labelled/main-text.jsonl.xz")
    pages = [row for row in rows if hold_out is None or fold_of(row["url"]) not in (hold_out, TEST_FOLD)]
    examples = training_examples(data, pages, seed)
    vocabulary = choose_vocabulary(examples, [site_of(page["url"]) for page in pages])
    save(train([encode(example, vocabulary) for example in examples], steps, seed), vocabulary, out)
    print(f"{len(pages):,} labelled pages, {len(examples):,} examples, {np.count_nonzero(vocabulary):,} tokens")
    held_out = [row for row in rows if fold_of(row["url"]) == hold_out != TEST_FOLD]
    for threshold in (0.45, 0.5, 0.55, 0.6, 0.65) if held_out else ():
        found = main_texts(Texts.of(row["text"] for row in held_out), threshold=threshold, model=out).strings()
        scores = np.mean([overlap(text, row["main_text"]) for text, row in zip(found, held_out, strict=True)], axis=0)
        print(f"threshold {threshold}: precision {scores[0]:.3f}, recall {scores[1]:.3f}, F1 {scores[2]:.3f}")


if __name__ == "__main__":
    main()

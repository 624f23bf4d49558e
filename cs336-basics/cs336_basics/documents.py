"""One batched pass that measures documents under a model: each token's loss, and each document's squared gradient."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cs336_basics.config import layer_numbers
from cs336_basics.devices import computing_on, to_device
from cs336_basics.fused import rows_of_logits
from cs336_basics.model import NORM_EPSILON, TransformerLM
from cs336_basics.windows import Measures, document_batches, document_windows

LEAST_BATCH_TOKENS = 2048


def measure_documents(model: TransformerLM, documents: Sequence[np.ndarray], *, layers: Sequence[int] = ()) -> Measures:
    """Each document, of two ids or more, is read alone, in back-to-back windows of the model's context.

    `layers` numbers the model's blocks from 0, or from -1 backwards.
    """
    context = model.config.context_length
    blocks = [model.layers[layer] for layer in layer_numbers(model.config, layers)]
    parts = [part for block in blocks for part in block.modules() if isinstance(part, nn.Linear | nn.RMSNorm)]
    losses, norms = [np.empty(0, np.float32)], [np.empty(0, np.float32)]
    with computing_on(model.device), torch.set_grad_enabled(bool(parts)):
        for batch in document_batches(documents, context, max(rows_of_logits(model.device), LEAST_BATCH_TOKENS)):
            own_losses, own_norms = _measure(model, batch, parts)
            losses.append(own_losses.cpu().numpy())
            norms.append(own_norms.cpu().numpy())
    return Measures(np.concatenate(losses), np.concatenate(norms))


def _measure(
    model: TransformerLM, documents: Sequence[np.ndarray], parts: Sequence[nn.Module]
) -> tuple[Tensor, Tensor]:
    windows, owners, places = (
        to_device(each, model.device) for each in document_windows(documents, model.config.context_length)
    )
    inputs, outputs = {}, {}

    def keep(part: nn.Module, given: tuple[Tensor, ...], result: Tensor) -> None:
        inputs[part], outputs[part] = given[0].detach(), result.requires_grad_()

    with ExitStack() as hooks:
        for part in parts:
            hooks.enter_context(part.register_forward_hook(keep))
        features = model.features(windows[:, :-1]).flatten(0, 1)[places]
    losses, slopes = _head(model, features, windows[:, 1:].flatten()[places])
    norms = torch.zeros(len(documents), device=model.device)
    if not parts:
        return losses, norms
    # Windows do not meet in the model, so one backward pass has every window's own slope at each part's output.
    at_outputs = torch.autograd.grad(features, [outputs[part] for part in parts], torch.cat(slopes))
    for part, slope in zip(parts, at_outputs, strict=True):
        if isinstance(part, nn.Linear):
            by_window = (slope.mT @ inputs[part]).flatten(1)
        else:
            by_window = (slope * F.rms_norm(inputs[part], slope.shape[-1:], eps=NORM_EPSILON)).sum(1)
        norms += (
            by_window.new_zeros(len(documents), by_window.shape[1]).index_add_(0, owners, by_window).square().sum(1)
        )
    return losses, norms / norms.new_tensor([len(document) - 1 for document in documents]).square()


def _head(model: TransformerLM, features: Tensor, targets: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Each token's loss and, if the features ask for it, its gradient there. Few rows of logits exist at a time."""
    rows, losses, slopes = rows_of_logits(model.device) // 2, [], []
    with torch.no_grad():
        for some, theirs in zip(features.split(rows), targets.split(rows), strict=True):
            log_probabilities = model.lm_head(some).log_softmax(-1)
            losses.append(-log_probabilities.gather(1, theirs[:, None])[:, 0])
            if features.requires_grad:
                slopes.append(log_probabilities.exp_() @ model.lm_head.weight - model.lm_head.weight[theirs])
    return torch.cat(losses), slopes

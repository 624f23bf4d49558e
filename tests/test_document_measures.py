"""The batched pass over documents, against one document at a time."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cs336_basics import documents as batched
from cs336_basics.errors import TrainerError
from tests.training import SHAPE, reference_start

CONTEXT = SHAPE["context_length"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def one_at_a_time(model, document, layers):
    windows = [torch.tensor(document[at : at + CONTEXT + 1]) for at in range(0, len(document) - 1, CONTEXT)]
    losses = torch.cat([F.cross_entropy(model(each[None, :-1])[0], each[1:], reduction="none") for each in windows])
    model.zero_grad()
    losses.mean().backward()
    weights = {weight for layer in layers for weight in model.layers[layer].parameters()}
    return losses.detach().numpy(), sum(weight.grad.square().sum().item() for weight in weights)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layers", [(), (0,), (-1,), (0, 1, -1)])
def test_the_batched_pass_matches_one_document_at_a_time(layers, device, monkeypatch):
    monkeypatch.setattr(batched, "LEAST_BATCH_TOKENS", 256)
    model, rng = reference_start()[0], np.random.default_rng(0)
    documents = [rng.integers(0, 257, size) for size in (2, CONTEXT, CONTEXT + 1, CONTEXT + 2, 300, 5, 70, 3)]
    losses, squared = zip(*(one_at_a_time(model, document, layers) for document in documents), strict=True)
    measures = batched.measure_documents(model.to(device), documents, layers=layers)
    tolerance = 1e-4 if device == "cpu" else 2e-2  # A GPU multiplies in TF32.
    assert measures.token_losses == pytest.approx(np.concatenate(losses), rel=tolerance)
    assert measures.squared_gradients == pytest.approx(squared, rel=tolerance)


def test_the_model_is_left_as_it_was():
    model = reference_start()[0]
    batched.measure_documents(model, [np.arange(9)], layers=[0])
    assert all(weight.grad is None for weight in model.parameters())
    assert not any(part._forward_hooks for part in model.modules())


def test_a_layer_that_is_not_there():
    with pytest.raises(TrainerError, match="layers 0 to 1, and no layer 2"):
        batched.measure_documents(reference_start()[0], [np.arange(9)], layers=[2])

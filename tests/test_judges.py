"""Every judge is a true language model, learns from context, and is trained by true gradients."""

import numpy as np
import pytest

from cs336_basics.config import ModelConfig
from cs336_data import judges
from cs336_data.judges.head import SIDE, Head, places_by_count
from cs336_data.judges.presets import config_of
from cs336_data.judges.window import WindowBody

SIZE = 50
TINY = {"d_model": 8, "d_ff": 16, "num_layers": 1, "context_length": 8, "train_batch_size": 8, "train_steps": 60}


def chain(count, seed):
    """Each token fixes the next, but for one time in ten."""
    return np.cumsum(np.where(np.random.default_rng(seed).random(count) < 0.1, 4, 1)).astype("<u2") % SIZE


@pytest.fixture(scope="module", params=judges.JUDGES)
def trained(request, tmp_path_factory):
    chain(5000, 0).tofile(path := tmp_path_factory.mktemp("judge") / "train.bin")
    config = config_of(request.param, TINY | {"lr": 0.03}, {"train_bin": path, "vocab_size": SIZE})
    return request.param, config, judges.train(request.param, config)


def test_a_judge_learns_from_context_and_cannot_see_ahead(trained):
    model = trained[2]
    assert 0.25 < model.measure([chain(500, 1)]).token_losses.mean() < 2  # Counts alone give 3.9, and the best is 0.33.
    losses = model.measure([np.array([3, 4, 5, last], np.uint16) for last in range(SIZE)]).token_losses.reshape(SIZE, 3)
    assert np.exp(-losses[:, 2]).sum() == pytest.approx(1, abs=1e-4)
    assert np.ptp(losses[:, :2], axis=0).max() < 1e-5


def test_a_documents_measures_depend_on_no_other_and_survive_saving(trained, tmp_path):
    name, config, model = trained
    layers = [-1] if judges.JUDGES[name].has_gradients else []
    documents = [chain(length, length) for length in (2, 30, 9, 10)]
    judges.save(model, name, config.model, tmp_path)
    together, apart = judges.load(tmp_path).measure(documents), [model.measure([each], layers) for each in documents]
    assert together.token_losses == pytest.approx(np.concatenate([each.token_losses for each in apart]), abs=1e-4)
    if layers:
        noise = np.random.default_rng(0).integers(0, SIZE, 30).astype(np.uint16)
        assert model.measure([noise], layers).squared_gradients > 3 * apart[1].squared_gradients > 0


@pytest.mark.parametrize("size", [300, 50257])
def test_the_head_shares_out_the_whole_vocabulary(size):
    random = np.random.default_rng(0)
    counts = np.bincount(random.zipf(1.1, 100_000) % size, minlength=size).astype(float)
    weights, features = random.standard_normal((1 + SIDE, SIDE, 4), np.float32), np.ones((size, 4), np.float32)
    losses = Head(weights, counts, places_by_count(counts)).losses(features, np.arange(size))
    assert np.isfinite(losses).all() and np.exp(-losses).sum() == pytest.approx(1, abs=1e-4)


def test_the_gradients_written_by_hand_match_finite_differences():
    random = np.random.default_rng(0)
    body, counts = WindowBody(ModelConfig(d_model=3, d_ff=6, context_length=40), 0), random.random(5000) * 9
    head = Head(random.standard_normal((1 + SIDE, SIDE, 6), np.float32), counts, places_by_count(counts))
    embedded, targets = random.standard_normal((2, 40, 3), np.float32), random.integers(0, 5000, 80)
    features, backward = body.forward(embedded)
    at_features, at_head = head.gradients(features.reshape(80, 6), targets)
    at_embedded, at_body = backward(at_features.reshape(features.shape))
    for values, gradient in [(embedded, at_embedded), (head.weights, at_head)] + [
        (body.weights[name], at_body[name]) for name in body.weights
    ]:
        step, losses = 1e-3 * random.standard_normal(values.shape, np.float32), []
        for change in (step, -2 * step):
            values += change
            losses.append(head.losses(body.forward(embedded)[0].reshape(80, 6), targets).sum(dtype=np.float64))
        values += step
        assert (losses[0] - losses[1]) / 2 == pytest.approx((gradient * step).sum(), rel=0.02, abs=1e-4)

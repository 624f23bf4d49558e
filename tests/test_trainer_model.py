import gzip
import json
import math

import numpy as np
import pytest
import torch

from cs336_basics.checkpoint import load_model, save_model
from cs336_basics.config import ModelConfig, TrainingConfig
from cs336_basics.devices import Ranks
from cs336_basics.domains import score_set
from cs336_basics.errors import TrainerError
from cs336_basics.fused import FusedLoss
from cs336_basics.generate import generate
from cs336_basics.gpt2 import END_OF_TEXT, Gpt2Tokenizer
from cs336_basics.model import TransformerLM, new_model
from cs336_basics.score import score_file, token_losses
from cs336_basics.step import Updater
from tests.training import CPU, reference_start, same_weights

COURSE_LOSSES = [6.00708, 6.00708, 4.58778, 3.72978, 3.10756, 2.28514, 1.69044, 1.29000, 1.03836, 0.89280]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_ten_steps_give_the_course_losses():
    model, batch = reference_start()
    training = TrainingConfig(dtype="float32", compile=False, lr=1e-2, train_steps=10, warmup_ratio=0.2)
    updater, plain, fused = Updater(model, training, Ranks()), [], []
    for step in range(10):
        plain.append(model.loss(torch.from_numpy(batch)).item())
        fused.append(updater.update(step, [batch]).item())
    assert plain == pytest.approx(COURSE_LOSSES, abs=5e-5)
    assert fused == pytest.approx(COURSE_LOSSES, abs=5e-5)


def test_frozen_size_and_checkpoint_keys():
    with torch.device("meta"):
        model = TransformerLM(ModelConfig())
    parts = [
        "attn.q_proj",
        "attn.k_proj",
        "attn.v_proj",
        "attn.output_proj",
        "ffn.w1",
        "ffn.w2",
        "ffn.w3",
        "ln1",
        "ln2",
    ]
    names = ["token_embeddings", "ln_final", "lm_head", *(f"layers.{n}.{part}" for n in range(12) for part in parts)]
    assert set(model.state_dict()) == {f"{name}.weight" for name in names}
    assert sum(parameter.numel() for parameter in model.parameters()) == 162_148_608


def test_initial_weights_are_seeded_cut_normals():
    config, state = ModelConfig(257, 32, 128, 512, 1, 4), torch.get_rng_state()
    model = new_model(config, seed=1, device=CPU)
    assert torch.equal(state, torch.get_rng_state())
    assert same_weights(model, new_model(config, seed=1, device=CPU))
    assert not same_weights(model, new_model(config, seed=2, device=CPU))
    for name, weight in model.state_dict().items():
        if weight.dim() == 2:
            sigma = 1 if "embeddings" in name else math.sqrt(2 / sum(weight.shape))
            assert weight.std() / sigma == pytest.approx(0.9866, abs=0.02)
            assert 2.9 < weight.abs().max() / sigma <= 3.0001


@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        ("cpu", torch.float32, 1e-5),
        ("cpu", torch.bfloat16, 4e-2),
        pytest.param("cuda", torch.float32, 1e-4, marks=needs_gpu),
        pytest.param("cuda", torch.bfloat16, 4e-2, marks=needs_gpu),
    ],
)
def test_fused_loss_and_gradients_are_the_plain_ones(device, dtype, tolerance):
    model = reference_start()[0].to(device)
    windows = torch.randint(257, (9, 33), generator=torch.Generator().manual_seed(0)).to(device)
    fused = FusedLoss(model, dtype=dtype, compile=device == "cuda")
    found, expected = fused(windows), model.loss(windows)
    assert found.item() == pytest.approx(expected.item(), rel=tolerance / 10)
    gradients = (torch.autograd.grad(loss, list(model.parameters())) for loss in (found, expected))
    assert max((a - b).norm() / b.norm() for a, b in zip(*gradients, strict=True)) < tolerance
    with torch.no_grad():
        assert fused(windows).item() == pytest.approx(expected.item(), rel=tolerance / 10)


@pytest.mark.parametrize("prefix", ["", "_orig_mod.", "module._orig_mod.", "_orig_mod.module."])
def test_checkpoints_load_with_the_course_prefixes(tmp_path, prefix):
    model, _ = reference_start()
    save_model(model, tmp_path)
    saved = torch.load(tmp_path / "model.pt")
    torch.save({prefix + key: value for key, value in saved.items()}, tmp_path / "model.pt")
    loaded = load_model(tmp_path, device="cpu")
    assert same_weights(loaded, model) and loaded.config == model.config
    assert len(json.loads((tmp_path / "model_config.json").read_text())) == 7


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.pt", lambda data: data[:1000], "model.pt: is damaged"),
        ("model.pt", lambda data: b"hello", "model.pt: is damaged"),
        ("model_config.json", lambda data: data[:20], "valid model_config.json"),
        ("model_config.json", lambda data: data.replace(b"128", b"64"), "does not fit"),
    ],
)
def test_damaged_checkpoints_are_named(tmp_path, name, damage, message):
    save_model(reference_start()[0], tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(TrainerError, match=message):
        load_model(tmp_path)


@pytest.mark.parametrize("count", [2, 33, 34, 2500])
def test_scoring_predicts_each_token_once(tmp_path, count):
    model, ids = reference_start()[0], np.random.default_rng(0).integers(0, 257, count)
    ids.astype("<u2").tofile(tmp_path / "valid.bin")
    windows = [torch.from_numpy(ids[None, start : start + 33]) for start in range(0, count - 1, 32)]
    expected = sum(model.loss(window).item() * (window.shape[1] - 1) for window in windows) / (count - 1)
    assert score_file(model, tmp_path / "valid.bin") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scores_by_domain(tmp_path, encoding):
    model = new_model(ModelConfig(50257, 8, 8, 8, 1, 2), seed=0, device=CPU)
    rows = [("a.example", "One two three."), ("b.example", "Café <|endoftext|>"), ("A.example", "Four")]
    lines = "\r\n\r\n".join(json.dumps({"subdomain": domain, "text": text}) for domain, text in rows)
    (tmp_path / "set.jsonl.gz").write_bytes(gzip.compress(lines.encode(encoding)))
    whole, by_domain = score_set(model, [tmp_path / "set.jsonl.gz"])

    first, second, third = ([*Gpt2Tokenizer(model.config).encode(text), END_OF_TEXT] for _, text in rows)
    assert second.count(END_OF_TEXT) == 1
    losses = token_losses(model, np.array(first + second + third))
    assert (whole.loss, whole.tokens) == (pytest.approx(losses.mean()), len(losses))
    assert by_domain["b.example"].loss == pytest.approx(losses[len(first) - 1 : -len(third)].mean())
    assert by_domain["a.example"].tokens == len(first) - 1 + len(third)


def test_greedy_sampling_equals_recomputing_every_window():
    model, ids = reference_start()[0], [5, 6, 7]
    for _ in range(40):
        ids.append(model(torch.tensor([ids[-32:]]))[0, -1].argmax().item())
    assert generate(model, ids[:3], samples=2, length=40, temperature=0, top_k=0) == [ids[3:]] * 2
    cut = generate(model, ids[:3], samples=1, length=40, temperature=1, top_k=1, end_token=ids[9])
    assert cut == [ids[3 : ids.index(ids[9], 3)]]


def test_sampling_follows_temperature_and_top_k():
    model = reference_start()[0]
    best, candidates = model(torch.tensor([[5]]))[0, -1].topk(3)
    drawn = np.ravel(generate(model, [5], samples=4000, length=1, temperature=0.2, top_k=3))
    shares = [np.mean(drawn == candidate) for candidate in candidates.tolist()]
    assert shares == pytest.approx((best / 0.2).softmax(0).tolist(), abs=0.03)

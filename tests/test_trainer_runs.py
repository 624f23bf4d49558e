import gzip
import io
import json
import subprocess
import sys
from threading import Event

import numpy as np
import pytest

from cs336_basics.checkpoint import load_model
from cs336_basics.config import VALIDATION_FILE, Config, decisive_settings, departures_from_frozen, preset
from cs336_basics.devices import Ranks
from cs336_basics.errors import TrainerError
from cs336_basics.records import read_metrics, read_record
from cs336_basics.step import training_batches
from cs336_basics.tokens import TokenFile
from cs336_basics.train import train
from tests.training import reference_start, same_weights, small_config, write_tokens


def test_a_run_learns_and_describes_itself(tmp_path):
    out = tmp_path / "out"
    result = train(small_config(tmp_path, model_output=out, save_checkpoints=True))
    validation = {m.step: m.val_loss for m in read_metrics(out) if m.val_loss}
    assert list(validation) == [6, 11, 12] and validation[12] < validation[6]
    record = read_record(out)
    assert record.finished and not record.frozen and "model.d_model is 64, not 768" in record.departures
    assert (record.tokens, record.final_val_loss) == (12 * 4 * 32, validation[12])
    assert record.best_val_loss == min(validation.values())
    assert sorted(path.parent.name for path in out.glob("*/model.pt")) == ["step_0000000005", "step_0000000010"]
    assert same_weights(load_model(out, device="cpu"), result.model)
    assert (out / "learning_curve.png").read_bytes().startswith(b"\x89PNG")


def test_only_the_course_settings_count_as_frozen():
    def departures(config, **inputs):
        return departures_from_frozen(decisive_settings(config) | {"processes": 2, "initial_weights": None} | inputs)

    assert departures(preset("frozen", save_checkpoints=True, compile=False, eval_batch_size=128)) == []
    assert departures(preset("frozen-2026"), processes=8) == []
    assert departures(preset("frozen-2026")) == ["processes is 2, not 8"]
    assert departures(Config(), processes=8) == ["processes is 8, not 2"]
    assert departures(Config(), processes=1) == ["processes is 1, not 2"]
    assert departures(preset("frozen", sampler="in_order")) == ["training.sampler is in_order, not random"]
    assert departures(Config(), initial_weights="abc")


def test_runs_repeat_and_validation_does_not_disturb_them(tmp_path):
    model = train(small_config(tmp_path)).model
    assert same_weights(model, train(small_config(tmp_path, eval_iterations=0)).model)
    assert not same_weights(model, train(small_config(tmp_path, seed=1)).model)


def test_given_weights_are_copied(tmp_path):
    start = reference_start()[0]
    tuned = train(small_config(tmp_path, lr=1e-5), initial_weights=start.state_dict()).model
    assert same_weights(start, reference_start()[0])
    assert 0 < (tuned.lm_head.weight - start.lm_head.weight).abs().max() < 1e-3


def test_accumulation_is_one_larger_batch(tmp_path):
    whole = train(small_config(tmp_path)).metrics
    halves = train(small_config(tmp_path, train_batch_size=2, gradient_accumulation_steps=2)).metrics
    assert [m.train_loss for m in halves] == pytest.approx([m.train_loss for m in whole], abs=1e-4)


@pytest.mark.parametrize("sampler", ["random", "in_order", "roughly_in_order"])
def test_a_stopped_run_resumes_exactly(tmp_path, sampler):
    unbroken = train(small_config(tmp_path, train_steps=24, sampler=sampler))
    config, stop = small_config(tmp_path, train_steps=24, sampler=sampler, model_output=tmp_path / "out"), Event()
    stopped = train(config, stop=stop, on_metric=lambda metric: metric.step > 16 and stop.set()).record
    assert (stopped.finished, stopped.steps) == (False, 20)
    seen = []
    resumed = train(config, on_metric=seen.append)
    assert seen[0].step == 21 and same_weights(resumed.model, unbroken.model)
    assert [m.train_loss for m in read_metrics(tmp_path / "out")] == [m.train_loss for m in unbroken.metrics]


@pytest.mark.parametrize(("signal_after", "saved"), [(4, 6), (11, 12)])
def test_a_stop_cuts_a_validation_short_and_the_next_start_repeats_it(tmp_path, signal_after, saved):
    unbroken = train(small_config(tmp_path))
    config, stop = small_config(tmp_path, model_output=tmp_path / "out"), Event()
    stopped = train(config, stop=stop, on_metric=lambda metric: metric.step == signal_after and stop.set())
    assert (stopped.record.finished, stopped.record.steps, stopped.metrics[-1].val_loss) == (False, saved, None)
    resumed = train(config, on_metric=(seen := []).append)
    assert seen[0].step == saved and same_weights(resumed.model, unbroken.model)
    losses = [
        [(m.step, m.train_loss, m.val_loss) for m in each]
        for each in (read_metrics(tmp_path / "out"), unbroken.metrics)
    ]
    assert losses[0] == losses[1] and resumed.record.final_val_loss == unbroken.record.final_val_loss


def test_a_folder_keeps_its_model(tmp_path):
    config = small_config(tmp_path, model_output=tmp_path / "out")

    def start_another(metric):
        with pytest.raises(TrainerError, match="another run is writing here"):
            train(config)

    model = train(config, on_metric=start_another).model
    assert same_weights(train(config, on_metric=pytest.fail).model, model)
    with pytest.raises(TrainerError, match="different run.*training.lr is 0.5"):
        train(small_config(tmp_path, model_output=tmp_path / "out", lr=0.5))
    write_tokens(tmp_path / "train.bin", seed=7)
    with pytest.raises(TrainerError, match="different run.*train_bin"):
        train(config)
    assert same_weights(load_model(tmp_path / "out", device="cpu"), model)


def test_one_changed_token_stops_a_resume_and_an_older_record_still_resumes(tmp_path):
    path, stop = write_tokens(tmp_path / "train.bin", seed=0, count=3_000_000), Event()
    config = small_config(tmp_path, train_steps=24, eval_iterations=0, model_output=tmp_path / "out")
    train(config, stop=stop, on_metric=lambda metric: stop.set())
    tokens = np.memmap(path, "<u2", "r+")
    tokens[5000] ^= 1  # Between two windows of the sample.
    with pytest.raises(TrainerError, match="different run \\(now train_bin_sha256"):
        train(config)
    tokens[5000] ^= 1
    record = json.loads((tmp_path / "out/run.json").read_text())
    del record["settings"]["train_bin_sha256"], record["settings"]["valid_bin_sha256"]
    (tmp_path / "out/run.json").write_text(json.dumps(record))
    train(config, on_metric=(seen := []).append)
    assert seen[0].step > 20


@pytest.mark.parametrize("name", ["run.json", "metrics.jsonl", "learning_curve.png", "model_config.json"])
def test_a_users_file_in_the_folder_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(TrainerError, match=name):
        train(small_config(tmp_path, model_output=tmp_path))
    assert (tmp_path / name).read_text() == "{}"


def test_a_url_is_refused_as_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TrainerError, match="cannot write to a URL"):
        train(small_config(tmp_path, model_output="s3://bucket/x"))


def drawn(tmp_path, ranks, **changes):
    np.arange(200, dtype="<u2").tofile(tmp_path / "counting.bin")
    tokens = TokenFile(tmp_path / "counting.bin", vocab_size=257, at_least=33)
    return np.stack(list(training_batches(tokens, small_config(tmp_path, **changes), ranks)))


def test_random_windows_cover_every_offset(tmp_path):
    windows = drawn(tmp_path, Ranks(), train_batch_size=300)
    assert (np.diff(windows) == 1).all() and set(windows[..., 0].ravel()) == set(range(200 - 32))
    assert np.array_equal(drawn(tmp_path, Ranks(1, 2)), drawn(tmp_path, Ranks(), seed=1))


def test_ranks_walk_the_file_together_in_order(tmp_path):
    ranks = [drawn(tmp_path, Ranks(rank, 2), sampler="in_order", train_batch_size=2) for rank in (0, 1)]
    assert np.stack(ranks, axis=1)[..., 1:].ravel().tolist() == list(range(1, 193)) * 8


def test_roughly_in_order_shuffles_the_windows_of_32_steps_among_steps_and_ranks(tmp_path):
    np.arange(6000, dtype="<u2").tofile(tmp_path / "counting.bin")
    tokens = TokenFile(tmp_path / "counting.bin", vocab_size=6000, at_least=33)
    config = small_config(tmp_path, sampler="roughly_in_order", train_batch_size=2, train_steps=40)
    ranks = [np.stack(list(training_batches(tokens, config, Ranks(rank, 2)))) for rank in (0, 1)]
    numbers = (np.stack(ranks, axis=1)[..., 0] // 32).reshape(40, 4)
    assert sorted(numbers[:32].ravel()) == list(range(128)) and sorted(numbers[32:].ravel()) == list(range(128, 160))
    assert np.ptp(numbers[:32], axis=1).mean() > 50


def as_npy(ids):
    np.save(file := io.BytesIO(), ids)
    return file.getvalue()


GPT2_LIKE = np.random.default_rng(0).zipf(1.2, 5000).clip(max=50256).astype("<u2")


@pytest.mark.parametrize("which", ["train_bin", "valid_bin"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"", "too short"),
        (GPT2_LIKE[:32].tobytes(), "too short"),
        (GPT2_LIKE.tobytes()[:-1], "odd number of bytes"),
        (GPT2_LIKE.astype("<i4").tobytes(), "32- or 64-bit"),
        (GPT2_LIKE.astype("<i8").tobytes(), "32- or 64-bit"),
        (GPT2_LIKE.astype("<f4").tobytes(), "floating-point"),
        (GPT2_LIKE.astype(">u2").tobytes(), "little-endian"),
        (as_npy(GPT2_LIKE), "npy"),
        (gzip.compress(GPT2_LIKE.tobytes()), "gzip"),
        (b"Some text.\r\n" * 100, "looks like text"),
        (bytes(1000), "zeros"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_token_files_stop_the_run_before_it_writes(tmp_path, which, content, message):
    if content is not None:
        (tmp_path / "bad.bin").write_bytes(content)
    with pytest.raises(TrainerError, match=f"bad.bin: .*{message}"):
        train(small_config(tmp_path, vocab_size=50257, model_output=tmp_path / "out", **{which: tmp_path / "bad.bin"}))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "leak", [lambda t, v: v, lambda t, v: t + v, lambda t, v: t + v + t, lambda t, v: v[2000:6000]]
)
def test_training_on_the_validation_tokens_is_refused(tmp_path, leak, monkeypatch):
    monkeypatch.setattr("cs336_basics.tokens.SEARCH_TOKENS", 700)
    config = small_config(tmp_path)
    config.paths.train_bin.write_bytes(leak(config.paths.train_bin.read_bytes(), config.paths.valid_bin.read_bytes()))
    with pytest.raises(TrainerError, match="same tokens as the validation file"):
        train(config)


def test_the_default_validation_file_is_the_fetched_one(tmp_path, monkeypatch):
    monkeypatch.setenv("CS336_DATA_HOME", str(tmp_path))
    with pytest.raises(TrainerError, match="get_assets.sh"):
        train(small_config(tmp_path, valid_bin=None))
    fetched = write_tokens(tmp_path / VALIDATION_FILE, seed=3)
    assert train(small_config(tmp_path, valid_bin=None)).record.config["paths"]["valid_bin"] == fetched


@pytest.mark.parametrize(
    "change",
    [{"train_steps": 0}, {"lr": -1.0}, {"num_heads": 5}, {"dtype": "float16"}, {"sampler": "x"}, {"device": "tpu"}],
)
def test_bad_settings_are_named(tmp_path, change):
    with pytest.raises(TrainerError, match=next(iter(change))):
        train(small_config(tmp_path, **change))


def test_a_diverged_run_fails(tmp_path):
    with pytest.raises(TrainerError, match="the loss is nan"):
        train(small_config(tmp_path, lr=1e30))


def test_reading_and_plotting_runs_needs_no_torch():
    code = "import sys, cs336_basics.config, cs336_basics.curve; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

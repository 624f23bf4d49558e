import json
import os
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from cs336_basics.checkpoint import load_model, save_model
from cs336_basics.commands import generate, score
from cs336_basics.commands.train import compose_config
from cs336_basics.config import Config, ModelConfig, preset
from cs336_basics.devices import Ranks
from cs336_basics.errors import TrainerError
from cs336_basics.model import new_model
from cs336_basics.records import read_metrics, read_record
from cs336_basics.score import score_file
from cs336_basics.step import Updater, training_batches, validation_loss
from cs336_basics.tokens import TokenFile
from tests.training import CPU, same_weights, small_config, small_settings, write_tokens

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[1]
CONFIGS = ROOT / "cs336-basics" / "configs"
RUN = {"train_steps": 60, "gradient_accumulation_steps": 2, "resume_interval": 7, "eval_interval": 25, "lr": 1e-3}


@pytest.mark.parametrize(
    ("name", "base"),
    [("your_data", "frozen"), ("your_data_2026", "frozen-2026"), ("proxy", "proxy"), ("laptop", "laptop")],
)
def test_experiments_are_the_presets(name, base):
    assert compose_config(f"experiment/{name}", [], folder=CONFIGS) == preset(base, model_output=Path("output", name))
    assert compose_config(base, []).model == preset(base).model


@pytest.mark.parametrize("prefix", ["", "+", "++"])
def test_overrides_work_with_and_without_a_plus(prefix):
    overrides = [f"{prefix}training.save_checkpoints=True", f"{prefix}paths.valid_bin=/data/paloma/valid.bin"]
    config = compose_config("experiment/your_data", overrides, folder=CONFIGS)
    assert config.training.save_checkpoints and config.paths.valid_bin == Path("/data/paloma/valid.bin")


@pytest.mark.parametrize(
    ("name", "override", "message"),
    [
        ("experiment/proxy", "+training.train_step=5", "nearest is training.train_steps"),
        ("experiment/proxy", "training.lr=fast", "training.lr=fast"),
        ("experiment/absent", "training.lr=1", "experiment/absent"),
    ],
)
def test_bad_overrides_are_named(name, override, message):
    with pytest.raises(TrainerError, match=message):
        compose_config(name, [override], folder=CONFIGS)


def torchrun(folder, output, *, cwd=ROOT):
    sections = {key: section for section, values in asdict(Config()).items() for key in values}
    settings = small_settings(folder, model_output=folder / output, **RUN)
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command += ["--nproc_per_node=2", "scripts/train.py", "--config-name=experiment/laptop"]
    command += [f"+{sections[key]}.{key}={value}" for key, value in settings.items()]
    return subprocess.Popen(
        command, cwd=cwd, stdout=subprocess.PIPE, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )


def interrupt(launcher, *, after, number):
    """Signals the workers once a line starts with `after`, and returns all that they printed."""
    with launcher:
        printed = ""
        for line in launcher.stdout:
            printed += line
            if line.startswith(after):
                for worker in psutil.Process(launcher.pid).children():
                    worker.send_signal(number)
    assert launcher.returncode != 0
    return printed


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `unbroken`, a run of two ranks."""
    folder = tmp_path_factory.mktemp("two_ranks")
    with torchrun(folder, "unbroken", cwd=ROOT / "cs336-basics") as launcher:
        assert "validation loss: best" in launcher.communicate()[0]
    assert launcher.returncode == 0
    return folder


def test_two_ranks_learn_what_one_does_from_both_batches(folder):
    config = small_config(folder, dtype="float32", **RUN)
    train, valid = (TokenFile(folder / name, vocab_size=257, at_least=33) for name in ("train.bin", "valid.bin"))
    model = new_model(config.model, seed=0, device=CPU)
    updater = Updater(model, config.training, Ranks())
    for step, both in enumerate(zip(*(training_batches(train, config, Ranks(r, 2)) for r in (0, 1)), strict=True)):
        updater.update(step, [np.concatenate(both).reshape(-1, 33)])
    found = load_model(folder / "unbroken", device="cpu")
    torch.testing.assert_close(found.state_dict(), model.state_dict(), rtol=0, atol=2e-5)
    losses = [metric.val_loss for metric in read_metrics(folder / "unbroken") if metric.val_loss]
    assert losses[0] > losses[1] > losses[2]
    assert losses[2] == pytest.approx(validation_loss(model, valid, config.training, Ranks()), abs=1e-5)


def test_killed_then_preempted_two_ranks_end_as_if_unbroken(folder):
    interrupt(torchrun(folder, "broken"), after="step 10/", number=signal.SIGKILL)
    printed = interrupt(torchrun(folder, "broken"), after="resuming after", number=signal.SIGTERM)
    stopped = read_record(folder / "broken")
    assert not stopped.finished and f"stopped after step {stopped.steps};" in printed
    with torchrun(folder, "broken") as launcher:
        assert f"resuming after step {stopped.steps}\n" in launcher.communicate()[0]
    assert same_weights(*(load_model(folder / name, device="cpu") for name in ("broken", "unbroken")))
    curves = [[(m.step, m.train_loss, m.val_loss) for m in read_metrics(folder / n)] for n in ("broken", "unbroken")]
    assert curves[0] == curves[1]


def test_sampling_and_scoring_commands(tmp_path, monkeypatch, capsys):
    def run(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["script", "--model_path", str(tmp_path), "--device", "cpu", *arguments])
        command.main()
        return capsys.readouterr().out

    with pytest.raises(SystemExit, match="error: .* is not a checkpoint folder"):
        run(generate)
    save_model(model := new_model(ModelConfig(50257, 8, 8, 8, 1, 2), seed=0, device=CPU), tmp_path)
    printed = run(generate, "--prompt", "Café \x1b[2J", "--num_samples", "2", "--max_new_tokens", "3")
    assert printed.count("Café \ufffd[2J") == 2
    valid = write_tokens(tmp_path / "valid.bin", seed=0, count=100)
    expected = {"loss": pytest.approx(score_file(model, valid)), "tokens": 99, "domains": {}}
    assert json.loads(run(score, str(valid), "--json")) == expected

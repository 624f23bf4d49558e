"""The records of the course's own trainer, and CSV against time, as `submission --metrics` reads them."""

from dataclasses import asdict
from datetime import datetime, timedelta

import pytest
import yaml

from cs336_basics.config import VALIDATION_FILE, Config
from cs336_data.core.errors import UsageError
from cs336_data.report.training import read_training
from tests.inspection import as_json
from tests.inspection import demo_run as demo_run


def log(*, validations=49, final=True, tokens=131072):
    """A line every ten minutes, across midnight. The third validation is the best."""
    lines = [f"Total number of tokens per training step: {tokens}"]
    lines += ["Saving model config to output/your_data/model_config.json"]
    lines += [f"Estimated validation loss: {3.25 if at == 2 else 4.5}" for at in range(validations)]
    lines += ["Final estimated validation loss: 3.5"] * final
    times = (datetime(2025, 5, 1, 23, 45) + timedelta(minutes=10 * at) for at in range(len(lines)))
    return "".join(f"[{at},559][__main__][INFO] - {line}\n" for at, line in zip(times, lines, strict=True))


def trained(project, text, train_bin, *, at="10-00-00", **changes):
    (hydra := project / "outputs/2025-05-01" / at / ".hydra").mkdir(parents=True)
    config = asdict(Config()) | {"paths": {"train_bin": str(train_bin), "valid_bin": f"/data/{VALIDATION_FILE}"}}
    config["training"] |= {"eval_batch_size": "${training.train_batch_size}"} | changes
    (hydra / "config.yaml").write_text(yaml.safe_dump(config))
    (hydra.parent / "train.log").write_text(text)
    (project / "output/your_data").mkdir(parents=True, exist_ok=True)
    return hydra.parent


def test_the_log_its_folder_and_the_models_folder_give_one_entry(demo_run, tmp_path):
    trained(tmp_path, log(validations=3), demo_run.train_bin, at="09-00-00")
    folder = trained(tmp_path, log(), demo_run.train_bin)
    trained(tmp_path, "", demo_run.train_bin, at="10-00-01")  # The second process logs nothing.
    paths = folder, folder / "train.log", tmp_path / "output/your_data"
    first, *others = (read_training([path], train_bin=demo_run.train_bin) for path in paths)
    assert others == [first, first]
    facts = as_json("submission", demo_run.folder, "--out", tmp_path / "out", "--metrics", folder)["training"]
    assert [facts[name] for name in ("frozen", "best_val_loss", "best_step", "steps")] == [True, 3.25, 6000, 100_000]
    assert facts["hours"] == 8.5 and "with the course's trainer" in (tmp_path / "out/leaderboard.md").read_text()
    with pytest.raises(UsageError, match="holds 2 trainings"):
        read_training([tmp_path / "outputs"], train_bin=demo_run.train_bin)


def test_departures_are_found(tmp_path):
    for name in ("mine.bin", "other.bin"):
        (tmp_path / name).write_text(name)
    folder = trained(tmp_path, log(final=False, tokens=65536), tmp_path / "other.bin", lr=0.003, eval_interval=10)
    training = read_training([folder], train_bin=tmp_path / "mine.bin")
    assert training.metrics[-1].step == 490 and len(training.departures) == 5
    assert {"training.lr is 0.003, not 0.001", "processes is 1, not 2"} < set(training.departures)


@pytest.mark.parametrize(("validations", "steps"), [(49, 100_000), (8, 16_384), (5, None)])
def test_a_log_alone_has_steps_only_if_it_fits_an_edition(tmp_path, validations, steps):
    (path := tmp_path / "train.txt").write_bytes(log(validations=validations).replace("\n", "\r\n").encode("utf-16"))
    training = read_training([path], train_bin=tmp_path)
    assert (training.metrics[-1].step if training.has_steps else None) == steps
    assert bool(training.departures) == (steps is None) and training.unverified


def test_a_jobs_output_gives_settings_and_training_losses(tmp_path):
    start, saving, rest = log(validations=3).split("\n", 2)
    settings = "│   'training': {\n│   │   'train_steps': \x1b[1;36m40\x1b[0m,\n│   │   'eval_interval': 10\n"
    bar = "\rTraining step 7, Loss: 6.5000:  20%|██ | 8/40 [1:02:03<00:10,  1.00it/s]"
    (path := tmp_path / "slurm-1.out").write_text(f"{log(final=False)}{settings}{start}\n{saving}\n{bar}{rest}")
    metrics = read_training([path], train_bin=tmp_path).metrics
    assert [metric.step for metric in metrics] == [7, 10, 20, 30, 40]
    assert (metrics[0].seconds, metrics[0].train_loss) == (3723, 6.5)


@pytest.mark.parametrize(
    "export",
    [
        '"Relative Time (Process)","go - eval_loss","go - eval_loss__MIN"\n"0","5","5"\n"7200","4","4"\n',
        "Wall Time,val_loss\n1746000000000,5\n1746007200000,4\n",
        "timestamp;val_loss\n2025-05-01T23:00:00Z;5\n2025-05-02T01:00:00Z;4\n",
        "time (hours),validation loss\n0,5\n2,4\n",
    ],
)
def test_csv_against_time(tmp_path, export):
    (path := tmp_path / "export.csv").write_text(export)
    training = read_training([path], train_bin=tmp_path)
    assert [(each.seconds, each.val_loss) for each in training.metrics] == [(0, 5), (7200, 4)]
    assert not training.has_steps


def test_without_steps_the_curve_is_against_time_alone(demo_run, tmp_path, monkeypatch):
    from matplotlib.figure import Figure

    labels = []
    monkeypatch.setattr(Figure, "savefig", lambda self, *_, **__: labels.extend(a.get_xlabel() for a in self.axes))
    (path := tmp_path / "export.csv").write_text("_runtime,eval_loss\n60,5\n36000,4\n")
    assert as_json("submission", demo_run.folder, "--out", tmp_path, "--metrics", path)["training"]["steps"] is None
    assert labels == ["wall-clock time (hours)"] and "at step" not in (tmp_path / "leaderboard.md").read_text()

"""The trainings of a comparison. Each result is kept under a key made of all that decides it, and none runs twice."""

import hashlib
import json
import multiprocessing
import os
import shutil
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from cs336_basics.config import Config, decisive_settings
from cs336_basics.windows import Measures
from cs336_data import judges
from cs336_data.compare.inputs import Text
from cs336_data.core import assets, pins
from cs336_data.core.atomic import atomic_path, private_temporary_folder
from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.imports import closure_of
from cs336_data.engine.pool import available_cpus, follow_driver

Measure = Callable[[Sequence[np.ndarray]], Measures]


@dataclass(frozen=True)
class Result:
    sums: list[float]
    """The summed loss of each scored document."""
    device: str
    cached: bool


def train_all(
    model: str,
    configs: Sequence[Config],
    text: Text,
    *,
    workers: int | None,
    cache: str | Path | None,
    progress: Callable[[str, int, int], None],
) -> list[Result]:
    folder = _cache_folder(cache)
    files = [folder / f"{key}.json" for key in _keys(model, configs, text)]
    missing = {file: config for file, config in zip(files, configs, strict=True) if not _read(file)}
    workers = min(workers or (available_cpus() if model in judges.JUDGES else 1), len(missing))
    progress("train", len(files) - len(missing), len(files))
    for done, _ in enumerate(_run(model, missing, text, workers), 1):
        progress("train", len(files) - len(missing) + done, len(files))
    return [Result(**json.loads(file.read_bytes()), cached=file not in missing) for file in files]


def _cache_folder(given: str | Path | None) -> Path:
    if given is None:
        home = assets.home()
        given = (private_temporary_folder() if home.exists() and not os.access(home, os.W_OK) else home) / "compare"
    folder = Path(given).expanduser()
    if "://" in str(given) or folder.is_file():
        raise UsageError(f"{given}: the cache must be a local folder")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _keys(model: str, configs: Sequence[Config], text: Text) -> list[str]:
    """A corpus counts by its bytes, so it may be moved or built again."""
    device = "cpu"
    if model not in judges.JUDGES:
        from cs336_basics.devices import find_device

        device = find_device(configs[0].training.device).type
    code = closure_of(judges.__name__ if model in judges.JUDGES else "cs336_basics.train").digest()
    scored = hashlib.sha256(text.ids.tobytes() + text.lengths.tobytes()).hexdigest()
    shared, corpus_hash = [model, device, code, pins.sha256(Path(__file__)), scored], cache(pins.sha256)
    parts = ([*shared, corpus_hash(config.paths.train_bin), decisive_settings(config)] for config in configs)
    return [hashlib.sha256(json.dumps(each).encode()).hexdigest()[:32] for each in parts]


def _read(file: Path) -> bool:
    """Whether a whole result is there. A power cut can leave an empty file."""
    try:
        return bool(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return False


def _run(model: str, missing: Mapping[Path, Config], text: Text, workers: int) -> Iterator[None]:
    """Yields once for each training that ends."""
    if workers <= 1:
        for file, config in missing.items():
            _train_and_score(model, config, text, file)
            yield
        return
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
    pool = ProcessPoolExecutor(workers, context, _start_worker, (os.getpid(), max(1, available_cpus() // workers)))
    try:
        futures = [pool.submit(_train_and_score, model, config, text, file) for file, config in missing.items()]
        yield from (future.result() for future in as_completed(futures))
    except BrokenExecutor as error:
        raise DataError("a training was killed, perhaps for memory. Run this again, with fewer --workers") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(driver: int, threads: int) -> None:
    follow_driver(driver)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, with no traceback.
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # Torch is yet to be imported.


def _train_and_score(model: str, config: Config, text: Text, file: Path) -> None:
    if model in judges.JUDGES:
        measure: Measure = judges.train(model, config).measure
        device = "cpu"
    else:
        measure, device = _train_preset(config, file.with_suffix(""))
    # As in the course's validation, windows run across the borders of documents.
    context = config.model.context_length
    windows = [text.ids[start : start + context + 1] for start in range(0, len(text.ids) - 1, context)]
    losses = measure(windows).token_losses
    if not np.isfinite(losses).all():
        raise DataError(f"{config.paths.train_bin}: the model's loss is not finite; try a lower lr")
    sums = np.add.reduceat(losses, text.lengths.cumsum() - text.lengths, dtype=np.float64)
    with atomic_path(file) as temporary:
        temporary.write_text(json.dumps({"sums": sums.tolist(), "device": device}))
    shutil.rmtree(file.with_suffix(""), ignore_errors=True)


def _train_preset(config: Config, state: Path) -> tuple[Measure, str]:
    """A training long enough to reach a save keeps it in `state`, and goes on from there."""
    from cs336_basics.documents import measure_documents
    from cs336_basics.train import train

    if config.training.train_steps > config.training.resume_interval:
        config = replace(config, paths=replace(config.paths, model_output=state))
    result = train(config)
    return partial(measure_documents, result.model), result.record.device

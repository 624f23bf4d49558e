"""Which corpus is better? Train a small model on each, with several seeds, and score text that no fit has seen."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cs336_basics.config import tokens_trained
from cs336_data.compare.inputs import open_corpora, scored_files, scored_text
from cs336_data.compare.plotting import PLOT_FORMATS, plot
from cs336_data.compare.ranking import by_host, ranked
from cs336_data.compare.trainings import train_all
from cs336_data.core.errors import UsageError
from cs336_data.judges.presets import DEFAULT_JUDGE, config_of, require_torch_for, trainer_errors, unused_settings
from cs336_data.steps.select.step import Select

__all__ = ["PLOT_FORMATS", "compare", "plot"]
FEW_DOCUMENTS = 20


def compare(
    runs: Sequence[str | Path],
    *,
    seeds: Sequence[int] = range(5),
    target: Sequence[str | Path] = (),
    on: Sequence[str | Path] = (),
    model: str = "auto",
    settings: Mapping[str, Any] | None = None,
    workers: int | None = 1,
    cache: str | Path | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> dict[str, Any]:
    """Each run's loss, best first, on the held-out fifth of the runs' target or of `target`, or on all of `on`.

    `model` is a judge or a preset of the trainer, and `settings` change it. `workers` trainings run at a time; with
    None, one for each CPU if the model is a judge. Each training's result is kept in the folder `cache`.
    """
    if len(set(seeds)) < max(len(seeds), 2):
        raise UsageError("a spread needs two or more different seeds")
    corpora, settings = open_corpora(runs), dict(settings or {})
    files, warnings = scored_files(corpora, target, on)
    model = _default_model() if model == "auto" else model
    fixed = {"eval_iterations": 0, "vocab_size": corpora[0].summary["vocabulary_size"]}
    configs = [
        config_of(model, settings, fixed | {"train_bin": corpus.folder / "train.bin", "seed": seed})
        for corpus in corpora
        for seed in seeds
    ]
    require_torch_for(model)
    text = scored_text(corpora[0], files, whole=bool(on))
    with trainer_errors():
        results = train_all(model, configs, text, workers=workers, cache=cache, progress=progress or (lambda *_: None))

    if model == "laptop":
        warnings.append(f"the laptop model learns little more than token frequencies; use --model {DEFAULT_JUDGE}")
    warnings += [f"the {model} model does not use the setting {key}" for key in unused_settings(model, settings)]
    if configs[0].training.sampler == "random":
        ordered = [corpus.folder for corpus in corpora if corpus.recipe[Select.name]["curriculum"] != "none"]
        warnings += [f"{run} has a curriculum, which needs --set sampler=roughly_in_order" for run in ordered]
    if len(text.lengths) < FEW_DOCUMENTS:
        warnings.append(f"the errors are unreliable: they need {FEW_DOCUMENTS} scored documents, not {len(text.hosts)}")
    sums = np.reshape([result.sums for result in results], (len(corpora), len(seeds), -1))
    order = np.argsort(sums.sum(axis=(1, 2)), kind="stable")
    corpora, sums = [corpora[number] for number in order], sums[order]
    tokens = np.bincount(text.files, text.lengths, len(files))
    return {
        "model": model,
        "settings": settings,
        "device": results[-1].device,
        "trained_tokens": tokens_trained(configs[0]),
        "seeds": list(seeds),
        "scored": [{"file": file, "tokens": int(count)} for file, count in zip(files, tokens, strict=True)],
        "scored_documents": len(text.lengths),
        "runs": ranked(corpora, sums, text, len(files)),
        "hosts": by_host(sums, text),
        "cached_trainings": sum(result.cached for result in results),
        "warnings": warnings,
    }


def _default_model() -> str:
    if find_spec("torch") is None:
        return DEFAULT_JUDGE
    from cs336_basics.devices import find_device

    return "proxy" if find_device().type == "cuda" else DEFAULT_JUDGE

"""Which corpus is better? Train a small model on each, with several seeds, and score text that no fit has seen."""

import itertools
import math
import multiprocessing
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cs336_basics.config import Config, tokens_trained
from cs336_basics.errors import TrainerError
from cs336_data.core import pins
from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.kernels import Floats
from cs336_data.core.written import own_file
from cs336_data.formats import ReadOptions
from cs336_data.formats.runs import read_recipe, read_summary
from cs336_data.selection.small_model import trainer_config
from cs336_data.selection.target import held_out, pin_texts, read_reference
from cs336_data.steps.base.step import INPUT
from cs336_data.steps.select.step import Select
from cs336_data.tokenizer import Tokens, load_tokenizer

PLOT_FORMATS = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class _Corpus:
    folder: Path
    summary: dict[str, Any]
    recipe: dict[str, Any]

    def hashes(self, *settings: str) -> frozenset[str]:
        return frozenset(pins.hash_of(pin) for setting in settings for pin in self.recipe[Select.name][setting])


def compare(
    runs: Sequence[str | Path],
    *,
    seeds: Sequence[int] = range(5),
    target: Sequence[str | Path] = (),
    on: Sequence[str | Path] = (),
    model: str = "auto",
    settings: Mapping[str, Any] | None = None,
    workers: int = 1,
    progress: Callable[[str, int, int], None] | None = None,
) -> dict[str, Any]:
    """Each run's loss, best first, on the held-out fifth of the runs' target or of `target`, or on all of `on`.

    `model` is a preset of the trainer, and `settings` change it. `workers` trainings share the device at a time.
    """
    if len(set(seeds)) < max(len(seeds), 2):
        raise UsageError("a spread needs two or more different seeds")
    if find_spec("torch") is None:
        raise UsageError("compare trains models, which needs the train extra: pip install 'cs336-data[train]'")
    corpora = _open(runs)
    files, warnings = _scored_files(corpora, target, on)
    ids, owners = _scored_tokens(corpora[0], files, whole=bool(on))
    if model == "auto":
        from cs336_basics.devices import find_device

        model = "proxy" if find_device().type == "cuda" else "laptop"
    if model == "laptop":
        warnings.append("the laptop model learns little more than token frequencies; with a GPU, use --model proxy")

    fixed = {"eval_iterations": 0, "vocab_size": corpora[0].summary["vocabulary_size"]}
    try:
        configs = [
            trainer_config(model, settings or {}, fixed | {"train_bin": corpus.folder / "train.bin", "seed": seed})
            for corpus in corpora
            for seed in seeds
        ]
        report, sums, device = progress or (lambda *_: None), [], ""
        report("train", 0, len(configs))
        for losses, device in _train_all(configs, ids, workers):  # noqa: B007 (the last device is reported)
            sums.append(np.bincount(owners, losses, len(files)))
            report("train", len(sums), len(configs))
    except TrainerError as error:
        raise DataError(str(error)) from error

    if configs[0].training.sampler == "random":
        ordered = [corpus.folder for corpus in corpora if corpus.recipe[Select.name]["curriculum"] != "none"]
        warnings += [f"{run} has a curriculum, which needs --set sampler=roughly_in_order" for run in ordered]
    tokens = np.bincount(owners, minlength=len(files))
    return {
        "model": model,
        "settings": dict(settings or {}),
        "device": device,
        "trained_tokens": tokens_trained(configs[0]),
        "seeds": list(seeds),
        "scored": [{"file": file, "tokens": int(count)} for file, count in zip(files, tokens, strict=True)],
        "runs": _ranked(corpora, np.reshape(sums, (len(corpora), len(seeds), -1)), tokens),
        "warnings": warnings,
    }


def _open(runs: Sequence[str | Path]) -> list[_Corpus]:
    corpora: list[_Corpus] = []
    for folder in map(Path, runs):
        summary = read_summary(folder)
        corpus = _Corpus(folder, summary, read_recipe(folder))
        if any(folder.samefile(other.folder) for other in corpora):
            raise UsageError(f"{folder}: this run is named twice")
        if summary["dtype"] != "uint16":
            raise UsageError(f"{folder}: its ids are {summary['dtype']}, and the trainer reads uint16")
        if (folder / "train.bin").stat().st_size != 2 * summary["tokens"]:
            raise DataError(f"{folder}: train.bin does not hold the {summary['tokens']:,} tokens of its summary")
        corpora.append(corpus)
        if len({pins.hash_of(each.recipe["output"]["tokenizer"]) for each in (corpora[0], corpus)}) > 1:
            raise UsageError(f"{folder}: its tokenizer is not that of {runs[0]}, so their losses cannot be compared")
    if not corpora:
        raise UsageError("name one or more run folders")
    return corpora


def _scored_files(
    corpora: Sequence[_Corpus], target: Sequence[str | Path], on: Sequence[str | Path]
) -> tuple[Sequence[str], list[str]]:
    if target and on:
        raise UsageError("give --target or --on, not both")
    files: Sequence[str] = pin_texts([str(each) for each in (*target, *on)])
    if not files:
        aimed = [corpus for corpus in corpora if corpus.hashes("target")]
        if len({corpus.hashes("target") for corpus in aimed}) != 1:
            raise UsageError(f"these runs have {'different targets' if aimed else 'no target'}: name one with --target")
        files = aimed[0].recipe[Select.name]["target"]
    wanted, warnings = set(map(pins.hash_of, files)), []
    for corpus in corpora:
        if on and wanted & corpus.hashes("target"):
            raise UsageError(f"{corpus.folder}: it was fitted on this text. Use --target, for the held-out fifth")
        if wanted - corpus.hashes("target", "exclude"):
            warnings.append(f"{corpus.folder} may contain the scored text, which would flatter it; add --exclude")
    return files, warnings


def _scored_tokens(corpus: _Corpus, files: Sequence[str], *, whole: bool) -> tuple[Tokens, Any]:
    """An end token and then the documents, and which file each id after the first is from."""
    texts, owners = read_reference(files, ReadOptions(**corpus.recipe[INPUT])).passages()
    scored = np.ones(len(texts), np.bool_) if whole else held_out(texts)
    if not scored.any():
        raise DataError(f"{pins.name_of(files[0])}: the target is so small that none of it is held out")
    tokenizer = load_tokenizer(corpus.recipe["output"]["tokenizer"], end_token=corpus.recipe["output"]["end_token"])
    ids, offsets = tokenizer.encode(texts.take(scored))
    return np.insert(ids, 0, tokenizer.end_token), np.repeat(owners[scored], np.diff(offsets))


def _train_and_score(config: Config, ids: Tokens) -> tuple[Floats, str]:
    from cs336_basics.score import token_losses
    from cs336_basics.train import train

    result = train(config)
    return token_losses(result.model, ids), result.record.device


def _train_all(configs: Sequence[Config], ids: Tokens, workers: int) -> Iterator[tuple[Floats, str]]:
    if workers == 1:
        yield from map(_train_and_score, configs, itertools.repeat(ids))
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:  # CUDA does not survive a fork.
        yield from pool.map(_train_and_score, configs, itertools.repeat(ids))


def _ranked(corpora: Sequence[_Corpus], sums: Floats, tokens: Any) -> list[dict[str, Any]]:
    """`sums` is the summed loss by corpus, seed and file."""
    rows: list[dict[str, Any]] = []
    for corpus, own in zip(corpora, sums, strict=True):
        losses = (own.sum(axis=1) / tokens.sum()).tolist()
        rows.append(
            {
                "run": str(corpus.folder),
                "distinct_tokens": corpus.summary["distinct_tokens"],
                "loss": statistics.mean(losses),
                "standard_error": statistics.stdev(losses) / math.sqrt(len(losses)),
                "losses": losses,
                "loss_by_file": [float(s / n) if n else None for s, n in zip(own.mean(axis=0), tokens, strict=True)],
            }
        )
    rows.sort(key=lambda row: row["loss"])
    for row in rows:
        error = math.hypot(row["standard_error"], rows[0]["standard_error"]) if row is not rows[0] else 0.0
        row |= {"behind_best": row["loss"] - rows[0]["loss"], "behind_best_error": error}
    return rows


def plot(comparison: Mapping[str, Any], path: Path) -> None:
    """Each seed's loss as a dot, and each mean with two standard errors on either side."""
    from matplotlib.figure import Figure

    rows = comparison["runs"][::-1]
    figure = Figure(figsize=(8, 1.4 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        axes.plot(row["losses"], [place] * len(row["losses"]), "o", color="0.65", markersize=4)
        axes.errorbar(row["loss"], place, xerr=2 * row["standard_error"], fmt="D", color="C0", capsize=4)
    axes.set_yticks(range(len(rows)), [row["run"][-40:] for row in rows], parse_math=False)
    axes.set(xlabel="held-out loss, nats per token (lower is better)", ylim=(-0.6, len(rows) - 0.4))
    axes.set_title(f"{comparison['model']} model: {len(comparison['seeds'])} seeds, mean \u00b1 2 standard errors")
    axes.grid(axis="x", alpha=0.3)
    with own_file(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=130)

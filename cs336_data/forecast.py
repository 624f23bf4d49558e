"""What a run will cost and yield, from a run on a sample of its files."""

import math
import random
import resource
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cs336_basics.config import tokens_trained
from cs336_data import demo
from cs336_data.core.errors import DataError, UsageError
from cs336_data.engine.pool import InProcess, available_cpus
from cs336_data.engine.tasks import Progress
from cs336_data.formats import Source, find_sources
from cs336_data.job import Location, run
from cs336_data.pipeline import filter as filtering
from cs336_data.pipeline.folder import bytes_in
from cs336_data.pipeline.ledger import connect
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.recipe_files import load_recipe
from cs336_data.pipeline.written import REPORT
from cs336_data.selection.scorers.neural import ModelScorer
from cs336_data.steps.base import tokens as tokenizing
from cs336_data.steps.dedup.lines import LineDedup
from cs336_data.steps.select import models as training
from cs336_data.steps.select import sample as fitting
from cs336_data.steps.select import score, target
from cs336_data.steps.select.score import is_slow
from cs336_data.steps.select.step import Select

FULL_SIZES = (5_000, 100_000)
SAMPLE_SHARE, MOST_SAMPLE_BYTES, MOST_UNSIZED_FILES = 0.1, 1e9, 8
LARGEST_TASK_BYTES = 1_500_000_000
"""Tasks grow with the corpus until they reach their limits, which keep a process under this."""
DEDUPLICATED = (LineDedup.name, tokenizing.STAGE)
"""The stages that store text or tokens after the duplicates have gone."""
ASSUMPTIONS = (
    "Deduplication removes more from a larger corpus. Each doubling is taken to cost {loss:.1%} of the tokens, as "
    "joining the two halves of the sample did.",
    "Time is CPU time shared among the workers, but for fits and a scorer's model, which count as they ran here. "
    "It leaves out waits for a network, a disk or a queue.",
    "Memory is for each worker. It is the sample's peak, scaled up to the size at which tasks stop growing.",
    "Rows other than the first are extrapolations to files of this input's mean size.",
)


@dataclass(frozen=True, kw_only=True)
class Estimate:
    files: int
    pages: int
    tokens: int
    """Of the pages that pass filtering and deduplication, once each. A target or a budget then selects from them."""
    cpu_seconds: float
    wall_seconds: float
    memory_bytes: int
    """Of one worker."""
    disk_bytes: int
    """At the peak, without the inputs."""
    pruned_bytes: int


@dataclass(frozen=True, kw_only=True)
class Forecast:
    sample_files: int
    workers: int
    estimates: list[Estimate]
    """For the given input, for 5,000 such files and for 100,000."""
    assumptions: list[str]
    warnings: list[str]


def forecast(
    inputs: Location | Iterable[Location],
    *,
    files: int | None = None,
    recipe: str | Path | Recipe = "default",
    overrides: Mapping[str, Any] | None = None,
    tokens: int | str | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **texts: Any,
) -> Forecast:
    """Run a seeded sample of `files` files in a temporary folder, by default a tenth of the input, up to 1 GB.

    The other arguments, with `target` and `exclude`, are those of `run`. `workers` is what the full run will have.
    """
    if min(1 if files is None else files, 1 if workers is None else workers) < 1:
        raise UsageError("files and workers must be at least 1")
    settings = load_recipe(recipe, {**(overrides or {}), **({} if tokens is None else {"select.tokens": tokens})})
    # The sample may lack an input that these name.
    settings = load_recipe(settings, {"select.input_weights": {}, "select.input_shares": {}})
    sources, workers = find_sources(inputs), workers or available_cpus()  # type: ignore[arg-type]
    sample, scale = _draw(sources, files, settings.seed)
    budget = max(1, round(settings.select.budget / scale)) if settings.select.budget else None

    with tempfile.TemporaryDirectory(prefix="cs336-forecast-") as folder:
        out, start = Path(folder, "run"), _cpu_seconds(resource.RUSAGE_SELF)
        # A tiny run first, so that compiling and loading are counted once and not scaled with the input.
        with suppress(DataError):
            crawl = demo.write_crawl(Path(folder, "crawl"))[0]
            run(crawl, out, recipe=settings, overrides=_without_models(settings), executor=InProcess(), **texts)
        locations, here = [each.location for each in sample], min(workers, available_cpus())
        before = _cpu_seconds(resource.RUSAGE_CHILDREN)
        summary = run(locations, out, recipe=settings, tokens=budget, workers=here, progress=progress, **texts).summary
        once, of_workers = _cpu_seconds(resource.RUSAGE_SELF) - start, _cpu_seconds(resource.RUSAGE_CHILDREN) - before
        stages = {stage["name"]: stage for stage in summary["stages"]}
        once += max(0, of_workers - sum(stage["cpu_seconds"] for stage in stages.values()))  # Starting the workers.
        stored = {name: bytes_in(out / "work" / name) for name in stages}
        pool_tokens, train_bin, documents = (
            _pool_of(out),
            (out / "train.bin").stat().st_size,
            bytes_in(out / "documents"),
        )
        records = bytes_in(out) - bytes_in(out / "work") - train_bin - documents - (out / REPORT).stat().st_size
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        exponent = 1.0 if len(sample) == 1 else _growth_exponent(locations, out, settings, workers=here, **texts)

    limits = _growth_limits(settings.select, summary, pool_tokens)
    on_one_device = {score.STAGE} if any(map(is_slow, settings.select.scorers_in_use().values())) else set()

    def estimate(count: int) -> Estimate:
        times = scale * count / len(sources)
        growth = {name: min(times, limits.get(name, times)) for name in stages}
        cpu = {name: stage["cpu_seconds"] * growth[name] for name, stage in stages.items()}
        alone = {name: stages[name]["seconds"] * growth[name] for name in stages.keys() & {*limits, *on_one_device}}
        shared = sum(seconds for name, seconds in cpu.items() if name not in alone)
        busy = min(workers, max(count, stages[filtering.STAGE]["tasks"] * times))  # A large file is several tasks.
        distinct = written = times**exponent
        if budget:
            written = min(times, scale * max(1, budget / summary["tokens"]))
        work = sum(size * (distinct if name in DEDUPLICATED else growth[name]) for name, size in stored.items())
        pruned = records * times + documents * min(distinct, written) + train_bin * written
        return Estimate(
            files=count,
            pages=round(summary["documents_in"] * times),
            tokens=round(pool_tokens * distinct),
            cpu_seconds=round(once + sum(cpu.values()), 1),
            wall_seconds=round(once + sum(alone.values()) + shared / busy, 1),
            memory_bytes=max(peak, min(round(peak * times), LARGEST_TASK_BYTES)),
            # Writing train.bin takes a second copy for a while.
            disk_bytes=round(pruned + work + train_bin * written),
            pruned_bytes=round(pruned),
        )

    return Forecast(
        sample_files=len(sample),
        workers=workers,
        estimates=[estimate(count) for count in (len(sources), *FULL_SIZES)],
        assumptions=[text.format(loss=1 - 2 ** (exponent - 1)) for text in ASSUMPTIONS],
        warnings=summary["warnings"] + [f"{each['file']} is damaged: {each['cause']}" for each in summary["damaged"]],
    )


def _without_models(settings: Recipe) -> dict[str, Any]:
    """Overrides for the runs around the sample's own, which are not worth training a model for."""
    if not any(isinstance(scorer, ModelScorer) for scorer in settings.select.scorers_in_use().values()):
        return {}
    return {"select.scorers": ["match"], "select.curriculum": "none", "select.tiers": [], "select.gumbel": False}


def _growth_exponent(locations: list[str], whole: Path, settings: Recipe, **options: Any) -> float:
    """Distinct text grows as a power of the input, by Heaps' law. Two halves, apart and joined, tell which power."""
    apart, options = [], options | {"overrides": _without_models(settings), "work": whole / "work"}
    for half in (0, 1):
        with suppress(DataError):  # No page is left.
            apart.append(_pool_of(run(locations[half::2], f"{whole}-{half}", recipe=settings, **options).folder))
    if len(apart) < 2:
        return 1.0
    entropy = -sum(tokens / sum(apart) * math.log(tokens / sum(apart)) for tokens in apart)
    return min(max(1 - math.log(sum(apart) / _pool_of(whole)) / entropy, 0), 1)


def _growth_limits(select: Select, summary: Mapping[str, Any], pool_tokens: int) -> dict[str, float]:
    """For the stages that do not grow with the input for ever, how many times larger than here they can get."""
    fitted = max(1, select.sample_tokens / pool_tokens)
    limits = {target.STAGE: 1.0, fitting.STAGE: fitted, training.STAGE: 1.0}
    models = summary["selection"].get("models", {}).values()
    if trained := min((model["trained_tokens"] for model in models), default=0):
        limits[training.STAGE] = max(1, min(fitted, tokens_trained(select.model.config()) / trained))
    return limits


def _draw(sources: list[Source], files: int | None, seed: int) -> tuple[list[Source], float]:
    """The sample, and how many times larger the input is: in bytes, or in files where sizes are not known."""
    sized = all(source.size or "://" not in source.location for source in sources)
    sizes = {source: max(source.size, 1) if sized else 1 for source in sources}
    total, rng = sum(sizes.values()), random.Random(seed)
    # Large files tend to come first, so that a stray small one cannot stand for the rest.
    order = sorted(sources, key=lambda source: rng.expovariate(sizes[source]))
    wanted, sample, size = min(SAMPLE_SHARE * total, MOST_SAMPLE_BYTES if sized else MOST_UNSIZED_FILES), [], 0
    for source in order[:files]:
        sample.append(source)
        size += sizes[source]
        if not files and size >= wanted and len(sample) >= 2:
            break
    return sample, total / size


def _cpu_seconds(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def _pool_of(run: Path) -> int:
    """The tokens before selection."""
    with connect(run) as database:
        return database.execute("SELECT sum(tokens) FROM ledger").fetchall()[0][0]

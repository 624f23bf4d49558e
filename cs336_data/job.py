"""The main job as a Python call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from cs336_data.core.errors import UsageError, require_local
from cs336_data.core.pins import name_of
from cs336_data.core.places import Location, full_name, is_remote, is_url, place_of
from cs336_data.engine.pool import Pool
from cs336_data.engine.tasks import Executor, Progress
from cs336_data.formats import Source, find_sources
from cs336_data.formats.runs import is_run, read_summary
from cs336_data.pipeline.build import build_corpus
from cs336_data.pipeline.folder import claim
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.recipe_files import load_recipe
from cs336_data.pipeline.remote_folder import RemoteRun, default_work, local_twin
from cs336_data.pipeline.written import REPORT
from cs336_data.report.page import write_report


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    """For a run at a URL, a `upath.UPath`."""
    summary: dict[str, Any]
    """The contents of summary.json. Look at `damaged` and `warnings`."""

    @property
    def train_bin(self) -> Path:
        return self.folder / "train.bin"


def _listed(locations: Location | Iterable[Location]) -> list[str]:
    return [str(each) for each in ([locations] if isinstance(locations, str | PathLike) else locations)]


def _work_folder(work: Location, taken: Iterable[Location]) -> Path:
    require_local(work)
    path = Path(work).expanduser().resolve()
    if (
        path.is_file()
        or (path.is_dir() and is_run(path))
        or path in (Path(str(each)).expanduser().resolve() for each in taken)
    ):
        raise UsageError(f"{path}: the work folder cannot be a file, an input or a run folder")
    return path


def run(
    inputs: Location | Iterable[Location],
    out: Location,
    *,
    recipe: str | Path | Recipe = "default",
    overrides: Mapping[str, Any] | None = None,
    target: Location | Iterable[Location] = (),
    exclude: Location | Iterable[Location] = (),
    tokens: int | str | None = None,
    work: Location | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Run:
    """Filter, deduplicate and tokenize files, folders, globs or URLs into `out`, a folder or an fsspec URL.

    Calling it again resumes, and redoes only the stages that a change affects. `overrides` sets recipe values by dotted
    key; `target` and `tokens` set those of `[select]`, and `exclude` adds to its own.
    Finished tasks are kept in the folder `work`, by default `out/work`. Runs that name the same one share them.
    Results for a URL are made there too, by default in the user's cache folder, and then uploaded.
    Tasks run on `workers` local processes, by default one for each CPU, unless another `executor` is given.
    Raises `DataError` for anything that the user can fix.
    """
    if workers is not None and workers < 1:
        raise UsageError("workers must be at least 1")
    if is_remote(place := place_of(out)):
        work = work or default_work()
    else:
        require_local(place)  # A URL that `Path` has spoilt.
        place = place.absolute()
    settings = load_recipe(recipe, overrides)
    excluded = [*settings.select.exclude, *_listed(exclude)]  # Naming one more must not let the recipe's own back in.
    selection = {"select.target": _listed(target), "select.exclude": excluded, "select.tokens": tokens}
    settings = load_recipe(settings, {key: value for key, value in selection.items() if value not in (None, [])})
    inputs = _listed(inputs)
    work_path = None if work is None else _work_folder(work, [place, *inputs])
    path = local_twin(place, work_path) if work_path and is_remote(place) else place
    remote = RemoteRun(place) if is_remote(place) else None
    sources = find_sources(inputs, skip=path)
    settings = settings.pinned()
    _require_apart(place, sources, settings)
    if remote:
        remote.claim()
    with claim(path, work_path, remote) as folder:
        build_corpus(sources, folder, settings, executor or Pool(workers), progress)
        if is_run(path):  # Otherwise the results are at the URL already.
            if not (path / REPORT).exists():
                write_report(path)
            if remote:
                remote.take(path, progress)
        return Run(place, read_summary(place))


def _require_apart(out: Path, sources: Iterable[Source], recipe: Recipe) -> None:
    """A run must not replace what it reads."""
    if (folder := full_name(out)) in (full_name(place_of(name_of(run))) for run in recipe.earlier_runs):
        raise UsageError(f"{out}: a run cannot be deduplicated against the folder that it replaces")
    for name in (*(source.location for source in sources), *map(name_of, recipe.select.target + recipe.select.exclude)):
        if (name if is_url(name) else str(Path(name).resolve())).startswith(f"{folder}/"):
            raise UsageError(f"{out}: it holds the input {name}. Give a new or empty folder")


def run_demo(out: Path, *, workers: int | None = None, progress: Progress | None = None) -> Run:
    """Write a synthetic `crawl/` and `target.jsonl` into a folder, and run the default recipe on them into `run/`."""
    from cs336_data import demo

    require_local(out)
    with claim(out) as folder:
        # Written once, so that running the demo again shows a resumed run.
        if not (out / "target.jsonl").exists():
            staging = folder.staging("demo")
            files = [*demo.write_crawl(staging / "crawl"), staging / "target.jsonl"]
            demo.write_target(files[-1])
            places = {file: out / file.relative_to(staging) for file in files}
            for file, place in places.items():
                if place.exists() and place.read_bytes() != file.read_bytes():
                    raise UsageError(f"{place}: this is in the way of the demo's file. Move it, or use another folder")
            (out / "crawl").mkdir(exist_ok=True)
            for file, place in places.items():
                file.replace(place)
            folder.clear_staging()
    return run(
        out / "crawl",
        out / "run",
        target=out / "target.jsonl",
        overrides={"url_dedup.max_per_domain": 40, "url.block": ["daily-roundup.example/sport"]},
        workers=workers,
        progress=progress,
    )

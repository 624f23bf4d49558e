"""The way from input files to train.bin, stage by stage."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.pins import name_of
from cs336_data.engine.keys import key_of
from cs336_data.engine.tasks import Executor, Progress, Runner
from cs336_data.formats import Source
from cs336_data.formats.runs import SUMMARY
from cs336_data.pipeline.folder import RunFolder
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.recipe_files import to_toml
from cs336_data.pipeline.stages import duplicates
from cs336_data.pipeline.stages.earlier import earlier_shards
from cs336_data.pipeline.stages.filter import filter_inputs
from cs336_data.pipeline.stages.near_duplicates import find_near_copies
from cs336_data.pipeline.stages.record import record
from cs336_data.pipeline.stages.select import select
from cs336_data.pipeline.stages.tokenize import tokenize
from cs336_data.pipeline.stages.write import write_tokens
from cs336_data.pipeline.summary import summarise
from cs336_data.text import Texts


def build_corpus(
    sources: Sequence[Source], folder: RunFolder, recipe: Recipe, executor: Executor, progress: Progress | None
) -> None:
    """Bring the folder's results up to date with these inputs and this pinned recipe."""
    if any(Path(name_of(run)) == folder.path.resolve() for run in recipe.earlier_runs):
        raise UsageError(f"{folder.path}: a run cannot be deduplicated against the folder that it replaces")
    key = key_of(build_corpus, sources, recipe)
    if folder.holds(key):
        return
    Texts.of([]).strip()  # Starts numba once, here, instead of in every forked worker.
    runner = Runner(folder.work, executor, progress)
    with closing(executor):
        staging, summary = _run_stages(runner, sources, recipe, folder, key)
    (staging / "recipe.toml").write_text(to_toml(recipe), encoding="utf-8")
    (staging / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n")
    folder.publish(staging)
    # The tasks that filled the staging folder are of no more use, and neither is anything from other settings.
    folder.clear_work(keep={task for task in runner.used if task.parent.name not in ("write", "record")})


def _run_stages(
    runner: Runner, sources: Sequence[Source], recipe: Recipe, folder: RunFolder, key: str
) -> tuple[Path, dict[str, Any]]:
    filtered = filter_inputs(runner, sources, recipe)
    shards, damage = filtered.shards, "".join(f"\n  {each['file']}: {each['cause']}" for each in filtered.damaged[:20])
    if not shards:
        raise DataError(
            f"no page could be read from {sources[0].location if len(sources) == 1 else 'the inputs'}{damage}"
        )
    if not filtered.complete:
        key = key_of(key, filtered.damaged)  # Not the key of these inputs, so the next run tries them again.

    rivals = shards + earlier_shards(runner, recipe.earlier_runs, len(shards))
    removals = duplicates.limit_urls(runner, shards, recipe)
    if recipe.near_dedup.enabled:
        removals = [*removals, duplicates.find_copies(runner, rivals, removals, recipe.seed)]
        removals = [*removals, find_near_copies(runner, rivals, removals, recipe)]
    lost_lines = duplicates.find_repeated_lines(runner, rivals, removals, recipe) if recipe.line_dedup.enabled else []
    documents = tokenize(runner, shards, removals, lost_lines, recipe)
    selection = select(runner, documents, recipe, filtered.sources)

    staging, chosen = folder.staging(key), selection.chosen
    places = write_tokens(runner, chosen, recipe, staging) if any(each.token_count for each in chosen) else []
    record(runner, chosen, filtered.sources, places, staging)
    try:
        summary = summarise(staging, recipe, selection.steps)
    except DataError as error:
        raise DataError(f"{error}{damage}") from None
    return staging, summary | {
        "warnings": summary["warnings"] + selection.warnings,
        "damaged": filtered.damaged,
        "selection": selection.summary,
        "stages": [
            {"name": name, **{k: round(v, 3) for k, v in stage.items()}} for name, stage in runner.stages.items()
        ],
        "key": key,
        "inputs": [asdict(source) for source in sources],
    }

"""The way from input files to train.bin: the page steps, then each corpus step in turn, then the results."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from cs336_data.core.errors import DataError
from cs336_data.engine.keys import key_of
from cs336_data.engine.tasks import Executor, Progress, Runner
from cs336_data.formats import Source
from cs336_data.formats.runs import SUMMARY
from cs336_data.pipeline import record, write
from cs336_data.pipeline.earlier import earlier_shards
from cs336_data.pipeline.filter import Filtered, Filtering, filter_inputs
from cs336_data.pipeline.folder import RunFolder
from cs336_data.pipeline.layers import restored
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.recipe_files import to_toml
from cs336_data.pipeline.summary import summarise
from cs336_data.steps.base.corpus import SHARED_COLUMNS, Context, Corpus, CorpusStep, union_of, widened
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.step import Step
from cs336_data.steps.base.tokens import tokenized
from cs336_data.text import Texts

MOST_DAMAGE_SHOWN = 20


def build_corpus(
    sources: Sequence[Source], folder: RunFolder, recipe: Recipe, executor: Executor, progress: Progress | None
) -> None:
    """Bring the folder's results up to date with these inputs and this pinned recipe."""
    steps = recipe.steps()
    key = key_of(build_corpus, sources, recipe, steps)
    if folder.holds(key):
        return
    # numba starts, and pyarrow imports pandas if it is installed, once here instead of in every forked worker.
    pa.array(Texts.of([]).strip().sizes)
    runner = Runner(folder.work, executor, progress)
    with closing(executor):
        filtered, corpus = _filter(runner, sources, recipe, steps)
        corpus = _run_corpus_steps(corpus, steps)
        corpus = tokenized(restored(corpus) if recipe.annotate else corpus)
        if not filtered.complete:
            key = key_of(key, filtered.damaged)  # Not the key of these inputs, so the next run tries them again.
        staging = folder.staging(key)
        record.record(corpus, filtered.tasks, write.write_tokens(corpus, recipe.output.order, staging), staging)

    summary = _summary(staging, recipe, steps, corpus, filtered)
    summary |= {"key": key, "inputs": [asdict(source) for source in sources]}
    (staging / "recipe.toml").write_text(to_toml(recipe), encoding="utf-8")
    (staging / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n")
    folder.publish(staging)
    # The tasks that filled the staging folder are of no more use, and neither is anything from other settings.
    folder.clear_work(keep={task for task in runner.used if task.parent.name not in (write.STAGE, record.STAGE)})


def _filter(
    runner: Runner, sources: Sequence[Source], recipe: Recipe, steps: Mapping[str, Step]
) -> tuple[Filtered, Corpus]:
    page_steps, output = {name: step for name, step in steps.items() if isinstance(step, PageStep)}, recipe.output
    filtered = filter_inputs(runner, sources, Filtering(recipe.input, page_steps, output.sample_pages, recipe.annotate))
    if not filtered.shards:
        where = sources[0].location if len(sources) == 1 else "the inputs"
        raise DataError(f"no page could be read from {where}{_damage(filtered)}")
    return filtered, Corpus(
        filtered.shards,
        runner,
        Context(recipe.seed, recipe.input, page_steps, output.tokenizer, output.end_token),
        union_of([widened(pa.schema([]), filtered.tasks.values()), SHARED_COLUMNS]),
        earlier_shards(runner, recipe.earlier_runs, len(filtered.shards)),
    )


def _run_corpus_steps(corpus: Corpus, steps: Mapping[str, Step]) -> Corpus:
    guards: dict[str, CorpusStep] = {}
    for name, step in steps.items():
        if isinstance(step, CorpusStep):
            rewrites, corpus = corpus.rewrites, step.run(replace(corpus, step=name))
            if not isinstance(corpus, Corpus):
                raise DataError(f"the {name} step must return the corpus, as `corpus.apply` does")
            for earlier, guard in guards.items() if corpus.rewrites > rewrites else ():
                corpus = guard.run(replace(corpus, step=earlier))
            guards |= {name: step} if step.guards_final_text else {}
    return corpus


def _summary(
    staging: Path, recipe: Recipe, steps: Mapping[str, Step], corpus: Corpus, filtered: Filtered
) -> dict[str, Any]:
    try:
        summary = summarise(staging, recipe, steps)
    except DataError as error:
        raise DataError(f"{error}{_damage(filtered)}") from None
    stages = corpus.runner.stages.items()
    return summary | {
        "warnings": [*summary["warnings"], *corpus.warnings],
        "damaged": filtered.damaged,
        "selection": dict(corpus.summary),
        "stages": [{"name": name, **{key: round(each[key], 3) for key in each}} for name, each in stages],
    }


def _damage(filtered: Filtered) -> str:
    return "".join(f"\n  {each['file']}: {each['cause']}" for each in filtered.damaged[:MOST_DAMAGE_SHOWN])

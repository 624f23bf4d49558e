"""Each page's weight: its scores, and a prior from its input, its host, and its harm and spam scores."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cs336_data.core.errors import UsageError
from cs336_data.core.kernels import Floats, Hashes, Ints, seeded
from cs336_data.engine.tasks import Done
from cs336_data.selection.copies import cells_of, tally, uniform
from cs336_data.selection.examples import load_arrays, save_arrays
from cs336_data.selection.settings import SelectionSettings
from cs336_data.steps.base.corpus import Corpus, copies_of
from cs336_data.steps.base.lists import entries
from cs336_data.steps.base.shard import Shard, locations_of
from cs336_data.steps.harm import Harm
from cs336_data.steps.select.sample import examples_of
from cs336_data.steps.select.score import Scores, total_score
from cs336_data.steps.spam import Spam
from cs336_data.urls import host_of

BORDERLINE = 0.15, 0.4  # Of the harm and spam scores. Over nine ordinary pages in ten are below the first.
NOISE_SEED = 2  # Makes another draw from a page's own.


@dataclass(frozen=True)
class Priors:
    inputs: Mapping[str, float]
    """The weights that are not 1, by location."""
    hosts: Sequence[str]
    host_weight: float
    doubtful: Mapping[str, float]
    """By column, the weight of a page at the top of its borderline scores."""

    @classmethod
    def of(cls, settings: SelectionSettings, shards: Sequence[Shard], target_urls: Sequence[str]) -> "Priors":
        hosts: list[str] = []
        if settings.host_weight != 1:
            listed = (entry for _, _, entry in entries((), settings.host_files))
            if not (hosts := sorted(set(map(_site_of, (*listed, *target_urls))) - {""})):
                raise UsageError("select.host_weight needs a target with URLs, or select.host_files")
        inputs = _input_weights(settings.input_weights, locations_of(shards))
        doubtful = {Harm.column("score"): settings.harm_weight, Spam.column("score"): settings.spam_weight}
        return cls(inputs, hosts, settings.host_weight, doubtful)

    def weights(self, shard: Shard) -> Floats:
        priors = np.ones(len(shard))
        if hosts := set(self.hosts):
            priors[[_site_of(url) in hosts for url in shard.column("url")]] = self.host_weight
        for column, weight in self.doubtful.items():
            if weight != 1 and shard.has(column):
                priors *= np.interp(np.nan_to_num(shard.column(column)), BORDERLINE, (1, weight))
        return shard.by_source(self.inputs, 1.0) * priors * copies_of(shard)


@dataclass(frozen=True)
class Weighed:
    blocks: list[Done]
    """The tasks that hold each page's cell."""
    cells: Hashes
    """The pool's distinct cells, and the tokens in each."""
    tokens: Ints


def weigh(
    corpus: Corpus,
    blocks: Sequence[Sequence[Shard]],
    scores: Sequence[Mapping[str, Scores]],
    priors: Priors,
    *,
    gumbel: bool,
) -> Weighed:
    tasks = [(block, parts, priors, gumbel, corpus.context.seed) for block, parts in zip(blocks, scores, strict=True)]
    finished, cells, tokens = corpus.tasks(_weigh, tasks), np.empty(0, np.uint64), np.empty(0, np.int64)
    for done in finished:
        more_cells, more_tokens = load_arrays(done.folder, "cells", "tokens")
        cells, tokens = tally(np.append(cells, more_cells), np.append(tokens, more_tokens))
    return Weighed(finished, cells, tokens)


def _site_of(url: str) -> str:
    return host_of(url).removeprefix("www.")


def _input_weights(patterns: Mapping[str, float], locations: Sequence[str]) -> dict[str, float]:
    """Where several patterns name an input, their weights multiply."""
    weights: dict[str, float] = {}
    for pattern, weight in patterns.items():
        named = inputs_named(pattern, locations, "input_weights")
        weights |= {location: weights.get(location, 1.0) * weight for location in named}
    return weights


def inputs_named(pattern: str, locations: Sequence[str], setting: str) -> list[str]:
    """By path, glob or the end of a path. Failing those, by the name of the run or folder that holds them."""
    path, name = Path(pattern).expanduser().resolve(), pattern.rstrip("/")
    for globs in (pattern, str(path), f"*/{name}"), (f"*/{name}/documents/*.parquet",), (f"{name}/*", f"*/{name}/*"):
        if named := [
            location
            for location in locations
            if Path(location).is_relative_to(path) or any(fnmatch.fnmatchcase(location, glob) for glob in globs)
        ]:
            return named
    raise UsageError(f"select.{setting}: {pattern} names none of the inputs, such as {locations[0]}")


def _weigh(
    folder: Path, block: Sequence[Shard], parts: Mapping[str, Scores], priors: Priors, gumbel: bool, seed: int
) -> None:
    all_cells, all_tokens = [], []
    for shard in block:
        examples = examples_of(shard, seed)
        scores = total_score(parts, shard.number, examples.lengths)
        if gumbel:
            scores -= np.log(-np.log(uniform(seeded(examples.draws, NOISE_SEED))))
        all_cells.append(cells_of(scores, priors.weights(shard)))
        all_tokens.append(examples.lengths)
        save_arrays(folder, **{f"{shard.number}": all_cells[-1]})
    cells, tokens = tally(np.concatenate(all_cells), np.concatenate(all_tokens))
    save_arrays(folder, cells=cells, tokens=tokens)

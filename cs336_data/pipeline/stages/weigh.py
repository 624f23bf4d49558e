"""The end of selection: each page's weight, and then its copies."""

import fnmatch
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.errors import UsageError
from cs336_data.core.kernels import Floats, Hashes, Ints, seeded
from cs336_data.engine.tasks import Done, Runner
from cs336_data.formats import Source
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.shards import write_table
from cs336_data.pipeline.sieve import Verdicts
from cs336_data.pipeline.stages.score import Scores, examples_of, total_score
from cs336_data.pipeline.stages.target import Block, names_of, target_urls
from cs336_data.pipeline.stages.tokenize import Documents
from cs336_data.selection.copies import Plan, cells_of, scores_and_priors, tally, uniform
from cs336_data.selection.curriculum import SCORER_OF, SHARES, Curriculum
from cs336_data.selection.examples import load_arrays, save_arrays
from cs336_data.steps.lists import entries
from cs336_data.text import Texts
from cs336_data.urls import host_of

BORDERLINE = 0.15, 0.4  # Of `harm_score`: on either side of the harm step's default cut.
NOISE, ROUNDING, PLACE = 2, 3, 4  # Seeds that make more draws from a page's own.


def weigh(
    runner: Runner,
    blocks: Sequence[Block],
    scores: Sequence[Mapping[str, Scores]],
    sources: Sequence[Source],
    prepared: Done | None,
    recipe: Recipe,
) -> tuple[list[Done], Hashes, Ints]:
    """The tasks that hold each page's cell, and the pool's cells with their tokens."""
    select, hosts = recipe.select, []
    if select.host_weight != 1:
        listed = (entry for _, _, entry in entries((), select.host_files))
        if not (hosts := sorted(set(map(_site_of, (*listed, *target_urls(prepared)))) - {""})):
            raise UsageError("select.host_weight needs a target with URLs, or select.host_files")
    inputs = _input_weights(select.input_weights, sources)
    settings = hosts, select.host_weight, select.harm_weight, select.gumbel, recipe.seed
    tasks = [
        (block, parts, [inputs[documents.shard.number] for documents in block.documents], *settings)
        for block, parts in zip(blocks, scores, strict=True)
    ]
    finished = runner.map("select", _weigh, tasks)
    cells, tokens = np.empty(0, np.uint64), np.empty(0, np.int64)
    for done in finished:
        more_cells, more_tokens = load_arrays(done.folder, "cells", "tokens")
        cells, tokens = tally(np.append(cells, more_cells), np.append(tokens, more_tokens))
    return finished, cells, tokens


def _site_of(url: str) -> str:
    return host_of(url).removeprefix("www.")


def _input_weights(patterns: Mapping[str, float], sources: Sequence[Source]) -> list[float]:
    """Each shard's weight. Where several patterns name its input, they multiply."""
    weights = np.ones(len(sources))
    for pattern, weight in patterns.items():
        path, ending = Path(pattern).expanduser().resolve(), f"*/{pattern.rstrip('/')}"
        named = [
            Path(source.location).is_relative_to(path)
            or any(fnmatch.fnmatchcase(source.location, glob) for glob in (pattern, str(path), ending))
            for source in sources
        ]
        if not any(named):
            raise UsageError(f"select.input_weights: {pattern} names none of the inputs, such as {sources[0].location}")
        weights[named] *= weight
    return weights.tolist()


def _priors(documents: Documents, hosts: Collection[str], host_weight: float, harm_weight: float) -> Floats:
    priors, rows = np.ones(documents.count), documents.indexes()
    if hosts:
        urls = documents.shard.survivors()["url"].take(rows).to_pylist()
        priors[[_site_of(url or "") in hosts for url in urls]] = host_weight
    if harm_weight != 1 and "harm_score" in (pages := documents.shard.pages()).column_names:
        harm = pages["harm_score"].to_numpy()[pages["step"].is_null().to_numpy()][rows]
        priors *= np.interp(harm, BORDERLINE, (1, harm_weight))
    return priors


def _weigh(
    folder: Path,
    block: Block,
    parts: Mapping[str, Scores],
    input_weights: Sequence[float],
    hosts: Sequence[str],
    host_weight: float,
    harm_weight: float,
    gumbel: bool,
    seed: int,
) -> None:
    all_cells, all_tokens = [], []
    for documents, input_weight in zip(block.documents, input_weights, strict=True):
        examples, scores = examples_of(documents, seed), total_score(parts, documents.shard.number, documents.count)
        if gumbel:
            scores -= np.log(-np.log(uniform(seeded(examples.draws, NOISE))))
        cells = cells_of(scores, input_weight * _priors(documents, set(hosts), host_weight, harm_weight))
        save_arrays(folder, **{f"{documents.shard.number}": cells})
        clean = block.quoted(documents) < 0
        all_cells.append(cells[clean])
        all_tokens.append(examples.lengths[clean])
    cells, tokens = tally(np.concatenate(all_cells), np.concatenate(all_tokens))
    save_arrays(folder, cells=cells, tokens=tokens)


def binned(scores: Floats, tokens: Ints, edges: Sequence[float]) -> Ints:
    """Tokens in each bin of scores. The first and the last bin are open-ended."""
    return np.bincount(np.searchsorted(edges[1:-1], scores, "right"), tokens, len(edges) - 1).astype(np.int64)


def _site_positions(documents: Documents, draws: Hashes, seed: int) -> Floats:
    domains = Texts.of(
        domain or "" for domain in documents.shard.survivors()["domain"].take(documents.indexes()).to_pylist()
    )
    return uniform(seeded(np.where(domains.sizes > 0, domains.hashes(), draws), seed))


def choose(
    folder: Path,
    block: Block,
    parts: Mapping[str, Scores],
    weighed: Done,
    prepared: Done | None,
    plan: Plan,
    edges: Sequence[float],
    sites_together: bool,
    curriculum: Curriculum | None,
    seed: int,
) -> dict[str, Any]:
    """Write each shard's choices, and the block's pages and tokens by number of copies."""
    written, by_copies, by_score = [], np.zeros((2, plan.most + 1), np.int64), np.zeros(len(edges) - 1, np.int64)
    by_order = np.zeros(len(SHARES) - 1, np.int64)
    for documents in block.documents:
        number, examples, quoted = documents.shard.number, examples_of(documents, seed), block.quoted(documents)
        (cells,), dirty = load_arrays(weighed.folder, f"{number}"), quoted >= 0
        (scores, priors), expected = scores_and_priors(cells), plan.expected(cells)
        copies = np.where(dirty, 0, np.floor(expected + uniform(seeded(examples.draws, ROUNDING)))).astype(np.int64)
        copies = np.minimum(copies, plan.most)

        verdicts, names = Verdicts(documents.count), np.full(documents.count, None, object)
        verdicts.remove(np.flatnonzero(dirty), "decontaminate", "quotes_protected_text")
        verdicts.remove(np.flatnonzero(priors == 0), "select", "zero_weight")
        verdicts.remove(np.flatnonzero(expected == 0), "select", "tiers")
        verdicts.remove(np.flatnonzero(copies == 0), "select", "not_drawn")
        columns: dict[str, Any] = verdicts.columns() | {"copies": copies}
        if prepared:
            names[dirty] = names_of(prepared, quoted[dirty])
            columns["decontaminate_source"] = pa.array(names, pa.string())
        if parts:
            columns["select_score"] = pa.array(total_score(parts, number, documents.count), mask=dirty)
        columns |= {f"select_{name}": pa.array(part.raw(number), mask=dirty) for name, part in parts.items()}
        columns["select_weight"] = pa.array(expected, mask=dirty)
        if sites_together:
            columns["position"] = _site_positions(documents, examples.draws, seed)
        if curriculum:
            ordered_by = parts[SCORER_OF[curriculum.name]].raw(number)
            columns["position"] = curriculum.positions(ordered_by, uniform(seeded(examples.draws, PLACE)))
            by_order += binned(ordered_by, copies * examples.lengths, curriculum.quantiles[::-1])[::-1]
        write_table(folder / f"{number}.choices", pa.table(columns))

        written.append(int((copies * examples.lengths).sum()))
        np.add.at(by_copies.T, copies[~dirty], np.stack([np.ones_like(copies), examples.lengths], 1)[~dirty])
        by_score += binned(scores, copies * examples.lengths, edges)
    save_arrays(folder, by_copies=by_copies, by_score=by_score, by_order=by_order)
    return {"tokens": written}

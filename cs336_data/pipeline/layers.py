"""From a shard's layers to one row for each page."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cs336_data.engine.tasks import Done
from cs336_data.steps.base.corpus import SHARED_COLUMNS, Corpus, described, size_of, widened
from cs336_data.steps.base.shard import METADATA, ROW, TEXT, Layer, Shard, Size, blocks_of
from cs336_data.steps.base.sieve import places_of
from cs336_data.steps.base.step import INPUT, VERDICT
from cs336_data.steps.dedup.rounds import EARLIER_RUNS

MOST_PAGES = 20_000_000
FATE = ("step", "reason", "duplicate_of", "similarity")
AS_READ = "as_read"
"""Stored by a run that only annotates: the text of every page that has any."""


def _join(shard: Shard) -> dict[str, Any]:
    """Where several layers have a value for a page, the newest counts."""
    first, *later = shard.tables
    columns = {each.name: pa.nulls(len(first), each.type) for each in SHARED_COLUMNS}
    columns = dict(zip(first.column_names, first.columns, strict=True)) | columns
    for table in later:
        places = places_of(table[ROW].to_numpy(), len(first))
        for name in table.drop_columns(ROW).column_names:
            column = table[name].take(places)
            columns[name] = pc.coalesce(column, columns[name]) if name in columns else column
    return columns


def removed_originals(corpus: Corpus, stage: str) -> list[Done]:
    """The fates of the pages that duplicates were removed for, and that a later step then removed too."""
    blocks = blocks_of(corpus.shards, [len(shard) + shard.size.lines // 20 for shard in corpus.shards], MOST_PAGES)
    return [
        done for done in corpus.runner.map(stage, _find_originals, [(each,) for each in blocks]) if done.result["rows"]
    ]


def _find_originals(folder: Path, block: Sequence[Shard]) -> dict[str, int]:
    tables = []
    for columns in map(_join, block):
        # A page that has tokens was left out for the budget, which says nothing of its duplicates.
        gone = pc.and_(columns["has_duplicates"], pc.and_(columns["step"].is_valid(), columns["tokens"].is_null()))
        tables.append(pa.table({name: columns[name] for name in ("id", *FATE)}).filter(gone))
    Layer(folder, 0).write_table(table := pa.concat_tables(tables).sort_by("id").combine_chunks())
    return {"rows": len(table)}


def joined_layers(shard: Shard, originals: Sequence[Done]) -> pa.Table:
    """An exact copy of a page that was removed later shares that page's fate, so it names a page that stays."""
    columns, tables = _join(shard), [Layer(done.folder, 0).table() for done in originals]
    for _ in shard.layers if tables else ():  # A chain has at most one link from each layer.
        for table in tables:
            ids, wanted = table["id"].to_numpy(), columns["duplicate_of"].fill_null(0).to_numpy()
            places, is_copy = np.searchsorted(ids[:-1], wanted), np.asarray(columns["similarity"].fill_null(0)) == 1
            # An earlier run that read the same file has the same ids, for pages that are not this run's.
            is_ours = np.asarray(pc.not_equal(columns["reason"], EARLIER_RUNS).fill_null(False))
            if (follows := (ids[places] == wanted) & is_copy & is_ours).any():
                columns |= {name: pc.if_else(follows, table[name].take(places), columns[name]) for name in FATE}
    return pa.table(columns)


def restored(corpus: Corpus) -> Corpus:
    """For a run that only annotates: every page as it was read, with what the steps decided in `verdict_` columns."""
    corpus = replace(corpus, step="annotate")
    originals = removed_originals(corpus, corpus.step)
    finished = corpus.tasks(_restore, [(shard, originals) for shard in corpus.shards])
    shards = [
        replace(shard, layers=(Layer(done.folder, 0),), size=Size(*done.result["size"]))
        for shard, done in zip(corpus.shards, finished, strict=True)
    ]
    return replace(corpus, shards=shards, schema=widened(corpus.schema, finished))


def _restore(folder: Path, shard: Shard, originals: Sequence[Done]) -> dict[str, Any]:
    table, layer, decided = joined_layers(shard, originals), Layer(folder, 0), {*FATE, *SHARED_COLUMNS.names}
    unread = pc.equal(table["step"], INPUT)
    fate = {name: pc.if_else(unread, table[name], None) for name in ("step", "reason")}
    table = table.rename_columns([VERDICT + name if name in decided else name for name in table.column_names])
    layer.write_table(table := pa.table(dict(zip(table.column_names, table.columns, strict=True)) | fate))
    layer.append(METADATA, *shard.layers[0].stored(METADATA))
    layer.append(TEXT, *shard.layers[0].stored(AS_READ))
    return {"size": astuple(size_of(layer.stored(TEXT)[1])), "schema": described([table.schema])}

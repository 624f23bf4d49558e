"""A corpus step sees all shards through tasks, and returns verdicts, columns, new text or copies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from cs336_data.core.errors import DataError
from cs336_data.engine.tasks import Done, Runner, TaskFunction
from cs336_data.formats import ReadOptions
from cs336_data.steps.base.page import PageStep, Rule
from cs336_data.steps.base.shard import ROW, TEXT, TOKENS, Layer, Shard, Size, blocks_of, task_size
from cs336_data.steps.base.sieve import Verdicts, checked_column, checked_texts
from cs336_data.steps.base.step import CUT_BYTES, EMPTY, NO_COPIES, Step
from cs336_data.text import NEWLINE, Texts

LEAST_BYTES, MOST_BYTES = 2 << 20, 256 << 20
SHARED_COLUMNS = pa.schema(
    {
        "duplicate_of": pa.uint64(),
        "similarity": pa.float64(),
        "has_duplicates": pa.bool_(),
        "lines_removed": pa.int64(),
        "tokens": pa.int64(),
        "copies": pa.int64(),
        "position": pa.float64(),
    }
)
"""Ledger columns that any corpus step may fill. `copies` is how often train.bin gets a page, and a `position` in
[0, 1) is its place there. Every other column gets the step's name in front."""


@dataclass(frozen=True)
class Outcome:
    """What a corpus step makes of one shard. Each array has a value for each page that the shard still keeps."""

    removed: Mapping[str, Any] = field(default_factory=dict)
    """By reason, a mask or the indexes of the pages to remove. The first reason counts."""
    columns: Mapping[str, Any] = field(default_factory=dict)
    texts: Texts | None = None
    """New text. A page that is left without any is removed."""
    token_bytes: Texts | None = None


@dataclass(frozen=True)
class Context:
    """What a step may need to know about the rest of the recipe."""

    seed: int
    input: ReadOptions
    page_steps: Mapping[str, PageStep]
    tokenizer: str
    end_token: str

    def rechecks(self) -> dict[str, Rule]:
        """The page steps' rules that should still hold once a page has been cut, by STEP.SETTING."""
        steps = self.page_steps.items()
        return {f"{name}.{r.setting}": r for name, step in steps for r in step.rules() if r.setting in step.rechecked}


@dataclass(frozen=True)
class Corpus:
    """The pages that the steps so far have kept. Nothing here holds them: tasks read them shard by shard.

    The functions given to `map` and `apply` run in workers, perhaps on other machines, and their results are reused
    for as long as their code and arguments are the same. So they are defined at the top level of a file, and their
    arguments are numbers, strings, lists and dictionaries of them, dataclasses, or steps.
    """

    shards: Sequence[Shard]
    runner: Runner
    context: Context
    schema: pa.Schema
    """The ledger's columns so far."""
    earlier: Sequence[Shard] = ()
    """What the corpora of earlier runs hold. They are numbered after `shards`."""
    step: str = ""
    """The name of the step that is running."""
    summary: Mapping[str, Any] = field(default_factory=dict)
    """What steps have added to the `selection` part of summary.json."""
    warnings: tuple[str, ...] = ()
    rewrites: int = 0
    """How many layers have new text."""
    memos: Mapping[str, Any] = field(default_factory=dict)
    """By step, what one that runs more than once wants to remember."""

    @property
    def with_earlier(self) -> Sequence[Shard]:
        return [*self.shards, *self.earlier]

    @property
    def token_count(self) -> int:
        return sum(shard.size.tokens for shard in self.shards)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """For each shard, what `function(shard, *arguments)` returns, which must be small and fit in JSON."""
        finished = self.tasks(_map, [(block, function, arguments) for block in self.blocks()])
        return [result for done in finished for result in done.result["results"]]

    def apply(self, function: Callable[..., Outcome], *arguments: Any) -> "Corpus":
        """The corpus after the `Outcome` that `function(shard, *arguments)` returns for each shard."""
        return self.apply_to_blocks(function, [(block, *arguments) for block in self.blocks()])

    def apply_to_blocks(self, function: Callable[..., Outcome], blocks: Sequence[tuple[Any, ...]]) -> "Corpus":
        """The same, given some consecutive shards and their own arguments for each task."""
        finished = self.tasks(_apply, [(self.step, function, *each) for each in blocks])
        shards = [
            replace(shard, layers=(*shard.layers, Layer(done.folder, shard.number)), size=Size(*size))
            for (block, *_), done in zip(blocks, finished, strict=True)
            for shard, size in zip(block, done.result["sizes"], strict=True)
        ]
        rewrites = self.rewrites + any(done.result["rewrote"] for done in finished)
        return replace(self, shards=shards, schema=widened(self.schema, finished), rewrites=rewrites)

    def tasks(self, function: TaskFunction, arguments: Iterable[tuple[Any, ...]]) -> list[Done]:
        """For what is too large for `map`: each `function(folder, *each)` writes files that later tasks can read."""
        return self.runner.map(self.step, function, arguments)

    def noting(self, summary: Mapping[str, Any], warnings: Iterable[str] = ()) -> "Corpus":
        return replace(self, summary={**self.summary, **summary}, warnings=(*self.warnings, *warnings))

    def blocks(self) -> list[Sequence[Shard]]:
        """The shards, divided into work for one task each."""
        sizes = [shard.size.bytes for shard in self.shards]
        return blocks_of(self.shards, sizes, task_size(sum(sizes), least=LEAST_BYTES, most=MOST_BYTES))


class CorpusStep(Step):
    """It decides on a page in the light of the others, and declares a `Reason` for each way in which it removes one."""

    guards_final_text: ClassVar[bool] = False
    """Whether it runs again each time that a later step has rewritten pages."""
    after_cutting: ClassVar[str] = ""
    """For a step that applies `Context.rechecks`: how `why` starts the explanation."""

    def run(self, corpus: Corpus) -> Corpus:
        raise NotImplementedError

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {"after_cutting": self.after_cutting}


def described(schemas: Iterable[pa.Schema]) -> str:
    """The union of some tables' columns, as a task returns it."""
    return union_of(schemas).serialize().hex().decode()


def schema_of(description: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(description)))


def widened(schema: pa.Schema, finished: Iterable[Done], key: str = "schema") -> pa.Schema:
    """With the columns that some tasks wrote. Those of a user's step are known only once it has run."""
    return union_of([schema, *map(schema_of, dict.fromkeys(done.result[key] for done in finished))])


def union_of(schemas: Iterable[pa.Schema]) -> pa.Schema:
    try:
        return pa.unify_schemas([pa.schema([]), *schemas], promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"a step must give one kind of value for each measurement: {error}") from None


def size_of(texts: Texts) -> Size:
    return Size(len(texts), int(texts.sizes.sum()), int(texts.count(NEWLINE).sum()) + len(texts))


def _map(_folder: Path, block: Sequence[Shard], function: Callable[..., Any], arguments: Any) -> dict[str, Any]:
    return {"results": [_plain(function(shard, *arguments)) for shard in block]}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _apply(
    folder: Path, step: str, function: Callable[..., Outcome], block: Sequence[Shard], *arguments: Any
) -> dict[str, Any]:
    sizes, schemas = [], []
    for shard in block:
        layer = Layer(folder, shard.number)
        size = _write_layer(layer, shard, step, function(shard, *arguments) if len(shard) else Outcome())
        sizes.append(astuple(size))
        schemas.append(layer.table().schema)
    rewrote = any(Layer(folder, shard.number).stores(TEXT) for shard in block)
    return {"sizes": sizes, "schema": described(schemas), "rewrote": rewrote}


def _write_layer(layer: Layer, shard: Shard, step: str, outcome: Outcome) -> Size:
    verdicts, indexes, columns = Verdicts(len(shard)), np.arange(len(shard)), {}
    for reason, which in outcome.removed.items():
        verdicts.remove(indexes[which], step, reason)
    for name, values in outcome.columns.items():
        column = checked_column(step, name, values, len(shard))
        if name in SHARED_COLUMNS.names:
            columns[name] = column.cast(SHARED_COLUMNS.field(name).type)
        else:
            columns[f"{step}_{name}"] = column
    if "copies" in columns:
        verdicts.remove(indexes[~(columns["copies"].to_numpy(zero_copy_only=False) > 0)], step, NO_COPIES)

    size = shard.size
    if outcome.texts is not None:
        before, after = shard.texts(), checked_texts(step, outcome.texts, len(shard))
        columns[f"{step}_{CUT_BYTES}"] = pa.array(before.sizes - after.sizes, mask=after.equals(before))
        verdicts.remove(indexes[after.strip().sizes == 0], step, EMPTY)
        layer.append(TEXT, shard.rows[verdicts.kept], after.take(verdicts.kept))
        size = size_of(after.take(verdicts.kept))
    if outcome.token_bytes is not None:
        layer.append(TOKENS, shard.rows, outcome.token_bytes)
    layer.write_table(pa.table({ROW: shard.rows} | verdicts.columns() | columns))

    size = replace(size, pages=int(verdicts.kept.sum()))
    if not (size.tokens or outcome.token_bytes is not None):
        return size
    left = replace(shard, layers=(*shard.layers, layer), size=size)
    tokens = left.column("tokens")
    return replace(size, tokens=int(tokens.sum()), written=int((tokens * copies_of(left)).sum()))


def copies_of(shard: Shard) -> np.ndarray[Any, Any]:
    return shard.column("copies") if shard.has("copies") else np.ones(len(shard), np.int64)

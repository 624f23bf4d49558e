"""The start of selection: read the target and the exclusions, and find the pages that quote them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core.kernels import Ints, mix
from cs336_data.engine.tasks import Done, Runner
from cs336_data.formats import ReadOptions
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.sieve import sift
from cs336_data.pipeline.stages.tokenize import Documents
from cs336_data.selection.examples import Examples, load_arrays, save_arrays
from cs336_data.selection.protection import describe, item_names, protect
from cs336_data.selection.quotes import QuoteFinder
from cs336_data.selection.target import held_out, read_reference
from cs336_data.steps.base import Filter, Pages
from cs336_data.text import Texts
from cs336_data.tokenizer import load_tokenizer


@dataclass(frozen=True)
class Block:
    """Consecutive shards, and the task that decontaminated them."""

    documents: Sequence[Documents]
    screened: Done | None

    def quoted(self, documents: Documents) -> Ints:
        """For each document, the protected one that it quotes, or -1."""
        if self.screened is None:
            return np.full(documents.count, -1)
        return load_arrays(self.screened.folder, f"{documents.shard.number}")[0]


def prepare_target(runner: Runner, recipe: Recipe, *, with_text: bool) -> Done:
    """The folder has the examples `fit` and `held_out`, the index `quotes`, and what names each protected document."""
    select, output = recipe.select, recipe.output
    # A list of sites says nothing about a text, and most targets have no URLs.
    filters = {name: step for name, step in recipe.filters().items() if name != "url"}
    settings = select.min_quote_words, recipe.input, filters, output.tokenizer, output.end_token, with_text
    return runner.map("target", _prepare, [(select.target, select.exclude, *settings)])[0]


def _prepare(
    folder: Path,
    target_pins: Sequence[str],
    exclude_pins: Sequence[str],
    min_words: int,
    options: ReadOptions,
    filters: Mapping[str, Filter],
    tokenizer: str,
    end_token: str,
    with_text: bool,
) -> dict[str, Any]:
    target, excluded = read_reference(target_pins, options), read_reference(exclude_pins, options, every_field=True)
    mask = (lambda texts: filters["pii"].measure(_plain_pages(texts)).texts) if "pii" in filters else None
    result = protect(folder, [target, excluded], min_words=min_words, mask=mask)
    if not target_pins:
        return result
    passages, files = target.passages()
    ids, offsets = load_tokenizer(tokenizer, end_token=end_token).encode(passages)
    examples = Examples(ids, offsets[:-1], offsets[1:], mix(passages.hashes()), passages if with_text else None)
    held = held_out(passages)
    examples.take(~held).save(folder / "fit")
    examples.take(held).save(folder / "held_out")
    kept, rules = _try_filters(passages, filters)

    def counts(rows: Any) -> dict[str, Any]:
        return {
            "documents": len(held[rows]),
            "tokens": int(examples.lengths[rows].sum()),
            "held_out_documents": int(held[rows].sum()),
            "held_out_tokens": int((examples.lengths * held)[rows].sum()),
            "kept_by_filters": float(kept[rows].mean()),
        }

    by_file = np.split(np.argsort(files, kind="stable"), np.cumsum(np.bincount(files))[:-1])
    described = [{"file": pin, **counts(rows)} for pin, rows in zip(target_pins, by_file, strict=True) if len(rows)]
    (folder / "urls.json").write_text(json.dumps(target.urls))
    return result | {"target": counts(slice(None)) | {"files": described}, "target_filters": rules}


def target_urls(prepared: Done | None) -> list[str]:
    return json.loads((prepared.folder / "urls.json").read_bytes()) if prepared and "target" in prepared.result else []


def _plain_pages(texts: Texts) -> Pages:
    return Pages(texts, *np.full((2, len(texts)), "", object))


def _try_filters(texts: Texts, filters: Mapping[str, Filter]) -> tuple[Any, list[dict[str, Any]]]:
    """Which texts pass every filter, and the share that each step and each of its settings would remove."""
    kept, by_step, by_rule = [], Counter[str](), Counter[tuple[str, str]]()
    for batch in texts.batches():
        sifted = sift(_plain_pages(batch), filters, measure_all=True)
        kept.append(sifted.verdicts.kept)
        by_rule.update({rule: len(rows) for rule, rows in sifted.broken.items()})
        by_step.update(step for step, _ in {(rule[0], row) for rule, rows in sifted.broken.items() for row in rows})
    return np.concatenate(kept), [
        {
            "step": step,
            "share": by_step[step] / len(texts),
            "settings": {
                rule[1]: count / len(texts) for rule, count in by_rule.most_common() if rule[0] == step and count
            },
        }
        for step in filters
    ]


def decontaminate(runner: Runner, blocks: Sequence[Sequence[Documents]], prepared: Done) -> list[Block]:
    finished = runner.map("decontaminate", _screen, [(block, prepared) for block in blocks])
    return [Block(block, done) for block, done in zip(blocks, finished, strict=True)]


def _screen(folder: Path, block: Sequence[Documents], prepared: Done) -> dict[str, int]:
    finder, sources, tokens = QuoteFinder(prepared.folder / "quotes"), [], 0
    for documents in block:
        # Cleaning can delete half of a quotation, and it can join two halves, so both texts are checked.
        final, as_read = (
            np.concatenate([np.empty(0, np.int64), *map(finder.find, batches)])
            for batches in (documents.texts(), documents.shard.raw_texts(documents.indexes()))
        )
        quoted = np.where(final >= 0, final, as_read)
        save_arrays(folder, **{f"{documents.shard.number}": quoted})
        sources.append(quoted[quoted >= 0])
        tokens += int(np.diff(documents.tokens()[1])[quoted >= 0].sum())
    save_arrays(folder, sources=np.concatenate(sources))
    return {"tokens": tokens}


def names_of(prepared: Done, quoted: Ints) -> list[str]:
    return item_names(prepared.folder, prepared.result["paths"], quoted)


def describe_quotes(prepared: Done, blocks: Sequence[Block]) -> dict[str, Any]:
    screened = [block.screened for block in blocks if block.screened]
    quoted = np.concatenate([np.empty(0, np.int64), *(load_arrays(done.folder, "sources")[0] for done in screened)])
    return describe(prepared.folder, prepared.result, quoted, sum(done.result["tokens"] for done in screened))

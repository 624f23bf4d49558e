"""The step that keeps the target and the exclusions out of the corpus."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.engine.tasks import Done
from cs336_data.formats import ReadOptions
from cs336_data.selection.examples import load_arrays, save_arrays
from cs336_data.selection.protection import describe, item_names, protect
from cs336_data.selection.quotes import LEAST_WORDS, QuoteFinder
from cs336_data.selection.target import read_reference
from cs336_data.steps.base.corpus import Corpus, CorpusStep, Outcome
from cs336_data.steps.base.page import Pages
from cs336_data.steps.base.shard import RAW, TEXT, Shard
from cs336_data.steps.base.step import Reason
from cs336_data.steps.pii import Pii
from cs336_data.tokenizer import load_tokenizer


class Decontaminate(CorpusStep):
    """Remove the pages that quote the target or an exclusion.

    It comes before deduplication, so that no page or line is given up for a copy that is then removed.
    """

    name = "decontaminate"
    reasons = {"quotes_protected_text": Reason("it quotes the target or an excluded text")}
    columns = {"source": "The file and record that it quotes."}
    guards_final_text = True

    target: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    min_words: int = LEAST_WORDS

    @property
    def active(self) -> bool:
        return bool(self.target or self.exclude)

    def run(self, corpus: Corpus) -> Corpus:
        context, blocks = corpus.context, corpus.blocks()
        masking = next((step for step in context.page_steps.values() if isinstance(step, Pii)), None)
        index, *before = corpus.memos.get(self.name) or corpus.tasks(_index, [(self, context.input, masking)])
        settings = index, context.tokenizer, context.end_token, not before
        screened = corpus.tasks(_screen, [(block, *settings) for block in blocks])
        if not before or any(done.result["tokens"] for done in screened):
            corpus = corpus.apply_to_blocks(_remove, [(*each, index) for each in zip(blocks, screened, strict=True)])

        screened = before + screened
        quoted = np.concatenate([load_arrays(done.folder, "quoted")[0] for done in screened])
        summary = describe(index.folder, index.result, quoted, sum(done.result["tokens"] for done in screened))
        memos = {**corpus.memos, self.name: [index, *screened]}
        return replace(corpus, memos=memos).noting({"decontamination": summary})


def quote_index(corpus: Corpus) -> Path | None:
    """The folder for a `QuoteFinder`, once this step has run."""
    return memo[0].folder / "quotes" if (memo := corpus.memos.get(Decontaminate.name)) else None


def _index(folder: Path, step: Decontaminate, options: ReadOptions, masking: Pii | None) -> dict[str, Any]:
    references = [read_reference(step.target, options), read_reference(step.exclude, options, every_field=True)]
    mask = (lambda texts: masking.measure(Pages.of(texts)).texts) if masking else None
    return protect(folder, references, min_words=step.min_words, mask=mask)


def _screen(
    folder: Path, block: Sequence[Shard], index: Done, tokenizer: str, end_token: str, is_first: bool
) -> dict[str, int]:
    """For each shard, the protected item that each page quotes, or -1."""
    finder, found, tokens = QuoteFinder(index.folder / "quotes"), [], 0
    for shard in block:
        # Cutting can delete half of a quotation, and it can join two halves, so every version of a text is checked.
        quoted, texts = np.full(len(shard), -1), shard.texts()
        rewritten = shard.rewritten()
        versions = [shard.stored(TEXT, oldest=True), shard.stored(RAW)] if is_first else []
        for rows, version in [(rewritten, texts.take(rewritten)), *versions]:
            items = np.concatenate([np.empty(0, np.int64), *map(finder.find, version.batches())])
            quoted[rows] = np.where(quoted[rows] >= 0, quoted[rows], items)
        save_arrays(folder, **{f"{shard.number}": quoted})
        found.append(quoted[quoted >= 0])
        for batch in texts.take(quoted >= 0).batches():
            tokens += len(load_tokenizer(tokenizer, end_token=end_token).encode(batch)[0])
    save_arrays(folder, quoted=np.concatenate(found))
    return {"tokens": tokens}


def _remove(shard: Shard, screened: Done, index: Done) -> Outcome:
    (quoted,), sources = load_arrays(screened.folder, f"{shard.number}"), np.full(len(shard), None, object)
    sources[quoted >= 0] = item_names(index.folder, index.result["paths"], quoted[quoted >= 0])
    return Outcome({"quotes_protected_text": quoted >= 0}, {"source": pa.array(sources, pa.string())})

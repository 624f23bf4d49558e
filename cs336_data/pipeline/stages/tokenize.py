"""The tokenize stage: apply the verdicts of deduplication to a shard, check lengths again, and encode what is left."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.kernels import Ints, Mask
from cs336_data.engine.exchange import read_rows
from cs336_data.engine.tasks import Done, Runner
from cs336_data.line_dedup import shorten
from cs336_data.pipeline.recipe import Recipe
from cs336_data.pipeline.shards import Shard, mapped, read_table, serial_range, split_by_shard, write_table
from cs336_data.pipeline.sieve import Verdicts
from cs336_data.pipeline.stages.duplicates import NEW, Removal, final_losers, has_duplicates
from cs336_data.text import BATCH_BYTES, NEWLINE, Texts, offsets_of, slices_of
from cs336_data.tokenizer import Tokens, load_tokenizer


@dataclass(frozen=True)
class Documents:
    """A shard's survivors that deduplication also kept, in order."""

    shard: Shard
    folder: Path
    count: int
    token_count: int
    dtype: str

    def verdicts(self) -> pa.Table:
        """For every survivor: step, reason, what deduplication measured, and tokens."""
        return read_table(self.folder / "verdicts")

    def indexes(self) -> Ints:
        """Which of the shard's survivors they are."""
        return np.flatnonzero(self.verdicts()["step"].is_null().to_numpy())

    def tokens(self) -> tuple[Tokens, Ints]:
        """The ids, each document's end token included, and offsets by document."""
        counts = self.verdicts()["tokens"].drop_null().to_numpy()
        return mapped(self.folder / "tokens", self.dtype), offsets_of(counts)

    def texts(self) -> Iterator[Texts]:
        """The final text, in batches. It is the shard's text less some lines, so it is not stored again."""
        keep, start = mapped(self.folder / "kept_lines", np.bool_), 0
        for batch in self.shard.texts().take(self.indexes()).batches():
            lines, offsets = batch.lines()
            yield lines.join_lines(offsets, keep[start : start + len(lines)].copy())
            start += len(lines)


def tokenize(
    runner: Runner, shards: Sequence[Shard], removals: Sequence[Removal], lost_lines: Sequence[Done], recipe: Recipe
) -> list[Documents]:
    least = recipe.c4.min_sentences * recipe.c4.enabled, recipe.gopher.min_words * recipe.gopher.enabled
    settings = *least, recipe.output.tokenizer, recipe.output.end_token
    finished = runner.map("tokenize", _tokenize, [(shard, removals, lost_lines, *settings) for shard in shards])
    return [
        Documents(shard, done.folder, done.result["documents"], done.result["tokens"], done.result["dtype"])
        for shard, done in zip(shards, finished, strict=True)
    ]


def _apply(shard: Shard, removals: Sequence[Removal], verdicts: Verdicts) -> dict[str, pa.Array]:
    duplicate_of, similarity = np.zeros(shard.survivor_count, np.uint64), np.full(shard.survivor_count, np.nan)
    for removal, lost, (ranks, ids, similarities) in reversed(list(final_losers(shard, removals))):
        if removal.reason != "max_per_domain":
            last = verdicts.kept[lost]
            duplicate_of[lost[last]], similarity[lost[last]] = ids[last], similarities[last].view(np.float64)
        verdicts.remove(lost[ranks < NEW], removal.step, "earlier_runs")
        verdicts.remove(lost, removal.step, removal.reason)
    return {
        "duplicate_of": pa.array(duplicate_of, mask=duplicate_of == 0),
        "similarity": pa.array(similarity, mask=np.isnan(similarity)),
    }


def _tokenize(
    folder: Path,
    shard: Shard,
    removals: Sequence[Removal],
    lost_lines: Sequence[Done],
    min_sentences: int,
    min_words: int,
    tokenizer_pin: str,
    end_token: str,
) -> dict[str, Any]:
    tokenizer, verdicts = load_tokenizer(tokenizer_pin, end_token=end_token), Verdicts(shard.survivor_count)
    duplicates = _apply(shard, removals, verdicts)
    left: Mask = verdicts.kept
    lost, last_copy = np.zeros((2, shard.line_count), np.bool_)
    if lost_lines:
        found = read_rows(lost_lines, serial_range([shard]), in_order=True)
        _, repeats, (stays,) = next(split_by_shard(found, [shard]))
        lost[repeats], last_copy[repeats] = stays == 0, stays == 1
    originals = has_duplicates(shard, removals)

    texts, indexes, first_line = shard.texts().take(left), np.flatnonzero(left), 0
    lines_removed, sentences, words, tokens = np.zeros((4, shard.survivor_count), np.int64)
    checked = np.zeros(shard.survivor_count, np.bool_)
    with (folder / "tokens").open("wb") as token_file, (folder / "kept_lines").open("wb") as line_file:
        for batch in slices_of(texts.sizes, BATCH_BYTES):
            rows, pages = indexes[batch], texts.take(batch)
            line_counts = pages.count(NEWLINE) + 1
            lines = slice(first_line, first_line := first_line + int(line_counts.sum()))
            final = shorten(pages, lost[lines], last_copy[lines], originals[rows])
            lines_removed[rows], sentences[rows], words[rows] = final.lines_removed, final.sentences, final.words
            short, checked[rows] = rows[final.may_go], final.may_go
            verdicts.remove(short[words[short] == 0], "line_dedup", "only_repeated_lines")
            verdicts.remove(short[sentences[short] < min_sentences], "line_dedup", "c4.min_sentences")
            verdicts.remove(short[words[short] < min_words], "line_dedup", "gopher.min_words")

            kept = verdicts.kept[rows]
            ids, token_offsets = tokenizer.encode(final.texts.take(kept))
            tokens[rows[kept]] = np.diff(token_offsets)
            token_file.write(ids.data)
            line_file.write(final.kept_lines[np.repeat(kept, line_counts)].data)

    counts = {
        "lines_removed": pa.array(lines_removed, mask=~left),
        "line_dedup_sentences": pa.array(sentences, mask=~checked),
        "line_dedup_words": pa.array(words, mask=~checked),
        "tokens": pa.array(tokens, mask=~verdicts.kept),
    }
    write_table(folder / "verdicts", pa.table(verdicts.columns() | duplicates | counts))
    return {"documents": int(verdicts.kept.sum()), "tokens": int(tokens.sum()), "dtype": tokenizer.dtype.name}

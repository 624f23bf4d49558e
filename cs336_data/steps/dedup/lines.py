"""The step that removes repeated lines."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from cs336_data.core.groups import repeated
from cs336_data.core.kernels import Hashes, Mask, seeded
from cs336_data.engine.exchange import KeyRange, read_rows, write_rows
from cs336_data.engine.tasks import Done
from cs336_data.line_dedup import Shortened, could_be_boilerplate, hash_lines, longest_first, shorten
from cs336_data.selection.quotes import QuoteFinder
from cs336_data.steps.base.corpus import Corpus, CorpusStep, Outcome
from cs336_data.steps.base.page import Rule
from cs336_data.steps.base.shard import Shard
from cs336_data.steps.base.step import Reason
from cs336_data.steps.decontaminate import quote_index
from cs336_data.steps.dedup.rounds import emit_keys, has_duplicates, ranks_of, rows_for
from cs336_data.text import BATCH_BYTES, NEWLINE, Texts, joined, offsets_of, slices_of

LOST = np.uint64(2**64 - 1)
"""The rank of a line that has lost within its own shard."""


class LineDedup(CorpusStep):
    """Remove boilerplate that occurs more than once among the pages left, line by line. Blank lines stay."""

    name = "line_dedup"
    reasons = {"only_repeated_lines": Reason("other pages have all of its lines", ".enabled=false")}
    columns = {"sentences": "Sentences left in a page that it may drop.", "words": "Words left in such a page."}
    after_cutting = "without its repeated lines"

    lines: Literal["prose", "all"] = "prose"
    """Which lines may go. `prose` leaves code, formulas, table rows, headings and other short lines alone."""
    keep: Literal["one", "none"] = "one"
    """How many copies of a repeated line stay. The one is in the longest page that has it."""
    ignore_case: bool = True
    """Count lines that differ only in case as the same."""

    def run(self, corpus: Corpus) -> Corpus:
        shards, keep = corpus.with_earlier, int(self.keep == "one")
        settings = self.ignore_case, self.lines == "prose"
        emitted, ranges = emit_keys(corpus, shards, [each.size.lines for each in shards], _line_keys, *settings)
        repeats = corpus.tasks(find_repeats, [(emitted, key_range, keep) for key_range in ranges])
        rechecks = {key: rule for key, rule in corpus.context.rechecks().items() if rule.measurement in self.columns}
        return corpus.apply(_remove_lines, repeats, rechecks, quote_index(corpus))


def _line_keys(shard: Shard, seed: int, ignore_case: bool, only_prose: bool) -> Sequence[Hashes]:
    keys, chosen, counts = [np.empty(0, np.uint64)], [np.empty(0, np.bool_)], [np.empty(0, np.int64)]
    for batch in (texts := shard.texts()).batches():
        lines, offsets = batch.lines()
        chosen.append(could_be_boilerplate(lines) if only_prose else lines.strip().sizes > 0)
        keys.append(hash_lines(lines.take(chosen[-1]).strip(), ignore_case=ignore_case))
        counts.append(np.diff(offsets))
    indexes = np.flatnonzero(np.concatenate(chosen))
    # Lines share their page's rank, so one page keeps all the lines that it has in common with another.
    ranks = np.repeat(longest_first(texts.sizes, ranks_of(shard, seed)), np.concatenate(counts))
    return spread_losers(np.concatenate(keys), ranks[indexes], shard.serials(indexes))


def spread_losers(keys: Hashes, ranks: Hashes, serials: Hashes) -> Sequence[Hashes]:
    """Give a line's third and later copies keys of their own, so that a very common line cannot fill one task."""
    rows, places = repeated(keys, ranks, serials)
    lost = rows[places >= 2]
    keys[lost], ranks[lost] = seeded(serials[lost], 0), LOST
    return keys, ranks, serials


def find_repeats(folder: Path, emitted: Sequence[Done], key_range: KeyRange, keep: int) -> dict[str, int]:
    """A row for each repeated line: its serial number, and whether it stays."""
    keys, ranks, serials = read_rows(emitted, key_range)
    (rows, places), spread = repeated(keys, ranks, serials), serials[ranks == LOST]
    return write_rows(folder, [np.append(serials[rows], spread), np.pad(places < keep, (0, len(spread)))])


def _shorten(texts: Texts, lost: Mask, last_copy: Mask, relied_on: Mask, finder: QuoteFinder | None) -> Shortened:
    """A cut can join two halves of protected text, and then the page goes. One that others rely on is left uncut."""
    cut = shorten(texts, lost, last_copy, relied_on)
    quoting = (cut.lines_removed > 0) & ~cut.may_go
    if finder and quoting.any():
        quoting[quoting] = finder.find(cut.texts.take(quoting)) >= 0
        if quoting.any():
            return shorten(texts, lost & ~quoting.repeat(texts.count(NEWLINE) + 1), last_copy, relied_on)
    return cut


def _remove_lines(shard: Shard, repeats: Sequence[Done], rechecks: Mapping[str, Rule], quotes: Path | None) -> Outcome:
    texts, relied_on = shard.texts(), has_duplicates(shard)
    first_lines = offsets_of(texts.count(NEWLINE) + 1)
    indexes, (stays,) = rows_for(shard, repeats)
    lost, last_copy = np.zeros((2, first_lines[-1]), np.bool_)
    lost[indexes], last_copy[indexes] = stays == 0, stays == 1

    parts, finder = [], QuoteFinder(quotes) if quotes else None
    for pages in slices_of(texts.sizes, BATCH_BYTES):
        lines = slice(first_lines[pages.start], first_lines[pages.stop])
        parts.append(_shorten(texts.take(pages), lost[lines], last_copy[lines], relied_on[pages], finder))
    lines_removed, sentences, words, may_go = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("lines_removed", "sentences", "words", "may_go")
    )
    values = {"sentences": sentences, "words": words}
    removed = {"only_repeated_lines": words == 0} | {key: rule.breaks(values) for key, rule in rechecks.items()}
    return Outcome(
        {reason: too_short & may_go for reason, too_short in removed.items()},
        {"lines_removed": lines_removed} | {name: pa.array(values[name], mask=~may_go) for name in values},
        joined([part.texts for part in parts]),
    )

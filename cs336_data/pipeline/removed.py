"""The text of a few pages for each reason that a corpus step gave, so that they can be read once the inputs are gone.

The sample does the same for page steps, but it is drawn before any corpus step has run.
"""

from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cs336_data.pipeline.sample import EXAMPLES, LONGEST_TEXT
from cs336_data.selection.quotes import RUN_WORDS, QuoteFinder
from cs336_data.steps.base.shard import RAW, TEXT, Layer
from cs336_data.steps.base.step import VERDICT
from cs336_data.text import Texts

SHAREABLE = "without_quotes"
"""A column of this table and of the sample, if the run protects any text. Null unless the page quotes it."""
QUOTED = "|||PROTECTED_TEXT|||"
LINES_BEFORE = 1


def removed_pages(first: Layer, ledger: pa.Table) -> pa.Table:
    """Those of lowest hash for each step and reason, from a shard's first layer and its part of the ledger."""
    prefix = VERDICT if f"{VERDICT}step" in ledger.column_names else ""
    rows = np.flatnonzero(pc.and_(ledger["text_hash"].is_valid(), ledger[f"{prefix}step"].is_valid()).to_numpy())
    rows = rows[np.argsort(ledger["hash"].to_numpy()[rows], kind="stable")]
    causes = zip(*(ledger[prefix + name].take(rows).to_pylist() for name in ("step", "reason")), strict=True)
    taken, chosen = Counter[tuple[str, str]](), []
    for row, cause in zip(rows.tolist(), causes, strict=True):
        taken[cause] += 1
        chosen += [row] if taken[cause] <= EXAMPLES else []
    cleaned = _stored(first, TEXT, chosen)
    raw = cleaned | _stored(first, RAW, chosen)
    texts = {"text": [raw[row] for row in chosen], "cleaned": [cleaned[row] for row in chosen]}
    columns = {name: pa.array(values, pa.large_string()) for name, values in texts.items()}
    return pa.table({"id": ledger["id"].take(np.array(chosen, np.int64)), **columns})


def _stored(layer: Layer, kind: str, wanted: list[int]) -> dict[int, str]:
    if not (wanted and layer.stores(kind)):
        return {}
    rows, texts = layer.stored(kind)
    places = np.flatnonzero(np.isin(rows, wanted))
    return {
        row: text[:LONGEST_TEXT] for row, text in zip(rows[places].tolist(), texts.take(places).strings(), strict=True)
    }


def screened(table: pa.Table, quotes: Path | None) -> pa.Table:
    """With the column `SHAREABLE`. Whichever step removed a page, it may hold text that reports must not show."""
    if not quotes:
        return table
    finder, raw = QuoteFinder(quotes), table["text"].fill_null("").to_pylist()
    quoting = _quote(finder, raw) | _quote(finder, table["cleaned"].fill_null("").to_pylist())
    shareable = [_without_quotes(text, finder) if found else None for text, found in zip(raw, quoting, strict=True)]
    return table.append_column(SHAREABLE, pa.array(shareable, pa.large_string()))


def _quote(finder: QuoteFinder, texts: list[str]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *map(finder.find, Texts.of(texts).batches())]) >= 0


def _without_quotes(text: str, finder: QuoteFinder) -> str:
    """The page from just before its first quotation, without the lines that quote or are too short to tell."""
    lines = text.split("\n")
    marked = [QUOTED if quotes else line for line, quotes in zip(lines, _quote(finder, lines), strict=True)]
    left = [line for line, _ in groupby(line for line in marked if line == QUOTED or len(line.split()) >= RUN_WORDS)]
    # A quotation that runs over several lines cannot be told from what is around it.
    if QUOTED not in left or _quote(finder, ["\n".join(left)])[0]:
        return QUOTED
    return "\n".join(left[max(left.index(QUOTED) - LINES_BEFORE, 0) :])

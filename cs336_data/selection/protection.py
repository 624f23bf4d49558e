"""Index the items of targets and exclusions, and say afterwards which of them the pages quoted."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core.kernels import Ints, Mask
from cs336_data.formats.sources import short_names
from cs336_data.selection.examples import load_arrays, save_arrays
from cs336_data.selection.quotes import LEAST_WORDS, RUN_WORDS, QuoteIndexer
from cs336_data.selection.target import ANSWER, ITEM, Reference
from cs336_data.text import BATCH_BYTES, Texts, joined, slices_of

# A shorter answer on its own is too often a stock phrase, such as "the President of the United States".
LEAST_ANSWER_WORDS = 10
MOST_QUOTED = 10
FILE, RECORD, WORDS = range(3)
LONGEST_QUESTION_BYTES = 2000
_LABEL = rb"(?im)^[-*#>(\[ ]*(?:(?:question|problem|q) ?\d{0,6}%b)\**[.):\]]\**\s*(.+)"
LABELLED, LABELLED_OR_NUMBERED = re.compile(_LABEL % b""), re.compile(_LABEL % rb"|\d{1,6}")


def protect(
    folder: Path,
    references: Sequence[Reference],
    *,
    min_words: int = LEAST_WORDS,
    mask: Callable[[Texts], Texts | None] | None = None,
) -> dict[str, Any]:
    """Write the index `quotes` and the name of each item. `mask` hides contact details as the run does in pages."""
    size = sum(int(each.items.sizes.sum()) for each in references)
    indexer, paths = QuoteIndexer(folder / "quotes", size, min_words=min_words), list[str]()
    names, short_texts, counted, first = [np.empty((3, 0), np.int64)], [], np.zeros(3, np.int64), 0

    def add(texts: Texts, owners: Ints, least: Ints) -> tuple[Ints, Mask]:
        words, sought = indexer.add(texts, owners, min_words=least)
        if mask and len(texts) and (masked := mask(texts)) is not None:
            changed = sought & (masked.hashes() != texts.hashes())
            indexer.add(masked.take(changed), owners[changed], min_words=least[changed])
        return words, sought

    for reference in references:
        for rows in slices_of(reference.items.sizes, BATCH_BYTES):
            texts, (files, records, kinds) = reference.items.take(rows), reference.item_labels[:, rows]
            owners, first = first + np.arange(len(texts)), first + len(texts)
            least = np.where(kinds == ANSWER, LEAST_ANSWER_WORDS, 0)
            (words, sought), (questions, within) = add(texts, owners, least), _bare_questions(texts)
            add(questions, owners[within], least[within])
            names.append(np.stack([files + len(paths), records, words]))
            short_texts.append(texts.take(words < RUN_WORDS).pack())
            counted += ((kinds == ITEM) & [np.ones_like(sought), sought & (words < RUN_WORDS), ~sought]).sum(axis=1)
        paths += reference.paths
    indexer.finish()
    short = joined(short_texts)
    save_arrays(folder, names=np.concatenate(names, axis=1), short_text=short.data, short_ends=short.ends)
    return {
        "paths": paths,
        "unread": {path: count for each in references for path, count in each.unread.items()},
        **dict(zip(("documents", "short_documents", "ignored_documents"), counted.tolist(), strict=True)),
    }


def _bare_questions(items: Texts) -> tuple[Texts, Ints]:
    """Questions as a page would quote them, without `Question 3:` or the other cells of their row, and their items."""
    rows, questions, owners = np.flatnonzero(items.sizes <= LONGEST_QUESTION_BYTES), [], []
    for row, item in zip(rows.tolist(), map(bytes, items.take(rows)), strict=True):
        if b"\n" in item:  # The numbered lines of a document are too often stock phrases.
            found = LABELLED.findall(item)
        else:
            found = [cell for cell in item.split(b"\t") if cell != item]
            found += [question for cell in found or [item] for question in LABELLED_OR_NUMBERED.findall(cell)]
        questions += found
        owners += [row] * len(found)
    return Texts.of(questions), np.array(owners, np.int64)


def item_names(folder: Path, paths: Sequence[str], quoted: Ints) -> list[str]:
    """Protected items as `FILE:RECORD`."""
    names = load_arrays(folder, "names")[0][:, quoted]
    files = short_names(paths)
    return [f"{files[file]}:{record}" for file, record, _ in names.T.tolist()]


def describe(folder: Path, protected: dict[str, Any], quoted: Ints, tokens: int) -> dict[str, Any]:
    """The summary's account, from what `protect` returned and the item that each removed page quotes."""
    names, short_text, short_ends = load_arrays(folder, "names", "short_text", "short_ends")
    pages, short = np.bincount(quoted, minlength=names.shape[1]), names[WORDS] < RUN_WORDS
    short_texts = Texts.packed(short_text, np.append(0, short_ends))
    most_quoted = [
        {
            "file": protected["paths"][names[FILE, row]],
            "record": int(names[RECORD, row]),
            "words": int(names[WORDS, row]),
            "text": short_texts.take(short[:row].sum(keepdims=True)).strings()[0][:200] if short[row] else None,
            "pages": int(pages[row]),
        }
        for row in np.argsort(-pages, kind="stable")[:MOST_QUOTED]
        if pages[row]
    ]
    return {
        "run_words": RUN_WORDS,
        **{name: protected[name] for name in ("documents", "short_documents", "ignored_documents")},
        "unread_records": dict(zip(short_names(list(protected["unread"])), protected["unread"].values(), strict=True)),
        "pages_removed": len(quoted),
        "tokens_removed": tokens,
        "pages_removed_by_short": int(pages[short].sum()),
        "most_quoted": most_quoted,
    }

"""Means and their errors. `sums` is always the summed loss by corpus (best first), seed and scored document."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cs336_data.compare.inputs import Corpus, Text
from cs336_data.core.kernels import Floats, Ints


def gap(differences: Floats, lengths: Ints) -> dict[str, float]:
    """How far one corpus is behind another per token, from the differences of their sums by seed and document.

    Pairing cancels what the two share: a seed's first weights, and how hard a document is. Seeds and documents are
    both samples, so their variances add. That counts their interaction twice, which errs on the safe side.
    """
    tokens, count = lengths.sum(), len(lengths)
    by_seed = differences.sum(axis=1) / tokens
    seed_error = _standard_error(by_seed)
    residuals = differences.mean(axis=0) - by_seed.mean() * lengths
    text_error = float(np.sqrt(np.square(residuals).sum() * count / max(count - 1, 1)) / tokens)
    errors = {"error": math.hypot(seed_error, text_error), "seed_error": seed_error, "text_error": text_error}
    return {"gap": float(by_seed.mean()), **errors}


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values)))


def ranked(corpora: Sequence[Corpus], sums: Floats, text: Text, file_count: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    names, tokens = [str(corpus.folder) for corpus in corpora], np.bincount(text.files, text.lengths, file_count)
    losses = sums.sum(axis=2) / text.lengths.sum()
    for number, (corpus, own) in enumerate(zip(corpora, sums, strict=True)):
        gaps = [gap(own - other, text.lengths) for other in sums]
        by_file = np.bincount(text.files, own.mean(axis=0), file_count)
        rows.append(
            {
                "run": names[number],
                "distinct_tokens": corpus.summary["distinct_tokens"],
                "loss": float(losses[number].mean()),
                "standard_error": _standard_error(losses[number]),
                "losses": losses[number].tolist(),
                "loss_by_file": [float(s / n) if n else None for s, n in zip(by_file, tokens, strict=True)],
                "behind_best": float(losses[number].mean() - losses[0].mean()),
                "behind_best_error": gaps[0]["error"],
                "against": {name: gaps[other] for other, name in enumerate(names) if other != number},
            }
        )
    return rows


def by_host(sums: Floats, text: Text) -> list[dict[str, Any]]:
    """Hosts with most tokens first, each with lists in the runs' order. One document gives no error of the text."""
    documents: dict[str, list[int]] = {}
    for number, host in enumerate(text.hosts):
        documents.setdefault(host, []).append(number)
    rows: list[dict[str, Any]] = []
    for host, own in documents.items():
        lengths, theirs = text.lengths[own], sums[:, :, own]
        gaps = [gap(each - theirs[0], lengths) for each in theirs]
        rows.append(
            {
                "host": host,
                "documents": len(own),
                "tokens": int(lengths.sum()),
                "loss": (theirs.mean(axis=1).sum(axis=1) / lengths.sum()).tolist(),
                "behind_best": [each["gap"] for each in gaps],
                "behind_best_error": [each["error"] if len(own) > 1 else None for each in gaps],
            }
        )
    return sorted(rows, key=lambda row: (-row["tokens"], row["host"]))

"""Scores a validation set that comes as JSON Lines, as Paloma does, domain by domain."""

import gzip
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cs336_basics.errors import TrainerError
from cs336_basics.gpt2 import END_OF_TEXT, Gpt2Tokenizer
from cs336_basics.model import TransformerLM
from cs336_basics.score import read_ids, token_losses

TEXT_SUFFIXES = (".jsonl", ".json", ".jsonl.gz", ".json.gz")
DOMAIN_FIELDS = ("subdomain", "domain")


@dataclass
class Score:
    loss: float
    tokens: int


def score_set(model: TransformerLM, paths: Sequence[Path]) -> tuple[Score, dict[str, Score]]:
    """The loss on token files and JSON Lines files, joined in order, and on each domain that they name."""
    documents = list(_documents(model, paths))
    if not documents:
        raise TrainerError(f"{', '.join(map(str, paths))}: no text to score")
    names, numbers = np.unique([domain for domain, _ in documents], return_inverse=True)
    losses = token_losses(model, np.concatenate([ids for _, ids in documents]))
    owners = np.repeat(numbers, [len(ids) for _, ids in documents])[1:]
    sums, counts = np.bincount(owners, losses, len(names)), np.bincount(owners, minlength=len(names))
    rows = zip(names.tolist(), sums.tolist(), counts.tolist(), strict=True)
    by_domain = {name: Score(total / count, count) for name, total, count in rows if name}
    return Score(float(sums.sum()) / len(losses), len(losses)), by_domain


def _documents(model: TransformerLM, paths: Sequence[Path]) -> Iterator[tuple[str, np.ndarray]]:
    tokenizer = None
    for path in paths:
        if not path.name.lower().endswith(TEXT_SUFFIXES):
            yield "", read_ids(model, path)
            continue
        tokenizer = tokenizer or Gpt2Tokenizer(model.config)
        for row in _rows(path):
            domain = next((str(row[field]) for field in DOMAIN_FIELDS if row.get(field)), "")
            if row["text"]:
                yield domain.strip().lower(), np.array([*tokenizer.encode(row["text"]), END_OF_TEXT], dtype=np.uint16)


def _rows(path: Path) -> Iterator[dict]:
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
        lines = data.decode(json.detect_encoding(data)).split("\n")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise TrainerError(f"{path}: cannot be read ({error})") from None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except ValueError as error:
            raise TrainerError(f"{path}, line {number}: is not JSON ({error})") from None
        if not (isinstance(row, dict) and isinstance(row.get("text"), str)):
            raise TrainerError(f'{path}, line {number}: has no "text"')
        yield row

"""Records of raw files, and documents of token files."""

import heapq
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import mmh3
import numpy as np

from cs336_data.core.errors import DamagedInput, DataError, UsageError
from cs336_data.formats import ReadOptions, Record, page_of, read_pages, read_records
from cs336_data.formats.runs import is_run, read_recipe
from cs336_data.formats.tokens import TOKENS_FILE, open_tokens
from cs336_data.report.results import Row
from cs336_data.tokenizer import Tokenizer, Tokens, load_tokenizer

Item = TypeVar("Item")
CHECKED_WHOLE = 1 << 30
"""Of a larger token file, only the documents shown are checked."""
WINDOW = 1 << 16


def pick(items: Iterable[Item], count: int, seed: int | None, damage: list[str]) -> list[Item]:
    """The first items, or with a seed a random few. A file's damage ends the reading and is noted."""

    def whole() -> Iterator[Item]:
        try:
            yield from items
        except DamagedInput as error:
            damage.append(str(error))

    if seed is None:
        picked = list(islice(whole(), count))
    else:
        lowest = heapq.nsmallest(count, enumerate(whole()), key=lambda pair: mmh3.hash(f"{seed} {pair[0]}"))
        picked = [item for _, item in lowest]
    if damage and not picked:
        raise DataError(damage[0])
    return picked


def _is_warc(location: str) -> bool:
    with suppress(DamagedInput):
        return next(read_records(location), None) is not None
    return False


def _numbered(location: str, every_kind: bool) -> Iterator[tuple[int | None, Record]]:
    """Pages are numbered as the ledger numbers them. A WAT file's descriptions count as its pages."""
    count = 0
    for record in read_records(location):
        described = record.kind == "metadata" and "json" in record.headers.get("content-type", "")
        if described or page_of(record._replace(body=None)):
            yield count, record
            count += 1
        elif every_kind:
            yield None, record


def _shown(number: int | None, record: Record, options: ReadOptions) -> Row:
    text = (
        "(over the size limit)" if record.body is None else record.body.decode(errors="replace").replace("\r\n", "\n")
    )
    if record.kind == "metadata":
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), indent=1, ensure_ascii=False)
    row: Row = {"record": number, "kind": record.kind, "url": record.url, "headers": record.headers, "text": text}
    if record.kind != "conversion" and (page := page_of(record, options)):
        row |= {"extracted": page.text.decode(), "problem": page.problem}
    return row


def browse(
    location: str,
    count: int,
    *,
    options: ReadOptions,
    start: int = 0,
    seed: int | None = None,
    matches: Callable[[str], bool] = lambda url: True,
    every_kind: bool = False,
    beside: str | None = None,
) -> Row:
    """`records` of any input file, from page `start` on. With `beside`, each has its text in that WET file."""
    damage: list[str] = []
    if _is_warc(location):
        records = _numbered(location, every_kind)
        wanted = (pair for pair in records if (pair[0] or 0) >= start and matches(pair[1].url))
        rows = [_shown(*pair, options) for pair in pick(wanted, count, seed, damage)]
    else:
        pages = (page for page in read_pages(location, options) if page.record >= start and matches(page.url))
        rows = [
            {"record": page.record, "kind": "page", "url": page.url, "headers": {}, "text": page.text.decode()}
            for page in pick(pages, count, seed, damage)
        ]
    if beside:
        unmatched, texts = {row["url"] for row in rows}, dict[str, str]()
        try:
            for page in read_pages(beside, options):
                if page.url in unmatched:
                    unmatched.remove(page.url)
                    texts[page.url] = page.text.decode()
                if not unmatched:
                    break
        except DamagedInput as error:
            damage.append(str(error))
        rows = [row | {"wet": texts.get(row["url"])} for row in rows]
    return {"records": rows, "damaged": damage}


def _tokenizer_for(path: Path) -> Tokenizer:
    """The run's own if the file is a run's train.bin or an exported shard, and otherwise GPT-2's."""
    if path.name == "train.bin" and is_run(path.parent):
        output = read_recipe(path.parent)["output"]
    elif described := next(filter(Path.is_file, (each / TOKENS_FILE for each in path.absolute().parents[:2])), None):
        output = _read_description(described)
    else:
        return load_tokenizer()
    return load_tokenizer(output["tokenizer"], end_token=output["end_token"])


def _read_description(path: Path) -> dict[str, str]:
    try:
        described = json.loads(path.read_bytes())
        return {key: described[key] for key in ("tokenizer", "end_token")}
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{path}: it does not name a tokenizer and an end_token, as an export's does") from None


def _distance_to_end(ids: Tokens, end_token: int) -> int:
    """Looks no further than the longest page could be, so a file without end tokens is shown in pieces."""
    for start in range(0, min(len(ids), 64 * WINDOW), WINDOW):
        if len(found := np.flatnonzero(ids[start : start + WINDOW] == end_token)):
            return start + int(found[0])
    return min(len(ids), 64 * WINDOW)


def browse_tokens(path: Path, count: int, *, start: int = 0, seed: int | None = None) -> Row:
    """The documents from the one at token `start` on, or with a seed those at random tokens, as in training."""
    tokenizer, size = _tokenizer_for(path), path.stat().st_size
    if size <= CHECKED_WHOLE or size % tokenizer.dtype.itemsize:
        ids: Any = open_tokens(path, dtype=tokenizer.dtype, vocabulary_size=tokenizer.vocabulary_size)
    else:
        ids = np.memmap(path, tokenizer.dtype, "r")
    if start >= len(ids):
        raise UsageError(f"{path}: it holds tokens 0 to {len(ids) - 1}")
    rng, documents = np.random.default_rng(seed), dict[int, Row]()
    for _ in range(count):
        at = start if seed is None else int(rng.integers(len(ids)))
        first = at - _distance_to_end(ids[:at][::-1], tokenizer.end_token)
        start = min(at + _distance_to_end(ids[at:], tokenizer.end_token) + 1, len(ids))
        if ids[first:start].max() >= tokenizer.vocabulary_size:
            raise DataError(f"{path}: it holds id {ids[first:start].max()}; is the file from another tokenizer?")
        documents[first] = {"offset": first, "tokens": start - first, "text": tokenizer.decode(ids[first:start])}
        if seed is None and start == len(ids):
            break
    return {"tokens": len(ids), "documents": list(documents.values())}

"""A run's documents or tokens, in forms that other tools read."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal.igzip import IGzipFile

from cs336_data.core.errors import UsageError, require_local, require_utf8
from cs336_data.core.kernels import Ints, Mask, seeded
from cs336_data.formats.generated import GENERATED_BY
from cs336_data.formats.runs import files_of, read_recipe, read_summary
from cs336_data.formats.tokens import SCAN_TOKENS, TOKENS_FILE
from cs336_data.report.redaction import redacted, redacted_json
from cs336_data.steps.language import Language
from cs336_data.steps.pii import Pii
from cs336_data.tokenizer import Tokens

Format = Literal["jsonl", "parquet", "tokens"]
SPLITS = ("train", "validation")
LEDGER_COLUMNS = ("tokens", "copies", Language.column("label"))
SCORE_SUFFIXES = ("_score", "_value")


def export_run(
    run: str | PathLike[str],
    out: str | PathLike[str],
    *,
    format: Format = "jsonl",
    validation: float = 0.0,
    seed: int = 0,
    shard_tokens: int = 100_000_000,
) -> dict[str, Any]:
    """Write `out/train/` and, if `validation` is a share above 0, `out/validation/`. Returns counts for each.

    A document's side follows from its text and the seed, so its copies go with it and every format splits alike.
    Documents are written once each. Training tokens keep train.bin's order and copies, in shards of whole documents.
    URLs and metadata lose their secrets, and their contact details if the run masked those of the text.
    """
    require_local(out)
    run, out = Path(run), Path(out).resolve()
    require_utf8(f"{run} {out}")
    summary = read_summary(run, needs=("ledger", "documents"))
    if not 0 <= validation < 1 or shard_tokens < 1 or format not in ("jsonl", "parquet", "tokens"):
        raise UsageError(
            "export takes jsonl, parquet or tokens, a validation share below 1, and shards of a token or more"
        )
    if out.exists() and (not out.is_dir() or any(out.glob("[!.]*"))):
        raise UsageError(f"{out}: it is not empty. Give a new folder")
    out.mkdir(parents=True, exist_ok=True)

    counts = {split: {"documents": 0, "tokens": 0} for split in SPLITS[: 1 + (validation > 0)]}
    contacts = any(step["name"] == Pii.name for step in summary["steps"])
    with TemporaryDirectory(dir=out, prefix=".") as scratch:
        folder, held_out = Path(scratch), []
        for split in counts:
            (folder / split).mkdir(parents=True)
        for documents in files_of(run, "documents"):
            ledger = pq.read_table(
                run / "ledger" / documents.name, filters=pc.field("step").is_null(), partitioning=None
            )
            held = seeded(ledger["text_hash"].to_numpy(), seed) < np.uint64(validation * 2**64)
            tokens = ledger["tokens"].to_numpy() * np.where(held | (format != "tokens"), 1, ledger["copies"].to_numpy())
            for split, rows in zip(counts, (~held, held), strict=False):
                counts[split]["documents"] += int(rows.sum())
                counts[split]["tokens"] += int(tokens[rows].sum())
            if format == "tokens":
                held_out.append(ledger.filter(held).select(["offsets", "tokens"]))
            else:
                _write_documents(documents, ledger, held, folder, format, contacts=contacts)
        if empty := [split for split in counts if not counts[split]["documents"]]:
            raise UsageError(
                f"a share of {validation} of {summary['documents_out']:,} documents leaves {empty[0]} empty"
            )
        if format == "tokens":
            _write_tokens(run, summary, pa.concat_tables(held_out), folder, shard_tokens)
            (folder / TOKENS_FILE).write_bytes(orjson.dumps(_describe_tokens(run, summary), option=orjson.OPT_INDENT_2))
        for path in list(folder.iterdir()):
            path.replace(out / path.name)
    return counts


def _write_documents(
    documents: Path, ledger: pa.Table, held: Mask, folder: Path, format: Format, *, contacts: bool
) -> None:
    extras = ledger.select(
        [name for name in ledger.column_names if name in LEDGER_COLUMNS or name.endswith(SCORE_SUFFIXES)]
    )
    writers: dict[str, Any] = {}
    with ExitStack() as files:
        start = 0
        for batch in pq.ParquetFile(documents).iter_batches(1024):
            own, start = slice(start, start + len(batch)), start + len(batch)
            columns = {
                "id": [f"{number:016x}" for number in batch["id"].to_pylist()],
                "url": pa.array(redacted(batch["url"].to_pylist(), contacts=contacts), batch["url"].type),
                "text": batch["text"].cast(pa.string()),
                "metadata": redacted_json([each or "{}" for each in batch["metadata"].to_pylist()], contacts=contacts),
            }
            if GENERATED_BY in ledger.column_names:
                models = redacted(ledger[GENERATED_BY][own].fill_null("").to_pylist(), contacts=contacts)
                columns[GENERATED_BY] = pa.array(models, pa.string())
            table = pa.table(columns | {name: extras[name][own] for name in extras.column_names})
            for split, rows in zip(SPLITS, (~held[own], held[own]), strict=True):
                if not rows.any():
                    continue
                path = folder / split / documents.name
                if format == "parquet":
                    if split not in writers:
                        writers[split] = files.enter_context(pq.ParquetWriter(path, table.schema, compression="zstd"))
                    writers[split].write_table(table.filter(rows))
                else:
                    if split not in writers:
                        writers[split] = files.enter_context(IGzipFile(path.with_suffix(".jsonl.gz"), "wb", mtime=0))
                    writers[split].write(b"".join(orjson.dumps(row) + b"\n" for row in table.filter(rows).to_pylist()))


def _describe_tokens(run: Path, summary: dict[str, Any]) -> dict[str, Any]:
    output = read_recipe(run)["output"]
    return {"tokenizer": output["tokenizer"], "end_token": output["end_token"], "dtype": summary["dtype"]}


def _write_tokens(run: Path, summary: dict[str, Any], held_out: pa.Table, folder: Path, shard_tokens: int) -> None:
    tokens = np.memmap(run / "train.bin", summary["dtype"], "r")
    offsets, lengths = held_out["offsets"].combine_chunks(), held_out["tokens"].to_numpy()
    starts = offsets.flatten().to_numpy()
    ends = np.sort(starts + np.repeat(lengths, offsets.value_lengths().to_numpy()))
    firsts = pc.list_element(offsets, 0).to_numpy()
    stretches = {
        "train": (np.append(0, ends), np.append(np.sort(starts), len(tokens))),
        "validation": (np.sort(firsts), np.sort(firsts + lengths)),
    }
    for split, (starts, ends) in stretches.items():
        pieces = _pieces(tokens, starts, ends)
        _write_shards(pieces, folder / split, summary["end_token"], shard_tokens)


def _pieces(tokens: Tokens, starts: Ints, ends: Ints) -> Iterator[Tokens]:
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        yield from (tokens[at : min(at + SCAN_TOKENS, end)] for at in range(start, end, SCAN_TOKENS))


def _write_shards(pieces: Iterator[Tokens], folder: Path, end_token: int, shard_tokens: int) -> None:
    """A shard ends with the first document that takes it to `shard_tokens`."""
    piece = next(pieces, None)
    for number in count():
        if piece is None:
            return
        with (folder / f"{number:06}.bin").open("wb") as file:
            written, full = 0, False
            while piece is not None and not full:
                earliest = max(shard_tokens - written - 1, 0)
                later_ends = np.flatnonzero(piece[earliest:] == end_token)
                full = len(later_ends) > 0
                size = earliest + int(later_ends[0]) + 1 if full else len(piece)
                file.write(piece[:size].data)
                written, piece = written + size, piece[size:] if size < len(piece) else next(pieces, None)

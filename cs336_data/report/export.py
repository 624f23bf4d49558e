"""A run's documents or tokens, in forms that other tools read."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal.igzip import IGzipFile

from cs336_data.core.errors import DataError, UsageError, require_local, require_utf8
from cs336_data.core.kernels import Ints, Mask, seeded
from cs336_data.core.pins import name_of
from cs336_data.core.places import Location, is_remote, place_of, remote_errors
from cs336_data.core.stamps import names_in, stamp_of
from cs336_data.core.upload import Upload
from cs336_data.formats.generated import GENERATED_BY
from cs336_data.formats.runs import files_of, read_recipe, read_summary
from cs336_data.formats.token_layouts import LAYOUTS, Encoding, write_shards
from cs336_data.formats.tokens import SCAN_TOKENS, TOKENS_FILE
from cs336_data.report.redaction import redacted, redacted_json
from cs336_data.steps.language import Language
from cs336_data.steps.pii import Pii
from cs336_data.tokenizer import Tokens

Format = Literal["jsonl", "parquet", "tokens", "megatron", "nanotron", "nanogpt", "llm.c"]
DOCUMENT_FORMATS = ("jsonl", "parquet")
SPLITS = ("train", "validation")
NANOGPT_FILES = {"train": "train.bin", "validation": "val.bin"}
UNFINISHED = ".cs336-data-unfinished.json"
"""The record of an upload, which is there until the export is whole."""
LEDGER_COLUMNS = ("tokens", "copies", Language.column("label"))
SCORE_SUFFIXES = ("_score", "_value")


def export_run(
    run: Location,
    out: Location,
    *,
    format: Format = "jsonl",
    validation: float = 0.0,
    seed: int = 0,
    shard_tokens: int = 100_000_000,
    work: Location | None = None,
) -> dict[str, Any]:
    """Write `out/train/` and, if `validation` is a share above 0, `out/validation/`. Returns counts for each.

    A document's side follows from its text and the seed, so its copies go with it and every format splits alike.
    Documents are written once each. Training tokens keep train.bin's order and copies, in shards of whole documents.
    URLs and metadata lose their secrets, and their contact details if the run masked those of the text.
    `run` and `out` may be fsspec URLs. Files for a URL are first written in `work`, by default the temporary folder.
    """
    run, out = place_of(run), place_of(out)
    require_utf8(f"{run} {out}")
    summary = read_summary(run, needs=("ledger", "documents"))
    if not 0 <= validation < 1 or shard_tokens < 1 or format not in get_args(Format):
        formats = ", ".join(get_args(Format))
        raise UsageError(f"export takes one of {formats}, a validation share below 1, and shards of a token or more")
    if format == "nanogpt" and summary["dtype"] != "uint16":
        raise UsageError(f"{run}: nanoGPT reads only uint16, and this vocabulary is too large for it. Try llm.c")
    with _new_folder(out, work) as folder, remote_errors(run):
        counts, held_out = _divide(run, summary, folder, format, validation, seed)
        if format not in DOCUMENT_FORMATS:
            _write_tokens(run, summary, pa.concat_tables(held_out), folder, format, shard_tokens)
    return counts


@contextmanager
def _new_folder(out: Path, work: Location | None) -> Iterator[Path]:
    """A folder to fill, whose files are in `out` once the block has ended without an error."""
    if is_remote(out):
        require_local(work or "")
        (upload := Upload(out, UNFINISHED)).claim()
        if work:
            (work := Path(work).expanduser()).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=work, prefix="cs336-export-") as scratch:
            yield (folder := Path(scratch))
            upload.send(folder, {name: stamp_of(folder / name) for name in names_in(folder)}, "export")
        upload.hand_over()
        return
    require_local(out)  # A URL that `Path` has spoilt.
    if out.exists() and (not out.is_dir() or any(out.glob("[!.]*"))):
        raise UsageError(f"{out}: it is not empty. Give a new folder")
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".") as scratch:
        yield Path(scratch)
        for path in list(Path(scratch).iterdir()):
            path.replace(out / path.name)


def _divide(
    run: Path, summary: dict[str, Any], folder: Path, format: Format, validation: float, seed: int
) -> tuple[dict[str, Any], list[pa.Table]]:
    """Count each side. Write the documents, or for a format of tokens return where the held-out ones lie."""
    counts = {split: {"documents": 0, "tokens": 0} for split in SPLITS[: 1 + (validation > 0)]}
    contacts, held_out = any(step["name"] == Pii.name for step in summary["steps"]), []
    once_each = format in DOCUMENT_FORMATS
    for split in counts:
        (folder / split).mkdir(parents=True)
    for documents in files_of(run, "documents"):
        with (run / "ledger" / documents.name).open("rb") as file:
            ledger = pq.read_table(file, filters=pc.field("step").is_null())
        held = seeded(ledger["text_hash"].to_numpy(), seed) < np.uint64(validation * 2**64)
        tokens = ledger["tokens"].to_numpy() * np.where(held | once_each, 1, ledger["copies"].to_numpy())
        for split, rows in zip(counts, (~held, held), strict=False):
            counts[split]["documents"] += int(rows.sum())
            counts[split]["tokens"] += int(tokens[rows].sum())
        if once_each:
            _write_documents(documents, ledger, held, folder, format, contacts=contacts)
        else:
            held_out.append(ledger.filter(held).select(["offsets", "tokens"]))
    if empty := [split for split in counts if not counts[split]["documents"]]:
        raise UsageError(f"a share of {validation} of {summary['documents_out']:,} documents leaves {empty[0]} empty")
    return counts, held_out


def _write_documents(
    documents: Path, ledger: pa.Table, held: Mask, folder: Path, format: Format, *, contacts: bool
) -> None:
    extras = ledger.select(
        [name for name in ledger.column_names if name in LEDGER_COLUMNS or name.endswith(SCORE_SUFFIXES)]
    )
    writers: dict[str, Any] = {}
    with ExitStack() as files:
        start = 0
        for batch in pq.ParquetFile(files.enter_context(documents.open("rb"))).iter_batches(1024):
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


def _write_tokens(
    run: Path, summary: dict[str, Any], held_out: pa.Table, folder: Path, format: Format, shard_tokens: int
) -> None:
    output, dtype = read_recipe(run)["output"], np.dtype(summary["dtype"])
    described = {"tokenizer": output["tokenizer"], "end_token": output["end_token"], "dtype": summary["dtype"]}
    (folder / TOKENS_FILE).write_bytes(orjson.dumps(described, option=orjson.OPT_INDENT_2))
    encoding = Encoding(
        name_of(output["tokenizer"]).removesuffix("/tokenizer.json"), summary["end_token"], dtype.itemsize
    )

    offsets, lengths = held_out["offsets"].combine_chunks(), held_out["tokens"].to_numpy()
    starts = offsets.flatten().to_numpy()
    ends = np.sort(starts + np.repeat(lengths, offsets.value_lengths().to_numpy()))
    firsts = pc.list_element(offsets, 0).to_numpy()
    stretches = {
        "train": (np.append(0, ends), np.append(np.sort(starts), summary["tokens"])),
        "validation": (np.sort(firsts), np.sort(firsts + lengths)),
    }
    for split in SPLITS[: 1 + bool(len(held_out))]:
        pieces = _pieces(run / "train.bin", dtype, *stretches[split])
        if format == "nanogpt":
            (folder / split).rmdir()
            with (folder / NANOGPT_FILES[split]).open("wb") as file:
                file.writelines(piece.data for piece in pieces)
        else:
            write_shards(pieces, folder / split, LAYOUTS[format], encoding, shard_tokens)


def _pieces(train_bin: Path, dtype: np.dtype[Any], starts: Ints, ends: Ints) -> Iterator[Tokens]:
    with train_bin.open("rb") as file:
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            file.seek(start * dtype.itemsize)
            for at in range(start, end, SCAN_TOKENS):
                size = min(SCAN_TOKENS, end - at) * dtype.itemsize
                if len(data := file.read(size)) < size:
                    raise DataError(f"{train_bin}: it is cut short. Repeat the run")
                yield np.frombuffer(data, dtype)

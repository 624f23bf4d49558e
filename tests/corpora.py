"""Small inputs for pipeline tests, and reading a run back."""

import json

import numpy as np
import pyarrow.parquet as pq

from cs336_data.formats.warc import write_record
from cs336_data.tokenizer import load_tokenizer


def numbered(texts, site="site"):
    return [(f"https://{site}{number}.example/", text) for number, text in enumerate(texts)]


def write_wet(path, pages):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for url, text in pages:
            write_record(file, "conversion", url, text.encode())
    return path


def write_jsonl(path, pages, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"url": url, "text": text, **fields}) + "\n" for url, text in pages))
    return path


def rows_of(run, table="ledger"):
    return pq.read_table(run.folder / table).to_pylist()


def fates(run):
    return {row["url"]: (row["step"], row["reason"]) for row in rows_of(run)}


def removed(run):
    return {step["name"]: step["removed"] for step in run.summary["steps"] if step["removed"]}


def decoded(path):
    """The documents of a GPT-2 token file, in order."""
    ids = np.fromfile(path, "<u2")
    assert ids[-1] == 50256
    return [load_tokenizer().decode(document) for document in np.split(ids, np.flatnonzero(ids == 50256)[:-1] + 1)]

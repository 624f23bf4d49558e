"""Token files: headerless little-endian ids, with an end token after each document."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from cs336_data.core.errors import DataError
from cs336_data.tokenizer import Tokens

GPT2_END = 50256
SCAN_TOKENS = 1 << 22
TOKENS_FILE = "cs336-tokens.json"
"""Beside the folders of exported shards, it names their tokenizer."""


def open_tokens(path: Path, *, dtype: DTypeLike = "<u2", vocabulary_size: int = GPT2_END + 1) -> Tokens:
    """The ids in a file, memory-mapped, after one pass that checks them. The defaults are GPT-2's."""
    size, width = path.stat().st_size, np.dtype(dtype).itemsize
    if not size:
        raise DataError(f"{path}: the token file is empty")
    if size % width:
        raise DataError(f"{path}: {size:,} bytes are not a whole number of {width}-byte ids; is the file cut?")
    with path.open("rb") as file:
        if file.read(6) == np.lib.format.MAGIC_PREFIX:
            raise DataError(f"{path}: this is a .npy file, whose header would be read as ids; save it with tofile()")
        file.seek(0)
        # Read, not mapped, so that checking a large file does not make all of it resident.
        for start in range(0, size // width, SCAN_TOKENS):
            block = np.fromfile(file, dtype, SCAN_TOKENS)
            if block.max() >= vocabulary_size:
                at = int(np.argmax(block >= vocabulary_size))
                raise DataError(
                    f"{path}: token {start + at:,} has id {block[at]}, outside a vocabulary of {vocabulary_size:,}; "
                    "is the file from another tokenizer?"
                )
    ids = np.asarray(np.memmap(path, dtype, "r"))
    if len(ids) >= 32 and not ids[1:SCAN_TOKENS:2].any():
        raise DataError(f"{path}: every second id is 0, so the file seems to hold ids wider than {width} bytes")
    return ids


def split_documents(ids: Tokens, *, end_token: int = GPT2_END) -> Iterator[Tokens]:
    """Each document's ids, without its end token. The last one need not have one, and empty ones are left out."""
    start = 0
    for block in range(0, len(ids), SCAN_TOKENS):
        for end in (np.flatnonzero(ids[block : block + SCAN_TOKENS] == end_token) + block).tolist():
            if end > start:
                yield ids[start:end]
            start = end + 1
    if start < len(ids):
        yield ids[start:]

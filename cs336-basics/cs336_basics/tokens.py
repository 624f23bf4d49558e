"""Token files (headerless little-endian uint16), their checks, and the windows that a run draws from them."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cs336_basics.errors import TrainerError

TRAINING_STREAM, VALIDATION_STREAM = 0, 1
SEARCH_TOKENS = 1 << 25
_SIGNATURES = {
    b"\x93NUMPY": "a .npy file (write it with array.tofile, not numpy.save)",
    b"\x1f\x8b\x08": "a gzip file",
    b"\x28\xb5\x2f\xfd": "a zstd file",
    b"PK\x03\x04": "a zip or torch.save file",
    b"PAR1": "a Parquet file",
}


class TokenFile:
    """A checked, memory-mapped file. The checks read a sample; each window drawn later has its ids checked too."""

    def __init__(self, path: Path | str, *, vocab_size: int, at_least: int) -> None:
        self.path, self.vocab_size = Path(path).expanduser().absolute(), vocab_size
        if not self.path.is_file():
            cause = "is a folder, not a token file" if self.path.is_dir() else "no such file"
            raise TrainerError(f"{self.path}: {cause}")
        with self.path.open("rb") as file:
            if kind := _other_format(file.read(1 << 16)):
                raise TrainerError(f"{self.path}: looks like {kind}; expected raw uint16 token ids")
        size = self.path.stat().st_size
        if size % 2:
            raise TrainerError(f"{self.path}: has an odd number of bytes, so it is cut short or is not uint16 ids")
        if size // 2 < at_least:
            raise TrainerError(f"{self.path}: too short: it has {size // 2} tokens, and needs at least {at_least}")
        self.ids = np.asarray(np.memmap(self.path, dtype="<u2", mode="r"))
        width = min(len(self.ids), 4096)
        sample = self.windows(np.linspace(0, len(self.ids) - width, 256).astype(np.int64), width)
        self.fingerprint = f"{len(self.ids)} tokens, {hashlib.sha256(sample.tobytes()).hexdigest()[:16]}"

    @cached_property
    def sha256(self) -> str:
        """Of every byte, where the fingerprint is of a sample."""
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def windows(self, offsets: np.ndarray, width: int) -> np.ndarray:
        windows = sliding_window_view(self.ids, width)[offsets]
        if windows.max() >= self.vocab_size:
            raise TrainerError(
                f"{self.path}: holds id {windows.max()}, but the vocabulary has {self.vocab_size}. "
                "Expected little-endian uint16 ids from the model's tokenizer."
            )
        return windows

    def random_windows(self, count: int, width: int, *, stream: int, seed: int, batch: int) -> np.ndarray:
        """Uniform offsets, with replacement. Each batch has its own generator, so resuming needs no random state."""
        generator = np.random.default_rng([stream, seed, batch])
        return self.windows(generator.integers(0, len(self.ids) - width + 1, count), width)

    def numbered_windows(self, numbers: np.ndarray, width: int) -> np.ndarray:
        """Each window starts at the last token of the one before. After the file's end comes its start again."""
        in_file = (len(self.ids) - 1) // (width - 1)
        return self.windows(numbers % in_file * (width - 1), width)


def _other_format(head: bytes) -> str | None:
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    if len(head) < 64:
        return None
    # Common tokens have small ids, whose high byte is a control character.
    if min(head) >= ord("\t"):
        return "text"
    values = np.frombuffer(head, dtype="<u2", count=len(head) // 2)
    if not values.any():
        return "nothing but zeros"
    if not values[1::2].any():
        return "32- or 64-bit integers (convert them with .astype('uint16'))"
    if not (values[0::2] & 0xFF).any():
        return "floating-point numbers (convert them with .astype('uint16'))"
    return None


def check_apart(train: TokenFile, valid: TokenFile) -> None:
    """Refuses one file under two names, a copy, and a file that was cut from the other or joined to it anywhere."""
    short, long = sorted((train.ids, valid.ids), key=len)
    opening = short[: 1 << 20]
    pieces = (long[start : start + SEARCH_TOKENS + len(opening)] for start in range(0, len(long), SEARCH_TOKENS))
    if any(opening.tobytes() in piece.tobytes() for piece in pieces):
        raise TrainerError(
            f"{train.path}: holds the same tokens as the validation file {valid.path}. "
            "A loss on text that the model trained on means nothing; train on other data."
        )


def read_ahead(read: Callable[[int], np.ndarray], indices: range) -> Iterator[np.ndarray]:
    """`read(i)` for each index, one ahead in a thread, so that a slow disk does not stall the GPU."""
    with ThreadPoolExecutor(1) as thread:
        pending = []
        for index in indices:
            pending.append(thread.submit(read, index))
            if len(pending) > 1:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)

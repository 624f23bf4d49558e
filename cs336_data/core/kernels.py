"""What every compiled kernel shares: the decorator, array types, UTF-8 decoding and hash mixing."""

import hashlib
import pickle
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from cs336_data.core.atomic import atomic_path, private_temporary_folder
from cs336_data.core.imports import closure_of

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])

# numba turns uint64 mixed with a plain int into a float, so hash arithmetic uses typed constants.
ODD = np.uint64(0x9E3779B97F4A7C15)
ONES, HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
# Kernels allocate nothing, so they can do without numba's reference counts, which take most of a tight loop's time.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk."""
    compiled: Any = numba.njit(**OPTIONS)(function)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    compiled._cache = _cache_of(function)
    return cast(Function, compiled)


def stored_table(function: Function) -> Function:
    """As `functools.cache`, but also on disk, for a kernel's table that takes longer to work out than to read."""

    @cache
    @wraps(function)
    def stored(**options: Any) -> Any:
        files, key = _cache_of(function)._cache_file, (options, unicodedata.unidata_version, np.__version__)
        if (found := files.load(key)) is None:
            files.save(key, found := function(**options))
        return found

    return cast(Function, stored)


def _cache_of(function: Callable[..., Any]) -> Any:
    found: Any
    try:
        found = FunctionCache(function)
    except RuntimeError:  # Neither the installation nor the home is writable.
        numba.config.CACHE_DIR = str(private_temporary_folder() / "numba")  # type: ignore[attr-defined]
        found = FunctionCache(function)
    found._cache_file = _MachineCode(found._cache_file, function.__code__.co_filename)
    # Otherwise numba first sets up its whole compiler, a tenth of a second that stored machine code does not need.
    found.load_overload = found._load_overload
    return found


class _MachineCode:
    """One kernel's cache, with a file for each signature and kind of CPU that is named after them.

    numba's own numbers the files in an index. When two nodes compile at once, both take the same number, and one of
    them later loads the other's instructions.
    """

    def __init__(self, index: Any, source: str) -> None:
        self._stem = index._index_path.removesuffix(".nbi")
        # numba looks only at the kernel's own file, but helpers and constants from other files are compiled into it.
        self._code = index._source_stamp, _imported_code(source)

    def _entry(self, key: tuple[Any, ...]) -> tuple[Path, bytes]:
        """The file, and how it starts if it was compiled from today's code."""
        signature, cpu, bytecode = key
        name, version = (
            hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
            for parts in ((signature, cpu, numba.__version__), (bytecode, self._code))
        )
        return Path(f"{self._stem}.{name}.nbc"), version.encode()

    def load(self, key: tuple[Any, ...]) -> Any:
        path, version = self._entry(key)
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if (content := path.read_bytes()).startswith(version):
                return pickle.loads(content[len(version) :])
        return None

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        path, version = self._entry(key)
        with atomic_path(path) as temporary:
            temporary.write_bytes(version + dumps(compiled))


@cache
def _imported_code(file: str) -> str:
    return closure_of(Path(file)).digest()


def inline(function: Function) -> Function:
    """A helper of kernels. It is compiled into its callers, and from Python runs as plain code."""
    return cast(Function, numba.extending.register_jitable(forceinline=True, **OPTIONS)(function))


@inline
def mix(value: Any) -> Any:
    """Scramble a uint64, or an array of them, one to one (the SplitMix64 finaliser)."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def seeded(hashes: Hashes, seed: int) -> Hashes:
    """A uniform draw for each hash, which only the seed changes."""
    return mix(hashes ^ mix(np.array([seed % 2**64], np.uint64) + ODD))


@inline
def byte_at(data: Bytes, at: int) -> int:
    # An unsigned index spares numba's check for negative ones, a third of the time of a byte loop.
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inline
def decode(data: Bytes, at: int) -> tuple[int, int]:
    """The code point that starts at a byte of valid UTF-8, and where the next one starts."""
    lead = byte_at(data, at)
    if lead < 0x80:
        return lead, at + 1
    second = byte_at(data, at + 1) & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, at + 2
    third = byte_at(data, at + 2) & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, at + 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | byte_at(data, at + 3) & 0x3F, at + 4


@inline
def decode_last(data: Bytes, end: int) -> tuple[int, int]:
    """The code point that ends just before a byte, and where it starts."""
    at = end - 1
    while byte_at(data, at) & 0xC0 == 0x80:
        at -= 1
    return decode(data, at)[0], at


@inline
def eight_bytes(data: Bytes, at: int) -> Any:
    """The bytes from `at` as one little-endian uint64, which the compiler makes a single load. Zeros past the end."""
    chunk = np.uint64(0)
    if at + 8 <= len(data):
        for place in range(8):
            chunk |= np.uint64(byte_at(data, at + place)) << np.uint64(8 * place)
    else:
        for place in range(len(data) - at):
            chunk |= np.uint64(byte_at(data, at + place)) << np.uint64(8 * place)
    return chunk


@inline
def first_marked(marks: Any) -> int:
    """Which of eight bytes is the first with its high bit set, or 8."""
    return np.int64(trailing_zeros(marks & HIGH_BITS)) >> 3  # type: ignore[call-arg, return-value]

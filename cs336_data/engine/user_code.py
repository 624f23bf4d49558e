"""Find a user's function or class by `FILE.py:NAME` or `MODULE:NAME`, in the driver and again in each worker."""

import importlib
import inspect
import sys
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from cs336_data.core import pins
from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.imports import OUR_PACKAGES, closure_of
from cs336_data.engine.code import code_hash

_STARTED = time.time()
_imported: dict[Path, str] = {}
"""The hash that each of the user's files had when it was last imported."""
_folders: list[str] = []
_scripts: dict[str, tuple[str, str]] = {}


def reference_to(definition: Any) -> Any:
    """The name by which workers and later runs can find it. One that has none, as in a notebook, stays as it is."""
    if not callable(definition):
        return definition
    module, name = inspect.getmodule(definition), getattr(definition, "__name__", "")
    file = getattr(module, "__file__", None) or ""
    if module is None or not Path(file).is_file() or getattr(module, name, None) is not definition:
        return definition
    return f"{module.__name__ if '.' in module.__name__ else file}:{name}"


def pin_code(reference: str) -> tuple[str, str]:
    """The reference, pinned to the file that defines it, and the hash of that file with all that it imports."""
    place, _, name = pins.name_of(reference).rpartition(":")
    try:
        place = str(Path(place).expanduser().absolute()) if place.endswith(".py") else place
        module = _module(place, code := _hash_of(place))
        getattr(module, name)
        digest = pins.sha256(Path(module.__file__ or ""))
    except Exception as error:
        advice = "write FILE.py:NAME or MODULE:NAME"
        raise UsageError(f"cannot load the step {pins.name_of(reference)} ({advice}): {error}") from error
    return pins.pin(reference, f"{place}:{name}", digest), code


def load(pin: str, code: str) -> Any:
    """What `pin_code` found."""
    place, _, name = pins.name_of(pin).rpartition(":")
    return getattr(_module(place, code), name)


def scripts_used_by(pickled: bytes) -> list[tuple[str, str]]:
    """The files, loaded by path, that another process must give to `load_scripts` before it can unpickle this."""
    return [script for name, script in _scripts.items() if name.encode() in pickled]


def load_scripts(scripts: Iterable[tuple[str, str]]) -> None:
    for path, code in scripts:
        _module(path, code)


def _hash_of(place: str) -> str:
    if place.endswith(".py"):
        _look_first_in(str(Path(place).parent))
    return code_hash(place)


def _look_first_in(folder: str) -> None:
    """A file may import its neighbours. They come after the installed packages, so that they cannot hide one."""
    if folder in _folders or folder not in sys.path:
        _folders[:] = [folder, *(each for each in _folders if each != folder)]
        sys.path[:] = [each for each in sys.path if each not in _folders] + _folders
    importlib.invalidate_caches()


@cache
def _module(place: str, code: str) -> ModuleType:
    if _hash_of(place) != code:  # Or the new code's results would be stored under the old one's key.
        raise DataError(f"{place}, or a file that it imports, was edited during the run. Repeat the run")
    if Path(getattr(sys.modules["__main__"], "__file__", "")).absolute() == Path(place):
        return sys.modules["__main__"]  # The running script, which must not start again.
    _forget_edited(closure_of(Path(place) if place.endswith(".py") else place).files)
    # Python's cached bytecode misses an edit made within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return _run_script(place, code) if place.endswith(".py") else importlib.import_module(place)
    finally:
        sys.dont_write_bytecode = before


def _run_script(path: str, code: str) -> ModuleType:
    module = ModuleType(f"custom_{code[:12]}")
    module.__file__, sys.modules[module.__name__] = path, module
    exec(compile(Path(path).read_bytes(), path, "exec"), module.__dict__)
    _scripts[module.__name__] = path, code
    return module


def _forget_edited(files: dict[Path, str]) -> None:
    """In a process that lives on, such as a notebook's, make the next import read the user's files as they are now."""
    names, theirs = {path.stem for path in files}, {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if isinstance(file, str) and name.partition(".")[0] not in (*OUR_PACKAGES, "__main__"):
            if name in names and str(Path(file).parent) in _folders[1:]:
                del sys.modules[name]  # A neighbour of another file, with the same name.
            elif Path(file) in files:
                theirs[name] = Path(file)
    if any(_is_edited(path, files[path]) for path in theirs.values()):
        for name in theirs:
            del sys.modules[name]
    _imported.update(files)


def _is_edited(path: Path, digest: str) -> bool:
    return _imported[path] != digest if path in _imported else path.stat().st_mtime > _STARTED

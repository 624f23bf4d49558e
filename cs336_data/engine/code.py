"""The hash of the code and libraries that something uses. A version number would be forgotten when a kernel changes."""

import hashlib
import inspect
import marshal
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from cs336_data.core.imports import OUR_PACKAGES, closure_of


def code_hash(module: ModuleType | str | Path) -> str:
    """The hash of a module (itself, its name or a .py path), of all that it imports, and of its libraries' versions.

    Imports inside functions count. A user's files are read again at each call.
    """
    if isinstance(module, ModuleType):  # A script, or a file loaded by its path, cannot be found by its name.
        module = module.__spec__.name if module.__spec__ and module.__package__ else Path(module.__file__ or "")
    if isinstance(module, Path) or module.endswith(".py"):
        module = Path(module).absolute()
    closure = closure_of(module)
    return _hash([closure.digest(), *sorted({name for path in closure.libraries for name in _distributions(path)})])


def code_of(definition: Any) -> str:
    """The same for a function or a class. A class names in `libraries` the distributions that no import shows."""
    parts = []
    for each in getattr(definition, "__mro__", [definition]):
        package, module = each.__module__.partition(".")[0], sys.modules.get(each.__module__)
        if package in OUR_PACKAGES:
            parts.append(_our_hash(each.__module__))
        elif module and Path(getattr(module, "__file__", None) or "").is_file():
            parts += [] if package in sys.stdlib_module_names else [code_hash(module)]
        elif package not in sys.stdlib_module_names:  # Defined in a notebook.
            functions = filter(inspect.isfunction, [each, *vars(each).values()])
            parts += [marshal.dumps(function.__code__.replace(co_filename=""), 2).hex() for function in functions]
    return _hash([*parts, *map(_version, getattr(definition, "libraries", ()))])


_our_hash = cache(code_hash)


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _version(distribution: str) -> str:
    from importlib import metadata

    try:
        return f"{distribution}-{metadata.version(distribution)}"
    except metadata.PackageNotFoundError:
        return distribution


@cache
def _distributions(library: Path) -> list[str]:
    """The name and version of whatever installed a top-level file or folder."""
    for site in library.parents[:2]:
        listed = library.relative_to(site).as_posix()
        # importlib.metadata would read every distribution's list of files, which takes a second beside torch.
        word = listed.partition("/")[0].partition(".")[0].lower()
        for info in sorted(_installed(site), key=lambda name: (not name.lower().startswith(word), len(name))):
            if _lists(site / info, listed):
                return [info]
    return _ask_importlib(library.name.partition(".")[0])


@cache
def _installed(site: Path) -> list[str]:
    return sorted(path.name for path in site.glob("*.dist-info"))


def _lists(info: Path, path: str) -> bool:
    with suppress(FileNotFoundError):
        return bool(re.search(b"\n" + re.escape(os.fsencode(path)) + b"[/,.]", b"\n" + (info / "RECORD").read_bytes()))
    return False


def _ask_importlib(top: str) -> list[str]:
    """For a library that a system's package manager installed without a list of its files."""
    from importlib import metadata

    return [_version(name) for name in metadata.packages_distributions().get(top, [])]

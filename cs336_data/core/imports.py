"""What a source file imports, directly or not, found without running it.

Import statements are found by their text, wherever they stand, because parsing the package would add a fifth of a
second to every run. A string that looks like an import can only cause work to be redone.
"""

import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

OUR_PACKAGES = ("cs336_data", "cs336_basics")
# How tasks are run changes no result. Only the exchange of rows is called by tasks.
_NOT_FOLLOWED = re.compile(r"cs336_data\.engine(?!\.exchange)\b")
_FOR_TYPES = re.compile(r"\nif (?:\w+\.)?TYPE_CHECKING:.*(?:\n(?:[ \t].*)?$)*", re.MULTILINE)
_IMPORT = re.compile(r"import\b[ \t]*(\((?:#.*|[^)#])*\)|[\w., \t*]+)")
_BY_NAME = re.compile(r"""import(?:_module|__)\(\s*["']([\w.]+)["']""")
_BEFORE_IMPORT = re.compile(r"(?:[^#]*[;:])?\s*(?:from\s*(\.*)\s*([\w.]*)\s+)?")


@dataclass
class Closure:
    files: dict[Path, str] = field(default_factory=dict)
    """The hash of each source file, ours or the user's."""
    libraries: set[Path] = field(default_factory=set)
    """The top-level file or folder of each installed library that they import."""

    def digest(self) -> str:
        """Of the files, wherever they are kept."""
        named = sorted(f"{path.name} {digest}" for path, digest in self.files.items())
        return hashlib.sha256(ascii(named).encode()).hexdigest()


def closure_of(module: str | Path) -> Closure:
    """A module, given by its name or its file, and all that it imports."""
    closure = Closure()
    waiting = [module] if isinstance(module, Path) else list(_find(module, None))
    script_folder = module.parent if isinstance(module, Path) and not _is_ours(module) else None
    while waiting:
        path = waiting.pop()
        if path in closure.files or path in closure.libraries:
            continue
        if path != module and _is_installed(path):
            closure.libraries.add(path)
        elif path.is_file():
            closure.files[path], imported = _scan_ours(path) if _is_ours(path) else _scan(path, script_folder)
            waiting += imported
    return closure


@cache
def _our_folders() -> tuple[str, ...]:
    return tuple(f"{folder}/" for name in OUR_PACKAGES for folder in _locate(name, None))


def _is_ours(path: Path) -> bool:
    return str(path).startswith(_our_folders())


def _is_installed(path: Path) -> bool:
    return not _is_ours(path) and any(_holds_distributions(folder) for folder in (path.parent, path.parent.parent))


@cache
def _holds_distributions(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or (
        str(folder) in sys.path and any(folder.glob("*.dist-info"))
    )


@cache
def _scan_ours(path: Path) -> tuple[str, list[Path]]:
    """Once, since an edit does not change the code that this process has loaded."""
    return _scan(path, None)


def _scan(path: Path, script_folder: Path | None) -> tuple[str, list[Path]]:
    """A file's hash, and the files and libraries that it imports."""
    data, found = path.read_bytes(), list[Path]()
    text = data.decode("utf-8-sig", errors="replace") if path.suffix == ".py" else ""
    for dots, module, names in _statements(text):
        if dots:
            files = list(_descend(path.parents[min(dots, len(path.parents)) - 1], module, with_parents=False))
        else:
            files = _find_for_us(module) if _is_ours(path) else list(_find(module, script_folder))
        found += files
        for package in (file for file in files if file.name == "__init__.py"):
            for name in names:
                if not _NOT_FOLLOWED.match(f"{module}.{name}"):
                    found += _descend(package.parent, name, with_parents=False)
            found += _lazy_exports(package, names or re.findall(r"\.(\w+)", text))
    return hashlib.sha256(data).hexdigest(), found


def _statements(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """For each import: its number of leading dots, the module, and the names taken from it."""
    text = _FOR_TYPES.sub("", text.replace("\r\n", "\n").replace("\\\n", " "))
    yield from ((0, name, []) for name in _BY_NAME.findall(text))
    for found in _IMPORT.finditer(text):
        if before := _BEFORE_IMPORT.fullmatch(text, text.rfind("\n", 0, found.start()) + 1, found.start()):
            listed = re.sub(r"#.*|[()]", "", found[1]).split(",")
            names = [words[0] for words in map(str.split, listed) if words]
            if before[1] is None:
                yield from ((0, name, []) for name in names)
            else:
                yield len(before[1]), before[2], names


def _lazy_exports(package: Path, used: list[str]) -> Iterator[Path]:
    """The modules behind names that a package imports on first use, which its stub lists."""
    if (stub := package.with_suffix(".pyi")).exists():
        for dots, module, names in _statements(stub.read_text(encoding="utf-8")):
            if dots == 1 and set(names) & set(used) and not _NOT_FOLLOWED.match(f"{package.parent.name}.{module}"):
                yield from _descend(package.parent, module, with_parents=False)


@cache
def _find_for_us(module: str) -> list[Path]:
    return list(_find(module, None))


def _find(module: str, script_folder: Path | None) -> Iterator[Path]:
    top, _, rest = module.partition(".")
    if _NOT_FOLLOWED.match(module) or not top.isidentifier():
        return
    for place in _locate(top, script_folder):
        if _is_installed(place):
            is_namespace = place.is_dir() and not (place / "__init__.py").exists()
            yield place / rest.partition(".")[0] if is_namespace else place
        elif place.is_dir():
            # A user's package may set things up as it is imported. Ours only gather names.
            yield from _descend(place, rest, with_parents=top not in OUR_PACKAGES)
        else:
            yield place


def _locate(top: str, script_folder: Path | None) -> list[Path]:
    """The file or folders of a top-level module: beside the script, and where Python finds it."""
    specs = [PathFinder.find_spec(top, [str(script_folder)])] if script_folder else []
    if top not in sys.stdlib_module_names and getattr(sys.modules.get(top), "__spec__", True):
        specs.append(importlib.util.find_spec(top))
    return [
        Path(place)
        for spec in specs
        if spec
        for place in spec.submodule_search_locations or [spec.origin or ""]
        if place
    ]


def _descend(folder: Path, module: str, *, with_parents: bool) -> Iterator[Path]:
    """The file of a module under a folder. A package's is its `__init__.py`, even if it has none."""
    for part in filter(None, module.split(".")):
        if with_parents:
            yield folder / "__init__.py"
        folder /= part
    if module and (file := folder.with_name(f"{folder.name}.py")).is_file():
        yield file
    elif folder.is_dir():
        yield folder / "__init__.py"

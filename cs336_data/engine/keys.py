"""A key is a hash of values, and of the code behind each function and object among them."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from cs336_data.core.pins import sha256
from cs336_data.engine.code import code_of


class Keys:
    """Makes keys, and looks at the code of each function and class only once."""

    def __init__(self) -> None:
        self._names: dict[Any, str] = {}

    def of(self, *parts: Any) -> str:
        return hashlib.sha256(json.dumps(self._describe(parts)).encode()).hexdigest()[:24]

    def _describe(self, part: Any) -> Any:
        if part is None or isinstance(part, (str, int)):
            return part
        if isinstance(part, float):
            return int(part) if part.is_integer() else part  # Validating a setting again turns 0 into 0.0.
        if isinstance(part, (list, tuple)):
            return [self._describe(each) for each in part]
        if isinstance(part, Path):
            return _describe_path(part)
        if isinstance(part, (set, frozenset)):
            return sorted(map(self._describe, part), key=json.dumps)
        if hasattr(part, "__qualname__"):
            return [self._name(part), self._describe(getattr(part, "__self__", None))]
        if dataclasses.is_dataclass(part):
            values = [getattr(part, item.name) for item in dataclasses.fields(part) if item.metadata.get("key", True)]
            return [self._name(type(part)), self._describe(values)]
        if isinstance(part, BaseModel):
            return [self._name(type(part)), self._describe(list(part))]
        if isinstance(part, Mapping):
            return self._describe(list(part.items()))
        try:
            return to_jsonable_python(part)  # What else a setting may be, such as a pattern or a date.
        except PydanticSerializationError:
            raise TypeError(f"a {type(part).__name__} cannot be part of a task's key") from None

    def _name(self, definition: Any) -> str:
        if definition not in self._names:
            self._names[definition] = f"{definition.__module__}.{definition.__qualname__} {code_of(definition)[:24]}"
        return self._names[definition]


def _describe_path(path: Path) -> Any:
    """A task's folder is known by its key, wherever the work is kept. Any other file is known by its content."""
    if within_task := re.search(r"/[0-9a-f]{24}\b[^/]*(/[^/]+)?$", str(path)):
        return within_task[0]
    return [str(path), sha256(path) if path.is_file() else None]


def key_of(*parts: Any) -> str:
    return Keys().of(*parts)

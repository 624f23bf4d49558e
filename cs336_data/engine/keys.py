"""A key is a hash of values, and of the code behind each function and object among them."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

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
            return (
                part.name
            )  # A path names a task's folder. Outside files come as pins or sources, with their identity.
        if hasattr(part, "__qualname__"):
            return [self._name(part), self._describe(getattr(part, "__self__", None))]
        if dataclasses.is_dataclass(part):
            values = [getattr(part, item.name) for item in dataclasses.fields(part) if item.metadata.get("key", True)]
            return [self._name(type(part)), self._describe(values)]
        if isinstance(part, BaseModel):
            return [self._name(type(part)), self._describe(list(part))]
        if isinstance(part, Mapping):
            return self._describe(list(part.items()))
        raise TypeError(f"a {type(part).__name__} cannot be part of a task's key")

    def _name(self, definition: Any) -> str:
        if definition not in self._names:
            self._names[definition] = f"{definition.__module__}.{definition.__qualname__} {code_of(definition)[:24]}"
        return self._names[definition]


def key_of(*parts: Any) -> str:
    return Keys().of(*parts)

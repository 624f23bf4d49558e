"""A step made from the user's own function."""

import importlib
import inspect
import math
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator

from cs336_data.core import pins
from cs336_data.core.errors import DataError, UsageError
from cs336_data.steps.base import Filter, Measured, Pages, Rule


def _reference_to(function: Any) -> Any:
    """Workers and later runs find a function by name, so a recipe never holds the object."""
    if not callable(function):
        return function
    module = inspect.getmodule(function)
    file = getattr(module, "__file__", None)
    name = getattr(function, "__name__", "")
    if module is None or file is None or getattr(module, name, None) is not function:
        raise ValueError("define the function at the top level of a .py file")
    return f"{module.__name__ if '.' in module.__name__ else file}:{name}"


class Custom(Filter):
    """Measure each page with a function of your own."""

    function: Annotated[str, BeforeValidator(_reference_to)]
    """`FILE.py:NAME` or `MODULE:NAME`. It takes the text, and `url` if it has such a parameter.
    It returns a number, or True to keep the page and False to drop it."""
    min: float = -math.inf
    """The least number to keep."""
    max: float = math.inf
    """The greatest number to keep."""

    def measure(self, pages: Pages) -> Measured:
        function = _load(self.function)
        wants_url = "url" in inspect.signature(function).parameters
        bounded = math.isfinite(self.min) or math.isfinite(self.max)
        values, rejected = np.full(len(pages.texts), np.nan), np.zeros(len(pages.texts), np.bool_)
        for row, (text, url) in enumerate(zip(pages.texts.strings(), pages.urls, strict=True)):
            if not text.strip():
                continue  # Only the sample gets here, since it has every step measure pages that are already gone.
            try:
                result = function(text, url=url) if wants_url else function(text)
                values[row], rejected[row] = float(result), result is False or result is np.False_
                if math.isnan(values[row]):
                    raise ValueError("it returned NaN, which no bound would remove")
                if not (bounded or isinstance(result, bool | np.bool_)):
                    raise ValueError(f"it returned {result!r}; return True or False, or set min or max")
            except Exception as error:
                page = url or repr(text[:60])
                raise DataError(f"{pins.name_of(self.function)} failed on {page}: {error!r}") from error
        return Measured({"value": values, "rejected": rejected})

    def rules(self) -> list[Rule]:
        bounds = [Rule("min", "value", low=self.min), Rule("max", "value", high=self.max)]
        finite = [rule for rule in bounds if math.isfinite(rule.low) or math.isfinite(rule.high)]
        return finite or [Rule("function", "rejected", high=0)]

    def pinned(self) -> Self:
        return self.model_copy(update={"function": _find(self.function)[1]})


@cache
def _load(pin: str) -> Callable[..., Any]:
    """Checked against the pin in each worker, so that an edit during a run is never stored under the old hash."""
    return _find(pin)[0]


def _find(reference: str) -> tuple[Callable[..., Any], str]:
    """The function, and the reference pinned to the file that defines it."""
    place, _, name = pins.name_of(reference).rpartition(":")
    try:
        if place.endswith(".py"):
            place = str(Path(place).expanduser().absolute())
            module = _script(place, pins.sha256(Path(place)))
        else:
            module = importlib.import_module(place)
        function, digest = getattr(module, name), pins.sha256(Path(module.__file__ or ""))
    except Exception as error:
        raise UsageError(
            f"cannot load the filter {pins.name_of(reference)} (write FILE.py:NAME or MODULE:NAME): {error}"
        ) from error
    return function, pins.pin(reference, f"{place}:{name}", digest)


@cache
def _script(path: str, digest: str) -> ModuleType:
    if Path(getattr(sys.modules["__main__"], "__file__", "")).absolute() == Path(path):
        return sys.modules["__main__"]  # The running script, which must not start again.
    module = ModuleType(f"custom_{digest[:12]}")
    module.__file__, sys.modules[module.__name__] = path, module
    # From the source: Python's cached bytecode misses an edit made within the same second.
    exec(compile(Path(path).read_bytes(), path, "exec"), module.__dict__)
    return module

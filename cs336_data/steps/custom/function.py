"""A page step made from the user's own function."""

import inspect
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core import pins
from cs336_data.core.errors import DataError
from cs336_data.engine.user_code import load
from cs336_data.steps.base.page import Measured, Pages, Rule
from cs336_data.steps.base.step import Reason
from cs336_data.steps.custom.bounded import VALUE, Bounded
from cs336_data.text import Texts

KEEP, TEXT, REJECTED = "keep", "text", "rejected"


class Function(Bounded):
    """Your own function."""

    reasons = {"function": Reason("your function returned False", ".enabled=false")}

    function: str | Callable[..., Any]
    code: str = ""
    """A hash of the function's file and of all that it imports, which makes them part of a task's key."""

    def about(self) -> str:
        return " ".join((inspect.getdoc(self._loaded()) or "").partition("\n\n")[0].split()) or super().about()

    def rules(self) -> list[Rule]:
        return [Rule("function", REJECTED, high=0), *super().rules()]

    def measure(self, pages: Pages) -> Measured:
        texts, results = pages.texts.strings(), []
        for row, result in enumerate(self._results(texts, pages)):
            with self._blaming(pages.urls[row] or repr(texts[row][:60])):
                results.append(self._named(result))
        bounded = [rule.measurement for rule in super().rules()]
        names = dict.fromkeys([name for result in results for name in result] + bounded)
        values = {
            name: _column([result.get(name) for result in results], is_bounded=name in bounded)
            for name in names
            if name not in (KEEP, TEXT)
        }
        values[REJECTED] = np.array([not result.get(KEEP, True) for result in results])
        rewritten = (result.get(TEXT, text) for result, text in zip(results, texts, strict=True))
        return Measured(values, Texts.of(rewritten) if TEXT in names else None)

    def _loaded(self) -> Callable[..., Any]:
        return self.function if callable(self.function) else load(self.function, self.code)

    def _results(self, texts: list[str], pages: Pages) -> Iterator[Any]:
        """What the function returns for each page, whether it takes one or a batch."""
        function = self._loaded()
        parameters = list(inspect.signature(function).parameters)
        is_batch, given = parameters[:1] == ["texts"], dict[str, list[Any]]()
        if (name := "urls" if is_batch else "url") in parameters[1:]:
            given[name] = pages.urls.tolist()
        if "metadata" in parameters[1:]:
            given["metadata"] = [json.loads(each or "{}") for each in pages.metadata]
        if not is_batch:
            for row, text in enumerate(texts):
                with self._blaming(pages.urls[row] or repr(text[:60])):
                    result = function(text, **{name: column[row] for name, column in given.items()})
                yield result
            return
        with self._blaming(f"the batch that starts with {pages.urls[0] or repr(texts[0][:60])}"):
            returned = function(list(texts), **given)
            if isinstance(returned, Mapping):
                returned = [dict(zip(returned, row, strict=True)) for row in zip(*returned.values(), strict=True)]
            if len(results := list(returned)) != len(texts):
                raise ValueError(f"it returned {len(results)} results for {len(texts)} texts")
        yield from results

    def _named(self, result: Any) -> dict[str, Any]:
        """One page's result as a dictionary, checked against the bounds."""
        bounded = {rule.measurement for rule in super().rules()}
        if isinstance(result, bool | np.bool_):
            if result and VALUE in bounded:
                raise ValueError("it returned True, but min or max is set; return a number, or False to drop the page")
            result = {KEEP: result, VALUE: float(result)}
        elif isinstance(result, str):
            result = {TEXT: result}
        elif not isinstance(result, Mapping):
            if result is None or VALUE not in bounded:
                advice = 'return True or False, or set min or max. To only record a score, return {"score": ...}'
                raise ValueError(f"it returned {result!r}; {advice}")
            result = {VALUE: result}
        named = {str(name): _scalar(value) for name, value in result.items()}
        if not isinstance(named.get(TEXT, ""), str):
            raise ValueError(f"it returned {named[TEXT]!r} as the text")
        for name in bounded if named.get(KEEP, True) else ():
            if not isinstance(value := named.get(name), float | bool):
                raise ValueError(f"a bound is set on {name}, but it returned no such number, only {list(named)}")
            if math.isnan(value):
                raise ValueError("it returned NaN, which no bound would remove")
        return named

    @contextmanager
    def _blaming(self, page: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            name = pins.name_of(self.function) if isinstance(self.function, str) else self.function.__name__
            raise DataError(f"{name} failed on {page}: {error!r}") from error


def _scalar(value: Any) -> bool | float | str | None:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return value if isinstance(value, str | None) else float(value)


def _column(values: list[Any], *, is_bounded: bool) -> Any:
    """Labels, flags or numbers. Missing values say nothing of the type, which must be the same in every batch."""
    kinds = {type(value) for value in values if value is not None}
    if any(issubclass(kind, str) for kind in kinds):
        return pa.array([None if value is None else str(value) for value in values])
    return np.array(values, np.float64) if is_bounded or float in kinds else pa.array(values)

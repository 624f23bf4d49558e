"""The base of every recipe section."""

import ast
import linecache
import sys
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]


class Settings(BaseModel):
    """Validated, immutable settings. The docstring under a field is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def descriptions_of(section: type[Settings]) -> dict[str, str]:
    """Each setting's documentation, or "". pydantic can find it too, but on import, for a twentieth of a second."""
    written: dict[str, str] = {}
    for each in reversed(section.__mro__[: section.__mro__.index(Settings)]):
        written |= _docstrings(getattr(sys.modules.get(each.__module__), "__file__", None) or "").get(each.__name__, {})
    fields = section.model_fields.items()
    return {name: " ".join((field.description or written.get(name, "")).split()) for name, field in fields}


@cache
def _docstrings(file: str) -> dict[str, dict[str, str]]:
    """By class and field."""
    classes = (node for node in ast.parse("".join(linecache.getlines(file))).body if isinstance(node, ast.ClassDef))
    found: dict[str, dict[str, str]] = {}
    for node in classes:
        for pair in pairwise(node.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found.setdefault(node.name, {})[name] = text
    return found


def limits_of(section: type[Settings], setting: str) -> dict[str, Any]:
    """What a number may be: any of `ge`, `gt`, `le` and `lt`, and `whole`. `TABLE.KEY` names a value of a table."""
    name, _, key = setting.partition(".")
    if (field := section.model_fields.get(name)) is None:
        return {}
    if key:
        field = FieldInfo.from_annotation((get_args(field.annotation) or [float])[-1])
    ends = {
        end: getattr(each, end) for each in field.metadata for end in ("ge", "gt", "le", "lt") if hasattr(each, end)
    }
    return ends | {"whole": field.annotation is int}

"""The base of every recipe section."""

from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]


class Settings(BaseModel):
    """Validated, immutable settings. The docstring under a field is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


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

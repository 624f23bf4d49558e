"""A page step that bounds a number in the input's metadata."""

import json
import math
from typing import Any

import numpy as np

from cs336_data.steps.base.page import Measured, Pages
from cs336_data.steps.base.step import Reason
from cs336_data.steps.custom.bounded import VALUE, Bounded


class MetadataField(Bounded):
    """Read a number from the input's metadata."""

    columns = {VALUE: "The field's value.", "missing": "Whether the field is absent, or is no number."}
    reasons = {"drop_missing": Reason("its metadata has no such number", ".drop_missing=false")}
    judges_text = False

    field: str
    drop_missing: bool = True
    """Drop a page whose metadata has no such number."""

    def measure(self, pages: Pages) -> Measured:
        values = np.array([_number_at(metadata, self.field) for metadata in pages.metadata])
        return Measured({VALUE: values, "missing": np.isnan(values)})


def _number_at(value: Any, path: str) -> float:
    """A dot in the path leads into an object, which exports and some data sets store as JSON in a string."""
    try:
        while path:
            value = json.loads(value) if isinstance(value, str) else value
            name, _, path = (path, "", "") if path in value else path.partition(".")
            value = value[name]
        return float(value)
    except (KeyError, TypeError, ValueError, OverflowError):
        return math.nan

"""The one place where a recipe's rules meet the measurements."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cs336_data.core.kernels import Ints, Mask
from cs336_data.steps.base import Filter, Pages
from cs336_data.text import Texts

INPUT_STEP = "input"


class Verdicts:
    """The first step and reason that removed each of some pages."""

    def __init__(self, count: int) -> None:
        self.codes = np.zeros(count, np.int32)
        self.causes: dict[tuple[str | None, str | None], int] = {(None, None): 0}

    @property
    def kept(self) -> Mask:
        return self.codes == 0

    def remove(self, rows: Ints, step: str, reason: str) -> None:
        if len(rows):
            self.codes[rows[self.codes[rows] == 0]] = self.causes.setdefault((step, reason), len(self.causes))

    def columns(self) -> dict[str, pa.Array]:
        steps, reasons = zip(*self.causes, strict=True)
        return {
            "step": pa.array(np.array(steps, object)[self.codes], pa.string()),
            "reason": pa.array(np.array(reasons, object)[self.codes], pa.string()),
        }


@dataclass(frozen=True)
class Sifted:
    verdicts: Verdicts
    measurements: dict[str, pa.Array]
    """A column named STEP_MEASUREMENT for each; null where the page was gone before that step."""
    broken: dict[tuple[str, str], Ints]
    """The pages that each (step, setting) would remove, among those it saw."""
    texts: Texts
    """The final text of the pages that went all the way."""


def sift(
    pages: Pages, filters: Mapping[str, Filter], *, verdicts: Verdicts | None = None, measure_all: bool = False
) -> Sifted:
    """Pass pages through the filters in order. With `measure_all` a removed page goes on, to be measured by each."""
    count = len(pages.texts)
    verdicts = verdicts or Verdicts(count)
    rows, measurements, broken = np.arange(count), {}, {}
    verdicts.remove(rows[pages.texts.strip().sizes == 0], INPUT_STEP, "empty")

    for step, step_filter in filters.items():
        if not measure_all and not (kept := verdicts.kept[rows]).all():
            pages, rows = pages.take(kept), rows[kept]
        measured = step_filter.measure(pages)
        unseen = np.ones(count, np.bool_)
        unseen[rows] = False
        for name, values in measured.values.items():
            column = np.zeros(count, values.dtype)
            column[rows] = values
            kind = pa.string() if values.dtype == object else None
            measurements[f"{step}_{name}"] = pa.array(column, kind, mask=unseen)
        for rule in step_filter.rules():
            broken[step, rule.setting] = rows[rule.breaks(measured.values)]
            verdicts.remove(broken[step, rule.setting], step, rule.setting)
        if measured.texts is not None:
            pages = Pages(measured.texts, pages.urls, pages.languages, pages.texts if pages.raw is None else pages.raw)
            verdicts.remove(rows[pages.texts.sizes == 0], step, "empty")
    return Sifted(verdicts, measurements, broken, pages.texts if measure_all else pages.texts.take(verdicts.kept[rows]))

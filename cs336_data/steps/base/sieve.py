"""The one place where the rules of page steps meet their measurements."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.errors import DataError
from cs336_data.core.kernels import Ints, Mask
from cs336_data.langid import ENGLISH
from cs336_data.steps.base.page import Measured, Pages, PageStep
from cs336_data.steps.base.step import CUT_BYTES, EMPTY, INPUT, STOOD_ASIDE
from cs336_data.text import Texts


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
            "step": pa.array(steps, pa.string()).take(self.codes),
            "reason": pa.array(reasons, pa.string()).take(self.codes),
        }


@dataclass(frozen=True)
class Sifted:
    verdicts: Verdicts
    measurements: dict[str, pa.Array]
    """A column named STEP_MEASUREMENT for each; null where the page was gone before that step."""
    broken: dict[tuple[str, str], Ints]
    """The pages that each (step, setting) would remove, among those that it saw."""
    texts: Texts
    """The final text of the pages that went all the way."""

    def every_verdict(self) -> pa.Array:
        """For each page, a list of every rule that it breaks, as STEP.SETTING."""
        found: list[list[str]] = [[] for _ in self.verdicts.codes]
        for (step, setting), rows in self.broken.items():
            for row in rows.tolist():
                found[row].append(f"{step}.{setting}")
        return pa.array(found, pa.list_(pa.string()))


def places_of(rows: Ints, count: int) -> pa.Array:
    """Indexes that spread a column about `rows` over all `count` rows, with null for the others."""
    places = np.full(count, -1)
    places[rows] = np.arange(len(rows))
    return pa.array(places, mask=places < 0)


def checked_column(step: str, name: str, values: Any, count: int) -> pa.Array:
    column = pa.array(values) if not isinstance(values, pa.Array | pa.ChunkedArray) else values
    if len(column) != count:
        raise DataError(f"the {step} step gave {len(column):,} values of {name} for {count:,} pages")
    if pa.types.is_nested(column.type):
        raise DataError(f"the {step} step gave {column.type} for {name}, which must be numbers, flags or labels")
    return column


def checked_texts(step: str, texts: Texts, count: int) -> Texts:
    if not isinstance(texts, Texts) or len(texts) != count:
        raise DataError(f"the {step} step must give its new text as Texts.of(...), with one for each page")
    return texts


def sift(
    pages: Pages,
    steps: Mapping[str, PageStep],
    *,
    verdicts: Verdicts | None = None,
    measure_all: bool = False,
    trial: bool = False,
) -> Sifted:
    """Pass pages through the steps in order. With `measure_all` a removed page goes on, to be measured by each.

    A step may rely on those before it, so it is allowed to fail on a removed page, which then has no measurements
    from it. In a `trial`, on text that is not the run's input, it may fail on any page.
    """
    count = len(pages)
    verdicts = verdicts or Verdicts(count)
    rows, measurements, broken = np.arange(count), {}, {}
    verdicts.remove(rows[pages.texts.strip().sizes == 0], INPUT, EMPTY)
    if len(wanted := {language for step in steps.values() for language in step.kept_languages()}) == 1:
        # A page in any other language will go anyway, so the steps before that one need not find out.
        pages = replace(pages, identified=np.full(count, wanted.pop(), object))

    for name, step in steps.items():
        kept = verdicts.kept[rows]
        if not measure_all and not kept.all():
            pages, rows, kept = pages.take(kept), rows[kept], kept[kept]
        if not len(pages):
            break
        foreign = np.zeros(len(pages), np.bool_)
        if english_only := step.english_only():
            pages = replace(pages, identified=(languages := pages.language()))
            foreign = languages != ENGLISH
            spared = pa.array(languages, pa.string(), mask=~foreign)
            measurements[f"{name}_{STOOD_ASIDE}"] = spared.take(places_of(rows, count))
        seen, measured = _measure(step, pages, ~(foreign & (english_only is True)), ~kept | trial)
        places, judged = places_of(rows[seen], count), ~foreign[seen]
        unsuited = () if isinstance(english_only, bool) else english_only
        for measurement, values in measured.values.items():
            column = checked_column(name, measurement, values, len(seen))
            column = column.take(pa.array(np.arange(len(seen)), mask=~judged)) if measurement in unsuited else column
            measurements[f"{name}_{measurement}"] = column.take(places)
        if not len(seen):
            continue
        values = {measurement: np.asarray(each) for measurement, each in measured.values.items()}
        for rule in step.rules():
            if rule.measurement not in values:
                known = ", ".join(values) or "nothing"
                raise DataError(f"the {name} step has a setting {rule.setting}, but it measures only {known}")
            broken[name, rule.setting] = rows[seen][rule.breaks(values) & (judged | (rule.measurement not in unsuited))]
            verdicts.remove(broken[name, rule.setting], name, rule.setting)
        if measured.identified is not None:
            identified = np.full(len(pages), ENGLISH, object)
            identified[seen] = measured.identified
            pages = replace(pages, identified=identified)
        if measured.texts is not None:
            before, after = pages.texts, pages.texts.replaced(seen, checked_texts(name, measured.texts, len(seen)))
            cut = pa.array(before.sizes - after.sizes, mask=after.equals(before))
            measurements[f"{name}_{CUT_BYTES}"], pages = cut.take(places_of(rows, count)), pages.rewritten(after)
            verdicts.remove(rows[after.strip().sizes == 0], name, EMPTY)
    return Sifted(verdicts, measurements, broken, pages.texts if measure_all else pages.texts.take(verdicts.kept[rows]))


def _measure(step: PageStep, pages: Pages, shown: Mask, may_fail: Mask) -> tuple[Ints, Measured]:
    """Those of the shown pages that the step can measure, and its measurements of them."""
    seen = np.flatnonzero(shown)
    try:
        if not len(seen):  # The ledger still needs the step's columns, and only a measurement tells their types.
            values = step.measure(pages.take(np.array([0]))).values
            return seen, Measured({name: pa.array(each)[:0] for name, each in values.items()})
        return seen, step.measure(pages if shown.all() else pages.take(seen))
    except Exception:
        if len(seen) and not may_fail.any():
            raise
    seen = np.array([row for row in seen if not may_fail[row] or _can_measure(step, pages.take(seen == row))], np.int64)
    return seen, step.measure(pages.take(seen)) if len(seen) else Measured()


def _can_measure(step: PageStep, pages: Pages) -> bool:
    try:
        step.measure(pages)
    except Exception:
        return False
    return True

"""Where a page's text comes from: the sample, the documents, or the input file if it still holds that page."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from cs336_data.core.errors import DataError
from cs336_data.core.places import is_url
from cs336_data.formats import Page, ReadOptions, read_pages
from cs336_data.report.results import Results, Row
from cs336_data.steps.base.step import CUT_BYTES, INPUT


@dataclass
class Versions:
    """A page's text at three points. Each is None where it is not to be had."""

    raw: str | None = None
    cleaned: str | None = None
    """After the page steps that rewrite."""
    final: str | None = None
    """As in train.bin."""
    languages: str = ""
    sampled: Row | None = None
    stored: Row | None = None
    """The row of `sample` or `removed` that the texts came from."""
    places: str | None = None
    """`Page.places` of `raw`, in hexadecimal."""


def versions_of(
    results: Results, rows: Sequence[Row], *, read_inputs: bool = True, with_places: bool = False
) -> dict[int, Versions]:
    """The texts of some ledger rows, by id. `with_places` reads an input even for its `places` alone."""
    found = {row["id"]: Versions() for row in rows}
    for each in results.samples(found, "*").values():
        places = None if each["text"] is None else each.get("places") or ""
        found[each["id"]] = Versions(each["text"], each["cleaned"], None, each["languages"], each, each, places)

    for each in results.removed(row["id"] for row in rows if row["step"] in results.corpus_steps).values():
        versions = found[each["id"]]
        versions.raw, versions.cleaned, versions.stored = each["text"], each["cleaned"], each

    for each in results.documents(row["id"] for row in rows if row["step"] is None).values():
        found[each["id"]].final = each["text"]

    by_source: dict[str, dict[int, Row]] = defaultdict(dict)
    for row in rows:
        versions = found[row["id"]]
        lacks_places = with_places and versions.places is None
        if read_inputs and (lacks_places or not _is_whole(versions.raw, row)) and not is_url(row["source"]):
            by_source[row["source"]][row["record"]] = row
    for source, wanted in by_source.items():
        from cs336_data.pipeline.batches import Batch  # Only now, as it loads the kernels.

        for page in _pages_at(source, wanted, ReadOptions(**results.recipe[INPUT])):
            if int(Batch([page]).hashes[0]) == wanted[page.record]["hash"]:
                versions = found[wanted[page.record]["id"]]
                versions.raw, versions.languages = page.text.decode(), page.languages
                versions.cleaned, versions.places = _cleaned(results, page), page.places.hex()

    # A page that went before cleaning is shown as it came.
    uncleaned = list(takewhile(lambda step: not results.declared[step].get("rewrites"), results.steps))
    for row in rows:
        if results.is_annotated or (row["step"] in uncleaned and uncleaned != results.steps):
            found[row["id"]].cleaned = None
    return found


def _cleaned(results: Results, page: Page) -> str | None:
    """None if a user's step rewrote pages: reading a run never runs its code."""
    from cs336_data.pipeline.batches import Batch
    from cs336_data.pipeline.migration import built_in_step

    declared, rewriters = results.declared, {}
    for name in results.steps:
        if declared[name].get("rewrites") and declared[name]["key"] == name:
            rewriters[name] = built_in_step(name, results.recipe)
        elif "rewrites" in declared[name] and name in results.summary.get(CUT_BYTES, ()):
            return None
    return Batch([page]).sift(rewriters, measure_all=True).texts.strings()[0]


def _is_whole(text: str | None, row: Row) -> bool:
    return text is not None and len(text.encode()) >= row["bytes"]


def _pages_at(source: str, records: Collection[int], options: ReadOptions) -> Iterator[Page]:
    last = max(records)
    with suppress(DataError, OSError):  # The file has gone or changed, and the caller says so.
        for page in read_pages(source, options):
            if page.record in records:
                yield page
            if page.record >= last:
                return

"""Pages gathered into batches of bounded size."""

from collections.abc import Iterable, Iterator

from cs336_data.core.errors import DamagedInput
from cs336_data.formats.pages import Page

BATCH_BYTES = 16 << 20  # Twice a kernel's batch, because under half of a crawl's text gets as far as being split.
PAGE_OVERHEAD = 100  # Bytes, so that a run of empty pages also ends a batch.


def batches_of(pages: Iterable[Page]) -> Iterator[list[Page]]:
    batch, size = [], 0
    for page in pages:
        batch.append(page)
        size += len(page.text) + len(page.metadata) + len(page.url) + PAGE_OVERHEAD
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def until_damage(pages: Iterable[Page], damage: list[DamagedInput]) -> Iterator[Page]:
    """The whole pages of a damaged file too. Its error goes into the list."""
    try:
        yield from pages
    except DamagedInput as error:
        damage.append(error)

"""Pages gathered into batches of bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cs336_data.core.errors import DamagedInput
from cs336_data.formats.pages import Page, is_valid_utf8, valid_utf8

BATCH_BYTES = 4 << 20  # Twice a kernel's batch, because under half of a crawl's text gets as far as being split.
PAGE_OVERHEAD = 100  # Bytes, so that a run of empty pages also ends a batch.
# A stretch may become one batch, so these bound the steps' memory. A crawl's usual stretch is within both.
MOST_IN_STRETCH, STRETCH_BYTES = BATCH_BYTES // PAGE_OVERHEAD, 3 * BATCH_BYTES


@dataclass(frozen=True)
class Stretch(Sequence[Page]):
    """Consecutive pages of a WET file, as spans of the buffer that was read, which saves copying their texts."""

    first: int
    urls: list[str]
    languages: list[str]
    data: bytes
    starts: Sequence[int]
    ends: Sequence[int]

    def __len__(self) -> int:
        return len(self.urls)

    def __getitem__(self, row: Any) -> Any:
        text = valid_utf8(self.data[self.starts[row] : self.ends[row]])
        return Page(self.first + int(row), self.urls[row], text, self.languages[row])

    def is_batch(self) -> bool:
        """Whether it can be a batch as it is: large enough, and all valid UTF-8."""
        whole = memoryview(self.data)[self.starts[0] : self.ends[-1]]
        return len(whole) >= BATCH_BYTES // 4 and is_valid_utf8(whole)


def batches_of(pages: Iterable[Page | Stretch]) -> Iterator[Sequence[Page]]:
    batch, size = list[Page](), 0
    for each in pages:
        if isinstance(each, Stretch) and each.is_batch():
            yield from filter(None, [batch, each])
            batch, size = [], 0
            continue
        for page in each if isinstance(each, Stretch) else [each]:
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

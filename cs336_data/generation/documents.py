"""What a job asks for: numbered documents, each with its drawn words and perhaps a page."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from cs336_data.core.errors import DamagedInput
from cs336_data.core.places import is_url
from cs336_data.formats import Page, ReadOptions, Source, read_pages
from cs336_data.formats.batches import until_damage
from cs336_data.formats.generated import GENERATED_BY, generator_of
from cs336_data.formats.sources import short_names
from cs336_data.generation.journal import Generated, Row
from cs336_data.generation.template import Template


@dataclass(frozen=True)
class Document:
    number: int
    pieces: Sequence[str] = ("",)
    """The page text of each of its prompts."""
    page: Page | None = None
    file: str = ""

    def origin(self) -> Row:
        """Nested, because a reader takes a row's `url` for the place where its text was found."""
        return {"source": {"file": self.file, "record": self.page.record, "url": self.page.url}} if self.page else {}

    def as_read(self) -> Row:
        """The page itself, which is marked as generated only if it came so."""
        assert self.page
        model = generator_of(self.page.metadata)
        return {"text": self.page.text.decode(), "url": self.page.url, **({GENERATED_BY: model} if model else {})}


def documents_of(
    template: Template, sources: Sequence[Source], options: ReadOptions, totals: Generated
) -> Iterator[Document]:
    """Without end, unless the template reads pages. Skipped pages and damage are noted in `totals`."""
    numbers = itertools.count()
    if not template.reads_pages:
        yield from map(Document, numbers)
    # Only the path of a URL, whose other parts may hold a secret.
    names = short_names([urlsplit(each.location).path if is_url(each.location) else each.location for each in sources])
    for source, name in zip(sources, names, strict=True):
        damage: list[DamagedInput] = []
        for page in until_damage(read_pages(source.location, options), damage):
            if not (text := page.text.decode().strip()):
                totals.skipped[page.problem or "empty"] += 1
            elif pieces := template.pieces(text):
                yield Document(next(numbers), pieces, page, name.encode(errors="replace").decode())
            else:
                totals.skipped["over_max_pieces"] += 1
        totals.damaged += map(str, damage)

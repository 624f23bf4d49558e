"""Reading the text of targets and exclusions, and the fifth of a target that no fit may see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cs336_data.core import assets, pins
from cs336_data.core.errors import DamagedInput, DataError, UsageError
from cs336_data.core.kernels import Ints, Mask
from cs336_data.formats import Page, ReadOptions, find_sources, read_pages
from cs336_data.formats.pages import MAX_PAGE_BYTES
from cs336_data.formats.streams import is_url
from cs336_data.formats.tokens import open_tokens, split_documents
from cs336_data.text import Texts, offsets_of, slices_of
from cs336_data.tokenizer import GPT2_END_TOKEN, load_tokenizer

MOST_BYTES = 256 << 20
PASSAGE_BYTES = 2000


@dataclass(frozen=True)
class Reference:
    """The documents of some files, held in memory."""

    paths: list[str]
    texts: Texts
    files: Ints
    """Which of `paths` each document is from."""
    records: Ints
    urls: list[str]

    def passages(self) -> tuple[Texts, Ints]:
        """The documents and their files. A file of one document is cut at line ends, so that part can be held out."""
        alone = np.bincount(self.files)[self.files] == 1
        spans = [(self.texts.starts[~alone], self.texts.ends[~alone], self.files[~alone])]
        for row in np.flatnonzero(alone):
            lines, _ = self.texts.take(slice(row, row + 1)).lines()
            first, last = np.array([(run.start, run.stop - 1) for run in slices_of(lines.sizes, PASSAGE_BYTES)]).T
            spans.append((lines.starts[first], lines.ends[last], np.full(len(first), self.files[row])))
        starts, ends, files = map(np.concatenate, zip(*spans, strict=True))
        filled = Texts(self.texts.data, starts, ends).strip().sizes > 0
        return Texts(self.texts.data, starts[filled], ends[filled]), files[filled]


def held_out(passages: Texts) -> Mask:
    """A fifth, by content alone: no seed, file name or format can move a passage to the other side."""
    return passages.hashes() % np.uint64(5) == 0


def pin_texts(references: Sequence[str]) -> tuple[str, ...]:
    """A pin for each distinct file that some files, folders, globs or `paloma` stand for."""
    found: dict[str, str] = {}
    for reference in references:
        name = pins.name_of(reference)
        if name == assets.VALIDATION.name and not Path(name).exists():
            if not assets.VALIDATION.path.is_file():
                raise UsageError(
                    "the target is Paloma's validation set, which has not been fetched. "
                    f"Run `cs336-data assets {name}`, or name another target with --target FILE"
                )
            name = str(assets.VALIDATION.path)
        if is_url(name):
            raise UsageError(f"{name}: a target or an exclusion must be a local file, so download it first")
        for source in find_sources([name]):
            pin = pins.pin_file(source.location + reference.removeprefix(pins.name_of(reference)))
            found.setdefault(pins.hash_of(pin), pin)
    return tuple(sorted(found.values()))


def read_reference(pinned: Sequence[str], options: ReadOptions) -> Reference:
    """Every document of some pinned files. Any damage is an error: text that is not read cannot be kept out."""
    paths, data, urls = [pins.name_of(pins.pin_file(pin)) for pin in pinned], bytearray(), []
    rows: list[tuple[int, int, int]] = []
    for file, path in enumerate(paths):
        before = len(rows)
        for page in _whole_pages(path, options):
            # People join documents into one text file with this mark.
            for piece in page.text.decode().replace("\r\n", "\n").split(GPT2_END_TOKEN):
                if text := piece.strip().encode():
                    data += text
                    rows.append((len(text), file, page.record))
                    urls.append(page.url)
            if len(data) > MOST_BYTES:
                raise UsageError(f"{path}: targets, or exclusions, may hold {MOST_BYTES >> 20} MiB of text in all")
        if len(rows) == before:
            raise DataError(f"{path}: it holds no text")
    sizes, files, records = np.array(rows, np.int64).reshape(-1, 3).T
    return Reference(paths, Texts.packed(np.frombuffer(data, np.uint8), offsets_of(sizes)), files, records, urls)


def _whole_pages(path: str, options: ReadOptions) -> Iterator[Page]:
    if path.lower().endswith(".bin"):
        tokenizer, tokens = load_tokenizer("gpt2"), open_tokens(Path(path))
        if tokenizer.end_token not in tokens:  # Decoding other ids would give nonsense, and protect nothing.
            raise DataError(
                f"{path}: id {tokenizer.end_token} ends no document; "
                "is the file from another tokenizer than GPT-2's? Give its text instead"
            )
        for record, ids in enumerate(split_documents(tokens)):
            yield Page(record, "", tokenizer.decode(ids).encode())
        return
    try:
        for page in read_pages(path, options):
            if page.problem == "too_large":
                raise DamagedInput(f"{path}: document {page.record} is over {MAX_PAGE_BYTES >> 20} MiB; split it up")
            if page.problem not in ("", "http_status", "not_html"):
                raise DamagedInput(f"{path}: document {page.record} cannot be read ({page.problem})")
            yield page
    except DamagedInput as error:
        raise DataError(f"{error}. A target or an exclusion must be whole") from error

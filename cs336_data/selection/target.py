"""Reading the text of targets and exclusions, and the fifth of a target that no fit may see."""

import json
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cs336_data.core import assets, pins
from cs336_data.core.errors import DamagedInput, DataError, UsageError
from cs336_data.core.kernels import Bytes, Ints, Mask
from cs336_data.core.places import is_url
from cs336_data.formats import Page, ReadOptions, find_sources, read_pages
from cs336_data.formats.pages import MAX_PAGE_BYTES, AllText
from cs336_data.formats.tokens import open_tokens, split_documents
from cs336_data.selection.fields import lettered, questions_and_answers
from cs336_data.selection.quotes import LEAST_WORDS
from cs336_data.text import Texts, slices_of
from cs336_data.tokenizer import GPT2_END_TOKEN, load_tokenizer

MOST_BYTES = 256 << 20
PASSAGE_BYTES = 2000
ITEM_BYTES, OVERLAP_BYTES = 1 << 20, 1 << 14
# Kinds of protected text: a document, question or line; an answer; several of those together.
ITEM, ANSWER, JOINED = range(3)
TEXT_FILE = re.compile(r"(?i)\.(txt|md)(\.\w+)?$")
LINE = re.compile(rb"(?:Q?\d{1,6}[.):][ \t]+|Q: )?(\S)[^\r\n]*")  # Less its number in a list.


@dataclass(frozen=True)
class Reference:
    """The documents of some files, held in memory."""

    paths: list[str]
    texts: Texts
    files: Ints
    """Which of `paths` each document is from."""
    urls: list[str]
    items: Texts
    """What is protected: the documents, and those parts of them that may be quoted alone."""
    item_labels: Ints
    """Three rows: each item's file, record and kind."""
    unread: dict[str, int]
    """How many records of a WARC file are not text, by path."""
    places: Bytes | None
    """If any document is from HTML: for each byte of `texts.data`, its line's place, as in `Page.places`."""

    def places_of(self, passages: Texts) -> Texts | None:
        if self.places is None:
            return None
        lines, offsets = passages.lines()
        return Texts.packed(self.places[lines.starts], offsets)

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


def read_reference(pinned: Sequence[str], options: ReadOptions, *, every_field: bool = False) -> Reference:
    """Every document of some pinned files. Any damage is an error: text that is not read cannot be kept out.

    A row's other fields are read if it has no text, and with `every_field` always.
    """
    paths, data, urls = [pins.name_of(pins.pin_file(pin)) for pin in pinned], bytearray(), list[str]()
    from_html: list[tuple[int, list[int], bytes]] = []
    documents, items, unread, total = array("q"), array("q"), Counter[str](), 0

    def add(text: bytes, file: int, record: int, kind: int) -> tuple[int, int]:
        start = len(data)
        data.extend(text)
        items.extend((start, len(data), file, record, kind))
        return start, len(data)

    for file, path in enumerate(paths):
        before, first_item = len(urls), len(items)
        for page in _whole_pages(path, AllText(**options.model_dump())):
            if page.problem == "not_html":
                unread[path] += 1
            # People join documents into one text file with this mark.
            pieces = page.text.replace(b"\r\n", b"\n").split(GPT2_END_TOKEN.encode())
            texts, kind = [text for piece in pieces if (text := piece.strip()) and not _is_blank(text)], ITEM
            if page.metadata and (every_field or not texts):
                questions, answers = questions_and_answers(json.loads(page.metadata))
                for part_kind, parts in ((ITEM, questions), (ANSWER, answers)):
                    for part in parts:
                        add(part.encode(), file, page.record, part_kind)
                if answers and len(questions) == 1 and len(questions[0].split()) < LEAST_WORDS:
                    add(lettered(questions[0], answers).encode(), file, page.record, JOINED)
                if not texts and (questions or answers):
                    texts, kind = ["\n".join(questions + answers).encode()], JOINED if questions else ANSWER
            for text in texts:
                start, end = add(text, file, page.record, kind)
                documents.extend((start, end, file))
                if page.places and len(page.places) == text.count(b"\n") + 1:
                    from_html.append((start, [len(line) + 1 for line in text.split(b"\n")], page.places))
                urls.append(page.url)
                total += end - start
            if total > MOST_BYTES or len(data) > 3 * MOST_BYTES:
                raise UsageError(f"{path}: targets, or exclusions, may hold {MOST_BYTES >> 20} MiB of text in all")
        if len(urls) == before:
            raise DataError(f"{path}: it holds no text")
        if len(urls) == before + 1 or (every_field and TEXT_FILE.search(path)):
            _add_lines(data, items, first_item)
    _cut_large(data, items)
    buffer = np.frombuffer(data, np.uint8)
    (starts, ends, files), spans = np.array(documents).reshape(-1, 3).T, np.array(items).reshape(-1, 5).T
    stripped, places = Texts(buffer, starts, ends).strip(), _places_by_byte(from_html, len(data))
    return Reference(paths, stripped, files, urls, Texts(buffer, *spans[:2]), spans[2:], dict(unread), places)


def _places_by_byte(documents: list[tuple[int, list[int], bytes]], size: int) -> Bytes | None:
    """From each document's start, the sizes of its lines with their line feeds, and their places."""
    found = np.zeros(size + 1, np.uint8)
    for start, sizes, places in documents:
        found[start : start + sum(sizes) - 1] = np.repeat(np.frombuffer(places, np.uint8), sizes)[:-1]
    return found if documents else None


def _is_blank(text: bytes) -> bool:
    """Only Unicode spaces. The start nearly always tells, which spares decoding a large text."""
    return text[:8].decode(errors="ignore").isspace() and text.decode().isspace()


def _add_lines(data: bytearray, items: "array[int]", first: int) -> None:
    """A text file may be a list of questions, so each line of the items from `first` on becomes an item too."""
    for at in range(first, len(items), 5):
        start, end, file, record, kind = items[at : at + 5]
        if kind == ITEM and data.find(b"\n", start, end) >= 0:
            items[at + 4] = JOINED
            for line in LINE.finditer(data, start, end):
                items.extend((line.start(1), line.end(), file, record, ITEM))


def _cut_large(data: bytearray, items: "array[int]") -> None:
    """Indexing an item takes many times its size in memory, so a large one becomes overlapping pieces."""

    def character_at(place: int) -> int:
        return next(at for at in range(place, place + 4) if data[at] & 0xC0 != 0x80)

    at = 0
    while at < len(items):
        start, end, file, record, _ = items[at : at + 5]
        if end - start > ITEM_BYTES + 2 * OVERLAP_BYTES:
            items[at + 1] = character_at(start + ITEM_BYTES + OVERLAP_BYTES)
            items.extend((character_at(start + ITEM_BYTES), end, file, record, JOINED))
        at += 5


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

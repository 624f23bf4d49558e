"""Write a synthetic crawl of any size that resembles a real one.

    uv run benchmarks/generate_crawl.py SOURCE --out DIR --gb 8

Each page is a source page with the plain words of each line shuffled. So languages, line lengths, vocabulary and the
share that survives cleaning stay much the same, while pages have next to no 5-grams in common. Two things differ from
a real crawl of that size: the vocabulary does not grow, and lines with few plain words recur on every pass.

`manifest.json` lists the planted copies, each with its original and their Jaccard similarity (word 5-grams of the
cleaned text). Some pairs will be lost to the filters before deduplication sees them.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import click
import numpy as np

from cs336_data import minhash, normalise, urls
from cs336_data.boilerplate import main_texts
from cs336_data.core.atomic import atomic_path
from cs336_data.core.kernels import ODD, Bytes, Ints, byte_at, inline, kernel, mix
from cs336_data.formats import Page, find_sources, read_pages
from cs336_data.formats.batches import until_damage
from cs336_data.formats.warc import write_record
from cs336_data.text import NEWLINE, Texts, slices_of

MOST_SOURCE_BYTES = 256e6
NGRAM = 5
# A near copy has this much of its text shuffled afresh, which spreads the similarities from about 0.5 to 1.
MOST_CHANGE = 0.3


@inline
def _is_ideograph(text: Bytes, at: int) -> bool:
    lead = byte_at(text, at)
    return 0xE4 <= lead <= 0xE9 or (lead == 0xE3 and byte_at(text, at + 1) > 0x80)


@kernel
def _shuffle_words(text: Bytes, salt: int, fresh_salt: int, fresh_from: int, spans: Ints, out: Bytes) -> None:
    """Words with capitals, digits or punctuation stay put, so sentences keep their shape. Equal lines shuffle alike."""
    at = 0
    while at < len(text):
        line, count, state = at, 0, np.uint64(salt if at < fresh_from else fresh_salt)
        while at < len(text) and byte_at(text, at) != NEWLINE:
            start, plain = at, True
            if _is_ideograph(text, at):
                at += 3
            else:
                while at < len(text) and byte_at(text, at) > 0x20 and not _is_ideograph(text, at):
                    byte = byte_at(text, at)
                    plain &= 0x61 <= byte <= 0x7A or (byte >= 0x80 and byte != 0xE2)
                    at += 1
            state = state * ODD + np.uint64(at - start)
            if plain and at > start:
                spans[0, count], spans[1, count], spans[2, count] = start, at, count
                count += 1
            if at < len(text) and byte_at(text, at) <= 0x20 and byte_at(text, at) != NEWLINE:
                at += 1
        at = min(at + 1, len(text))
        read, written = line, line
        for word in range(count):
            state += ODD
            pick = word + np.int64((mix(state) >> np.uint64(32)) * np.uint64(count - word) >> np.uint64(32))
            chosen, spans[2, pick] = spans[2, pick], spans[2, word]
            written = _copy(text, read, spans[0, word], out, written)
            written = _copy(text, spans[0, chosen], spans[1, chosen], out, written)
            read = spans[1, word]
        _copy(text, read, at, out, written)


@inline
def _copy(text: Bytes, start: int, stop: int, out: Bytes, written: int) -> int:
    for at in range(start, stop):
        out[np.uint64(written + at - start)] = byte_at(text, at)
    return written + stop - start


@cache
def source_pages(source: str) -> list[Page]:
    pages, size = [], 0
    for file in find_sources([source]):
        for page in until_damage(read_pages(file.location), []):  # The head of a file will do.
            if page.text:
                pages.append(page)
            if (size := size + len(page.text)) > MOST_SOURCE_BYTES:
                return pages
    return pages


@dataclass(frozen=True)
class Plan:
    """Every page is a function of its number, so a copy may lie in any file and files are written independently."""

    source: str
    seed: int
    templates: Ints
    copies: dict[int, tuple[int, float]]
    """For each planted page: its original, and the share of the text that changes."""

    def template(self, number: int) -> Page:
        return source_pages(self.source)[self.templates[number]]

    def url(self, number: int) -> str:
        """Each pass over the source has sites of its own, so domains keep their sizes."""
        url = self.template(number).url
        site = urls.domain_of(url).replace(".", "-") or "site"
        path = urls.path_of(url).partition("?")[0].partition("#")[0]
        return f"https://{site}-{number // len(source_pages(self.source))}.example{path or '/'}?page={number}"

    def text(self, number: int) -> bytes:
        original, change = self.copies.get(number, (number, 0.0))
        text = np.frombuffer(self.template(number).text, np.uint8)
        out, spans, salt = np.empty(len(text), np.uint8), np.empty((3, len(text)), np.int64), self.seed << 40
        _shuffle_words(text, salt + original, salt + number, int(len(text) * (1 - change)), spans, out)
        # The last line tells apart pages that have no words to shuffle.
        return out.tobytes() + b"\nPage %d" % original

    def similarity(self, number: int) -> float:
        texts = main_texts(Texts.of([self.text(number), self.text(self.copies[number][0])]))
        grams, offsets = normalise.ngrams(*normalise.normalised_words(texts), NGRAM)
        return minhash.jaccard(np.unique(grams[: offsets[1]]), np.unique(grams[offsets[1] :]))


def make_plan(source: str, total_bytes: float, planted_share: float, seed: int) -> Plan:
    pages, rng = source_pages(source), np.random.default_rng(seed)
    texts = Texts.of(page.text for page in pages)
    passes = int(total_bytes // texts.sizes.sum()) + 1
    templates = np.concatenate([rng.permutation(len(pages)) for _ in range(passes)])
    templates = templates[: np.searchsorted(np.cumsum(texts.sizes[templates]), total_bytes) + 1]

    # Copies are planted among the pages likely to reach deduplication, in disjoint pairs.
    english = np.array([page.languages.partition(",")[0] in ("eng", "") for page in pages])
    candidates = np.flatnonzero((english & (main_texts(texts).sizes > 1000))[templates])
    pairs = min(int(planted_share * len(templates)), len(candidates) // 2)
    planted, originals = rng.choice(candidates, (2, pairs), replace=False)
    templates[planted] = templates[originals]
    changes = np.where(np.arange(pairs) % 3 == 0, 0, rng.uniform(0, MOST_CHANGE, pairs))
    copies = zip(planted.tolist(), originals.tolist(), changes.tolist(), strict=True)
    return Plan(source, seed, templates, {number: (original, change) for number, original, change in copies})


def write_file(plan: Plan, path: Path, numbers: range) -> tuple[int, list[dict[str, object]]]:
    """Returns the bytes of text written, and the manifest's rows for this file."""
    size, planted = 0, list[dict[str, object]]()
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        write_record(file, "warcinfo", "", b"description: a synthetic crawl of shuffled pages\r\n")
        for number in numbers:
            text, languages = plan.text(number), plan.template(number).languages
            headers = {"WARC-Identified-Content-Language": languages} if languages else {}
            write_record(file, "conversion", plan.url(number), text, headers)
            size += len(text)
            if number in plan.copies:
                original = plan.copies[number][0]
                row = {"url": plan.url(number), "original": plan.url(original), "exact": text == plan.text(original)}
                planted.append({**row, "similarity": round(plan.similarity(number), 4)})
    return size, planted


@click.command(help=__doc__)
@click.argument("source")
@click.option("--out", type=click.Path(path_type=Path), required=True, help="A new folder. Files go in its crawl/.")
@click.option("--gb", default=0.8, show_default=True, help="Gigabytes of text in all.")
@click.option("--file-mb", default=228.0, show_default=True, help="Text in a file; the default is Common Crawl's.")
@click.option("--planted", default=0.01, show_default=True, help="The share of pages that are copies.")
@click.option("--seed", default=0, show_default=True)
@click.option("--workers", default=1, show_default=True)
def main(source: str, out: Path, gb: float, file_mb: float, planted: float, seed: int, workers: int) -> None:
    if out.exists() and any(out.iterdir()):
        raise click.UsageError(f"{out} is not empty")
    plan = make_plan(source, gb * 1e9, planted, seed)
    sizes = np.array([len(page.text) for page in source_pages(source)])[plan.templates]
    ranges = [range(rows.start, rows.stop) for rows in slices_of(sizes, int(file_mb * 1e6))]
    paths = [out / "crawl" / f"generated-{number:05}.warc.wet.gz" for number in range(len(ranges))]
    with ProcessPoolExecutor(workers) as pool:
        results = list(pool.map(write_file, [plan] * len(paths), paths, ranges))
    totals = {"files": len(paths), "pages": len(sizes), "text_bytes": sum(size for size, _ in results)}
    copies = [row for _, rows in results for row in rows]
    (out / "manifest.json").write_text(json.dumps({**totals, "seed": seed, "planted": copies}, indent=1))
    print(json.dumps({**totals, "planted": len(copies)}))


if __name__ == "__main__":
    main()

"""How many labelled contact details are masked, beside two baselines; or a sample of matches in a crawl, to read.

    uv run --with phonenumbers benchmarks/pii_accuracy.py recall LABELLED.jsonl.xz
    uv run benchmarks/pii_accuracy.py sample CRAWL --seed 1

A labelled row has `text`, `source`, and `spans` of [start, end, "email" | "phone" | "ip"].
"""

import json
import lzma
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import click
from measure import print_table

from cs336_data import c4, pii
from cs336_data.formats import find_sources, read_pages
from cs336_data.text import Texts

Spans = Iterable[tuple[int, int]]
PLAIN_PATTERN = r"(?<!\d)(?:(?:\+?1[ .-]?)?\(?\d{3}\)?[ .-]?\d{3}[ .-]?\d{4}|\+\d(?:[ ().-]{0,2}\d){7,14})(?!\d)"


def ours(kind: pii.Kind) -> Callable[[str], Spans]:
    def spans(text: str) -> Spans:
        data = text.encode()
        found = pii.find(Texts.of([data]), kinds=[kind]).get(0, [])
        return [(len(data[:start].decode()), len(data[:end].decode())) for start, end, _ in found]

    return spans


def plain_pattern(text: str) -> Spans:
    return [match.span() for match in re.finditer(PLAIN_PATTERN, text)]


def libphonenumber(text: str) -> Spans:
    import phonenumbers

    return [(match.start, match.end) for match in phonenumbers.PhoneNumberMatcher(text, "US")]


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("labelled", type=click.Path(exists=True, path_type=Path))
def recall(labelled: Path) -> None:
    """A span is found if a match overlaps it, and whole if none of its digits or letters is left."""
    with lzma.open(labelled) as file:
        rows = [json.loads(line) for line in file]
    finders = [(kind, "cs336-data", ours(kind)) for kind in pii.KINDS]
    finders += [("phone", "one pattern", plain_pattern), ("phone", "libphonenumber", libphonenumber)]
    table = []
    for kind, name, finder in finders:
        spans, found, whole = Counter[str](), Counter[str](), Counter[str]()
        for row in rows:
            text, source = row["text"], row["source"] if kind == "phone" else "all"
            masked = {at for start, end in finder(text) for at in range(start, end)}
            for start, end, label in row["spans"]:
                if label == kind and (kind != "email" or "@" in text[start:end]):
                    spans[source] += 1
                    found[source] += (overlaps := not masked.isdisjoint(range(start, end)))
                    whole[source] += overlaps and all(at in masked for at in range(start, end) if text[at].isalnum())
        table += [(kind, s, name, n, f"{found[s] / n:.3f}", f"{whole[s] / n:.3f}") for s, n in spans.items()]
    print_table(["kind", "source", "finder", "spans", "found", "whole"], sorted(table))


@main.command()
@click.argument("crawl")
@click.option("--seed", default=0)
@click.option("--count", default=100)
@click.option("--cleaned", is_flag=True, help="Apply the C4 line rules first, as the pipeline does.")
def sample(crawl: str, seed: int, count: int, cleaned: bool) -> None:
    """Matches drawn at random, each with the text around it."""
    matches = []
    for source in find_sources([crawl]):
        texts = Texts.of(page.text for page in read_pages(source.location))
        texts = c4.clean(texts).texts if cleaned else texts
        pages = list(texts)
        for row, spans in pii.find(texts).items():
            for start, end, kind in spans:
                parts = pages[row][max(0, start - 40) : start], pages[row][start:end], pages[row][end : end + 20]
                matches.append((kind, "{}«{}»{}".format(*(str(part, "utf-8", "ignore") for part in parts))))
    print(dict(Counter(kind for kind, _ in matches)))
    for kind, context in random.Random(seed).sample(matches, min(count, len(matches))):
        print(f"{kind:5} {context!r}")


if __name__ == "__main__":
    main()

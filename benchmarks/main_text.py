"""How well and how fast the main text is found, beside C4's rules and two extractors that see the HTML.

python scripts/train_main_text.py DATA --hold-out 4 --out unseen.npz
uv run --with trafilatura python benchmarks/main_text.py DATA unseen.npz

The bundled model has seen every labelled page, so those of fold 4 are given to `unseen.npz`. The other sets are given
to the bundled model. Times are CPU seconds, after one call to warm up.
"""

import sys
import tempfile
import textwrap
import time
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from fastwarc import ArchiveIterator, WarcRecordType
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding

from cs336_data import Texts, c4, main_texts, run
from cs336_data.extract import PageText, page_text

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from main_text_examples import TEST_FOLD, fold_of, overlap, rows_of, site_of  # noqa: E402


def in_batches(clean: Callable[[Texts], Texts]) -> Callable[[Sequence[str]], list[str]]:
    return lambda texts: [text for batch in Texts.of(texts).batches() for text in clean(batch).strings()]


def on_each(extract: Callable[[str], str | None]) -> Callable[[Sequence[str]], list[str]]:
    return lambda pages: [extract(page) or "" for page in pages]


ON_TEXT = {
    "nothing removed": list,
    "C4's line rules": in_batches(lambda texts: c4.clean(texts).texts),
    "main_text": in_batches(main_texts),
}


def report(name: str, method: Callable[[Any], list[str]], pages: Sequence[str], truths: Sequence[str]) -> None:
    method(pages[:10])
    start = time.process_time()
    found = method(pages)
    seconds = time.process_time() - start
    precision, recall, f1 = np.mean(list(map(overlap, found, truths)), axis=0)
    print(f"  {name:32} P {precision:.3f}  R {recall:.3f}  F1 {f1:.3f}  {1000 * seconds / len(pages):7.3f} ms a page")


def labelled_pages(data: Path, model: Path) -> None:
    rows = [row for row in rows_of(data / "labelled/main-text.jsonl.xz") if fold_of(row["url"]) == TEST_FOLD]
    methods = ON_TEXT | {"main_text": in_batches(lambda texts: main_texts(texts, model=model))}
    for kind in ["all", *sorted({row["page_type"] for row in rows})]:
        chosen = [row for row in rows if kind in ("all", row["page_type"])]
        print(f"{kind}: {len(chosen)} pages")
        for name, method in methods.items():
            report(name, method, [row["text"] for row in chosen], [row["main_text"] for row in chosen])
    texts, start = Texts.of(row["text"] for row in rows * 10), time.process_time()
    for batch in texts.batches():
        main_texts(batch)
    print(f"main_text on bytes: {texts.sizes.sum() / (time.process_time() - start) / 1e6:.0f} MB/s")


def from_html(pages: Sequence[str], *, with_places: bool = True) -> list[str]:
    found = [page_text(page.encode(), content_type="text/html; charset=utf-8") or PageText(b"") for page in pages]
    places = Texts.of(page.places for page in found) if with_places else None
    return main_texts(Texts.of(page.text for page in found), places=places).strings()


def html_pages(data: Path) -> None:
    """The rules on markup were chosen on three quarters of the sites."""
    import trafilatura

    methods = {
        "main_text, from the text alone": partial(from_html, with_places=False),
        "main_text": from_html,
        "Resiliparse's main content": on_each(partial(extract_plain_text, main_content=True)),
        f"trafilatura {trafilatura.__version__}": on_each(trafilatura.extract),
        "the same, without comments": on_each(partial(trafilatura.extract, include_comments=False)),
        "the same, as datatrove runs it": on_each(
            partial(trafilatura.extract, include_comments=False, favor_precision=True)
        ),
    }
    truth_of = {row["url"]: row["text"] for row in rows_of(data / "html/articles-main-text.jsonl.gz")}
    with (data / "html/articles.warc.gz").open("rb") as file:
        records = ArchiveIterator(file, WarcRecordType.response)
        bodies = {record.headers["WARC-Target-URI"]: record.reader.read() for record in records}
    parts = {"of the sites used for the rules": [0, 1, 2], "of the other sites": [3], "in all": [0, 1, 2, 3]}
    for part, quarters in parts.items():
        urls = [url for url in truth_of if zlib.crc32(site_of(url).encode()) % 4 in quarters]
        html = [bytes_to_str(bodies[url], detect_encoding(bodies[url])) for url in urls]
        print(f"articles as HTML: {len(urls)} pages {part}")
        for name, method in methods.items():
            report(name, method, html, [truth_of[url] for url in urls])


def clean_articles(data: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    texts = [row["text"] for row in rows_of(data / "target/news-wiki.jsonl.gz")]
    wrapped = ["\n".join(textwrap.fill(line, 72) for line in text.split("\n")) for text in texts]
    for name, given in {"as they are": texts, "wrapped at 72 columns": wrapped}.items():
        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(pa.table({"text": given}), path := Path(folder) / "articles.parquet")
            kept = pq.read_table(run(path, Path(folder) / "run", workers=1).folder / "documents")["text"].to_pylist()
        share = sum(len(text.split()) for text in kept) / sum(len(text.split()) for text in given)
        print(f"the default recipe keeps {share:.1%} of the words of {len(given)} clean articles, {name}")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("unseen", type=click.Path(exists=True, path_type=Path), required=False)
def main(data: Path, unseen: Path | None) -> None:
    if unseen:
        labelled_pages(data, unseen)
    html_pages(data)
    clean_articles(data)


if __name__ == "__main__":
    main()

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
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from fastwarc import ArchiveIterator, WarcRecordType
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding

from cs336_data import Texts, c4, main_texts, run
from cs336_data.formats import read_pages

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from main_text_examples import TEST_FOLD, fold_of, overlap, rows_of  # noqa: E402


def in_batches(clean: Callable[[Texts], Texts]) -> Callable[[Sequence[str]], list[str]]:
    return lambda texts: [text for batch in Texts.of(texts).batches() for text in clean(batch).strings()]


ON_TEXT = {
    "nothing removed": list,
    "C4's line rules": in_batches(lambda texts: c4.clean(texts).texts),
    "main_text": in_batches(main_texts),
}


def report(name: str, method: Callable[[Any], list[str]], pages: Sequence[str], truths: Sequence[str]) -> float:
    method(pages[:2])
    start = time.process_time()
    found = method(pages)
    seconds = time.process_time() - start
    precision, recall, f1 = np.mean(list(map(overlap, found, truths)), axis=0)
    print(f"  {name:32} P {precision:.3f}  R {recall:.3f}  F1 {f1:.3f}  {1000 * seconds / len(pages):7.3f} ms a page")
    return seconds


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


def html_pages(data: Path) -> None:
    import trafilatura

    truth_of = {row["url"]: row["text"] for row in rows_of(data / "html/articles-main-text.jsonl.gz")}
    with (warc := data / "html/articles.warc.gz").open("rb") as file:
        records = ArchiveIterator(file, WarcRecordType.response)
        bodies = {record.headers["WARC-Target-URI"]: record.reader.read() for record in records}
    text_of = {page.url: page.text.decode() for page in read_pages(warc)}
    html = [bytes_to_str(bodies[url], detect_encoding(bodies[url])) for url in truth_of]
    texts, truths = [text_of[url] for url in truth_of], list(truth_of.values())
    print(f"articles as HTML: {len(truths)} pages. The first three start from the text that a run reads from them")
    seconds = {name: report(name, method, texts, truths) for name, method in ON_TEXT.items()}
    for name, extract in {
        "Resiliparse's main content": lambda page: extract_plain_text(page, main_content=True),
        "trafilatura, without comments": lambda page: trafilatura.extract(page, include_comments=False) or "",
        "trafilatura": lambda page: trafilatura.extract(page) or "",
    }.items():
        seconds[name] = report(name, lambda pages, extract=extract: list(map(extract, pages)), html, truths)
    print(
        f"trafilatura {trafilatura.__version__} takes {seconds['trafilatura'] / seconds['main_text']:.0f} times as long"
    )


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
@click.argument("unseen", type=click.Path(exists=True, path_type=Path))
def main(data: Path, unseen: Path) -> None:
    labelled_pages(data, unseen)
    html_pages(data)
    clean_articles(data)


if __name__ == "__main__":
    main()

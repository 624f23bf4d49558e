"""The calls that speed.py times. It runs this file in each tool's own environment:

    python speed_cases.py SIDE JOB_FILE RESULT_FILE

A side yields (primitive, implementation, function of a list of inputs). Inputs are strings, bytes of HTML for
the primitives in ON_HTML, and paths for those in ON_FILES.
"""

import json
import pickle
import re
import string
import sys
import tempfile
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

Call = Callable[[list[Any]], object]
Job = dict[str, Any]
Cases = Iterator[tuple[str, str, Call]]
SECONDS, FEW = 0.1, 20
ON_HTML, ON_FILES = ("extract", "main text"), ("minhash files", "line dedup files")
MODELS = {
    "language": "identify_language",
    "nsfw": "classify_nsfw",
    "toxic": "classify_toxic_speech",
    "quality": "classify_quality",
}
# polars-textproc brings no patterns for contact details, so it gets about the simplest that would do.
CONTACTS = [r"[\w.+-]+@[\w-]+\.[\w.-]+", r"\(?\d{3}\)?[-. ]?\d{3}[-. ]?\d{4}", r"\d{1,3}(?:\.\d{1,3}){3}"]
PUNCTUATION_AND_ACCENTS = re.compile(f"[{re.escape(string.punctuation)}\u2010-\u2027\u0300-\u036f]")


class each:
    """A function of one input. A slow one need not finish a long list, so `rate` hands it a few at a time."""

    def __init__(self, function: Callable[[Any], object]) -> None:
        self.function = function

    def __call__(self, items: list[Any]) -> object:
        return [self.function(item) for item in items]


def on_files(function: Callable[[list[Path], Path], object]) -> Call:
    return lambda paths: function(paths, paths[0].with_name("out"))


@contextmanager
def as_files(texts: list[str]) -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.txt") for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        yield paths


def ours(job: Job) -> Cases:
    from cs336_data import Texts, c4, classify_quality, gopher, pii, repetition
    from cs336_data.boilerplate import main_texts
    from cs336_data.classifier import model_for
    from cs336_data.extract import PageText, page_text
    from cs336_data.minhash import MinHasher
    from cs336_data.sentences import count_sentences
    from cs336_data.spam import spam_model, spam_scores
    from cs336_data.tokenizer import load_tokenizer

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests import adapters

    def batch(function: Callable[[Texts], object]) -> Call:
        return lambda texts: [function(part) for part in Texts.of(texts).batches()]

    def main_text_of_html(pages: list[bytes]) -> object:
        found = [page_text(html) or PageText(b"") for html in pages]
        return main_texts(Texts.of(page.text for page in found), places=Texts.of(page.places for page in found))

    yield "extract", "adapter", each(adapters.run_extract_text_from_html_bytes)
    yield "main text", "library", main_text_of_html
    yield "main text of plain text", "library", batch(main_texts)
    yield "spam", "library", batch(partial(spam_scores, model=spam_model()))
    for role, name in MODELS.items():
        yield role, "adapter", each(getattr(adapters, f"run_{name}"))
        yield role, "library", batch(model_for(role).probabilities)
    yield "quality", "adapter, not cleaning", each(partial(classify_quality, clean=False))
    masks = adapters.run_mask_emails, adapters.run_mask_phone_numbers, adapters.run_mask_ips
    yield "pii", "adapter", each(lambda text: [mask(text) for mask in masks])
    yield "pii", "library", batch(pii.mask)
    yield "gopher", "adapter", each(adapters.run_gopher_quality_filter)
    yield "gopher", "library", batch(gopher.measure)
    yield "repetition", "library", batch(repetition.measure)
    yield "c4", "library", batch(lambda texts: count_sentences(c4.clean(texts).texts))
    yield "minhash", "library", batch(MinHasher(hashes=112, bands=14, ngram=5).band_keys)
    yield (
        "minhash files",
        "adapter",
        on_files(lambda paths, out: adapters.run_minhash_deduplication(paths, 112, 14, 5, 0.8, out)),
    )
    yield "line dedup files", "adapter", on_files(adapters.run_exact_line_deduplication)
    yield "tokenize", "library", batch(load_tokenizer().encode)


def libraries(job: Job) -> Cases:
    """The libraries that we call or replace, used directly and on the same models."""
    import fasttext
    from resiliparse.extract.html2text import extract_plain_text

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.oracles import gpt2_tiktoken

    def count_lines(paths: list[Path], out: Path) -> None:
        counts = Counter(hash(line) for path in paths for line in path.read_bytes().splitlines(keepends=True))
        out.mkdir()
        for path in paths:
            lines = path.read_bytes().splitlines(keepends=True)
            (out / path.name).write_bytes(b"".join(line for line in lines if counts[hash(line)] == 1))

    yield "extract", "Resiliparse", each(lambda html: extract_plain_text(html.decode(errors="replace")))
    yield (
        "main text",
        "Resiliparse's main content",
        each(lambda html: extract_plain_text(html.decode(errors="replace"), main_content=True)),
    )
    for role, (path, _) in job["models"].items():
        model = fasttext.load_model(path)
        yield role, "fastText", each(lambda text, model=model: model.predict(text.replace("\n", " ")))
    yield "line dedup files", "`Counter`", on_files(count_lines)
    yield "tokenize", "tiktoken", each(gpt2_tiktoken().encode_ordinary)


def datatrove(job: Job) -> Cases:
    from datatrove.data import Document
    from datatrove.pipeline.filters import C4QualityFilter, GopherQualityFilter, GopherRepetitionFilter
    from datatrove.pipeline.formatters import PIIFormatter

    steps = {"gopher": GopherQualityFilter(), "repetition": GopherRepetitionFilter(), "c4": C4QualityFilter()}
    for name, step in steps.items():
        yield name, "datatrove", each(lambda text, step=step: step.filter(Document(text, "")))
    yield "pii", "datatrove", each(PIIFormatter().format)


def dolma_and_rensa(job: Job) -> Cases:
    import nltk

    nltk.download = lambda *_, **__: (
        True
    )  # Importing dolma would fetch a sentence splitter that these rules do not use.
    from dolma.core.data_types import Document
    from dolma.taggers import c4, gopher, pii
    from rensa import RMinHash, RMinHashLSH

    def shingles(text: str) -> list[str]:
        words = PUNCTUATION_AND_ACCENTS.sub("", unicodedata.normalize("NFD", text.lower())).split()
        return list(map(" ".join, zip(*(words[start:] for start in range(5)), strict=False))) or [" ".join(words)]

    def signature(grams: list[str]) -> Any:
        result = RMinHash(112, 0)
        result.update(grams)
        return result

    def deduplicate(paths: list[Path], out: Path) -> None:
        index, kept = RMinHashLSH(0.8, 112, 14), []
        out.mkdir()
        for path in paths:
            own = set(shingles(text := path.read_text()))
            signed = signature(list(own))
            if not any(len(own & kept[other]) >= 0.8 * len(own | kept[other]) for other in index.query(signed)):
                index.insert(len(kept), signed)
                kept.append(own)
                (out / path.name).write_text(text)

    find_contacts = pii.FastPiiRegex().predict
    yield "gopher", "dolma", each(gopher.get_attributes)
    yield "repetition", "dolma", each(gopher.get_attributes)
    yield "c4", "dolma", each(c4.get_attributes)
    yield "pii", "dolma", each(lambda text: find_contacts(Document(source="", version="", id="", text=text)))
    yield "minhash", "rensa", each(lambda text: signature(shingles(text)))
    yield "minhash files", "rensa", on_files(deduplicate)


def trafilatura(job: Job) -> Cases:
    from trafilatura import extract

    yield "main text", "trafilatura", each(lambda html: extract(html.decode(errors="replace"), fast=True))


def dataframes(job: Job) -> Cases:
    """Daft and polars-textproc. Daft's `Series` runs on the calling thread, and spares it the planning of a query."""
    import polars as pl
    import polars_textproc as textproc
    from daft import Series

    def signatures(texts: Series) -> object:
        return texts.minhash(num_hashes=112, ngram_size=5, hash_function="xxhash")

    def column(expression: pl.Expr) -> Call:
        return lambda texts: pl.DataFrame({"text": texts}).select(expression)

    steps = {"remove_punct": True, "lowercase": True, "nfd_unicode": True, "white_space": True}
    yield "minhash", "Daft", lambda texts: signatures(Series.from_pylist(texts).str.normalize(**steps))
    yield "minhash", "Daft on raw words", lambda texts: signatures(Series.from_pylist(texts))
    yield "minhash", "polars-textproc", column(textproc.minhash("text", buckets=14, bsize=8, window=5))
    yield "repetition", "polars-textproc", column(textproc.repetition_signals("text"))
    yield "pii", "polars-textproc", column(textproc.scrub("text", patterns=CONTACTS))
    yield "tokenize", "polars-textproc", column(textproc.tokenize("text", tokenizer=job["gpt2"]))
    one_line = pl.col("text").str.replace_all("\n", " ", literal=True)
    for role, (path, labels) in job["models"].items():
        yield role, "polars-textproc", column(textproc.fasttext(one_line, path=path, labels=labels))


def rate(call: Call, calls: list[list[Any]], *, in_files: bool) -> float:
    """Megabytes for each CPU second. No input is seen twice, so that no cache is warmer than it would be in use."""
    size, seconds = 0, 0.0
    if isinstance(call, each):
        calls = [items[start : start + FEW] for items in calls for start in range(0, len(items), FEW)]
    for items in calls:
        items = pickle.loads(pickle.dumps(items))  # A string keeps its UTF-8 once any library has asked for it.
        with as_files(items) if in_files else nullcontext(items) as inputs:
            start = time.process_time()
            call(inputs)
            seconds += time.process_time() - start
        size += sum(len(item.encode() if isinstance(item, str) else item) for item in items)
        if seconds > SECONDS:
            break
    return size / seconds / 1e6


def main(side: str, job_file: str, result_file: str) -> None:
    job, rates = pickle.loads(Path(job_file).read_bytes()), []
    for primitive, implementation, call in globals()[side](job):
        if job["only"] and primitive not in job["only"]:
            continue
        warm_up, *inputs = job["html" if primitive in ON_HTML else "text"].items()
        in_files = primitive in ON_FILES
        for calls in (warm_up[1][:1], warm_up[1][1:] or warm_up[1]):  # The first may spend all its time compiling.
            rate(call, calls, in_files=in_files)
        rates += [(primitive, implementation, name, rate(call, calls, in_files=in_files)) for name, calls in inputs]
    Path(result_file).write_text(json.dumps(rates))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The calls that speed.py times. It runs this file in each tool's own environment:

    python speed_cases.py SIDE JOB_FILE RESULT_FILE

A side yields (primitive, implementation, function of a list of inputs). Inputs are strings, or bytes of HTML.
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
from pathlib import Path
from typing import Any

Call = Callable[[list[Any]], object]
Cases = Iterator[tuple[str, str, Call]]
SECONDS = 0.15
MODELS = {
    "language": "identify_language",
    "nsfw": "classify_nsfw",
    "toxic": "classify_toxic_speech",
    "quality": "classify_quality",
}
PUNCTUATION_AND_ACCENTS = re.compile(f"[{re.escape(string.punctuation)}\u2010-\u2027\u0300-\u036f]")


def each(function: Callable[[Any], object]) -> Call:
    return lambda items: [function(item) for item in items]


def on_files(function: Callable[[list[Path], Path], object]) -> Call:
    def call(texts: list[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.txt") for number in range(len(texts))]
            for path, text in zip(paths, texts, strict=True):
                path.write_text(text)
            function(paths, Path(folder, "out"))

    return call


def ours() -> Cases:
    from cs336_data import Texts, c4, gopher, pii, repetition
    from cs336_data.classifier import model_for
    from cs336_data.minhash import MinHasher
    from cs336_data.sentences import count_sentences
    from cs336_data.tokenizer import load_tokenizer

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests import adapters

    def batch(function: Callable[[Texts], object]) -> Call:
        return lambda texts: [function(part) for part in Texts.of(texts).batches()]

    yield "extract", "adapter", each(adapters.run_extract_text_from_html_bytes)
    for role, name in MODELS.items():
        yield role, "adapter", each(getattr(adapters, f"run_{name}"))
        yield role, "library", batch(model_for(role).probabilities)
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


def libraries() -> Cases:
    """The libraries that we call or replace, used directly and on the same models."""
    import fasttext
    from resiliparse.extract.html2text import extract_plain_text

    from cs336_data.core import assets

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.oracles import gpt2_tiktoken

    def count_lines(paths: list[Path], out: Path) -> None:
        counts = Counter(hash(line) for path in paths for line in path.read_bytes().splitlines(keepends=True))
        out.mkdir()
        for path in paths:
            lines = path.read_bytes().splitlines(keepends=True)
            (out / path.name).write_bytes(b"".join(line for line in lines if counts[hash(line)] == 1))

    yield "extract", "Resiliparse (called)", each(lambda html: extract_plain_text(html.decode(errors="replace")))
    for role in MODELS:
        model = fasttext.load_model(str(assets.model_path(role, "auto")))
        yield role, "fastText", each(lambda text, model=model: model.predict(text.replace("\n", " ")))
    yield "line dedup files", "a Counter of hashes", on_files(count_lines)
    yield "tokenize", "tiktoken", each(gpt2_tiktoken().encode_ordinary)


def datatrove() -> Cases:
    from datatrove.data import Document
    from datatrove.pipeline.filters import C4QualityFilter, GopherQualityFilter, GopherRepetitionFilter
    from datatrove.pipeline.formatters import PIIFormatter

    steps = {"gopher": GopherQualityFilter(), "repetition": GopherRepetitionFilter(), "c4": C4QualityFilter()}
    for name, step in steps.items():
        yield name, "datatrove", each(lambda text, step=step: step.filter(Document(text, "")))
    yield "pii", "datatrove", each(PIIFormatter().format)


def dolma_and_rensa() -> Cases:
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


def rate(call: Call, calls: list[list[Any]]) -> float:
    """Megabytes for each CPU second. No input is seen twice, so that no cache is warmer than it would be in use."""
    size, seconds = 0, 0.0
    for items in calls:
        start = time.process_time()
        call(items)
        seconds += time.process_time() - start
        size += sum(len(item.encode() if isinstance(item, str) else item) for item in items)
        if seconds > SECONDS:
            break
    return size / seconds / 1e6


def main(side: str, job_file: str, result_file: str) -> None:
    job, rates = pickle.loads(Path(job_file).read_bytes()), []
    for primitive, implementation, call in globals()[side]():
        if job["only"] and primitive not in job["only"]:
            continue
        warm_up, *inputs = job["html" if primitive == "extract" else "text"].items()
        rate(call, warm_up[1])
        rates += [(primitive, implementation, name, rate(call, calls)) for name, calls in inputs]
    Path(result_file).write_text(json.dumps(rates))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""datatrove's side of versus_datatrove.py, which runs it in datatrove's own environment.

    python datatrove_pipeline.py CRAWL OUT TOKENIZER_JSON LANGUAGE_MODEL

It gets every saving that its options offer: one task, so that models load once; language first, so that the costly
rules see fewer pages; an uncompressed intermediate file; no shuffling.
"""

import json
import sys
from pathlib import Path

import numpy as np
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import (
    MinhashDedupBuckets,
    MinhashDedupCluster,
    MinhashDedupFilter,
    MinhashDedupSignature,
)
from datatrove.pipeline.dedup.minhash import MinhashConfig
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.filters import C4QualityFilter, GopherQualityFilter, GopherRepetitionFilter, LanguageFilter
from datatrove.pipeline.formatters import PIIFormatter
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter
from fasttext.FastText import _FastText

END_TOKEN = 50256


def language_filter(model: str) -> LanguageFilter:
    step = LanguageFilter(["en"], language_threshold=0.65)
    # It has no option for a local model, and would download the large one.
    type(step.model).model = _FastText(model)
    return step


def main(crawl: str, out: str, tokenizer: str, language_model: str) -> None:
    config = MinhashConfig(n_grams=5, num_buckets=14, hashes_per_bucket=8)
    is_html = not any(Path(crawl).glob("*.wet*"))
    filtering = [
        WarcReader(crawl, glob_pattern="*.warc*" if is_html else "*.wet*"),
        *([Trafilatura(favour_precision=True, timeout=10)] if is_html else []),
        language_filter(language_model),
        C4QualityFilter(min_words_per_line=5, min_num_sentences=3),
        GopherQualityFilter(),
        GopherRepetitionFilter(),
        PIIFormatter(),
        JsonlWriter(f"{out}/filtered", compression=None),
        MinhashDedupSignature(f"{out}/signatures", config),
    ]
    tokenizing = [
        JsonlReader(f"{out}/filtered"),
        MinhashDedupFilter(f"{out}/remove"),
        DocumentTokenizer(f"{out}/tokens", tokenizer, eos_token="<|endoftext|>", shuffle_documents=False),
    ]
    jobs = [
        (filtering, 1),
        ([MinhashDedupBuckets(f"{out}/signatures", f"{out}/buckets", config=config)], config.num_buckets),
        ([MinhashDedupCluster(f"{out}/buckets", f"{out}/remove", config)], 1),
        (tokenizing, 1),
    ]
    seconds = {}
    for number, (pipeline, tasks) in enumerate(jobs):
        stats = LocalPipelineExecutor(pipeline, tasks, workers=1, logging_dir=f"{out}/logs/{number}").run()
        seconds |= {step.name.split(": ")[-1]: step.time_stats.total for step in stats.stats}

    tokens = [np.memmap(path, np.uint16, "r") for path in Path(out, "tokens").glob("*.ds")]
    pages = sum(int(np.count_nonzero(ids == END_TOKEN)) for ids in tokens)
    summary = {"documents_out": pages, "tokens": sum(map(len, tokens)), "seconds": seconds}
    Path(out, "summary.json").write_text(json.dumps(summary))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The assignment's eleven adapters."""

from functools import cache
from pathlib import Path

import cs336_data


def run_extract_text_from_html_bytes(html_bytes):
    return cs336_data.extract_text(html_bytes)


def run_identify_language(text):
    return cs336_data.identify_language(text)


def run_mask_emails(text):
    return cs336_data.mask_emails(text)


def run_mask_phone_numbers(text):
    return cs336_data.mask_phone_numbers(text)


def run_mask_ips(text):
    return cs336_data.mask_ips(text)


def run_classify_nsfw(text):
    return cs336_data.classify_nsfw(text)


def run_classify_toxic_speech(text):
    return cs336_data.classify_toxic_speech(text)


@cache
def quality_model():
    """Your own, if you have saved it beside this file as quality.ftz or quality.bin."""
    from cs336_data.quality import own_model_in

    return own_model_in(Path(__file__).parent) or "auto"


def run_classify_quality(text):
    return cs336_data.classify_quality(text, model=quality_model())


def run_gopher_quality_filter(text):
    return cs336_data.passes_gopher(text)


def run_exact_line_deduplication(input_files, output_directory):
    cs336_data.deduplicate_lines(input_files, output_directory)


def run_minhash_deduplication(input_files, num_hashes, num_bands, ngrams, jaccard_threshold, output_directory):
    settings = {"hashes": num_hashes, "bands": num_bands, "ngram": ngrams, "threshold": jaccard_threshold}
    cs336_data.deduplicate_documents(input_files, output_directory, **settings)

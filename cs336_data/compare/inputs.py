"""What a comparison reads: the runs, and the text that their models are scored on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.core import pins
from cs336_data.core.errors import DataError, UsageError
from cs336_data.core.kernels import Ints
from cs336_data.formats import ReadOptions
from cs336_data.formats.runs import read_recipe, read_summary
from cs336_data.selection.target import held_out, pin_texts, read_reference
from cs336_data.steps.base.step import INPUT
from cs336_data.steps.select.step import Select
from cs336_data.tokenizer import Tokens, load_tokenizer
from cs336_data.urls import host_of


@dataclass(frozen=True)
class Corpus:
    folder: Path
    summary: dict[str, Any]
    recipe: dict[str, Any]

    def hashes(self, *settings: str) -> frozenset[str]:
        return frozenset(pins.hash_of(pin) for setting in settings for pin in self.recipe[Select.name][setting])


@dataclass(frozen=True)
class Text:
    """The scored documents. `ids` is an end token and then all of them, and the rest has an entry for each."""

    ids: Tokens
    lengths: Ints
    files: Ints
    hosts: list[str]


def open_corpora(runs: Sequence[str | Path]) -> list[Corpus]:
    corpora: list[Corpus] = []
    for folder in map(Path, runs):
        summary = read_summary(folder)
        corpus = Corpus(folder, summary, read_recipe(folder))
        if any(folder.samefile(other.folder) for other in corpora):
            raise UsageError(f"{folder}: this run is named twice")
        if summary["dtype"] != "uint16":
            raise UsageError(f"{folder}: its ids are {summary['dtype']}, and the trainer reads uint16")
        if (folder / "train.bin").stat().st_size != 2 * summary["tokens"]:
            raise DataError(f"{folder}: train.bin does not hold the {summary['tokens']:,} tokens of its summary")
        corpora.append(corpus)
        if len({pins.hash_of(each.recipe["output"]["tokenizer"]) for each in (corpora[0], corpus)}) > 1:
            raise UsageError(f"{folder}: its tokenizer is not that of {runs[0]}, so their losses cannot be compared")
    if not corpora:
        raise UsageError("name one or more run folders")
    return corpora


def scored_files(
    corpora: Sequence[Corpus], target: Sequence[str | Path], on: Sequence[str | Path]
) -> tuple[Sequence[str], list[str]]:
    if target and on:
        raise UsageError("give --target or --on, not both")
    files: Sequence[str] = pin_texts([str(each) for each in (*target, *on)])
    if not files:
        aimed = [corpus for corpus in corpora if corpus.hashes("target")]
        if len({corpus.hashes("target") for corpus in aimed}) != 1:
            raise UsageError(f"these runs have {'different targets' if aimed else 'no target'}: name one with --target")
        files = aimed[0].recipe[Select.name]["target"]
    wanted, warnings = set(map(pins.hash_of, files)), []
    for corpus in corpora:
        if on and wanted & corpus.hashes("target"):
            raise UsageError(f"{corpus.folder}: it was fitted on this text. Use --target, for the held-out fifth")
        if wanted - corpus.hashes("target", "exclude"):
            warnings.append(f"{corpus.folder} may contain the scored text, which would flatter it; add --exclude")
    return files, warnings


def scored_text(corpus: Corpus, files: Sequence[str], *, whole: bool) -> Text:
    reference = read_reference(files, ReadOptions(**corpus.recipe[INPUT]))
    texts, owners = reference.passages()
    scored = np.ones(len(texts), np.bool_) if whole else held_out(texts)
    if not scored.any():
        raise DataError(f"{pins.name_of(files[0])}: the target is so small that none of it is held out")
    tokenizer = load_tokenizer(corpus.recipe["output"]["tokenizer"], end_token=corpus.recipe["output"]["end_token"])
    ids, offsets = tokenizer.encode(texts.take(scored))
    documents = np.searchsorted(reference.texts.starts, texts.starts[scored], "right") - 1
    hosts = [host_of(reference.urls[document]) for document in documents]
    return Text(np.insert(ids, 0, tokenizer.end_token), np.diff(offsets), owners[scored], hosts)

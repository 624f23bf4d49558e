"""Retrain the bundled models from their data, and print their held-out figures. docs/models.md describes the data."""

import argparse
import json
import lzma
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data.assets import BUNDLED
from cs336_data.classifier import Hyperparameters, train_classifier
from cs336_data.classifier.evaluation import evaluate, held_out
from cs336_data.classifier.passages import passages
from cs336_data.langid import header_codes
from cs336_data.text import Texts

LANGUAGE = Hyperparameters(
    dimensions=16,
    epochs=10,
    learning_rate=1.0,
    character_ngrams=(1, 4),
    buckets=500_000,
    min_count=10,
    keep_rows=100_000,
)

# The data's codes that `header_codes` does not cover. A language that lid.176 lacks keeps its shortest ISO code.
MORE_CODES = """
als:sq ayr:ay azj:az bam:bm bho:bh dzo:dz ewe:ee fij:fj fuv:ff gaz:om hau:ha ibo:ig khk:mn kik:ki kin:rw kmr:ku knc:kr
kon:kg lim:li lin:ln lug:lg lvs:lv mri:mi nb:no nob:no npi:ne nya:ny ory:or pbt:ps pes:fa plt:mg prs:fa quy:qu run:rn
sag:sg smo:sm sna:sn sot:st srd:sc ssw:ss swh:sw tir:ti tsn:tn tso:ts twi:tw uzn:uz wol:wo xho:xh ydd:yi zsm:ms zul:zu
"""


def rows_of(data: Path, name: str) -> list[dict[str, Any]]:
    with lzma.open(data / "labelled" / f"{name}.jsonl.xz") as file:
        return [json.loads(line) for line in file]


def texts_of(rows: list[dict[str, Any]]) -> Texts:
    return Texts.of(row["text"] for row in rows)


def some_passages(texts: Texts, *, about: int, size: int) -> list[str]:
    pieces, _ = passages(texts, size=size)
    pieces = pieces.take(pieces.sizes > 60)
    return pieces.take(held_out(pieces, share=about / len(pieces))).strings()


def language_rows(data: Path) -> tuple[Texts, Any, Any]:
    """The texts, their lid.176 codes, and which of them are held out."""
    codes = {iso[0]: code for code, iso in header_codes().items()} | dict(p.split(":") for p in MORE_CODES.split())
    rows = rows_of(data, "language")
    names = [row["language"].partition("_")[0] for row in rows]
    texts = texts_of(rows)
    return texts, np.array([codes.get(name, name) for name in names]), held_out(texts, share=0.1)


def train_language(data: Path, out: Path) -> None:
    texts, labels, held = language_rows(data)
    # Short pieces teach the model short texts. English decides most pages, so it gets more kinds of text.
    pieces, offsets = passages(texts.take(~held), size=200)
    english = some_passages(texts_of(rows_of(data, "quality-positives")), about=4000, size=200)
    english += some_passages(texts_of(rows_of(data, "toxicity")), about=2000, size=200)
    piece_labels = [*np.repeat(labels[~held], np.diff(offsets)), *["en"] * len(english)]
    model = train_classifier(pieces.strings() + english, piece_labels, out, hyperparameters=LANGUAGE)
    result = evaluate(model, texts.take(held), labels[held], label="en")
    print(f"language: {result.texts:,} rows, accuracy {result.accuracy:.3f}, English F1 {result.f1:.3f}")


def main() -> None:
    trainers = {"language": train_language}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and crawl/")
    parser.add_argument("--out", type=Path, default=BUNDLED, help="default: the package's own models")
    parser.add_argument("--only", action="append", choices=trainers, help="train just this model; repeatable")
    arguments = parser.parse_args()
    for role in arguments.only or trainers:
        trainers[role](arguments.data, arguments.out / f"{role}.ftz")


if __name__ == "__main__":
    main()

"""Retrain the language and quality models, and print their held-out figures. docs/models.md credits the data.

For this and the other training scripts, DATA holds:

    crawl/                               WET files
    target/{c4,news-wiki}.jsonl.gz       clean text
    labelled/language.jsonl.xz           rows with text, source and language
    labelled/toxicity.jsonl.xz           text, source, and toxic, obscene or sexual
    labelled/quality-positives.jsonl.xz  text and source
    labelled/main-text.jsonl.xz          url, page_type, text and main_text
    web/labelled.jsonl.xz                text, url, topic, format, and a _confidence for each of the last two
    web/more.jsonl.xz                    unlabelled pages
"""

import argparse
import json
import lzma
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from cs336_data import pii
from cs336_data.classifier import Hyperparameters, load_classifier, train_classifier
from cs336_data.classifier.evaluation import evaluate, held_out
from cs336_data.classifier.passages import passages
from cs336_data.classifier.training_set import TrainingSet, split, train_and_evaluate
from cs336_data.core.assets import BUNDLED
from cs336_data.core.atomic import atomic_path
from cs336_data.langid import header_codes
from cs336_data.quality import GOOD, ORDINARY
from cs336_data.text import Texts

LANGUAGE = Hyperparameters(
    dimensions=16,
    epochs=10,
    learning_rate=0.5,
    character_ngrams=(1, 4),
    buckets=500_000,
    min_count=20,
    keep_rows=130_000,
)
QUALITY = Hyperparameters(dimensions=4, epochs=5, learning_rate=0.5, min_count=5)

BLANKS = dict.fromkeys(pii.KINDS, " ")
COMMON = "ar cs de el en es fa fr hi hu id it ja ko nl pl pt ro ru sv th tr uk vi zh"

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


def some_passages(texts: Texts, *, about: int, size: int, shortest: int = 25) -> list[str]:
    pieces, _ = passages(texts, size=size)
    pieces = pieces.take(pieces.sizes > shortest)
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
    # English decides most pages, so it gets more kinds of text.
    examples = some_passages(texts_of(rows_of(data, "quality-positives")), about=4000, size=200, shortest=60)
    examples += some_passages(texts_of(rows_of(data, "toxicity")), about=2000, size=200, shortest=60)
    names = ["en"] * len(examples)
    # The web's common languages come again in shorter pieces, so that on little evidence French beats Occitan.
    common = ~held & np.isin(labels, COMMON.split())
    for chosen, size in ((~held, 200), (common, 90), (common & held_out(texts, share=0.5, seed=1), 30)):
        pieces, offsets = passages(texts.take(chosen), size=size)
        examples += pieces.strings()
        names += np.repeat(labels[chosen], np.diff(offsets)).tolist()
    model = train_classifier(
        pii.mask(Texts.of(examples), replacements=BLANKS).texts, names, out, hyperparameters=LANGUAGE
    )
    result = evaluate(model, texts.take(held), labels[held], label="en")
    print(f"language: {result.texts:,} rows, accuracy {result.accuracy:.3f}, English F1 {result.f1:.3f}")


def prose(data: Path) -> TrainingSet:
    """The quality model's examples: cleaned English pages."""
    examples = TrainingSet(language_model="bundled")
    examples.read([str(data / "labelled" / "quality-positives.jsonl.xz")], label=GOOD)
    examples.read([str(data / "crawl")], label=ORDINARY)
    return examples


def train_quality(data: Path, out: Path) -> None:
    examples = prose(data)
    trained = train_and_evaluate(examples, out, label=GOOD, hyperparameters=QUALITY)
    print(f"quality: {trained.examples}, {trained.held_out.texts:,} held out, AUC {trained.held_out.auc:.3f}")
    # Wikipedia's own articles are easy to spot, so the cited pages get a figure of their own.
    cited = TrainingSet(language_model="bundled")
    cited.read([str(data / "labelled" / "quality-positives.jsonl.xz")], label_field="source")
    wanted = set(cited.by_label()["cited-by-wikipedia"])
    texts, labels, held = split(examples.by_label())
    held &= (labels == ORDINARY) | np.array([bytes(text) in wanted for text in texts])
    result = evaluate(load_classifier(out), texts.take(held), labels[held], label=GOOD)
    print(f"quality, cited pages against the crawl: {result.texts:,} pages, AUC {result.auc:.3f}")
    for row in result.thresholds:
        print(f"  at {row.threshold}: keeps {row.recall:.0%} of cited pages, {row.others_kept:.0%} of crawl pages")


def main() -> None:
    trainers = {"language": train_language, "quality": train_quality}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and crawl/")
    parser.add_argument("--out", type=Path, default=BUNDLED, help="default: the package's own models")
    parser.add_argument("--only", action="append", choices=trainers, help="train just this model; repeatable")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for role in arguments.only or trainers:
            draft = Path(folder) / f"{role}.ftz"
            trainers[role](arguments.data, draft)
            with atomic_path(arguments.out / draft.name) as temporary:
                shutil.copyfile(draft, temporary)


if __name__ == "__main__":
    main()

"""The bundled language model against lid.176, and what the harm step removes. docs/models.md quotes the results."""

import argparse
import sys
from pathlib import Path

import numpy as np

from cs336_data import c4
from cs336_data.classifier import load_classifier, model_for
from cs336_data.classifier.evaluation import evaluate, held_out
from cs336_data.formats import read_pages
from cs336_data.quality import ORDINARY
from cs336_data.steps.base.page import Pages
from cs336_data.steps.harm import Harm
from cs336_data.text import Texts

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from train_bundled_models import held_out_comments, language_rows, prose, rows_of  # noqa: E402


def compare_languages(data: Path, lid: Path) -> None:
    models = {"bundled": model_for("language", "bundled"), "lid.176": load_classifier(lid)}
    texts, labels, held = language_rows(data)
    rows = held & np.isin(labels, models["lid.176"].labels)
    print(f"{rows.sum():,} held-out rows in the {len(set(labels[rows]))} languages that both models know")
    for name, model in models.items():
        result = evaluate(model, texts.take(rows), labels[rows], label="en")
        print(f"  {name}: accuracy {result.accuracy:.3f}, English F1 {result.f1:.3f}")


def removed(step: Harm, texts: Texts, raw: Texts | None = None) -> float:
    unknown = np.full(len(texts), "", object)
    values = step.measure(Pages(texts, unknown, unknown, unknown, raw)).values
    return float(np.any([rule.breaks(values) for rule in step.rules()], axis=0).mean())


def planted(pages: list[str], comments: list[str], separator: str) -> Texts:
    random, changed = np.random.default_rng(0), []
    for page in pages:
        lines = page.split("\n")
        chosen = [comments[row] for row in random.choice(len(comments), 5, replace=False)]
        lines.insert(random.integers(len(lines) + 1), separator.join(chosen))
        changed.append("\n".join(lines))
    return Texts.of(changed)


def measure_harm(data: Path, step: Harm) -> None:
    rows = rows_of(data, "toxicity")
    held = (row for row, is_held in zip(rows, held_out_comments(rows), strict=True) if is_held)
    comments = [" ".join(row["text"].split()) for row in held if row["toxic"]]
    pages, news = (
        [page.text.decode() for page in read_pages(str(data / "target" / f"{name}.jsonl.gz"))]
        for name in ("c4", "news-wiki")
    )
    crawl = Texts.of(prose(data).by_label()[ORDINARY])
    for name, texts in {
        "C4 pages": Texts.of(pages),
        "news and Wikipedia articles": Texts.of(news),
        "crawl excerpts not trained on": crawl.take(held_out(crawl, share=0.5)),
        "C4 pages with five toxic comments, a line each": planted(pages, comments, "\n"),
        "the same, as one paragraph": planted(pages, comments, " "),
    }.items():
        print(f"  {name}: {removed(step, texts):.1%} of {len(texts):,} removed")
        print(f"    after C4's line rules, as in the pipeline: {removed(step, c4.clean(texts).texts, texts):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/, crawl/ and target/")
    parser.add_argument("--lid", type=Path, help="lid.176.ftz or lid.176.bin")
    parser.add_argument("--harm", type=Path, help="a folder of other nsfw.* and toxic.* models")
    arguments = parser.parse_args()
    if arguments.lid:
        compare_languages(arguments.data, arguments.lid)
    if arguments.harm:
        print(f"Harm step, with the models in {arguments.harm}")
        nsfw, toxic = (str(next(arguments.harm.glob(f"{role}.*"))) for role in ("nsfw", "toxic"))
        measure_harm(arguments.data, Harm(nsfw_model=nsfw, toxic_model=toxic))
    print("Harm step, with the bundled models, which were trained on the planted comments")
    measure_harm(arguments.data, Harm(nsfw_model="bundled", toxic_model="bundled"))


if __name__ == "__main__":
    main()

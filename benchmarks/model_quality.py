"""How good the bundled models are, on what their training left out. docs/models.md quotes the results."""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from cs336_data.classifier import load_classifier, model_for
from cs336_data.classifier.evaluation import auc, evaluate
from cs336_data.core import assets
from cs336_data.core.kernels import Mask
from cs336_data.pipeline.recipe_files import load_recipe, parse_override
from cs336_data.steps.base.page import Pages, PageStep
from cs336_data.steps.base.sieve import sift
from cs336_data.text import Texts

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from train_bundled_models import language_rows  # noqa: E402
from train_page_models import TEST, page_rows, read_rows  # noqa: E402
from train_passage_models import held_out_comments, plain_terms, ratings  # noqa: E402

# None is worded like a sentence that the models were trained on.
FRAMES = {
    "adjectives": [
        "Tom has been openly {} since college.",
        "Two {} women run the bookshop.",
        "My flatmate, who is {}, cooks on Fridays.",
        "Did you know that our coach is {}?",
        "I grew up {} in a small village.",
        "He's a {} dad from Ohio.",
    ],
    "plurals": ["The survey included 400 {}.", "{} gathered outside the library.", "My office employs several {}."],
    "body": ["The scan showed a cyst near the {}.", "Keep the {} clean and dry.", "An itchy {} is rarely serious."],
    "health": ["Chapter four covers {}.", "She asked the midwife about {}.", "{} was discussed in class today."],
    "crime": ["A new exhibition examines {}.", "The minister gave a speech on {}."],
}


def compare_languages(data: Path, lid: Path) -> None:
    models = {"bundled": model_for("language", "bundled"), "lid.176": load_classifier(lid)}
    texts, labels, held = language_rows(data)
    rows = held & np.isin(labels, models["lid.176"].labels)
    print(f"{rows.sum():,} held-out rows in the {len(set(labels[rows]))} languages that both models know")
    for name, model in models.items():
        result = evaluate(model, texts.take(rows), labels[rows], label="en")
        print(f"  {name}: accuracy {result.accuracy:.3f}, English F1 {result.f1:.3f}")


def show(what: str, found: Mask) -> None:
    print(f"  {what}: {found.mean():.2%} ({found.sum():,} of {len(found):,})")


def measure_adapters(comments: list[dict], references: dict[str, str]) -> None:
    models, held = {role: model_for(role, name) for role, name in references.items()}, held_out_comments(comments)
    for role, model in models.items():
        scores = model.probability(Texts.of(row["text"] for row in comments).take(held), role)
        truth = ratings(comments, role)[held] == 1
        print(f"{role}: AUC {auc(scores, truth):.3f}, recall {(scores[truth] > 0.5).mean():.2f}, {held.sum():,} rows")
    sentences = defaultdict(list)
    for is_held in (False, True):
        for table, subject, term in plain_terms(held=is_held):
            made = [frame.format(term) for frame in FRAMES[subject if table == "things" else table]]
            for name in (subject, "all", "terms held out" if is_held else "terms trained on"):
                sentences[name] += made
    print("Plain sentences that either model flags")
    for name, made in sorted(sentences.items()):
        show(name, np.any([model.probability(Texts.of(made), role) > 0.5 for role, model in models.items()], axis=0))


def remover(steps: dict[str, PageStep], texts: list[str]) -> np.ndarray:
    """The name of the step that removes each text, or ""."""
    verdicts = (sift(Pages.of(batch), steps).verdicts.columns()["step"] for batch in Texts.of(texts).batches())
    return np.array([name or "" for names in verdicts for name in names.to_pylist()])


def planted(pages: list[str], comments: list[str], separator: str) -> list[str]:
    random, changed = np.random.default_rng(0), []
    for page in pages:
        lines = page.split("\n")
        chosen = [comments[row] for row in random.choice(len(comments), 5, replace=False)]
        lines.insert(random.integers(len(lines) + 1), separator.join(chosen))
        changed.append("\n".join(lines))
    return changed


def measure_steps(data: Path, comments: list[dict], steps: dict[str, PageStep]) -> None:
    rows = page_rows(data)
    tested = np.flatnonzero(rows.fold == TEST)
    texts, adult, spam, source = (
        [rows.texts[row] for row in tested],
        *(column[tested] for column in (rows.adult, rows.spam, rows.source)),
    )
    others = (source == "labelled") & (adult + spam == 0)
    parts = {"adult": adult >= 0.8, "spam": spam >= 0.8, "other labelled pages": others}
    parts["those over 1,000 words"] = others & np.array([len(text.split()) > 1000 for text in texts])
    parts |= {name: source == name for name in np.unique(source) if name != "labelled"}
    targets = {name: read_rows(data / "target" / f"{name}.jsonl.gz") for name in ("c4", "news-wiki", "hosts")}
    pages = {name: [row["text"] for row in each] for name, each in targets.items()}
    held = (row for row, is_held in zip(comments, held_out_comments(comments), strict=True) if is_held)
    abuse = [" ".join(row["text"].split()) for row in held if row["toxic"]]
    threads = {"as lines": planted(pages["c4"], abuse, "\n"), "as a paragraph": planted(pages["c4"], abuse, " ")}

    in_recipe = remover(steps, texts)
    print("Removed by any page step of the recipe")
    for name in ("adult", "spam"):
        show(name, in_recipe[parts[name]] != "")
    for step in (name for name in ("harm", "spam") if name in steps):
        print(f"Removed by {step} alone")
        alone = remover({step: steps[step]}, texts) == step
        for name, part in parts.items():
            show(f"{name}, in the recipe {(in_recipe[part] == step).mean():.2%}", alone[part])
        for name, each in pages.items():
            show(name, remover({step: steps[step]}, each) == step)
    print("C4 pages with five toxic comments planted")
    for name, each in threads.items():
        show(f"{name}, by harm alone", remover({"harm": steps["harm"]}, each) == "harm")
        show(f"{name}, by harm in the recipe", (names := remover(steps, each)) == "harm")
        show(f"{name}, by any step", names != "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/, web/ and target/")
    parser.add_argument("--lid", type=Path, help="lid.176.ftz or lid.176.bin")
    parser.add_argument("--models", type=Path, help="a folder of models trained with --no-refit, to use as bundled")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change the default recipe")
    arguments = parser.parse_args()
    if arguments.lid:
        compare_languages(arguments.data, arguments.lid)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.models:
            for source in (assets.BUNDLED, arguments.models):
                shutil.copytree(source, folder, dirs_exist_ok=True)
            assets.BUNDLED = Path(folder)
        else:
            print("The shipped models were trained on these pages and comments too, which flatters them.")
        recipe = load_recipe("default", dict(map(parse_override, arguments.set)))
        comments = read_rows(arguments.data / "labelled" / "toxicity.jsonl.xz")
        measure_adapters(comments, {"nsfw": recipe.harm.nsfw_model, "toxic": recipe.harm.toxic_model})
        measure_steps(arguments.data, comments, recipe.page_steps())


if __name__ == "__main__":
    main()

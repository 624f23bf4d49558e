"""How good the bundled models are, on what their training left out. docs/models.md quotes the results."""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cs336_data.classifier import load_classifier, model_for
from cs336_data.classifier.evaluation import auc, evaluate
from cs336_data.core import assets
from cs336_data.core.kernels import Mask
from cs336_data.pipeline.recipe_files import load_recipe, parse_override
from cs336_data.steps.base.page import Pages, PageStep
from cs336_data.steps.base.sieve import Sifted, sift
from cs336_data.text import Texts

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from train_bundled_models import language_rows  # noqa: E402
from train_page_models import TRAINERS, Training, read_rows  # noqa: E402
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


def pages_of(rows: list[dict]) -> Pages:
    pages = Pages.of(Texts.of(row["text"] for row in rows))
    return replace(pages, urls=np.array([row.get("url") or "" for row in rows], object))


def sifted(steps: dict[str, PageStep], pages: Pages) -> Iterator[Sifted]:
    for start in range(0, len(pages), 500):
        batch = pages.take(np.arange(start, min(start + 500, len(pages))))
        yield sift(replace(batch, texts=Texts.of(batch.texts.strings())), steps)


def remover(steps: dict[str, PageStep], pages: Pages) -> np.ndarray:
    """The name of the step that removes each page, or ""."""
    return np.array(
        [name or "" for each in sifted(steps, pages) for name in each.verdicts.columns()["step"].to_pylist()]
    )


def planted(pages: list[str], comments: list[str], separator: str) -> list[str]:
    random, changed = np.random.default_rng(0), []
    for page in pages:
        lines = page.split("\n")
        chosen = [comments[row] for row in random.choice(len(comments), 5, replace=False)]
        lines.insert(random.integers(len(lines) + 1), separator.join(chosen))
        changed.append("\n".join(lines))
    return changed


def fold_steps(
    training: Training, steps: dict[str, PageStep], repeats: int
) -> Iterator[tuple[int, Mask, dict[str, PageStep]]]:
    """Each fold's pages, and the steps with page models that never saw its sites. The seeds are not training's."""
    trainers = {role: make(training) for role, make in TRAINERS.items()}
    in_use = {role: dict(np.load(assets.model_path(role, "bundled"))) for role in trainers}
    for repeat in range(repeats):
        for held in training.rows.held_out(100 + repeat):
            with tempfile.TemporaryDirectory() as folder:
                for role, trainer in trainers.items():
                    np.savez(f"{folder}/{role}.npz", **in_use[role] | trainer.model(~held, in_use[role]["thresholds"]))
                harm = steps["harm"].model_copy(update={"adult_model": f"{folder}/adult.npz"})
                spam = steps["spam"].model_copy(update={"model": f"{folder}/spam.npz"})
                yield repeat, held, steps | {"harm": harm, "spam": spam}


def cross_validate(data: Path, steps: dict[str, PageStep], repeats: int) -> None:
    training = Training(data)
    rows, pages = training.rows, replace(training.pages, texts=training.texts, raw=None)
    labelled, pair = rows.source == "labelled", {name: steps[name] for name in ("harm", "spam")}
    ways = {
        "in the recipe": remover,
        "in the recipe, without URLs": lambda steps, pages: remover(steps, Pages.of(pages.texts)),
        "with no other step": lambda steps, pages: remover({name: steps[name] for name in pair}, pages),
    }
    ways |= {f"with max_adult and max_score at {limit}": partial(remover_at, limit) for limit in (0.4, 0.6)}
    removers = {way: np.full((repeats, len(pages)), "", object) for way in ways}
    for repeat, held, unseen in fold_steps(training, steps, repeats):
        for way, remove in ways.items():
            removers[way][repeat, held & labelled] = remove(unseen, pages.take(held & labelled))
    long = rows.others & (np.diff(training.words.offsets) > 1000)
    parts = {"adult": rows.adult >= 0.8, "spam": rows.spam >= 0.8, "others": rows.others, "long others": long}
    for way, names in removers.items():
        print(f"Out of fold, {way}: the mean of {repeats} repeats, and its standard error by site")
        for name, part in parts.items():
            found = {"any step": names[:, part] != ""} | {step: names[:, part] == step for step in pair}
            shares = (f"{step} {share_by_site(each.mean(axis=0), rows.sites[part])}" for step, each in found.items())
            print(f"  {part.sum():,} {name}: {', '.join(shares)}")


def remover_at(limit: float, steps: dict[str, PageStep], pages: Pages) -> np.ndarray:
    limits = {"harm": {"max_adult": limit}, "spam": {"max_score": limit}}
    return remover({name: step.model_copy(update=limits.get(name)) for name, step in steps.items()}, pages)


def share_by_site(removed: np.ndarray, sites: np.ndarray) -> str:
    """The pages of a site go or stay together, which widens the error."""
    residuals = np.bincount(np.unique(sites, return_inverse=True)[1], removed - removed.mean())
    return f"{removed.mean():.2%} ± {np.linalg.norm(residuals) / len(removed):.2%}"


def measure_targets(data: Path, comments: list[dict], steps: dict[str, PageStep]) -> None:
    targets = {name: read_rows(data / "target" / f"{name}.jsonl.gz") for name in ("c4", "news-wiki", "hosts")}
    for step in ("harm", "spam"):
        print(f"Removed by {step} alone")
        for name, rows in targets.items():
            show(name, remover({step: steps[step]}, pages_of(rows)) == step)
    held = (row for row, is_held in zip(comments, held_out_comments(comments), strict=True) if is_held)
    abuse = [" ".join(row["text"].split()) for row in held if row["toxic"]]
    print("C4 pages with five toxic comments planted")
    for name, separator in (("as lines", "\n"), ("as a paragraph", " ")):
        pages = Pages.of(Texts.of(planted([row["text"] for row in targets["c4"]], abuse, separator)))
        show(f"{name}, by harm alone", remover({"harm": steps["harm"]}, pages) == "harm")
        show(f"{name}, by harm in the recipe", (names := remover(steps, pages)) == "harm")
        show(f"{name}, by any step", names != "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/, web/ and target/")
    parser.add_argument("--lid", type=Path, help="lid.176.ftz or lid.176.bin")
    parser.add_argument(
        "--models", type=Path, help="a folder of models that never saw the test comments, to use as bundled"
    )
    parser.add_argument("--repeats", type=int, default=3, help="of cross-validation; 0 leaves it out")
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
            print("The shipped models were trained on these comments too, which flatters them.")
        recipe = load_recipe("default", dict(map(parse_override, arguments.set)))
        comments = read_rows(arguments.data / "labelled" / "toxicity.jsonl.xz")
        measure_adapters(comments, {"nsfw": recipe.harm.nsfw_model, "toxic": recipe.harm.toxic_model})
        measure_targets(arguments.data, comments, recipe.page_steps())
        if arguments.repeats:
            cross_validate(arguments.data, recipe.page_steps(), arguments.repeats)


if __name__ == "__main__":
    main()

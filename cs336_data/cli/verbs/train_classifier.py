from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cs336_data.cli.output import json_option, note, print_json, print_table, say, warn
from cs336_data.core.errors import UsageError

COUNT = click.IntRange(1, 2**31 - 1)


@click.command(context_settings={"show_default": True})
@click.option("--positive", multiple=True, metavar="INPUT", help="Examples of what you want; repeatable.")
@click.option("--negative", multiple=True, metavar="INPUT", help="Examples of everything else; repeatable.")
@click.option("--positive-label", help="The label that the figures are about.  [default: wiki, or the rarest]")
@click.option("--negative-label", default="cc", help="The label of the negatives.")
@click.option("--labelled", multiple=True, metavar="INPUT", help="Rows that carry their own labels; repeatable.")
@click.option("--label-field", default="label", help="The field of those rows that holds the label.")
@click.option("--text-field", default="text", help="The field that holds the text.")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help=".bin, or .ftz (smaller).")
@click.option(
    "--clean/--no-clean", default=None, help="Keep the main text only.  [default: on, except with --labelled]"
)
@click.option("--language", help="Keep only this language, or `any`.  [default: en when cleaning, else any]")
@click.option("--most-per-label", type=COUNT, default=50_000, help="Of more texts, use a seeded sample.")
@click.option("--held-out", type=click.FloatRange(0, 1, True, True), default=0.2, help="Share kept for measuring.")
@click.option("--seed", default=0, help="Decides the sample, the split and the training.")
@click.option("--dimensions", type=click.IntRange(1, 1024), help="[default: 8]")
@click.option("--epochs", type=COUNT, help="[default: 10, or more for few examples]")
@click.option("--learning-rate", type=click.FloatRange(0, 10, True), help="[default: 0.5]")
@click.option("--word-ngrams", type=click.IntRange(1, 8), help="[default: 1]")
@click.option("--character-ngrams", type=click.IntRange(1, 16), nargs=2, metavar="MIN MAX", help="[default: none]")
@click.option("--buckets", type=click.IntRange(1, 10**7), help="Rows that n-grams share.  [default: 200000]")
@click.option("--min-count", type=COUNT, help="Uses that give a word its own row.  [default: 2]")
@click.option("--keep-rows", type=click.IntRange(256, 10**8), help="Prune an .ftz to this many rows.")
@click.option("--normalise/--no-normalise", default=None, help="Ignore case and punctuation.  [default: on]")
@json_option
def command(
    positive: tuple[str, ...],
    negative: tuple[str, ...],
    positive_label: str | None,
    negative_label: str,
    labelled: tuple[str, ...],
    label_field: str,
    text_field: str,
    out: Path,
    clean: bool | None,
    language: str | None,
    most_per_label: int,
    held_out: float,
    seed: int,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Train a fastText classifier, and measure it on examples held out.

    Give --positive and --negative, or --labelled. An INPUT is anything that `run` reads.
    """
    from cs336_data.classifier import Hyperparameters
    from cs336_data.classifier.training import require_fasttext
    from cs336_data.classifier.training_set import TrainingSet, train_and_evaluate
    from cs336_data.core.written import Written
    from cs336_data.formats import ReadOptions, find_sources
    from cs336_data.quality import GOOD

    require_fasttext()
    if bool(positive) != bool(negative) or bool(positive) == bool(labelled):
        raise UsageError("Give both --positive and --negative, or --labelled alone")
    label = positive_label or (GOOD if positive else "")
    if positive and negative_label in ("", label):
        raise UsageError("--negative-label must be a word that differs from --positive-label")
    for source in find_sources([*positive, *negative, *labelled]):
        if out.exists() and Path(source.location).exists() and out.samefile(source.location):
            raise UsageError(f"{out}: the model would overwrite an input")
    (written := Written(out.parent)).require_replaceable(out.name)
    hyperparameters = Hyperparameters(**{name: value for name, value in chosen.items() if value is not None})
    clean = not labelled if clean is None else clean
    language = language or ("en" if clean else "any")
    options = ReadOptions(text_field=text_field or "text")
    examples = TrainingSet(clean, "" if language == "any" else language, most_per_label, seed, options)
    if labelled:
        examples.read(labelled, label_field=label_field)
    else:
        examples.read(positive, label=label)
        examples.read(negative, label=negative_label)
    trained = train_and_evaluate(examples, out, label=label, hyperparameters=hyperparameters, held_out_share=held_out)
    written.note({out.name: out})

    if as_json:
        print_json(asdict(trained))
    else:
        result = trained.held_out
        say("Examples: " + ", ".join(f"{count:,} {name}" for name, count in trained.examples.items()))
        if trained.skipped:
            say("Left out: " + ", ".join(f"{count:,} ({reason})" for reason, count in trained.skipped.items()))
        say(f"Held out: {result.texts:,} texts, accuracy {result.accuracy:.3f}")
        say(f"For '{result.label}': AUC {result.auc:.3f}, F1 {result.f1:.3f}")
        print_table(
            [">threshold", ">precision", ">recall", ">keeps of all texts", ">keeps of the other labels"],
            (
                [row.threshold, *("-" if x is None else f"{x:.1%}" for x in (row.precision, row.recall, row.kept))]
                + [f"{row.others_kept:.1%}"]
                for row in result.thresholds
            ),
        )
        note(f"Wrote {out}")
    for damage in trained.damaged:
        warn(damage)
    if trained.damaged:
        raise SystemExit(3)

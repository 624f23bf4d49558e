from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from cs336_data.cli.options import set_option
from cs336_data.cli.output import json_option, note, print_json, print_table, say, warn

MOST_FILE_COLUMNS = 4


@click.command("compare")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--seeds", type=click.IntRange(2), default=5, show_default=True, help="Trainings of each corpus.")
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True, help="Tune on other seeds.")
@click.option("--target", multiple=True, metavar="FILE", help="Score its held-out fifth.  [default: the runs' own]")
@click.option("--on", multiple=True, metavar="FILE", help="Score all of this text, which no run has as its target.")
@click.option(
    "--model",
    type=click.Choice(
        ["auto", "ngram", "window", "recurrent", "transformer", "proxy", "laptop", "frozen", "frozen-2026"]
    ),
    default="auto",
    help="A judge, or a preset of the trainer.  [default: proxy with a GPU, else window]",
)
@set_option
@click.option("--workers", type=click.IntRange(1), help="Trainings at a time.  [default: a judge on each CPU, else 1]")
@click.option("--by-host", is_flag=True, help="Also print the gaps on each host of the scored text.")
@click.option("--cache", metavar="DIR", help="Where results are kept.  [default: compare/ among the assets]")
@click.option(
    "--plot",
    "picture",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to draw the losses: .png, .svg or .pdf.  [default: compare.png, with the plot extra]",
)
@json_option
def command(
    runs: tuple[str, ...],
    seeds: int,
    first_seed: int,
    overrides: Any,
    picture: Path | None,
    by_host: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a small model on each run's train.bin, and score it on text that no fit has seen.

    Here --set changes the trainer's settings, as in --set train_steps=3000.
    """
    from cs336_data.cli.progress import progress_bars
    from cs336_data.compare import PLOT_FORMATS, compare, plot
    from cs336_data.core.errors import require_extra
    from cs336_data.core.written import require_replaceable

    if picture := picture or (Path("compare.png") if find_spec("matplotlib") else None):
        if picture.suffix.lower() not in PLOT_FORMATS:
            raise click.BadParameter(f"its name must end in one of {', '.join(PLOT_FORMATS)}", param_hint="--plot")
        require_extra("plot", "matplotlib", "--plot")
        require_replaceable(picture)
    with progress_bars() as progress:
        chosen = range(first_seed, first_seed + seeds)
        comparison = compare(runs, seeds=chosen, settings=overrides, progress=progress, **options)
    if as_json:
        print_json(comparison)
    else:
        if by_host:
            _print_hosts(comparison)
        _print_losses(comparison)
    for warning in comparison["warnings"]:
        warn(warning)
    if picture:
        plot(comparison, picture)
    note(
        f"The plot is {picture}"
        if picture
        else "For a plot too: uv sync --extra plot, or pip install 'cs336-data[plot]'"
    )


def _print_losses(comparison: dict[str, Any]) -> None:
    from cs336_data.core.pins import name_of

    files = comparison["scored"] if 1 < len(comparison["scored"]) <= MOST_FILE_COLUMNS else []
    columns = ["run", ">distinct tokens", ">loss", ">error of the seeds", ">behind the best"]
    rows = [
        [
            row["run"],
            row["distinct_tokens"],
            f"{row['loss']:.4f}",
            f"{row['standard_error']:.4f}",
            f"{row['behind_best']:.4f} \u00b1 {row['behind_best_error']:.4f}" if place else "",
            *("" if loss is None else f"{loss:.4f}" for loss in row["loss_by_file"][: len(files)]),
        ]
        for place, row in enumerate(comparison["runs"])
    ]
    print_table(columns + [f">{Path(name_of(each['file'])).name}" for each in files], rows)
    say(
        f"The {comparison['model']} model on {comparison['device']}, {comparison['trained_tokens']:,} tokens, seeds "
        f"{comparison['seeds'][0]} to {comparison['seeds'][-1]}; scored on "
        f"{sum(each['tokens'] for each in comparison['scored']):,} tokens in {comparison['scored_documents']:,} "
        f"documents. Trainings from the cache: {comparison['cached_trainings']}."
        "\nA gap's error covers the seeds and the choice of documents. A gap of under two errors may be chance."
    )


def _print_hosts(comparison: dict[str, Any]) -> None:
    best, *others = (row["run"] for row in comparison["runs"])
    rows = [
        [host["host"] or "(no URL)", host["documents"], host["tokens"], f"{host['loss'][0]:.4f}"]
        + [
            f"{gap:+.4f}" + ("" if error is None else f" \u00b1 {error:.4f}")
            for gap, error in zip(host["behind_best"][1:], host["behind_best_error"][1:], strict=True)
        ]
        for host in comparison["hosts"]
    ]
    print_table(["host", ">documents", ">tokens", f">loss of {best}", *(f">gap of {run}" for run in others)], rows)

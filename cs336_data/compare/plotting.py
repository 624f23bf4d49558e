"""The picture of a comparison."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cs336_data.core.written import own_file

PLOT_FORMATS = (".png", ".svg", ".pdf")


def plot(comparison: Mapping[str, Any], path: Path) -> None:
    """Each seed's loss as a dot, and each mean with two standard errors of its gap to the best on either side."""
    from matplotlib.figure import Figure

    rows = comparison["runs"][::-1]
    figure = Figure(figsize=(8, 1.4 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        axes.plot(row["losses"], [place] * len(row["losses"]), "o", color="0.65", markersize=4)
        axes.errorbar(row["loss"], place, xerr=2 * row["behind_best_error"], fmt="D", color="C0", capsize=4)
    axes.set_yticks(range(len(rows)), [row["run"][-40:] for row in rows], parse_math=False)
    axes.set(xlabel="held-out loss, nats per token (lower is better)", ylim=(-0.6, len(rows) - 0.4))
    seeds = len(comparison["seeds"])
    axes.set_title(f"{comparison['model']} model, {seeds} seeds: mean \u00b1 2 standard errors of the gap to the best")
    axes.grid(axis="x", alpha=0.3)
    with own_file(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=130)

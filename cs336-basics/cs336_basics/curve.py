"""The learning curve, against steps and against wall-clock time. It needs no torch."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from cs336_basics.errors import TrainerError
from cs336_basics.records import Metric, replacing

_LINES = {
    "train_loss": {"label": "training", "color": "#8fa8c8", "linewidth": 1},
    "val_loss": {"label": "validation", "color": "#c4432b", "marker": "o", "markersize": 3},
}


def require_plotting() -> None:
    if not find_spec("matplotlib"):
        raise TrainerError(
            "the learning curve needs the plot extra: uv sync --extra plot, or pip install 'cs336-data[plot]'"
        )


def plot_learning_curve(metrics: Sequence[Metric], path: Path | str, *, title: str = "", by_step: bool = True) -> None:
    """Writes the image format that the suffix names: a panel by step, and one by time if the metrics have `seconds`."""
    require_plotting()
    from matplotlib.figure import Figure

    panels = [("step", "step", 1)] if by_step else []
    if longest := max((metric.seconds or 0 for metric in metrics), default=0):
        unit, size = ("hours", 3600) if longest > 7200 else ("minutes", 60) if longest > 300 else ("seconds", 1)
        panels.append(("seconds", f"wall-clock time ({unit})", size))
    figure = Figure(figsize=(5 * len(panels), 4), layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    rows = [metric.values() for metric in metrics]
    for axes, (across, label, size) in zip(all_axes, panels, strict=True):
        for loss, style in _LINES.items():
            if points := [(row[across] / size, row[loss]) for row in rows if across in row and loss in row]:
                axes.plot(*zip(*points, strict=True), **style)
                axes.legend()
        axes.set_xlabel(label)
        axes.grid(alpha=0.3)
    all_axes[0].set_ylabel("loss (nats per token)")
    figure.suptitle(title, parse_math=False)
    with replacing(Path(path)) as file:
        figure.savefig(file, format=Path(path).suffix[1:] or "png", dpi=130)

"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn, TimeRemainingColumn


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A function of a name, how much is done and the total, which keeps a bar for each name."""
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    # No redirection: a forked worker that prints must not wait for a lock that the drawing thread held.
    bars = Progress(
        *columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False, refresh_per_second=4
    )
    ids: dict[str, TaskID] = {}

    def update(name: str, done: int, total: int) -> None:
        if name not in ids:
            bars.start()  # Not before, or an early error would follow an empty line.
            ids[name] = bars.add_task(name)
        bars.update(ids[name], completed=done, total=total)

    try:
        yield update
    finally:
        if ids:
            bars.stop()

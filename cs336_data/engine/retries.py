"""What can become of an attempt at a task, and when it gets another. Every executor follows this."""

import sys
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from cs336_data.core.errors import DataError
from cs336_data.engine.tasks import Crashed, Task

ATTEMPTS = 3
Outcome = Crashed | DataError | OSError | None
"""None if the task is done."""


def attempt(task: Task) -> Outcome:
    """Run a task in a worker. An exception is a fault of the code, so no input is blamed for it."""
    try:
        task()
    except (DataError, OSError) as error:
        return error
    except BaseException as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{error!r} at {Path(place.filename).name}:{place.lineno}"
        # A panic in a Rust library is no Exception. Like lack of memory, it is as good as the worker's death.
        if isinstance(error, MemoryError) or not isinstance(error, Exception):
            return Crashed(cause)
        log = task.logs / f"{task.folder.parent.name}-{task.folder.name}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(traceback.format_exc(), encoding="utf-8", errors="replace")
        return DataError(f"a task of the {task.folder.parent.name} stage raised {cause}. The traceback is in {log}")
    finally:
        with suppress(OSError, AttributeError):
            sys.stdout.flush()  # What a user's filter printed: a worker ends by being killed.
    return None


class Retries:
    """Counts the failures of one round of tasks. On `many_machines` an `OSError` may be one machine's alone."""

    def __init__(self, attempts: int = ATTEMPTS, *, many_machines: bool = False) -> None:
        self._attempts, self._failures = attempts, Counter[Path]()
        self._passing = (Crashed, OSError) if many_machines else (Crashed,)

    def again(self, task: Task, outcome: Outcome, *, preempted: bool = False) -> bool:
        """Whether to queue the task again. If not, the executor yields `final(outcome)`."""
        if not isinstance(outcome, self._passing):
            return False
        self._failures[task.folder] += not preempted
        return self._failures[task.folder] < self._attempts


def final(outcome: Outcome) -> Crashed | None:
    """A task's last outcome. An error ends the run."""
    if isinstance(outcome, Exception):
        raise outcome
    return outcome

"""Problems the user can fix. The scripts print their message and no traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class TrainerError(Exception):
    """The message names the file or setting, and the cause."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except (TrainerError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

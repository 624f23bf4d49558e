"""Problems the user can fix. The command prints their message and no traceback."""


class DataError(Exception):
    """The job cannot be done. The message names the file or step, and the cause."""

    exit_code = 1


class UsageError(DataError, ValueError):
    """An argument or setting is wrong."""

    exit_code = 2


class DamagedInput(DataError):
    """An input file is cut, corrupt or not what it claims to be. What was read before the damage is whole."""


def require_utf8(name: str) -> None:
    """For a path that must be written into a recipe or handed to Arrow, neither of which can hold other bytes."""
    if name.encode(errors="replace").decode() != name:
        raise UsageError(f"{name!a}: this path is not UTF-8. Rename it")

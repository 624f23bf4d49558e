"""Problems the user can fix. The command prints their message and no traceback."""


class DataError(Exception):
    """The job cannot be done. The message names the file or step, and the cause."""

    exit_code = 1


class UsageError(DataError, ValueError):
    """An argument or setting is wrong."""

    exit_code = 2


class DamagedInput(DataError):
    """An input file is cut, corrupt or not what it claims to be. What was read before the damage is whole."""

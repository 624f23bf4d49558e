"""Where pandas is installed, pyarrow imports it only to ask if an array is a series. That is a fifth of start-up."""

import sys


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def spare_pyarrow_pandas() -> None:
    """It asks only once. So this is for a process that runs no code of a user's, which might hand it a series."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)

"""The `cs336-data` command. Each module in `verbs/` defines one `command`, and imports the library only when run."""

import atexit
import gc
import importlib
import os
import pkgutil
import sys

import click

from cs336_data.cli import verbs
from cs336_data.cli.output import plain
from cs336_data.core.errors import DataError


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(verbs.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{verbs.__name__}.{cmd_name.replace('-', '_')}").command


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="cs336-data")
def cli() -> None:
    """Turn Common Crawl into training tokens for a language model, and account for every page."""


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # It would report what is left as a leak.
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    # Walking the libraries' objects, as they load and again at exit, takes a sixth of a short command.
    gc.set_threshold(100_000)
    # Or numpy starts a thread for each core, and each spins for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
    atexit.register(_skip_last_collection)
    try:
        cli(arguments, prog_name="cs336-data")
    except (DataError, OSError) as error:
        click.echo(f"Error: {plain(str(error))}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # What DuckDB makes of Ctrl-C.
            raise
        sys.exit("Aborted!")

"""Options that several verbs share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from cs336_data.core.places import place_of

Command = TypeVar("Command", bound=Callable[..., Any])


class _Place(click.Path):
    """A path, or an fsspec URL."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return place_of(super().convert(value, param, ctx))  # type: ignore[arg-type]


PLACE = _Place()


def _parse_overrides(_context: click.Context, _option: click.Parameter, assignments: Sequence[str]) -> dict[str, Any]:
    if not assignments:
        return {}  # Without loading the filters, which some verbs never need.
    from cs336_data.pipeline.recipe_files import parse_override

    return dict(map(parse_override, assignments))


set_option = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_overrides,
    help="Override one setting. Repeatable.",
)
recipe_option = click.option(
    "--recipe",
    default="default",
    show_default=True,
    metavar="NAME_OR_FILE",
    help="A TOML file, or default, leaderboard, leaderboard-2026, code, curated, mix or tokenize-only.",
)
workers_option = click.option(
    "--workers", type=click.IntRange(1), help="Processes to use.  [default: the CPUs this process may use]"
)


def job_options(command: Command) -> Command:
    """The options that say what a run does. Each is a keyword argument of `cs336_data.run`."""
    options = (
        recipe_option,
        set_option,
        click.option(
            "--target", multiple=True, metavar="FILE", help="Text to resemble and never to contain. Repeatable."
        ),
        click.option("--exclude", multiple=True, metavar="FILE", help="Other text never to contain. Repeatable."),
        click.option("--tokens", metavar="N", help="Tokens that the training run will draw, such as 13.1B."),
        workers_option,
    )
    for option in reversed(options):
        command = option(command)
    return command

from typing import Any

import click

from cs336_data.cli.options import set_option
from cs336_data.cli.output import json_option, print_json, say


@click.command("recipe")
@click.argument("recipe", default="default", metavar="[NAME_OR_FILE]")
@set_option
@json_option
def command(recipe: str, overrides: dict[str, Any], as_json: bool) -> None:
    """Check a recipe, and print every setting with its meaning."""
    from cs336_data.pipeline.recipe_files import load_recipe, to_toml

    settings = load_recipe(recipe, overrides)
    if as_json:
        print_json(settings.model_dump(mode="json"))
    else:
        say(to_toml(settings).rstrip())

from pathlib import Path

import click

from cs336_data.cli.output import json_option, note, print_json, print_table, say


@click.command()
@click.argument("names", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="Fetch nothing; only show what is here and in use.")
@click.option(
    "--from",
    "folders",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Link from this folder, before /data/classifiers, /data/paloma and /shared-data. Repeatable.",
)
@click.option("--mirror", default="", metavar="URL", help="Download from this folder of files, not from their makers.")
@click.option("--offline", is_flag=True, help="Link, but download nothing.")
@json_option
def command(
    names: tuple[str, ...], only_list: bool, folders: tuple[Path, ...], mirror: str, offline: bool, as_json: bool
) -> None:
    """Fetch the tokenizer, the published models and the validation tokens.

    Without NAMES, all that a run can use: 2.1 GB. They go in $CS336_DATA_HOME, or else the user's cache folder.
    """
    from cs336_data.cli.transfers import transfer_bar
    from cs336_data.core import assets
    from cs336_data.core.errors import DataError

    chosen, failures = assets.named(names), {}
    for asset in () if only_list else chosen:
        try:
            with transfer_bar(asset.name, in_bytes=True) as progress:
                sources = (*folders, *assets.COURSE_FOLDERS)
                how = assets.fetch(asset, folders=sources, mirror=mirror, offline=offline, progress=progress)
            note(f"{asset.name}: {how}")
        except (DataError, OSError) as error:
            failures[asset.name] = str(error)
            note(f"{asset.name}: {error}")

    rows = assets.inventory()
    if as_json:
        print_json({"folder": assets.home(), "assets": [row._asdict() for row in rows], "failed": failures})
    else:
        say(f"Folder: {assets.home()}")
        cells = [(row.role, row.name, row.state, row.size or "", "yes" if row.in_use else "") for row in rows]
        print_table(["for", "name", "state", ">bytes", "in use"], cells)
    if failures:
        raise DataError(f"could not get {', '.join(failures)}. The same command goes on from here.")

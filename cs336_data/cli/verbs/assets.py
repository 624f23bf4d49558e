import os
from pathlib import Path

import click

from cs336_data.cli.output import json_option, note, print_json, print_table, say


@click.command()
@click.argument("names", nargs=-1)
@click.option("--assignment", is_flag=True, help="Without NAMES, also download Dolma's two models: 2 GB.")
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
    names: tuple[str, ...],
    assignment: bool,
    only_list: bool,
    folders: tuple[Path, ...],
    mirror: str,
    offline: bool,
    as_json: bool,
) -> None:
    """Fetch the tokenizer, the published models and the validation tokens.

    Without NAMES, what a run uses: 150 MB, and Dolma's models if they can be linked. They go in
    $CS336_DATA_HOME, or else the user's cache folder.
    """
    from cs336_data.cli.transfers import transfer_bar
    from cs336_data.core import assets
    from cs336_data.core.errors import DataError

    chosen, sources, failures = assets.named(names), (*folders, *assets.COURSE_FOLDERS), {}
    if not (names or assignment):
        at_hand = {asset for asset in chosen if any(os.access(each / asset.file_name, os.R_OK) for each in sources)}
        chosen = [asset for asset in chosen if asset in at_hand or not asset.for_assignment]
    for asset in () if only_list else chosen:
        try:
            with transfer_bar(asset.name, in_bytes=True) as progress:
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

from pathlib import Path

import click

from cs336_data.cli.options import PLACE
from cs336_data.cli.output import json_option, print_json, say


@click.command("report")
@click.argument("run", type=PLACE, metavar="DIR")
@click.option("--open", "in_browser", is_flag=True, help="Open the page in a browser.")
@json_option
def command(run: Path, in_browser: bool, as_json: bool) -> None:
    """Write DIR/report.html again, as every run does.

    With --json, print the page's figures instead.
    """
    from cs336_data.report.page import report_data, write_report

    if as_json:
        print_json({name: value for name, value in report_data(run).items() if name != "what_if"})
        return
    path = write_report(run)
    say(str(path))
    if in_browser:
        click.launch(path.absolute().as_uri())

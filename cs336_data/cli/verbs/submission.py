import shlex
from pathlib import Path
from typing import Any

import click

from cs336_data.cli.output import json_option, print_json, say, warn
from cs336_data.cli.pages import seed_option

PDF_COMMAND = (
    "pandoc writeup.md --from gfm --pdf-engine weasyprint --css writeup.css -M pagetitle=Write-up -o writeup.pdf"
)
EXISTING = click.Path(exists=True, path_type=Path)


@click.command("submission")
@click.argument("run", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Where to write.  [default: DIR/submission]"
)
@click.option("--metrics", multiple=True, type=EXISTING, help="A trainer's folder or log, or CSV files (repeatable).")
@click.option("--audits", multiple=True, type=EXISTING, metavar="FOLDER", help="Audits besides those in DIR/audits.")
@click.option("--warc", metavar="FILE", help="A WARC file, whose first page the write-up shows.")
@click.option("--wet", metavar="FILE", help="The WET file made from it.")
@click.option("--name", help="Your name.")
@click.option("--link", metavar="URL", help="Your learning curve, for the leaderboard's row.")
@seed_option
@json_option
def command(run: Path, out: Path | None, seed: int | None, as_json: bool, **options: Any) -> None:
    """Write the assignment's tables and examples, the learning curve, the leaderboard entry and a snapshot.

    Your own answers go in answers.md, which is never overwritten. Run the command again to merge them in:
    it remembers the options that you gave it.
    """
    from cs336_data.report.submission import write_submission

    result = write_submission(run, out, seed=seed, **options)
    if as_json:
        print_json(result)
    else:
        say(f"Wrote {result['folder']}: {', '.join(result['files'])}")
        if result["unanswered"]:
            say(f"Questions still open in answers.md: {len(result['unanswered'])}")
        say(f"For the PDF: cd {shlex.quote(result['folder'])} && {PDF_COMMAND}")
    if result["training"] and result["training"]["departures"]:
        warn(f"not the frozen settings: {'; '.join(result['training']['departures'])}")

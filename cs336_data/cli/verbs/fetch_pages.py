from pathlib import Path
from typing import Any

import click

from cs336_data.cli.output import json_option, note, print_json, print_table


@click.command(context_settings={"show_default": True})
@click.argument("url_list")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The .warc.gz to write.")
@click.option("--count", type=click.IntRange(1), default=10_000, help="URLs to try.")
@click.option("--seed", default=0, help="With one seed, a larger sample contains a smaller one.")
@click.option("--concurrency", default=32, help="Requests at a time.")
@click.option("--per-host", default=2, help="Requests to one host at a time.")
@click.option("--timeout", default=20.0, help="Seconds for one request, to its last byte.")
@click.option("--max-bytes", default=5_000_000, help="The largest page, before and after decompression.")
@click.option("--robots/--no-robots", default=True, help="Obey robots.txt.")
@click.option("--allow-private", is_flag=True, help="Also reach this machine and private networks.")
@click.option("--allow-network", "allow_networks", multiple=True, metavar="CIDR", help="Reach this private range only.")
@json_option
def command(url_list: str, out: Path, count: int, seed: int, as_json: bool, **options: Any) -> None:
    """Fetch a seeded sample of a list of URLs into a WARC.

    URL_LIST has one URL a line, may be compressed, and may be of any length. The same command again resumes.
    """
    from cs336_data.cli.transfers import transfer_bar
    from cs336_data.core.errors import DataError
    from cs336_data.web.fetch import FETCHED, FetchOptions, fetch_pages, log_path

    with transfer_bar("URLs") as progress:
        outcomes = fetch_pages(
            url_list, out, count=count, seed=seed, options=FetchOptions(**options), progress=progress
        )
    if as_json:
        print_json({"out": out, "log": log_path(out), "outcomes": dict(outcomes.most_common())})
    else:
        print_table(["outcome", ">URLs"], outcomes.most_common())
        note(f"Each URL's outcome is in {log_path(out)}")
    if outcomes["private address"]:
        note("Private addresses were refused. If they are yours, pass --allow-network CIDR or --allow-private.")
    if not outcomes[FETCHED]:
        raise DataError(f"{url_list}: no URL gave a page, so {out} was not written")

from dataclasses import asdict
from pathlib import Path

import click

from cs336_data.cli.output import json_option, note, print_json, say


@click.command()
@click.argument("sources", nargs=-1, required=True)
@click.option("--files", type=click.IntRange(1), metavar="N", help="Take a sample of this many. A crawl needs it.")
@click.option("--seed", default=0, show_default=True, help="With one seed, a larger sample contains a smaller one.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder to download into.")
@click.option(
    "--list",
    "listing",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the URLs to this .paths file, which `run` reads as a stream.",
)
@click.option("--kind", type=click.Choice(["wet", "warc"], case_sensitive=False), default="wet", show_default=True)
@click.option("--connections", type=click.IntRange(1, 10), default=4, show_default=True, help="Files at a time.")
@click.option("--base-url", metavar="URL", help="A mirror to use in place of data.commoncrawl.org.")
@json_option
def command(
    sources: tuple[str, ...],
    files: int | None,
    seed: int,
    out: Path | None,
    listing: Path | None,
    kind: str,
    connections: int,
    base_url: str | None,
    as_json: bool,
) -> None:
    """Download a seeded sample of Common Crawl, or the files you name.

    A source is a crawl such as CC-MAIN-2025-18, a file's URL or its path within Common Crawl, or a list of files.
    The same command again resumes.
    """
    from cs336_data.cli.transfers import transfer_bar
    from cs336_data.core.errors import DataError, UsageError, require_local
    from cs336_data.web.common_crawl import COMMON_CRAWL, Downloads, choose_files, download_files, write_list

    if not out and not listing:
        raise UsageError("give --out DIR to download the files, or --list FILE.paths to save their URLs")
    for output in filter(None, (out, listing)):
        require_local(output)
    if listing and any(Path(source).resolve() == listing.resolve() for source in sources):
        raise UsageError(f"{listing}: --list would overwrite its own source")
    urls, result = (
        choose_files(sources, files=files, seed=seed, kind=kind, base_url=base_url or COMMON_CRAWL),
        Downloads(),
    )
    if files and len(urls) < files:
        note(f"Only {len(urls):,} files are listed; taking them all.")
    if listing:
        write_list(urls, listing)
    if out:
        with transfer_bar("files") as progress:
            result = download_files(urls, out, connections=connections, progress=progress)
    for failure in result.failed:
        note(failure)
    if as_json:
        print_json({"urls": urls, **asdict(result)})
    elif out:
        say(f"{out}: {len(result.downloaded):,} files downloaded, {len(result.present):,} already there.")
    else:
        say(f"{listing}: {len(urls):,} URLs.")
    if result.failed:
        rest = f", so {result.not_tried:,} more were not tried" if result.not_tried else ""
        raise DataError(f"{len(result.failed):,} of {len(urls):,} files failed{rest}. The same command resumes.")

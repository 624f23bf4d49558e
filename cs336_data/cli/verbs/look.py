import csv
import sys
from pathlib import Path
from typing import Any

import click

from cs336_data.cli import pages
from cs336_data.cli.options import set_option
from cs336_data.cli.output import json_option, note, plain, print_json, print_table, say, warn
from cs336_data.cli.summary import DAMAGED

# The options that each kind of source takes, beyond those that all do.
OPTIONS = {
    "a run": {"kept", "removed", "changed", "step", "alone", "domain"},
    "a token file": {"token"},
    "a file of pages": {"record", "url", "domain", "every_kind", "extract", "beside", "overrides"},
}


@click.command("look")
@click.argument("source", metavar="RUN_OR_FILE")
@click.option("-n", "count", default=5, show_default=True, type=click.IntRange(1, 10_000), metavar="N", help="Pages.")
@pages.seed_option
@pages.fate_options
@click.option("--step", metavar="STEP[.REASON]", help="Pages removed by this step, such as gopher or gopher.min_words.")
@click.option("--alone", is_flag=True, help="Removed pages that every other filter would keep: the likeliest mistakes.")
@click.option("--domain", help="Pages of this registered domain.")
@click.option("--record", type=click.IntRange(0), metavar="N", help="In a file, start at this page, counted from 0.")
@click.option("--url", metavar="PART", help="In a file, pages whose URL holds this.")
@click.option("--all-records", "every_kind", is_flag=True, help="Also show warcinfo, request and metadata records.")
@click.option("--extract", is_flag=True, help="Show our text of a WARC record instead of its HTML.")
@click.option("--beside", metavar="WET", help="Show our text of a WARC record beside its text in this file.")
@click.option("--token", type=click.IntRange(0), metavar="OFFSET", help="In a .bin file, start at this token's page.")
@set_option
@click.option("--full", is_flag=True, help="Print whole texts.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV for a spreadsheet.")
@json_option
def command(source: str, count: int, seed: int | None, full: bool, as_csv: bool, as_json: bool, **given: Any) -> None:
    """Read random pages of a run, or browse a WARC, WET, WAT, .bin or other input file.

    A file is read from its start, or at random with --seed.
    """
    from cs336_data.core.places import is_url, place_of
    from cs336_data.formats import find_sources
    from cs336_data.formats.runs import MARKER, SUMMARY, is_run
    from cs336_data.formats.streams import is_http

    if Path(source).is_dir() and not any((Path(source) / name).exists() for name in (MARKER, SUMMARY)):
        source = find_sources([source])[0].location
        note(f"This folder is not a run, so here is its first file, {source}")
    is_folder = is_run(place_of(source)) if is_url(source) and not is_http(source) else Path(source).is_dir()
    kind = "a run" if is_folder else "a token file" if source.lower().endswith(".bin") else "a file of pages"
    for option in command.params:
        value = given.get(option.name or "")
        if (value or type(value) is int) and option.name not in OPTIONS[kind]:
            raise click.UsageError(f"{option.opts[0]} does not apply to {source}, which is {kind}")
    result: dict[str, Any]
    if kind == "a run":
        result = _run(source, count, seed or 0, full, as_csv or as_json, given)
    elif kind == "a token file":
        result = _tokens(source, count, seed, full, as_csv or as_json, given["token"] or 0)
    else:
        result = _records(source, count, seed, full, as_csv or as_json, given)
    rows = next(result[name] for name in ("pages", "documents", "records") if name in result)
    if as_json:
        print_json(result)
    elif as_csv:
        _print_csv(rows, full)
    if not rows:
        note("No such page of the sample would pass every other filter." if given["alone"] else "No page matches.")
    for damage in result.get("damaged", ()):
        warn(f"damaged input {damage}")
    sys.exit(DAMAGED if result.get("damaged") else 0)


def _run(source: str, count: int, seed: int, full: bool, quiet: bool, given: dict[str, Any]) -> dict[str, Any]:
    from cs336_data.report.drawing import Choice, draw
    from cs336_data.report.results import open_run

    fate = pages.chosen_fate(kept=given["kept"], removed=given["removed"], changed=given["changed"])
    with open_run(source) as results:
        drawn, total = draw(results, Choice(fate, given["step"], given["domain"], given["alone"]), count, seed=seed)
    if drawn and not quiet:
        among = (
            f"{total:,} in the sample" if given["alone"] else f"at most {total:,}" if given["changed"] else f"{total:,}"
        )
        say(f"{len(drawn)} of {among} (seed {seed}). {'' if fate == 'kept' else pages.LEGEND}".strip())
        for page, versions in drawn:
            say()
            pages.print_heading(pages.title_of(page))
            pages.print_fate(page)
            if fate == "kept" and versions.final is not None:
                pages.print_text(versions.final, full=full)
            else:
                pages.print_versions(versions, full=full)
    return {"matching": total, "pages": [page | {"raw_text": each.raw, "text": each.final} for page, each in drawn]}


def _tokens(source: str, count: int, seed: int | None, full: bool, quiet: bool, start: int) -> dict[str, Any]:
    from cs336_data.report.browsing import browse_tokens

    result = browse_tokens(Path(source), count, start=start, seed=seed)
    for document in () if quiet else result["documents"]:
        pages.print_heading(f"{document['tokens']:,} tokens at {document['offset']} of {result['tokens']}")
        pages.print_text(document["text"], full=full)
        say()
    return result


def _records(
    source: str, count: int, seed: int | None, full: bool, quiet: bool, given: dict[str, Any]
) -> dict[str, Any]:
    from cs336_data.formats import ReadOptions
    from cs336_data.report.browsing import browse
    from cs336_data.urls import domain_of

    options = ReadOptions()
    if given["overrides"]:
        from cs336_data.pipeline.recipe_files import load_recipe  # It loads every step.

        options = load_recipe("default", given["overrides"]).input

    def matches(url: str) -> bool:
        return (given["url"] or "") in url and (not given["domain"] or domain_of(url) == domain_of(given["domain"]))

    result = browse(
        source,
        count,
        options=options,
        start=given["record"] or 0,
        seed=seed,
        matches=matches,
        every_kind=given["every_kind"],
        beside=given["beside"],
    )
    for record in () if quiet else result["records"]:
        pages.print_heading(
            " ".join(str(record[name]) for name in ("record", "kind", "url") if record[name] is not None)
        )
        ours = f"(no text: {record['problem']})" if record.get("problem") else record.get("extracted", record["text"])
        if given["beside"]:
            texts = ours, "(this URL is not there)" if record["wet"] is None else record["wet"]
            _print_side_by_side(*(text if full else text[: pages.CHARACTERS] for text in texts))
        elif given["extract"]:
            pages.print_text(ours, full=full)
        else:
            for name, value in record["headers"].items():
                click.secho(f"  {pages.one_line(f'{name}: {value}')}", dim=True)
            pages.print_text(record["text"], full=full)
        say()
    return result


def _print_side_by_side(ours: str, theirs: str) -> None:
    from itertools import zip_longest
    from shutil import get_terminal_size

    from rich.console import Console
    from rich.text import Text

    width = max(get_terminal_size().columns // 2 - 4, 20)
    # Rich counts a Chinese character as two columns, as a terminal does.
    wrapped = (Text(plain(text)).wrap(Console(), width) for text in (ours, theirs))
    columns = ([line.plain for line in lines if line.plain.strip()] for lines in wrapped)
    print_table(["our extraction", "WET"], zip_longest(*columns, fillvalue=""))


def _print_csv(rows: list[dict[str, Any]], full: bool) -> None:
    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = plain(value if full else value[: pages.CHARACTERS])
        # A spreadsheet runs a cell that starts like a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    nested = ("measurements", "rules", "headers", "offsets", "keep_with")
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in nested]
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([names, *([cell(row.get(name)) for name in names] for row in rows)] if rows else [])

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from cs336_data.cli.options import PLACE, set_option
from cs336_data.cli.output import json_option, note, print_json, print_table, say
from cs336_data.cli.pages import LEGEND, one_line, print_fate, print_heading, print_text, print_versions

MOST_SHOWN = 5


@click.command("why")
@click.argument("run", required=False, type=PLACE, metavar="DIR")
@click.argument("url", required=False)
@click.option("--token", type=int, metavar="OFFSET", help="The page at this token of train.bin, counted from 0.")
@click.option("--id", "page_id", metavar="ID", help="The page with this id.")
@click.option("--show", is_flag=True, help="Print the page's text too.")
@click.option("--text", help="Judge this text instead. DIR and URL are then optional.")
@click.option("--file", metavar="FILE", help="Judge the text in this file, or in - for standard input.")
@click.option("--recipe", metavar="NAME_OR_FILE", help="For --text and --file.  [default: DIR's, or else default]")
@set_option
@json_option
def command(
    run: Path | None,
    url: str | None,
    token: int | None,
    page_id: str | None,
    show: bool,
    text: str | None,
    file: str | None,
    recipe: str | None,
    overrides: dict[str, Any],
    as_json: bool,
) -> None:
    """Say what became of a page, and which setting would have kept it.

    Exit status 1 means that the run has no such page.
    """
    if sum(each is not None for each in (token, page_id, text, file)) > 1:
        raise click.UsageError("give only one of --token, --id, --text and --file")
    if text is not None or file is not None:
        _judge(run, url or "", text if text is not None else _read(file or ""), recipe, overrides, show, as_json)
        return
    if run is None or sum(each is not None for each in (url, token, page_id)) != 1:
        raise click.UsageError("give a run folder and one of URL, --token and --id; or else --text or --file")
    if recipe or overrides:
        raise click.UsageError("--recipe and --set go with --text or --file")

    from cs336_data.report import why
    from cs336_data.report.results import open_run

    with open_run(run) as results:
        if url is not None:
            found = why.by_url(results, url)
        else:
            found = why.by_token(results, token) if token is not None else why.by_id(results, page_id or "")
        shown, texts = found["pages"] if as_json else found["pages"][:MOST_SHOWN], {}
        if show:
            from cs336_data.report.texts import versions_of

            texts = versions_of(results, list(results.pages(page["id"] for page in shown).values()))
            for page in shown:
                page |= {"raw_text": texts[int(page["id"])].raw, "text": texts[int(page["id"])].final}
    if as_json:
        print_json(found)
    elif shown:
        _print_found(found, shown, texts)
    else:
        _print_absent(run, found)
    sys.exit(0 if shown else 1)


def _read(file: str) -> str:
    import tempfile

    from cs336_data.formats import read_text

    if file != "-":
        return read_text(file)
    with tempfile.NamedTemporaryFile(prefix="standard-input-") as copy:  # So that it is decoded as any file is.
        copy.write(sys.stdin.buffer.read())
        copy.flush()
        return read_text(copy.name)


def _judge(
    run: Path | None, url: str, text: str, recipe: str | None, overrides: dict[str, Any], show: bool, as_json: bool
) -> None:
    from cs336_data.formats.runs import read_summary
    from cs336_data.report.judging import judge_text

    if run:
        read_summary(run)
    fate = judge_text(text, recipe=recipe or (run / "recipe.toml" if run else "default"), overrides=overrides, url=url)
    if as_json:
        print_json(fate)
        return
    print_fate(fate)
    _print_measurements(fate)
    if show:
        print_text(fate["text"], full=True)


def _print_found(found: dict[str, Any], shown: list[dict[str, Any]], texts: dict[int, Any]) -> None:
    if found.get("exact") is False:
        say("Found under another spelling.")
    if found["found"] > 1:
        say(f"{found['found']:,} pages have this URL. Choose one with --id.")
    for page in shown:
        print_heading(page["url"] or "(no URL)")
        print_fate(page)
        if found.get("token_in_page") is not None:
            say(f"  The offset is token {found['token_in_page']:,} of this page.")
        for other in page["duplicate_of"]:
            likeness = "" if other["similarity"] is None else f" ({other['similarity']:.1%} similar)"
            outcome = f"which {other['step']} then removed" if other["step"] else "which was kept"
            name = "a page of an earlier run" if other["earlier_run"] else one_line(other["url"])
            say(f"  It gave way to {name}{likeness}, {outcome} (id {other['id']}).")
            if other["earlier_run"]:
                say(f"  To see it: cs336-data why EARLIER_RUN --id {other['id']}")
        if page["lines_removed"]:
            say(f"  Line dedup took out {page['lines_removed']:,} of its lines.")
        say(f"  Record {page['record']} of {one_line(page['source'])}; id {page['id']}.")
        if page is shown[0]:
            _print_measurements(page)
        if texts:
            say(LEGEND)
            print_versions(texts[int(page["id"])], full=True)


def _print_measurements(fate: dict[str, Any]) -> None:
    from cs336_data.report.fates import number

    for each in fate["stood_aside"]:
        say("  It reads as {language}, so {step} stood aside where it suits only English ({part}).".format_map(each))
    rows, zeros = [], 0
    for name, value in fate["measurements"].items():
        rules = [rule for rule in fate["rules"] if rule["measurement"] == name]
        bounds = [f"≥ {number(r['low'])}" if r["low"] is not None else f"≤ {number(r['high'])}" for r in rules]
        broken = [f"breaks {rule['setting']}" for rule in rules if not rule["passed"]]
        if value == 0 and not broken:  # Half of a page's measurements, which would push the verdict off the screen.
            zeros += 1
            continue
        rows.append(
            (name, number(value), "no" if rules and isinstance(value, bool) else ", ".join(bounds), *broken[:1])
        )
    if rows:
        print_table(["measurement", ">value", "must be", ""], rows)
    if zeros:
        say(f"  {zeros} more measurements are 0 or no, and break no rule. --json has them all.")


def _print_absent(run: Path, found: dict[str, Any]) -> None:
    note("This run read no such page.")
    if not (domain := found.get("domain")):
        return
    if domain["pages"]:
        note(f"It read {domain['pages']:,} from {one_line(domain['name'])}, and kept {domain['kept']:,}. The nearest:")
    else:
        note(f"It read none from {one_line(domain['name'])}.{' Similar domains:' if found['suggestions'] else ''}")
    for suggestion in found["suggestions"]:
        note(f"  {one_line(suggestion)}")
    if domain["pages"]:
        note(f"To read some: {shlex.join(['cs336-data', 'look', str(run), '--domain', domain['name']])}")
    if found["damaged_inputs"]:
        note(f"It may be in the unread part of a damaged input; summary.json names {found['damaged_inputs']}.")

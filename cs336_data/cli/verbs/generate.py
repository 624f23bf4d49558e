import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from cs336_data.cli.output import json_option, note, print_json, say, warn
from cs336_data.core.errors import DataError

LOG_SECONDS = 30


@click.command(context_settings={"show_default": True})
@click.argument("template")
@click.argument("inputs", nargs=-1)
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The .jsonl to write.")
@click.option("--server", required=True, metavar="URL", help="Such as http://localhost:8000/v1.")
@click.option("--model", required=True, help="The server's name for the model.")
@click.option("--count", type=click.IntRange(1, 10**12), help="Documents to ask for, rejected ones included.")
@click.option("--tokens", metavar="N", help="Stop when the server has written this many, such as 50M.")
@click.option("--seed", default=0, help="Decides the drawn words.")
@click.option("--concurrency", type=click.IntRange(1), default=32, help="Requests at a time.")
@click.option("--max-tokens", type=int, help="The longest reply.  [default: the template's]")
@click.option("--temperature", type=float, help="[default: the template's]")
@click.option("--timeout", default=600.0, help="Seconds for one reply.")
@click.option("--text-field", default="text", help="The field of the inputs that holds the text.")
@json_option
def command(template: str, out: Path, as_json: bool, **options: Any) -> None:
    """Have a model write or rate pages, through an OpenAI-compatible server.

    TEMPLATE is stories, textbook, rephrase, rate or a TOML file. All but stories take INPUTS, which are anything that
    `run` reads. The server's key is read from CS336_DATA_API_KEY. The same command again resumes.
    """
    from cs336_data.generation.job import generate

    with _progress(options["count"]) as progress:
        totals = generate(template, out, progress=progress, **options)
    if as_json:
        print_json({"out": out, **vars(totals)})
    else:
        say(f"{out}: {_describe(totals)}, for {totals.prompt_tokens:,} tokens of prompts")
        for heading, reasons in (("Rejected", totals.rejected), ("Pages not sent", totals.skipped)):
            if reasons:
                say(f"{heading}: {', '.join(f'{reason} {count:,}' for reason, count in reasons.most_common())}")
    for damage in totals.damaged:
        warn(damage)
    if not totals.written:
        raise DataError(
            f"{out}: {'every reply was rejected' if totals.rejected else 'the inputs hold no page to send'}"
        )
    if totals.damaged:
        raise SystemExit(3)


def _describe(totals: Any) -> str:
    return f"{totals.written:,} written, {totals.rejected.total():,} rejected, {totals.completion_tokens:,} tokens"


@contextmanager
def _progress(count: int | None) -> Iterator[Callable[[Any], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    from rich.console import Console
    from rich.progress import Progress

    console, logged = Console(stderr=True), time.monotonic()

    def update(totals: Any) -> None:
        nonlocal logged
        if console.is_terminal:
            bar.update(task, completed=totals.finished, description=_describe(totals))
        elif time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            note(_describe(totals))

    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=count)
        yield update

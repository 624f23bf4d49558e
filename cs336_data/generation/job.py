"""What `cs336-data generate` does."""

import asyncio
import hashlib
import math
import os
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from cs336_data.core.errors import UsageError, require_extra, require_local, require_utf8
from cs336_data.formats import ReadOptions, find_sources
from cs336_data.generation.documents import documents_of
from cs336_data.generation.journal import Generated, Journal
from cs336_data.generation.template import load_template

Location = str | os.PathLike[str]


def generate(
    template: Location,
    out: Location,
    *,
    server: str,
    model: str,
    inputs: Location | Iterable[Location] = (),
    count: int | None = None,
    tokens: int | str | None = None,
    seed: int = 0,
    concurrency: int = 32,
    max_tokens: int | None = None,
    temperature: float | None = None,
    timeout: float = 600,
    text_field: str = "text",
    progress: Callable[[Generated], None] = lambda totals: None,
) -> Generated:
    """Fill a template, ask a chat server for the replies, and append them to the JSON Lines file `out`.

    It stops when `count` documents have been asked for, the server has written `tokens`, or the pages of `inputs` end.
    Called again, it resumes. The server's key is read from the environment variable CS336_DATA_API_KEY.
    It runs its own event loop: in a notebook, call it through `asyncio.to_thread`.
    """
    require_extra("generate", "aiohttp", "generating text")
    from cs336_data.generation.asking import Asking
    from cs336_data.generation.chat import Chat

    require_local(out)
    out, name = Path(out).expanduser(), Path(template).stem
    require_utf8(f"{name} {model}")
    if out.suffix != ".jsonl":
        raise UsageError(f"{out}: the name must end in .jsonl")
    if not (model and text_field) or concurrency < 1 or not timeout > 0 or (count is not None and count < 1):
        raise UsageError("generate needs a model and a text field, and a count, concurrency and timeout above 0")
    budget = math.inf if tokens is None else _budget(str(tokens))
    loaded, chat = load_template(template, max_tokens=max_tokens, temperature=temperature), Chat(server, timeout)
    found = find_sources([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    sources = [each for each in found if Path(each.location).resolve() != out.resolve()]  # It may lie among them.
    if loaded.reads_pages != bool(sources):
        cause = "needs inputs" if loaded.reads_pages else "has no $page, so it takes no inputs"
        raise UsageError(f"{template}: this template {cause}")
    if not sources and count is None and tokens is None:
        raise UsageError(f"{template}: give a count or a number of tokens to stop at")

    settings = loaded.model_dump(mode="json") | {
        "words": _digest(loaded.model_dump_json(include={"words"})),
        "inputs": _digest(str([(source.fingerprint, source.size) for source in sources])),
        "model": model,
        "seed": seed,
        "text_field": text_field,
    }
    journal = Journal(out, settings)
    with journal.opened():
        progress(journal.totals)
        documents = documents_of(loaded, sources, ReadOptions(text_field=text_field), journal.totals)
        asking = Asking(chat, journal, loaded, name, model, seed, concurrency, budget, progress)
        asyncio.run(asking.run(islice(documents, count)))
    return journal.totals


def _budget(tokens: str) -> int:
    from cs336_data.selection.settings import parse_tokens  # It loads numba.

    try:
        return parse_tokens(tokens or "0")
    except ValueError as error:
        raise UsageError(f"{tokens}: {error}") from None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

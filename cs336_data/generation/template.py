"""A template: a prompt with places for drawn words or a page, and how to ask for its reply."""

import json
import os
import random
import re
import string
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, StringConstraints, ValidationError, model_validator

from cs336_data.core.errors import UsageError
from cs336_data.core.settings import Positive, Settings
from cs336_data.formats import read_text

BUILT_IN = Path(__file__).with_name("templates")
PAGE = "page"
OUR_PARAMETERS = ("model", "messages", "max_tokens", "temperature", "n", "stream")
# Servers turn these into control tokens wherever they stand, and our templates put a page between <page> tags.
MARKUP = re.compile(r"<(?=[|｜]|/?(?:page|s|think|start_of_turn|end_of_turn|eos|bos)>)|\[(?=/?INST\])", re.IGNORECASE)


class Words(Settings):
    """A list to draw from."""

    items: tuple[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)], ...] = ()
    file: str = ""
    """In place of `items`: a file with one on each line, relative to the template."""
    count: Positive = 1
    """How many different ones a prompt gets. They are joined with commas."""


class Template(Settings):
    prompt: str = Field(min_length=1)
    """`$page` stands for a page's text, `$NAME` for a draw from `words.NAME`, and `$$` for a dollar sign."""
    system: str = ""
    words: dict[str, Words] = {}
    reply: Literal["text", "rating"] = "text"
    high_from: int = Field(default=3, ge=1, le=5)
    """The lowest rating that is labelled `high`."""
    page_characters: int = Field(default=4000, ge=100)
    """The most of a page that one prompt holds."""
    max_pieces: Positive = 1
    """With 1, a longer page gives its start. Otherwise it is sent in pieces, or skipped if it needs more than this."""
    max_tokens: Positive = 1024
    temperature: float = Field(default=0.8, ge=0, allow_inf_nan=False)
    request: dict[str, JsonValue] = {}
    """Further parameters for the server, such as `top_p`."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        prompt = string.Template(self.prompt)
        if not prompt.is_valid():
            raise ValueError("the prompt has a $ that starts no name: write $$ for a dollar sign")
        if unknown := sorted(set(prompt.get_identifiers()) - {PAGE, *self.words}):
            raise ValueError(f"the prompt has ${unknown[0]}, but there is no list words.{unknown[0]}")
        if unused := sorted(self.words.keys() - (set(prompt.get_identifiers()) - {PAGE})):
            raise ValueError(f"the prompt does not use words.{unused[0]}")
        if braces := re.search(rf"(?<!\$)\{{\s*({PAGE}|text)\s*\}}", self.prompt):
            raise ValueError(f"the prompt has {braces[0]}: write ${PAGE} for a page's text")
        if self.reply == "rating" and (not self.reads_pages or self.max_pieces > 1):
            raise ValueError(f"a rating needs ${PAGE} in the prompt, and max_pieces = 1")
        if taken := sorted(self.request.keys() & OUR_PARAMETERS):
            raise ValueError(f"{taken[0]} cannot be set under [request]")
        return self

    @property
    def reads_pages(self) -> bool:
        return PAGE in string.Template(self.prompt).get_identifiers()

    def draw(self, seed: int, number: int) -> dict[str, str]:
        """The words of one document. They do not depend on any other document, so a job can resume anywhere."""
        chance = random.Random(f"{seed} {number}")
        return {name: ", ".join(chance.sample(each.items, each.count)) for name, each in sorted(self.words.items())}

    def pieces(self, text: str) -> list[str]:
        """What to send of a page, one prompt each. Empty if the page is too long."""
        pieces, size = list[str](), self.page_characters
        if self.max_pieces == 1:
            return [text if len(text) <= size else text[: _boundary(text, size)].rstrip()]
        while len(text) > size and len(pieces) < self.max_pieces:
            # The last two share what is left, since a model given a scrap makes things up.
            end = _boundary(text, min(size, len(text) * 2 // 3))
            pieces.append(text[:end].rstrip())
            text = text[end:].lstrip()
        return [*pieces, text] if len(pieces) < self.max_pieces else []

    def body(self, model: str, words: dict[str, str], page: str) -> bytes:
        """A request. Its places are filled in one pass, so nothing in a page is taken for a place."""
        prompt = string.Template(self.prompt).substitute(words, **{PAGE: MARKUP.sub(r"\g<0> ", page)})
        turns = [("system", self.system), ("user", prompt)]
        messages = [{"role": role, "content": text.strip()} for role, text in turns if text]
        settings = {"max_tokens": self.max_tokens, "temperature": self.temperature, **self.request}
        return json.dumps({"model": model, "messages": messages, **settings}).encode()


def _boundary(text: str, most: int) -> int:
    """Where to end a piece: after a paragraph if one ends in its second half, else a line, a sentence or a word."""
    for mark in ("\n\n", "\n", ". ", "。", " "):
        if (at := text.rfind(mark, most // 2, most)) >= 0:
            return at + len(mark)
    return most


def load_template(name_or_file: str | os.PathLike[str], **overrides: Any) -> Template:
    """A built-in template or a TOML file, with its lists read. An override of None is ignored."""
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = built_in.get(os.fspath(name_or_file)) or Path(name_or_file).expanduser()
    if not path.is_file():
        raise UsageError(f"{name_or_file}: no such template. Give a TOML file, or one of {', '.join(built_in)}")
    try:
        given = {name: value for name, value in overrides.items() if value is not None}
        template = Template.model_validate(tomllib.loads(read_text(path)) | given)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{name_or_file}: not valid TOML: {error}") from None
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}".lstrip(": ") for each in error.errors())
        raise UsageError(f"{name_or_file}: {'; '.join(problems).replace('Value error, ', '')}") from None
    lists = {}
    for name, words in template.words.items():
        lines = read_text(path.parent / Path(words.file).expanduser()).split("\n") if words.file else []
        items = tuple(dict.fromkeys(filter(None, map(str.strip, [*words.items, *lines]))))
        if len(items) < words.count:
            raise UsageError(f"{name_or_file}: words.{name} has {len(items)} items, and a prompt draws {words.count}")
        lists[name] = Words(items=items, count=words.count)
    return template.model_copy(update={"words": lists})

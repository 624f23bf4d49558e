"""Markdown from the templates in templates/. Every value is escaped unless a filter here has made it Markdown."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import jinja2

from cs336_data.report.excerpts import CUT, REPEATED, SKIPPED, Line
from cs336_data.report.fates import number

# Whatever can start markup, HTML, an entity, mathematics, an emoji or a link; and a list, at the start of a line.
_ACTIVE = re.compile(r"[\\`*\[\]<>&#|~$^@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]")
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}


class Markdown(str):
    """Text that is ready as it stands."""


def escaped(value: Any) -> str:
    """One line of plain text."""
    if isinstance(value, Markdown):
        return value
    text = "" if value is None else number(value) if isinstance(value, int | float) else str(value)
    text = _ACTIVE.sub(r"\\\g<0>", _INVISIBLE.sub(" ", text).strip())
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", text)


def quotation(lines: Iterable[Line]) -> Markdown:
    """An excerpt as one paragraph, with removed lines struck out."""
    forms = {CUT: "~~{}~~", REPEATED: "~~{}~~", SKIPPED: "*… {}*"}
    shown = [forms.get(mark, "{}").format(safe) for mark, text in lines if (safe := escaped(text))]
    return Markdown(" ¶ ".join(shown or ["*no text*"]))


def duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in UNITS.items() if seconds >= 2 * size), ("seconds", 1))
    return f"{seconds / size:,.1f} {unit}"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cs336_data.report"),
        undefined=jinja2.StrictUndefined,
        finalize=escaped,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "address": lambda url: Markdown(quote(url, safe=":/?#&=%+,;@")),
        "quotation": quotation,
        "duration": duration,
        "markdown": Markdown,
        "percent": lambda share: f"{share:.1%}",
    }
    return re.sub(r"\n{3,}", "\n\n", environment.get_template(template).render(values)).strip() + "\n"

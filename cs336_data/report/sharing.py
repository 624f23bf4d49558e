"""Pages as others may see them: contact details masked, and harmful text flagged."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

import numpy as np

from cs336_data import pii
from cs336_data.report.excerpts import SKIPPED, pieces_of, shortened
from cs336_data.report.results import Row
from cs336_data.report.texts import Versions
from cs336_data.steps.base import Pages
from cs336_data.steps.harm import Harm
from cs336_data.text import Texts

LONGEST_URL = 300
MARGIN = 1000
"""Characters masked beyond what is shown, so that no contact detail is cut in two first."""
UNSAVOURY_STEPS = ("harm", "bad_words")


def masked(texts: Sequence[str]) -> list[str]:
    return pii.mask(Texts.of(texts)).texts.strings()


def masked_urls(urls: Sequence[str]) -> list[str]:
    """Each URL without its user and password, and decoded and masked if it holds contact details."""
    urls = [re.sub(r"(?<=//)[^/?#]*@", "", url[: LONGEST_URL + MARGIN], count=1) for url in urls]
    # Spaces, marked for removal, around the signs of URL syntax: the masker spares a number that is part of a name.
    spaced = [re.sub(r"[/?&#;]", "\0 \\g<0>\0 ", unquote(unquote(url)).replace("\0", "")) for url in urls]
    spaced = [re.sub(r"(?<=\d)\+(?=\d)", " ", url).replace("=", ": ") for url in spaced]
    shown = [
        url if after == before else after.replace("\0 ", "").replace(": ", "=")
        for url, before, after in zip(urls, spaced, masked(spaced), strict=True)
    ]
    return [shortened(url, LONGEST_URL) for url in masked(shown)]


def are_harmful(texts: Sequence[str]) -> list[bool]:
    """Whether any passage is flagged. Stricter than the filter, since a wrong fold costs only a click."""
    blank = np.full(len(texts), "", object)
    harm = Harm.model_validate({"nsfw_model": "bundled", "toxic_model": "bundled"})
    return (harm.measure(Pages(Texts.of(texts), blank, blank)).values["share"] > 0).tolist()


def for_sharing(fates: Sequence[Row], versions: Sequence[Versions], characters: int) -> list[Row]:
    """Each page with its masked `url` and `lines`, and `harmful` if it should be folded away.

    The text shown is judged here, because the run's filter may be off, or never saw the lines that cleaning cut.
    """
    pieces = [list(pieces_of(each, characters)) for each in versions]
    texts = iter(masked([f"{each.before}\n{each.text[: each.room + MARGIN]}" for page in pieces for each in page]))
    pages: list[Row] = []
    for fate, url, page in zip(fates, masked_urls([fate["url"] for fate in fates]), pieces, strict=True):
        lines = [(piece.mark, shortened(next(texts).partition("\n")[2], piece.room)) for piece in page]
        pages.append(fate | {"url": url, "lines": lines})
    shown = ["\n".join(text for mark, text in page["lines"] if mark != SKIPPED) for page in pages]
    for shared, flagged in zip(pages, are_harmful(shown), strict=True):
        broken = [rule for rule in shared.get("rules", ()) if not rule["passed"]]
        shared["harmful"] = flagged or any(
            rule["step"] in UNSAVOURY_STEPS or rule["reason"] == "drop_blocked" for rule in broken
        )
    return pages

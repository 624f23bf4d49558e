"""Page text made fit to show: its removed lines marked, contact details masked, and harmful text flagged."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from urllib.parse import unquote

from cs336_data import pii
from cs336_data.report.results import Row
from cs336_data.report.texts import Versions
from cs336_data.text import Texts

KEPT, CUT, REPEATED, SKIPPED = "kept", "cut", "repeated", "skipped"
Line = tuple[str, str]
"""One of the four marks, and the text. A skipped line's text says what is left out."""

SHOWN_OF_A_RUN = 2
LONGEST_URL = 300
READ_AHEAD = 5
"""How many times its length an excerpt may look into a page, to get past the menus."""

# What cleaning and masking may change within a line that stays: citation marks, contact details and their stand-ins.
_CHANGEABLE = re.compile(r"\[(?:\d*|edit|citation needed)\]|\|\|\|[A-Z_]+\|\|\||[\d(+][\d().+ -]*")


def masked(texts: Sequence[str]) -> list[str]:
    return pii.mask(Texts.of(texts)).texts.strings()


def masked_urls(urls: Sequence[str]) -> list[str]:
    """Each URL as it is, or decoded and masked if it holds contact details. A password counts as one."""
    urls = [re.sub(r"(?<=//)[^/?#]*@", "", url[: 4 * LONGEST_URL], count=1) for url in urls]
    # Split at the signs of URL syntax, after which the masker takes a number for part of a name.
    spaced = [re.sub(r"([/=?&#;])", "\0 \\1\0 ", unquote(unquote(url)).replace("\0", "")) for url in urls]
    shown = (
        url if after == before else after.replace("\0 ", "")
        for url, before, after in zip(urls, spaced, masked(spaced), strict=True)
    )
    return [shortened(url, LONGEST_URL) for url in masked(list(shown))]


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text[:limit].rstrip("|ABCDEHILMNOPRSU_") + "…" if "|" in text[limit - 20 : limit] else text[:limit] + "…"


def mark_lines(versions: Versions) -> Iterator[Line]:
    """Each line of the raw text, marked by whether cleaning cut it or line dedup did."""

    def key(line: str) -> str:
        return (
            "".join(_CHANGEABLE.sub("", line).split()) if "@" not in line else key(pii.mask_all(line).replace("@", ""))
        )

    later = [text for text in (versions.cleaned, versions.final) if text is not None]
    left = [Counter(map(key, text.split("\n"))) for text in later]
    for line in (versions.raw if versions.raw is not None else versions.final or "").split("\n"):
        if line.strip():
            mark, wanted = KEPT, key(line)
            for counts, lost in zip(left, (CUT, REPEATED), strict=False):
                if mark == KEPT and not counts[wanted]:
                    mark = lost
                counts[wanted] -= mark == KEPT
            yield mark, line.strip()


def excerpt(versions: Versions, characters: int, *, mask: bool = False) -> list[Line]:
    """The start of a page. Long runs of removed lines are cut short, unless it has no other lines."""
    reach = READ_AHEAD * characters
    whole = versions.raw, versions.cleaned, versions.final
    heads = [text and text[: reach + 200] for text in whole]
    if mask:
        heads = [None if head is None else text for head, text in zip(heads, masked([h or "" for h in heads]))]  # noqa: B905
    is_cut = len(whole[0] or whole[2] or "") > reach + 200
    lines = list(mark_lines(Versions(*heads)))
    if is_cut and lines:  # The last line is a fragment: it matches nothing, and may end in half a contact detail.
        lines = lines[:-1] if len(lines[-1][1]) < characters else [*lines[:-1], (KEPT, lines[-1][1][:-100])]

    shown, room, has_kept = [], characters, any(mark == KEPT for mark, _ in lines)
    for mark, group in groupby(lines, key=lambda line: line[0]):
        run = [text for _, text in group]
        count = SHOWN_OF_A_RUN if has_kept and mark != KEPT and len(run) > SHOWN_OF_A_RUN + 1 else len(run)
        for text in run[:count]:
            if room <= 0:
                return [*shown, (SKIPPED, "the page goes on")]
            shown.append((mark, shortened(text, max(room, 200) if mark == KEPT or not has_kept else 200)))
            room -= max(len(shown[-1][1]), 40)
        if count < len(run):
            shown.append((SKIPPED, f"{len(run) - count:,} more {mark} lines"))
    return [*shown, (SKIPPED, "the page goes on")] if is_cut else shown


def for_sharing(fates: Sequence[Row], versions: Sequence[Versions], characters: int) -> list[Row]:
    """Pages as others may see them, each with `lines`, and with `harmful` if they should be folded away."""
    urls = masked_urls([fate["url"] for fate in fates])
    pages = []
    for fate, url, each in zip(fates, urls, versions, strict=True):
        harmful = any(rule["step"] == "harm" and not rule["passed"] for rule in fate.get("rules", ()))
        pages.append(fate | {"url": url, "lines": excerpt(each, characters, mask=True), "harmful": harmful})
    return pages

"""Pages as others may see them: secrets and contact details masked, and harmful text flagged."""

from collections.abc import Sequence
from dataclasses import replace

from cs336_data.credentials import mask_credentials
from cs336_data.report.excerpts import SKIPPED, pieces_of, shortened
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Row
from cs336_data.report.texts import Versions
from cs336_data.steps.base.page import Pages
from cs336_data.steps.harm import Harm
from cs336_data.text import Texts

LONGEST_URL = 300
MARGIN = 1000
"""Characters masked beyond what is shown, so that no contact detail is cut in two first."""


def masked_urls(urls: Sequence[str]) -> list[str]:
    return [shortened(url, LONGEST_URL) for url in redacted([url[: LONGEST_URL + MARGIN] for url in urls])]


def are_harmful(texts: Sequence[str]) -> list[bool]:
    """Whether any passage is flagged. Stricter than the filter, since a wrong fold costs only a click."""
    harm = Harm.model_validate({"nsfw_model": "bundled", "toxic_model": "bundled"})
    return (harm.measure(Pages.of(Texts.of(texts))).values["share"] > 0).tolist()


def _without_credentials(versions: Versions, source: str) -> Versions:
    """Before the text is cut into lines, because a private key spans many."""
    texts = versions.raw, versions.cleaned, versions.final
    raw, cleaned, final = (text and mask_credentials(text.encode(), source)[0].decode() for text in texts)
    return replace(versions, raw=raw, cleaned=cleaned, final=final)


def for_sharing(fates: Sequence[Row], versions: Sequence[Versions], characters: int) -> list[Row]:
    """Each page with its masked `url` and `lines`, and `harmful` if it should be folded away.

    The text shown is judged here, because the run's filter may be off, or never saw the lines that cleaning cut.
    """
    versions = [_without_credentials(each, fate.get("source", "")) for each, fate in zip(versions, fates, strict=True)]
    pieces = [list(pieces_of(each, characters)) for each in versions]
    texts = iter(redacted([f"{each.before}\n{each.text[: each.room + MARGIN]}" for page in pieces for each in page]))
    pages: list[Row] = []
    for fate, url, page in zip(fates, masked_urls([fate["url"] for fate in fates]), pieces, strict=True):
        lines = [(piece.mark, shortened(next(texts).partition("\n")[2], piece.room)) for piece in page]
        pages.append(fate | {"url": url, "lines": lines})
    shown = ["\n".join(text for mark, text in page["lines"] if mark != SKIPPED) for page in pages]
    for shared, flagged in zip(pages, are_harmful(shown), strict=True):
        if shared.get("cause"):  # A filter of the user's may quote the page.
            shared["cause"] = redacted([shared["cause"]])[0]
        shared["harmful"] = flagged or shared.get("unsavoury", False)
    return pages

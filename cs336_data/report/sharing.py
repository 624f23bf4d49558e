"""Pages as others may see them: secrets and contact details masked, and harmful text flagged."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cs336_data.credentials import mask_credentials
from cs336_data.pipeline.removed import QUOTED, SHAREABLE
from cs336_data.report.excerpts import SKIPPED, pieces_of, shortened
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Row
from cs336_data.report.texts import Versions
from cs336_data.steps.base.page import Pages
from cs336_data.steps.decontaminate import Decontaminate
from cs336_data.steps.harm import Harm
from cs336_data.text import Texts

LONGEST_URL, LONGEST_PASSAGE, MOST_EVIDENCE = 300, 400, 16
MARGIN = 1000
"""Characters masked beyond what is shown, so that no contact detail is cut in two first."""
NUMBER = "|||NUMBER|||"
_GROUPED_DIGITS = re.compile(
    r"(?<![\w.,$€£])(?:[+(]{0,2}\d{1,7}(?:(?:\) ?| ?[-/] ?|[ .])\(?\d{1,9}){1,7}|0\d{8,12})(?!\w)"
)
# Dates, spans of years, decimals, round amounts and a pager's digits.
_NO_PHONE = re.compile(
    r"\(?(?:\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./ ]\d\d?[-./ ]\d{4})(?: \d\d?)?"
    r"|\(?(?:(?:1[5-9]|20)\d\d\W*)+|\(?\d+\.\d+"
    r"|[1-9]\d{0,2}(?:[ .]\d{3})*[ .]000|\d(?: \d)+(?: \d\d)*"
)


def masked_urls(urls: Sequence[str]) -> list[str]:
    return [shortened(url, LONGEST_URL) for url in redacted([url[: LONGEST_URL + MARGIN] for url in urls])]


def are_harmful(texts: Sequence[str]) -> list[bool]:
    """Whether a text seems adult or has a flagged passage. Stricter than the step: a wrong fold costs only a click."""
    values = Harm.model_validate({"toxic_threshold": 0.7}).measure(Pages.of(Texts.of(texts))).values
    return ((values["share"] > 0) | (values["adult"] > 0.3)).tolist()


def _without_credentials(versions: Versions, source: str) -> Versions:
    """Before the text is cut into lines, because a private key spans many."""

    def masked(text: str | None) -> str | None:
        return text and mask_credentials(text.encode(), source)[0].decode()

    if versions.raw is not None and masked(versions.raw) == versions.raw:
        return versions  # The later versions are not shown, and only tell which lines were cut.
    raw, cleaned, final = map(masked, (versions.raw, versions.cleaned, versions.final))
    return replace(versions, raw=raw, cleaned=cleaned, final=final)


def _without_numbers(text: str) -> str:
    """Hide whatever else looks like a telephone number. The run's masker needs more proof, as it changes the corpus."""

    def hidden(match: re.Match[str]) -> str:
        return NUMBER if 7 <= sum(map(str.isdigit, match[0])) <= 15 and not _NO_PHONE.fullmatch(match[0]) else match[0]

    return _GROUPED_DIGITS.sub(hidden, text)


def _shareable(fate: Row, versions: Versions) -> Versions:
    if (without_quotes := (versions.stored or {}).get(SHAREABLE)) is not None:
        return Versions(without_quotes)
    # The run screened only the texts that it kept.
    return Versions(QUOTED) if fate.get("step") == Decontaminate.name else versions


def for_sharing(fates: Sequence[Row], versions: Sequence[Versions], characters: int) -> list[Row]:
    """Each page with its masked `url`, `cause`, `lines` and `evidence`, and `harmful` if it should be folded away.

    The text shown is judged here, because the run's filter may be off, or never saw the lines that cleaning cut.
    """
    versions = [_shareable(*each) for each in zip(fates, versions, strict=True)]
    versions = [_without_credentials(each, fate.get("source", "")) for each, fate in zip(versions, fates, strict=True)]
    pieces = [list(pieces_of(each, characters)) for each in versions]
    evidence = [((each.sampled or {}).get("evidence") or [])[:MOST_EVIDENCE] for each in versions]
    # One call, since each compiles its patterns anew. A cause is masked as a filter of the user's may quote the page.
    texts = []
    for fate, page, passages in zip(fates, pieces, evidence, strict=True):
        texts += [fate["url"][: LONGEST_URL + MARGIN], fate.get("cause") or ""]
        texts += [f"{each.before}\n{each.text[: each.room + MARGIN]}" for each in page]
        texts += [passage[: LONGEST_PASSAGE + MARGIN] for passage in passages]
    masked, pages = iter(redacted(texts)), list[Row]()
    for fate, page, passages in zip(fates, pieces, evidence, strict=True):
        url, cause = shortened(next(masked), LONGEST_URL), next(masked)
        lines = [(each.mark, shortened(_without_numbers(next(masked).partition("\n")[2]), each.room)) for each in page]
        shown = [shortened(_without_numbers(next(masked)), LONGEST_PASSAGE) for _ in passages]
        pages.append(fate | {"url": url, "lines": lines, "evidence": shown} | ({"cause": cause} if cause else {}))
    judged = [
        "\n".join([*page["evidence"], *(text for mark, text in page["lines"] if mark != SKIPPED)]) for page in pages
    ]
    for shared, flagged in zip(pages, are_harmful(judged), strict=True):
        shared["harmful"] = flagged or shared.get("unsavoury", False)
    return pages

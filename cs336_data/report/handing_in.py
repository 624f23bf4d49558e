"""Pages as a write-up may quote them. A PDF has nothing to fold, so this is stricter than the report."""

import re
from collections.abc import Sequence

from cs336_data.credentials import mask_credentials
from cs336_data.langid import ENGLISH, english_or_clearly_other, header_codes
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Row
from cs336_data.report.sharing import are_harmful, for_sharing
from cs336_data.report.texts import Versions
from cs336_data.text import Texts

CHARACTERS, JUDGED_CHARACTERS, CONTEXT_WORDS = 450, 50_000, 5
# The models weigh whole texts, and pass a single word or a site's name.
_EXPLICIT = re.compile(
    r"(?i)porn|xxx|hentai|milf|erotic|erotik|fuck|blowjob|nsfw|bdsm|fetish|xvideo|xnxx|camgirl|onlyfans|pussy|sexy"
    r"|(?<![a-z])(?:sex(?!t[aeou]|is[mt])|escorts?\b|nudes?\b|slut|whore|cunt|tits\b|boobs|dildo|anal\b|horny)"
)
_OTHER_SCRIPT = re.compile(r"[\u0400-\u1dff\u2e80-\ud7ff](?:[\W\d]*[\u0400-\u1dff\u2e80-\ud7ff])*")
_MAY_IDENTIFY = re.compile(r"\S*[\d@/]\S*")


def for_handing_in(fates: Sequence[Row], versions: Sequence[Versions]) -> list[Row]:
    """As `for_sharing`, with each whole page judged. One that is `harmful` or `foreign` must not be quoted."""
    if not fates:
        return []
    wholes = [(each.raw or each.final or "")[:JUDGED_CHARACTERS] for each in versions]
    pages = [
        page | {"foreign": bool(each.languages) and each.languages.partition(",")[0] not in header_codes()[ENGLISH]}
        for page, each in zip(for_sharing(fates, versions, CHARACTERS), versions, strict=True)
    ]
    return with_verdicts(with_verdicts(pages, wholes))


def with_verdicts(pages: Sequence[Row], texts: Sequence[str] | None = None) -> list[Row]:
    """Judge these texts, or else the pages' own lines. The harm models read only English, so no other text is shown."""
    shown = ["\n".join(text for _, text in page["lines"]) for page in pages]
    languages = english_or_clearly_other(Texts.of(texts or shown))
    return [
        page
        | {
            "harmful": page["harmful"] or flagged or bool(_EXPLICIT.search(f"{page['url']} {lines}")),
            "foreign": page.get("foreign") or language != ENGLISH,
            "lines": [(mark, _OTHER_SCRIPT.sub("[…]", text)) for mark, text in page["lines"]],
        }
        for page, lines, flagged, language in zip(pages, shown, are_harmful(texts or shown), languages, strict=True)
    ]


def words_around(before: str, after: str) -> tuple[str, str]:
    """A few words on each side of a mask. The outermost may be cut, and others may be part of another detail."""
    before, after = redacted([mask_credentials(side.encode(), "")[0].decode() for side in (before, after)])
    sides = " ".join(before.split(" ")[1:][-CONTEXT_WORDS:]), " ".join(after.split(" ")[:-1][:CONTEXT_WORDS])
    if _EXPLICIT.search(" ".join(sides)):
        return "", ""
    left, right = (_MAY_IDENTIFY.sub("…", _OTHER_SCRIPT.sub("…", side)) for side in sides)
    return left, right

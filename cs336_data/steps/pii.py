"""The step that masks contact details."""

from typing import Any, Literal

from pydantic import Field

from cs336_data import pii
from cs336_data.steps.base.page import Measured, Pages, PageStep, Values
from cs336_data.text import share


class Pii(PageStep):
    """Mask email addresses, phone numbers, IP addresses, and the logins and secrets in URLs."""

    name = "pii"
    columns = {f"{kind}s": f"How many of the kind “{kind}” were masked." for kind in pii.SENTINELS}
    rewrites = True

    replace_with: Literal["sentinels", "stand-ins"] = "sentinels"
    """`sentinels` writes markers such as |||EMAIL_ADDRESS|||; `stand-ins` writes reserved values such as
    name@example.com, which read as ordinary text."""
    max_contact_share: float = Field(default=0.3, ge=0, le=1)
    """Drop a page if more than this share of its bytes are contact details: a directory, or a leaked list."""

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {"masks": [f"{kind}s" for kind in pii.KINDS]}

    def measure(self, pages: Pages) -> Measured:
        replacements = pii.SENTINELS if self.replace_with == "sentinels" else pii.STAND_INS
        masked = pii.mask(pages.texts, replacements=replacements)
        values: Values = {f"{kind}s": counts for kind, counts in masked.counts.items()}
        values["contact_share"] = share(masked.masked_bytes, pages.texts.sizes)
        return Measured(values, None if masked.texts is pages.texts else masked.texts)

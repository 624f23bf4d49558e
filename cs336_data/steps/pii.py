"""The step that masks contact details."""

from typing import Literal

from pydantic import Field

from cs336_data import pii
from cs336_data.steps.base import Filter, Measured, Pages, Values
from cs336_data.text import share


class Pii(Filter):
    """Mask email addresses, phone numbers and IPv4 addresses."""

    replace_with: Literal["sentinels", "stand-ins"] = "sentinels"
    """`sentinels` writes markers such as |||EMAIL_ADDRESS|||; `stand-ins` writes reserved values such as
    name@example.com, which read as ordinary text."""
    max_contact_share: float = Field(default=0.3, ge=0, le=1)
    """Drop a page if more than this share of its bytes are such details: a directory, or a leaked list."""

    def measure(self, pages: Pages) -> Measured:
        replacements = pii.SENTINELS if self.replace_with == "sentinels" else pii.STAND_INS
        masked = pii.mask(pages.texts, replacements=replacements)
        values: Values = {f"{kind}s": counts for kind, counts in masked.counts.items()}
        values["contact_share"] = share(masked.masked_bytes, pages.texts.sizes)
        return Measured(values, None if masked.texts is pages.texts else masked.texts)

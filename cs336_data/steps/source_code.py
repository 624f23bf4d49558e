"""The steps for source code."""

import json
from typing import Any

from cs336_data.core.settings import Share
from cs336_data.credentials import mask_credentials
from cs336_data.formats.whole_files import PATH
from cs336_data.source_code import is_generated, packed_share
from cs336_data.steps.base.page import Measured, Pages, PageStep
from cs336_data.steps.base.step import Reason
from cs336_data.text import Texts


class SourceCode(PageStep):
    """Drop source files that a program wrote."""

    name = "source_code"
    columns = {"generated": "Whether its first lines say that it was generated."}
    reasons = {"drop_generated": Reason("its first lines say that it was generated", ".drop_generated=false")}

    enabled: bool = False
    """Run this step."""
    drop_generated: bool = True
    """Drop a file whose first lines say that it was generated, as those of lock files do too."""
    max_minified: Share = 0.5
    """Share of its bytes in lines of code or data over 500 bytes long."""

    def measure(self, pages: Pages) -> Measured:
        sources = list(map(bytes, pages.texts))
        return Measured({"generated": list(map(is_generated, sources)), "minified": list(map(packed_share, sources))})


class Credentials(PageStep):
    """In source code, replace private keys, services' tokens, and the passwords and keys that are given to names or
    stand in URLs. No other byte changes."""

    name = "credentials"
    columns = {"values": "How many keys, passwords and lines of private keys were replaced."}
    rewrites = True

    enabled: bool = False
    """Run this step."""

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {"masks": list(self.columns)}

    def measure(self, pages: Pages) -> Measured:
        names = [str(json.loads(fields or "{}").get(PATH, "")) for fields in pages.metadata]
        texts, counts = zip(*map(mask_credentials, map(bytes, pages.texts), names), strict=True)
        return Measured({"values": list(counts)}, Texts.of(texts) if any(counts) else None)

"""The recipe's `[output]` section."""

from typing import Literal

from cs336_data.core.settings import Count, Settings


class Output(Settings):
    """What the run writes."""

    tokenizer: str = "gpt2"
    """`gpt2`, a Hugging Face name, or a tokenizer.json. A vocabulary over 65,536 gives uint32 ids."""
    end_token: str = ""
    """The token that follows each document. Empty means the tokenizer's own."""
    order: Literal["shuffled", "input"] = "shuffled"
    """The order of train.bin: seeded and independent of the files, or by sorted input and then by record."""
    sample_pages: Count = 200
    """Pages of each input, part of a large one or group of small ones, on which the report measures every filter."""

"""GPT-2's tokenizer, as tiktoken builds it from the Hub's tokenizer.json. Importing this is quick."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from cs336_basics.errors import TrainerError

if TYPE_CHECKING:
    import tiktoken

    from cs336_basics.config import ModelConfig

END_OF_TEXT = 50256
REPOSITORY, REVISION = "openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"
FILE_NAME = "gpt2-tokenizer.json"


def token_bytes(spellings: Sequence[str]) -> list[bytes]:
    """The file spells each byte as a visible character: its own, or else one from U+0100 on."""
    import numpy as np

    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    byte_of = np.array([*range(256), *sorted(set(range(256)).difference(visible))], np.uint8)
    data = byte_of[np.frombuffer("".join(spellings).encode("utf-16-le"), "<u2")].tobytes()
    return [data[start:end] for start, end in pairwise(accumulate(map(len, spellings), initial=0))]


def read_spellings(path: Path) -> list[str]:
    """Every token as the file spells it, in the order of the ids."""
    import orjson

    ids = orjson.loads(path.read_bytes())["model"]["vocab"]
    return sorted(ids, key=ids.get)


def encoding(tokens: Sequence[bytes], pattern: str) -> "tiktoken.Encoding":
    """It merges bytes into these tokens within each match of `pattern`, and skips text that does not match."""
    import tiktoken

    ranks = dict(zip(tokens, range(len(tokens)), strict=True))
    return tiktoken.Encoding("gpt2", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})


class Gpt2Tokenizer:
    """For prompts and for validation sets that come as text."""

    def __init__(self, model: "ModelConfig") -> None:
        from huggingface_hub import hf_hub_download
        from tiktoken_ext.openai_public import r50k_pat_str

        from cs336_basics.config import asset_folder

        if model.vocab_size != END_OF_TEXT + 1:
            raise TrainerError(f"the model has {model.vocab_size} tokens, so it does not use GPT-2's {END_OF_TEXT + 1}")
        copy = asset_folder() / FILE_NAME
        path = copy if copy.is_file() else Path(hf_hub_download(REPOSITORY, "tokenizer.json", revision=REVISION))
        try:
            self._encoding = encoding(token_bytes(read_spellings(path)), r50k_pat_str)
        except (ValueError, LookupError, TypeError) as error:
            raise TrainerError(f"{path}: is damaged; delete it ({error})") from None

    def encode(self, text: str) -> list[int]:
        text = text.encode(errors="replace").decode()  # JSON and command lines can hold lone surrogates
        try:
            return self._encoding.encode(text)
        except ValueError as error:  # Its pattern gives up on a million spaces in a row.
            raise TrainerError(f"tiktoken cannot split the text that begins {text[:40]!r} ({error})") from None

    def decode(self, ids: Sequence[int]) -> str:
        return self._encoding.decode([token for token in ids if token != END_OF_TEXT])

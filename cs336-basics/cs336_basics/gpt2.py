"""GPT-2's tokenizer, for prompts and for validation sets that come as text."""

from collections.abc import Sequence

import tokenizers

from cs336_basics.config import ModelConfig, asset_folder
from cs336_basics.errors import TrainerError

END_OF_TEXT = 50256
REPOSITORY, REVISION = "openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"


class Gpt2Tokenizer:
    def __init__(self, model: ModelConfig) -> None:
        if model.vocab_size != END_OF_TEXT + 1:
            raise TrainerError(f"the model has {model.vocab_size} tokens, so it does not use GPT-2's {END_OF_TEXT + 1}")
        copy = asset_folder() / "gpt2-tokenizer.json"
        path = str(copy) if copy.is_file() else _download()
        try:
            self._compiled = tokenizers.Tokenizer.from_file(path).compile()
        except ValueError as error:
            raise TrainerError(f"{path}: is damaged; delete it ({error})") from None

    def encode(self, text: str) -> list[int]:
        text = text.encode(errors="replace").decode()  # JSON and command lines can hold lone surrogates
        return list(self._compiled.encode(text, add_special_tokens=False, encode_special_tokens=True).ids)

    def decode(self, ids: Sequence[int]) -> str:
        return self._compiled.decode(list(ids))


def _download() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(REPOSITORY, "tokenizer.json", revision=REVISION)

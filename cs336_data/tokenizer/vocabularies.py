"""The two ways from text to ids: tiktoken for GPT-2, and the `tokenizers` library for any other."""

import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cs336_basics import gpt2
from cs336_data.core.errors import DataError, UsageError, require_extra

if TYPE_CHECKING:
    from cs336_data.core.kernels import Ints
    from cs336_data.text import Texts
    from cs336_data.tokenizer.pieces import PieceCache
    from cs336_data.tokenizer.word_cache import WordCache

Tokens = NDArray[np.unsignedinteger[Any]]

GPT2_END_TOKEN = "<|endoftext|>"


class Gpt2Vocabulary:
    """A run with the usual end token does without parsing the file, and decoding does without numba."""

    size = gpt2.END_OF_TEXT + 1
    dtype: np.dtype[Any] = np.dtype("<u2")

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()

    @cached_property
    def _spellings(self) -> list[str]:
        return gpt2.read_spellings(self._path)

    def id_of(self, token: str) -> int | None:
        if token == GPT2_END_TOKEN:
            return gpt2.END_OF_TEXT
        return self._spellings.index(token) if token in self._spellings else None

    def token_of(self, number: int) -> str | None:
        return self._spellings[number] if number < self.size else None

    def usual_end_token(self) -> str:
        return GPT2_END_TOKEN

    def ids_of_character(self, character: str) -> list[int]:
        if "!" <= character <= "~":  # The first tokens.
            return [ord(character) - ord("!")]
        return self._cache.merger.encode_ordinary(character)

    @cached_property
    def _cache(self) -> "WordCache":
        from cs336_data.tokenizer.word_cache import WordCache

        return WordCache(self._path)

    def encode(self, texts: "Texts", end: int) -> tuple[Tokens, "Ints"]:
        with self._lock:
            ids, offsets = self._cache.encode(texts)
        ids[offsets[1:] - 1] = end
        return ids, offsets

    def decode(self, ids: list[int]) -> str:
        return b"".join(gpt2.token_bytes([self._spellings[each] for each in ids])).decode(errors="replace")


class HubVocabulary:
    """Any tokenizer.json in Hugging Face's format."""

    def __init__(self, path: Path) -> None:
        require_extra("tokenizers", "tokenizers", "a tokenizer other than GPT-2's")
        import tokenizers

        self._path = path
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # It raises no narrower class.
            raise DataError(f"{path}: not a usable tokenizer.json ({error})") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True
        # Not the count of tokens: ids may have gaps.
        self.size: int = max(self._tokenizer.get_vocab().values(), default=0) + 1
        self.dtype: np.dtype[Any] = np.dtype("<u2" if self.size <= 2**16 else "<u4")

    def id_of(self, token: str) -> int | None:
        return self._tokenizer.token_to_id(token)

    def token_of(self, number: int) -> str | None:
        return self._tokenizer.id_to_token(number) if number < self.size else None

    def usual_end_token(self) -> str:
        """BERT and its kin name no end token, but close every text with one."""
        closing = self._tokenizer.encode("a").ids[-1:]
        added = self._tokenizer.get_added_tokens_decoder()
        special = {number: token.content for number, token in added.items() if token.special}
        if closing and closing[0] in special and closing != self._ids("a")[-1:]:
            return special[closing[0]]
        if list(special.values()) == [GPT2_END_TOKEN]:
            return GPT2_END_TOKEN
        choices = f" Its special tokens include: {' '.join(list(special.values())[:10])}" if special else ""
        raise UsageError(f"{self._path}: cannot tell which token ends a document; set end_token.{choices}")

    def _ids(self, text: str) -> list[int]:
        # The library's batches would start threads, and the workers are the parallelism.
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    ids_of_character = _ids

    @cached_property
    def _cache(self) -> "PieceCache | None":
        from cs336_data.tokenizer.pieces import PieceCache, encodes_pieces_apart

        return PieceCache(self._ids, self.dtype) if encodes_pieces_apart(self._tokenizer) else None

    def encode(self, texts: "Texts", end: int) -> tuple[Tokens, "Ints"]:
        from cs336_data.text import offsets_of

        if self._cache:
            return self._cache.encode(texts, end)
        documents = [np.array([*self._ids(str(text, "utf-8")), end], self.dtype) for text in texts]
        sizes = np.fromiter(map(len, documents), np.int64, len(documents))
        return np.concatenate([np.empty(0, self.dtype), *documents]), offsets_of(sizes)

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=False)


Vocabulary = Gpt2Vocabulary | HubVocabulary

"""Text to token ids and back, with GPT-2's tokenizer or any other in the Hugging Face format."""

import json
import re
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cs336_data.core import assets, pins
from cs336_data.core.atomic import atomic_path
from cs336_data.core.errors import DataError, UsageError

if TYPE_CHECKING:
    from cs336_data.core.kernels import Ints
    from cs336_data.text import Texts

Tokens = NDArray[np.unsignedinteger[Any]]

GPT2_END_TOKEN = "<|endoftext|>"
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# The files beside a tokenizer.json that can name its end token, and under which key. The first found is believed.
END_TOKEN_KEYS = {
    "tokenizer_config.json": "eos_token",
    "config.json": "eos_token_id",
}


class Tokenizer:
    """Encodes whole documents: no start token, truncation or padding, and the end token only at each one's end."""

    def __init__(self, path: Path, *, end_token: str = "") -> None:
        import tokenizers

        tokenizers.set_max_threads(1)  # The workers are the parallelism.
        try:
            self._compiled = tokenizers.Tokenizer.from_file(path).compile()
        except ValueError as error:
            raise DataError(f"{path}: not a usable tokenizer.json ({error})") from error
        # Not the count of tokens: ids may have gaps.
        self.vocabulary_size: int = max(self._compiled.get_vocab().values(), default=0) + 1
        self.dtype: np.dtype[Any] = np.dtype("<u2" if self.vocabulary_size <= 2**16 else "<u4")

        end_token = end_token or self._own_end_token(path)
        end_id = self._compiled.token_to_id(end_token)
        if end_id is None:
            raise UsageError(f"{path}: the end token {end_token!r} is not in this tokenizer's vocabulary")
        self.end_token: int = end_id
        self._spelled_end = np.concatenate([self._ids(character) for character in end_token])
        if end_id in self._spelled_end:
            raise UsageError(f"{path}: {end_token!r} is ordinary text, so it cannot be the end token")

    def _own_end_token(self, path: Path) -> str:
        for file_name, key in END_TOKEN_KEYS.items():
            with suppress(FileNotFoundError):
                try:
                    named = json.loads(path.with_name(file_name).read_bytes()).get(key)
                except (ValueError, AttributeError) as error:
                    raise DataError(f"{path.with_name(file_name)}: not a JSON object ({error})") from error
                named = named[0] if isinstance(named, list) and named else named
                named = named.get("content") if isinstance(named, dict) else named
                named = self._compiled.id_to_token(named) if isinstance(named, int) and named >= 0 else named
                if isinstance(named, str) and named:
                    return named
        # BERT and its kin name none, but close every text with one.
        closing = self._compiled.encode("a", padding=None, truncation=None).ids[-1:]
        special = {number: token.content for number, token in self._compiled.added_tokens.items() if token.special}
        if closing and closing[0] in special and closing != self._ids("a")[-1:].tolist():
            return special[closing[0]]
        if list(special.values()) == [GPT2_END_TOKEN]:
            return GPT2_END_TOKEN
        choices = f" Its special tokens include: {' '.join(list(special.values())[:10])}" if special else ""
        raise UsageError(f"{path}: cannot tell which token ends a document; set end_token.{choices}")

    def _ids(self, text: str) -> NDArray[Any]:
        encoding = self._compiled.encode(
            text, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
        )
        return np.from_dlpack(encoding.ids_dlpack)

    def encode(self, texts: "Texts") -> tuple[Tokens, "Ints"]:
        """All the ids, and offsets: text `i` owns `ids[offsets[i] : offsets[i + 1]]`, the last being the end token."""
        from cs336_data.text import offsets_of

        # One text at a time is as quick as the library's batches, and its 64-bit ids never leave the CPU's cache.
        documents = [self._ids(str(text, "utf-8")).astype(self.dtype) for text in texts]
        ids = self._join(documents)
        if np.count_nonzero(ids == self.end_token) != len(documents):
            documents = [self._spell_out_ends(document) for document in documents]
            ids = self._join(documents)
        return ids, offsets_of(np.fromiter(map(len, documents), np.int64, len(documents)) + 1)

    def _join(self, documents: list[Tokens]) -> Tokens:
        end = np.array([self.end_token], self.dtype)
        return np.concatenate([end[:0], *(piece for document in documents for piece in (document, end))])

    def _spell_out_ends(self, ids: Tokens) -> Tokens:
        """A unigram model turns the text `</s>` into that token however it is asked. This gives its characters."""
        stray = ids == self.end_token
        ids = np.repeat(ids, np.where(stray, len(self._spelled_end), 1))
        ids[ids == self.end_token] = np.tile(self._spelled_end, np.count_nonzero(stray))
        return ids

    def decode(self, ids: ArrayLike) -> str:
        """The text of some ids, without end tokens."""
        array = np.asarray(ids, np.uint32)
        return self._compiled.decode(array[array != self.end_token], skip_special_tokens=False)


def _locate(name: str) -> tuple[str, Path]:
    """The name to pin and the tokenizer.json, which is fetched unless it is here already."""
    if name in (assets.GPT2.name, assets.GPT2_REPOSITORY):
        assets.fetch(assets.GPT2, folders=())
        return assets.GPT2.name, assets.GPT2.path
    path = Path(name).expanduser().absolute()
    for file in (path, path / "tokenizer.json"):
        if file.is_file():
            return str(file), file
    if name.lower().endswith(".json") or not HUB_NAME.fullmatch(name):
        raise UsageError(f"{path}: no such tokenizer. Give 'gpt2', a Hugging Face name or a tokenizer.json")
    path = assets.home() / "tokenizers" / name.replace("/", "--") / "tokenizer.json"
    if not path.is_file():
        sources = {path.name: assets.hub_file(name, path.name)}
        for file_name in END_TOKEN_KEYS:
            with suppress(assets.NotOnHub):
                sources[file_name] = assets.hub_file(name, file_name)
        for file_name, source in reversed(sources.items()):  # The tokenizer.json comes last, and marks the set whole.
            with atomic_path(path.with_name(file_name)) as temporary:
                shutil.copyfile(source, temporary)
    return name, path


def pin_tokenizer(reference: str = "gpt2") -> str:
    """The reference ("gpt2", a Hugging Face name or a tokenizer.json) as `NAME@sha256:HASH`, fetched if need be."""
    name, path = _locate(pins.name_of(reference))
    return pins.pin(reference, name, pins.sha256(path))


def load_tokenizer(reference: str = "gpt2", *, end_token: str = "") -> Tokenizer:
    """The tokenizer, built once in each process. `end_token` replaces the one that its configuration names."""
    return _load(_pinned(reference), end_token)


_pinned = cache(pin_tokenizer)


@cache
def _load(pin: str, end_token: str) -> Tokenizer:
    name, path = _locate(pins.name_of(pin))
    return Tokenizer(path, end_token=end_token or (GPT2_END_TOKEN if name == assets.GPT2.name else ""))

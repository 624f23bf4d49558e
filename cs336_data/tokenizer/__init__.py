"""Text to token ids and back, with GPT-2's tokenizer or any other in the Hugging Face format."""

import json
import re
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cs336_basics import gpt2
from cs336_data.core import assets, pins
from cs336_data.core.atomic import atomic_path
from cs336_data.core.errors import DataError, UsageError
from cs336_data.tokenizer.vocabularies import GPT2_END_TOKEN, Gpt2Vocabulary, HubVocabulary, Tokens, Vocabulary

if TYPE_CHECKING:
    from cs336_data.core.kernels import Ints
    from cs336_data.text import Texts

__all__ = ["GPT2_END_TOKEN", "Tokenizer", "Tokens", "load_tokenizer", "pin_tokenizer"]

HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# The files beside a tokenizer.json that can name its end token, and under which key. The first found is believed.
END_TOKEN_KEYS = {
    "tokenizer_config.json": "eos_token",
    "config.json": "eos_token_id",
}


class Tokenizer:
    """Encodes whole documents: no start token, truncation or padding, and the end token only at each one's end."""

    def __init__(self, path: Path, vocabulary: Vocabulary, end_token: str) -> None:
        self._vocabulary = vocabulary
        self.vocabulary_size: int = vocabulary.size
        self.dtype: np.dtype[Any] = vocabulary.dtype
        end_id = vocabulary.id_of(end_token)
        if end_id is None:
            raise UsageError(f"{path}: the end token {end_token!r} is not in this tokenizer's vocabulary")
        self.end_token: int = end_id
        self.end_token_text = end_token
        self._spelled_end = [number for character in end_token for number in vocabulary.ids_of_character(character)]
        if end_id in self._spelled_end:
            raise UsageError(f"{path}: {end_token!r} is ordinary text, so it cannot be the end token")

    def encode(self, texts: "Texts") -> tuple[Tokens, "Ints"]:
        """All the ids, and offsets: text `i` owns `ids[offsets[i] : offsets[i + 1]]`, the last being the end token."""
        ids, offsets = self._vocabulary.encode(texts, self.end_token)
        stray = ids == self.end_token
        if np.count_nonzero(stray) == len(texts):
            return ids, offsets
        # A unigram model turns the text `</s>` into that token however it is asked. This gives its characters.
        stray[offsets[1:] - 1] = False
        repeats = np.where(stray, len(self._spelled_end), 1)
        ids = np.repeat(ids, repeats)
        ids[np.repeat(stray, repeats)] = np.tile(self._spelled_end, np.count_nonzero(stray))
        return ids, np.append(0, np.cumsum(repeats))[offsets]

    def decode(self, ids: ArrayLike) -> str:
        """The text of some ids, without end tokens."""
        array = np.asarray(ids, np.uint32)
        return self._vocabulary.decode(array[(array != self.end_token) & (array < self.vocabulary_size)].tolist())


def _configured_end_token(path: Path, vocabulary: Vocabulary) -> str:
    for file_name, key in END_TOKEN_KEYS.items():
        with suppress(FileNotFoundError):
            try:
                named = json.loads(path.with_name(file_name).read_bytes()).get(key)
            except (ValueError, AttributeError) as error:
                raise DataError(f"{path.with_name(file_name)}: not a JSON object ({error})") from error
            named = named[0] if isinstance(named, list) and named else named
            named = named.get("content") if isinstance(named, dict) else named
            named = vocabulary.token_of(named) if isinstance(named, int) and named >= 0 else named
            if isinstance(named, str) and named:
                return named
    return vocabulary.usual_end_token()


def _locate(name: str) -> tuple[str, Path]:
    """The name to pin and the tokenizer.json, which is fetched unless it is here already."""
    if name in (assets.GPT2.name, gpt2.REPOSITORY):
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
    pin = _pinned(reference)
    path, vocabulary = _read(pin)
    if not end_token:  # The pin does not cover the configuration, so that is read each time.
        is_gpt2 = pins.name_of(pin) == assets.GPT2.name
        end_token = GPT2_END_TOKEN if is_gpt2 else _configured_end_token(path, vocabulary)
    return _tokenizer(path, vocabulary, end_token)


_pinned = cache(pin_tokenizer)
_tokenizer = cache(Tokenizer)


@cache
def _read(pin: str) -> tuple[Path, Vocabulary]:
    _, path = _locate(pins.name_of(pin))
    return path, Gpt2Vocabulary(path) if pins.hash_of(pin) == assets.GPT2.sha256 else HubVocabulary(path)

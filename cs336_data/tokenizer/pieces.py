"""Makes a Hugging Face tokenizer faster, by asking it about each word only once.

A piece of text runs from a space that follows a visible character up to the next such space. Most tokenizers never look
across that boundary, so a text's ids are those of its pieces. That is relied on only where each part of the tokenizer
is one of those listed here.
"""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from cs336_data.core.kernels import Bytes, Ints
from cs336_data.text import LETTER, Texts, character_classes, offsets_of

MOST_PIECES, LONGEST_PIECE = 500_000, 64
NORMALIZERS = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "BertNormalizer", "Precompiled"}
SQUEEZE_SPACES = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
# Llama 3's and Qwen's, which differ in how many digits they take together.
PATTERNS = [
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in ("{1,3}", "")
]
SPLITS = [{"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated", "invert": False} for each in PATTERNS]


def encodes_pieces_apart(tokenizer: Any) -> bool:
    normalizers, splitters = (
        _parts(tokenizer.normalizer, "normalizers"),
        _parts(tokenizer.pre_tokenizer, "pretokenizers"),
    )
    first = next((each for each in splitters if each["type"] != "Digits"), {"type": ""})
    added = tokenizer.get_added_tokens_decoder().values()
    return (
        all(each["type"] in NORMALIZERS or each == SQUEEZE_SPACES for each in normalizers)
        and (
            first in SPLITS
            or first["type"] in ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
            or (first["type"], first.get("use_regex", first.get("split"))) in (("ByteLevel", True), ("Metaspace", True))
        )
        and not any(re.search("[^ ] ", each.content) for each in added)
        and not any(each.rstrip or each.single_word for each in added if not each.special)
        and not getattr(tokenizer.model, "dropout", None)
    )


def _parts(component: Any, key: str) -> list[dict[str, Any]]:
    settings = json.loads(component.__getstate__()) if component else {key: []}
    return settings.get(key, [settings])


class PieceCache:
    def __init__(self, ids_of: Callable[[str], list[int]], dtype: np.dtype[Any]) -> None:
        self._ids_of, self._dtype, self._known = ids_of, dtype, dict[bytes, bytes]()

    def encode(self, texts: Texts, end: int) -> tuple[Any, Ints]:
        if len(self._known) > MOST_PIECES:
            self._known = {}
        data, offsets = texts.pack().data, offsets_of(texts.sizes)
        bounds = _boundaries(data, offsets)
        pieces = Texts.packed(data, bounds).arrow().cast(pa.large_binary()).dictionary_encode()
        distinct = [self._known.get(piece) or self._learn(piece) for piece in pieces.dictionary.to_pylist()]
        stored = Texts.of(distinct).take(pieces.indices.to_numpy())
        ends = offsets_of(stored.sizes)[np.searchsorted(bounds, offsets)] // self._dtype.itemsize
        return np.insert(stored.pack().data.view(self._dtype), ends[1:], end), ends + np.arange(len(ends))

    def _learn(self, piece: bytes) -> bytes:
        ids = np.array(self._ids_of(piece.decode()), self._dtype).tobytes()
        if len(piece) <= LONGEST_PIECE:
            self._known[piece] = ids
        return ids


def _boundaries(data: Bytes, offsets: Ints) -> Ints:
    """Only visible ASCII and letters of two bytes count as visible, since no normalizer makes a space of those."""
    spaces = np.flatnonzero(data[2:] == ord(" ")) + 2
    lead, last = data[spaces - 2].astype(np.int32), data[spaces - 1]
    is_letter = (lead & 0xE0 == 0xC0) & (character_classes()[(lead & 0x1F) << 6 | last & 0x3F] == LETTER)
    is_boundary = np.zeros(len(data) + 1, np.bool_)
    is_boundary[spaces] = (last > 0x20) & (last < 0x7F) | is_letter
    is_boundary[offsets] = True
    return np.flatnonzero(is_boundary)

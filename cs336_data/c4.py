"""C4's cleaning rules (Raffel et al. 2020), in the order in which TensorFlow Datasets applies them."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cs336_data.core.kernels import Bytes, Ints, Mask, byte_at, decode, inline, kernel
from cs336_data.sentences import ends_sentence
from cs336_data.text import SPACE, Texts, character_classes, offsets_of, sums_of

LINE_ENDINGS = '.?!"'
LONGEST_WORD = 1000
LOREM_IPSUM, JAVASCRIPT, POLICY = 1, 2, 4
PHRASES = {
    "lorem ipsum": LOREM_IPSUM,
    "javascript": JAVASCRIPT,
    "terms of use": POLICY,
    "privacy policy": POLICY,
    "cookie policy": POLICY,
    "uses cookies": POLICY,
    "use of cookies": POLICY,
    "use cookies": POLICY,
}
# Every phrase is long enough to hold one of the four-byte windows taken this far apart.
PHRASE_STRIDE = min(map(len, PHRASES)) - 3
EDIT, CITATION_NEEDED = (np.frombuffer(mark, np.uint8) for mark in (b"[edit]", b"[citation needed]"))


@dataclass(frozen=True)
class Cleaned:
    texts: Texts
    lorem_ipsum: Mask
    """Flags for the two page rules, which see only the lines that got as far as them."""
    curly_bracket: Mask


def clean(
    texts: Texts,
    *,
    line_words: int = 5,
    line_endings: str = LINE_ENDINGS,
    long_line: int = 0,
    foreign: Mask | None = None,
) -> Cleaned:
    """Keep the lines that read as sentences. With no `line_endings`, a line may end in anything. So may one of
    `long_line` bytes, unless that is 0.

    In the `foreign` texts, words and the ends of sentences are also those of other scripts.
    """
    lines, offsets = texts.lines()
    lines = lines.strip()
    adapted = np.zeros(len(lines), np.bool_) if foreign is None else np.repeat(foreign, np.diff(offsets))
    # Most of a web page is menus, and this spares reading them. A citation mark may hide the real ending.
    hopeful = lines.ends_with(line_endings + "]") if line_endings else lines.sizes > 0
    hopeful |= adapted | (lines.sizes >= (long_line or np.inf))
    lines, offsets, adapted = lines.take(hopeful), offsets_of(hopeful)[offsets], adapted[hopeful]

    lines, keep = _trimmed(lines, line_words)
    ending = lines.ends_with(line_endings)
    if adapted.any():
        keep[adapted] = (others := lines.take(adapted)).words.counts >= line_words
        ending[adapted] |= ends_sentence(others)
    if line_endings:
        keep &= (ending | (lines.sizes >= (long_line or np.inf))) & ~lines.ends_with(["..."])

    found = phrases_in(lines)
    lorem_ipsum = keep & (found & LOREM_IPSUM != 0)
    keep &= found & JAVASCRIPT == 0
    curly_bracket = keep & (lines.count(ord("{")) > 0)
    keep &= found & POLICY == 0
    return Cleaned(
        lines.join_lines(offsets, keep), sums_of(lorem_ipsum, offsets) > 0, sums_of(curly_bracket, offsets) > 0
    )


def phrases_in(texts: Texts) -> Ints:
    """The flags of the `PHRASES` that each text holds, in any case."""
    found = np.zeros(len(texts), np.int64)
    _find_phrases(texts.data, texts.starts, texts.ends, *_phrase_tables(), found)
    return found


def _trimmed(lines: Texts, line_words: int) -> tuple[Texts, Mask]:
    keep = np.empty(len(lines), np.bool_)
    data, ends = np.empty(lines.sizes.sum(), np.uint8), np.zeros(len(lines) + 1, np.int64)
    _trim_lines(lines.data, lines.starts, lines.ends, character_classes(), line_words, data, ends, keep)
    return Texts.packed(data, ends), keep


@inline
def _window_slot(data: Bytes, at: int) -> int:
    window = byte_at(data, at) | byte_at(data, at + 1) << 8 | byte_at(data, at + 2) << 16 | byte_at(data, at + 3) << 24
    return ((window | 0x20202020) * 0x2545F491 >> 24) & 0x3FFF


@cache
def _phrase_tables() -> tuple[Bytes, Bytes, Ints, Ints, Ints]:
    """For each window's slot, a bit for each phrase that may hold it; then the phrases and their flags."""
    phrases, suspects = Texts.of(PHRASES), np.zeros(0x4000, np.uint8)
    for number, start in enumerate(phrases.starts):
        for at in range(start, start + PHRASE_STRIDE):
            suspects[_window_slot(phrases.data, at)] |= 1 << number
    return suspects, phrases.data, phrases.starts, phrases.ends, np.array(list(PHRASES.values()))


@kernel
def _find_phrases(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    suspects: Bytes,
    phrases: Bytes,
    firsts: Ints,
    lasts: Ints,
    flags: Ints,
    found: Ints,
) -> None:
    for line in range(len(starts)):
        start, end = starts[line], ends[line]
        for window in range(start, end - 3, PHRASE_STRIDE):
            possible = suspects[_window_slot(data, window)]
            for phrase in range(len(flags) if possible else 0):
                if possible >> phrase & 1:
                    size = lasts[phrase] - firsts[phrase]
                    for at in range(max(start, window - PHRASE_STRIDE + 1), min(window, end - size) + 1):
                        same = 0
                        while same < size and _lower(byte_at(data, at + same)) == phrases[firsts[phrase] + same]:
                            same += 1
                        if same == size:
                            found[line] |= flags[phrase]


@inline
def _lower(byte: int) -> int:
    return byte + 32 if 0x41 <= byte <= 0x5A else byte


@inline
def _holds(data: Bytes, at: int, end: int, mark: Bytes) -> bool:
    same = 0
    while same < len(mark) and at + same < end and byte_at(data, at + same) == mark[same]:
        same += 1
    return same == len(mark)


@inline
def _citation_size(data: Bytes, at: int, end: int) -> int:
    """Bytes in the citation mark that the `[` at this place opens, or 0."""
    after = at + 1
    while after < end and 0x30 <= byte_at(data, after) <= 0x39:
        after += 1
    if after < end and byte_at(data, after) == 0x5D:
        return after + 1 - at
    if _holds(data, at, end, EDIT):
        return len(EDIT)
    return len(CITATION_NEEDED) if _holds(data, at, end, CITATION_NEEDED) else 0


@inline
def _has_long_word(data: Bytes, at: int, end: int, classes: Bytes) -> bool:
    while end - at > LONGEST_WORD:
        space = at + LONGEST_WORD  # No word before a space this near can be too long.
        while space >= at and byte_at(data, space) != 0x20:
            space -= 1
        if space < at:
            break
        at = space + 1
    length = 0
    while at < end and length <= LONGEST_WORD < length + end - at:
        point, at = decode(data, at)
        length = (length + 1) * (classes[point] != SPACE)
    return length > LONGEST_WORD


@kernel
def _trim_lines(
    data: Bytes, starts: Ints, ends: Ints, classes: Bytes, line_words: int, out: Bytes, out_ends: Ints, keep: Mask
) -> None:
    """Copy each line without its citation marks, and keep it if it has enough words and no overlong one."""
    size = 0
    for line in range(len(starts)):
        at, end, brackets = starts[line], ends[line], False
        source, target = data[at:end], out[size:]
        for place in range(len(source)):
            target[place] = source[place]
            brackets |= source[place] == 0x5B
        if not brackets:
            size, at = size + len(source), end
        while at < end:
            skip = _citation_size(data, at, end) if byte_at(data, at) == 0x5B else 0
            if not skip:
                out[size] = data[at]
                size += 1
            at += max(skip, 1)
        out_ends[line + 1] = size

        at, words, after_space = out_ends[line], 0, True
        while at < size and words < line_words:
            point, at = decode(out, at)
            space = classes[point] == SPACE
            words, after_space = words + (after_space and not space), space
        keep[line] = words >= line_words and not _has_long_word(data, starts[line], end, classes)

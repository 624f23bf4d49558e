"""What the main-text model sees of a line: numbers for its form and its place in the page, and hashes of its words.

Only the start of a long line is read, with its last characters and its length. That is enough to tell prose from a
menu, and spares most of the bytes of an article.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cs336_data.core.kernels import ODD, Bytes, Floats, Hashes, Ints, byte_at, decode, decode_last, inline, kernel
from cs336_data.text import Texts

READ_BYTES = 160
LONG_LINE = 80
"""Lines of this length stand for the page's prose."""
FEATURES = 32
WHOLE_LINE, FIRST_CHARACTER, LAST_CHARACTER, WORDS = range(4)
"""The order of a line's tokens."""

# What one pass over a line counts, each in one byte of a 64-bit total.
CAPITAL, DIGIT, COMMA, STOP, CODE, SEPARATOR, CONTINUATION, WIDE = range(8)
COUNTED = {
    CAPITAL: bytes(range(0x41, 0x5B)),
    DIGIT: b"0123456789",
    COMMA: b",;",
    STOP: b".?!",
    CODE: b"=(){}[]<>_\\*+#^`",
    SEPARATOR: b"|/:-",
    CONTINUATION: bytes(range(0x80, 0xC0)),
    WIDE: bytes(range(0xE3, 0xEE)),  # The first byte of a Chinese, Japanese or Korean character.
}
SENTENCE_END, CLOSER, ELLIPSIS, LOWER_CASE, UPPER_CASE, BULLET = (1 << bit for bit in range(6))
SENTENCE_ENDS = ".?!。！？．।॥؟۔։።။។།"
MARKS = {SENTENCE_END: SENTENCE_ENDS, CLOSER: "\"'”’»)」』）“", ELLIPSIS: "…", BULLET: "•"}
CASED_POINTS, MARKED_POINTS = 0x590, 0x10000

# A page's tallies by hash. Two lines or words that share a slot only blur a feature.
SLOT_BITS = 13
LINES_SO_FAR, FIRST_WORDS, TITLE_WORDS, PROSE_WORDS = range(4)
LONG_WORD = np.uint64(1 << 28)
"""The hash of a word of four letters or fewer is below this."""


@dataclass(frozen=True)
class LineFeatures:
    table: Floats
    """A row for each line, which starts with its features."""
    tokens: Hashes
    token_offsets: Ints


def describe(lines: Texts, offsets: Ints, *, spare_rows: int = 0, columns: int = FEATURES) -> LineFeatures:
    """The lines are stripped and not empty. Page `i` owns those from `offsets[i]` up to `offsets[i + 1]`."""
    room = int(np.minimum(lines.sizes, READ_BYTES).sum()) // 2 + (WORDS + 1) * len(lines) + 1
    table, tokens = np.empty((len(lines) + spare_rows, columns), np.float32), np.empty(room, np.uint64)
    table[len(lines) :] = 0
    token_offsets, lengths = np.zeros(len(lines) + 1, np.int64), np.empty(len(lines), np.int64)
    _describe_form(lines.data, lines.starts, lines.ends, *_tables(), _logs(), table, lengths, tokens, token_offsets)
    tallies = np.empty((4, 1 << SLOT_BITS), np.uint8)
    _describe_place(offsets, lengths, tokens, token_offsets, _logs(), tallies, table)
    return LineFeatures(table, tokens[: token_offsets[-1]], token_offsets)


@inline
def slot_of(token: np.uint64, bits: int) -> np.uint64:
    return token * ODD >> np.uint64(64 - bits)


@cache
def _tables() -> tuple[Hashes, Hashes, Bytes]:
    """What each byte adds to the counts; what it adds to a word, or 0 between words; each character's marks."""
    counts, letters, marks = np.zeros(256, np.uint64), np.zeros(256, np.uint64), np.zeros(MARKED_POINTS, np.uint8)
    for place, members in COUNTED.items():
        counts[list(members)] = 1 << 8 * place
    for byte, folded in enumerate(bytes(range(256)).lower()):
        letters[byte] = 0x30 if byte in COUNTED[DIGIT] else folded * (byte >= 0x80 or chr(byte).isalpha())
    cased = np.arange(CASED_POINTS, dtype=np.uint32).view("U1")
    marks[:CASED_POINTS] = np.strings.islower(cased) * LOWER_CASE + np.strings.isupper(cased) * UPPER_CASE
    for mark, characters in MARKS.items():
        marks[list(map(ord, characters))] |= mark
    return counts, letters, marks


@cache
def _logs() -> NDArray[np.float32]:
    return (np.log1p(np.arange(4096)) / 4).astype(np.float32)


@inline
def _log(logs: Floats, count: int) -> float:
    return logs[np.uint64(min(count, len(logs) - 1))]


@inline
def _count(counts: np.uint64, place: int) -> int:
    return np.int64(counts >> np.uint64(8 * place)) & 0xFF  # type: ignore[return-value]


@inline
def _marks_of(marks: Bytes, point: int) -> int:
    return byte_at(marks, min(point, MARKED_POINTS - 1))


@inline
def _character_token(point: int, marks: Bytes, kind: int) -> np.uint64:
    """Letters count only by their case, and all digits as one."""
    case = _marks_of(marks, point) & (LOWER_CASE | UPPER_CASE)
    is_caseless = CASED_POINTS <= point < 0x2000 or 0x3040 <= point < 0xD800
    symbol = case if case or is_caseless else 0x30 if 0x30 <= point <= 0x39 else point
    return ~np.uint64(symbol << 2 | kind)


@kernel
def _describe_form(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    counted: Hashes,
    letters: Hashes,
    marks: Bytes,
    logs: Floats,
    out: Floats,
    lengths: Ints,
    tokens: Hashes,
    token_offsets: Ints,
) -> None:
    """Features 0 to 15, which need only the line itself."""
    zero, first = np.uint64(0), 0
    for line in range(len(starts)):
        start, end, row = starts[line], ends[line], out[line]
        opening, after = decode(data, start)
        if _marks_of(marks, opening) & BULLET and after + 1 < end and byte_at(data, after) == 0x20:
            start = after + 1  # Text from HTML has a bullet where a WET file has none.
            opening = decode(data, start)[0]

        # No branch depends on the text: each byte stores the word so far, and a word's end moves on to the next place.
        read, counts, word, place = min(end - start, READ_BYTES), zero, zero, np.uint64(first + WORDS)
        for at in range(start, start + read):
            byte = np.uint64(byte_at(data, at))
            letter = letters[byte]
            counts += counted[byte]
            tokens[place] = word
            place += np.uint64((letter == zero) & (word != zero))
            word = (word << np.uint64(7) | word >> np.uint64(57)) ^ letter if letter else zero
        tokens[place] = word
        last = np.int64(place) + (word != zero)
        words, whole = last - first - WORDS, np.uint64(end - start)
        for at in range(first + WORDS, last):
            whole = (whole ^ tokens[np.uint64(at)]) * ODD

        closing, before = decode_last(data, end)
        ending = _marks_of(marks, closing)
        inner = decode_last(data, before)[0] if before > start else 0
        trails_off = ending & ELLIPSIS != 0 or _marks_of(marks, inner) & ELLIPSIS != 0 or inner == closing == 0x2E
        ends_sentence = (_marks_of(marks, inner) if ending & CLOSER else ending) & SENTENCE_END != 0
        tokens[first + WHOLE_LINE] = whole
        tokens[first + FIRST_CHARACTER] = _character_token(opening, marks, FIRST_CHARACTER)
        tokens[first + LAST_CHARACTER] = _character_token(closing, marks, LAST_CHARACTER)
        token_offsets[line + 1] = first = last

        # A wide character says as much as two or three letters.
        characters = read - _count(counts, CONTINUATION) + 3 * _count(counts, WIDE) // 2
        each = np.float32(1) / np.float32(characters)
        lengths[line] = length = int(np.float32((end - start) * characters) / np.float32(read))
        row[0] = _log(logs, length)
        row[1] = ends_sentence and not trails_off
        row[2] = _marks_of(marks, opening) & LOWER_CASE != 0
        row[3] = _marks_of(marks, opening) & UPPER_CASE != 0
        row[4] = trails_off
        row[5] = np.float32(min(length, 200)) * np.float32(1 / 200)
        row[6] = _log(logs, words)
        row[7] = np.float32(_count(counts, CAPITAL)) * each
        row[8] = np.float32(min(_count(counts, CAPITAL), words)) / np.float32(max(words, 1))
        row[9] = np.float32(_count(counts, DIGIT)) * each
        row[10] = _log(logs, _count(counts, COMMA))
        row[11] = _log(logs, _count(counts, STOP))
        row[12] = _log(logs, _count(counts, CODE))
        row[13] = _log(logs, _count(counts, SEPARATOR))
        row[14] = np.float32(_count(counts, CONTINUATION)) / np.float32(read)
        row[15] = np.float32(_count(counts, WIDE)) * each


@inline
def _tally(tallies: Bytes, kind: int, token: np.uint64, amount: int) -> int:
    """Add to a token's tally, and return what it was."""
    slot = slot_of(token, SLOT_BITS)
    before = int(np.int64(tallies[kind, slot]))
    if amount:
        tallies[kind, slot] = min(before + amount, 255)
    return before


@kernel
def _describe_place(
    offsets: Ints, lengths: Ints, tokens: Hashes, token_offsets: Ints, logs: Floats, tallies: Bytes, out: Floats
) -> None:
    """Features 16 to 31, which compare a line with the rest of its page."""
    for page in range(len(offsets) - 1):
        top, bottom = offsets[page], offsets[page + 1]
        for kind in range(len(tallies)):
            for slot in range(1 << SLOT_BITS):
                tallies[kind, slot] = 0
        total, prose, longest, sentences, lower_case = 1, 0, 1, np.float32(0), np.float32(0)
        for line in range(top, bottom):
            first, last, length = token_offsets[line], token_offsets[line + 1], lengths[line]
            row, earlier = out[line], _tally(tallies, LINES_SO_FAR, tokens[first + WHOLE_LINE], 1)
            row[16] = _log(logs, earlier) * np.float32(4)
            _tally(tallies, FIRST_WORDS, tokens[min(first + WORDS, last - 1)], 1)
            if line == top:
                for at in range(first + WORDS, last):
                    _tally(tallies, TITLE_WORDS, tokens[np.uint64(at)], 1)
            if length >= LONG_LINE and not earlier:
                for at in range(first + WORDS, last):
                    _tally(tallies, PROSE_WORDS, tokens[np.uint64(at)], 1)
            total, prose, longest = total + length, prose + length * (length >= LONG_LINE), max(longest, length)
            sentences, lower_case = sentences + row[1], lower_case + row[2]

        each_line, prose_above = np.float32(1) / np.float32(max(bottom - top, 1)), 0
        for line in range(top, bottom):
            first, last, length = token_offsets[line], token_offsets[line + 1], lengths[line]
            is_prose, long_words, in_title, in_prose = int(length >= LONG_LINE), 0, 0, 0
            for at in range(first + WORDS, last):
                token = tokens[np.uint64(at)]
                is_long = int(token >= LONG_WORD)
                long_words += is_long
                in_title += _tally(tallies, TITLE_WORDS, token, 0) > 0
                in_prose += is_long * min(max(_tally(tallies, PROSE_WORDS, token, 0) - is_prose, 0), 3)
            row, above, below = out[line], lengths[max(line - 1, top)], lengths[min(line + 1, bottom - 1)]
            row[17] = _log(logs, _tally(tallies, LINES_SO_FAR, tokens[first + WHOLE_LINE], 0) - 1) * np.float32(4)
            row[18] = _log(logs, _tally(tallies, FIRST_WORDS, tokens[min(first + WORDS, last - 1)], 0))
            row[19] = np.float32(in_title) / np.float32(last - first - WORDS + 1)
            row[20] = np.float32(in_prose) / np.float32(2 * long_words + 2)
            row[21] = np.float32(line - top) * each_line
            row[22] = np.float32(2 * prose_above + length * is_prose + 1) / np.float32(2 * prose + 2)
            row[23] = _log(logs, line - top)
            row[24] = _log(logs, bottom - 1 - line)
            row[25] = np.float32(length) / np.float32(longest)
            row[26] = np.float32(length - above) / np.float32(length + above + 1)
            row[27] = np.float32(length - below) / np.float32(length + below + 1)
            row[28] = _log(logs, prose >> 5)
            row[29] = np.float32(prose) / np.float32(total)
            row[30] = sentences * each_line
            row[31] = lower_case * each_line
            prose_above += length * is_prose

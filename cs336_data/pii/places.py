"""A kernel finds the few places where a private detail may be, so that the patterns run only there."""

import numpy as np
from numpy import uint8 as u8

from cs336_data.core.kernels import HIGH_BITS, Bytes, Ints, Mask, byte_at, eight_bytes, first_marked, inline, kernel
from cs336_data.pii.phones import LAST_WORDS_OF_CUES
from cs336_data.text import NEWLINE, Texts

EMAIL, IP, PHONE, DISGUISED_EMAIL, IPV6, URL = range(6)
_SPACE, _AT, _DOT, _ZERO, _NINE, _COLON, _SEMICOLON, _EQUALS, _QUERY, _SLASH, _PERCENT = b" @.09:;=?/%"
_BRACKET, _PLUS, _COMMA, _DASH = b"(+,-"
_A, _D, _O, _T, _F, _M, _C, _P = b"adotfmcp"
_LONGEST_GAP = 7
_FIRST_BYTE = np.zeros(1, np.int64)
_DOMAIN, _ESCAPED_PART = 32, 400  # Bytes beside the sign of a disguised address. An escaped letter takes six.
_SHORTEST_KEY, _LONGEST_WORD = 8, 15
# By its last two bytes, whether a word may announce a phone number. Row 0 is for a word of one letter.
_CUE_ENDINGS = np.zeros((256, 256), np.bool_)
for _word in LAST_WORDS_OF_CUES:
    _CUE_ENDINGS[_word[-2] if _word[-1] > 0x7F or (_word[-2:].isalpha() and _word[1:]) else 0, _word[-1]] = True


def places_in(texts: Texts) -> Ints:
    """Rows of (text, sort of place, start, stop). What is looked for begins between those offsets into the text."""
    sizes = texts.sizes
    return _places(texts.data, texts.starts, texts.ends, int(sizes.sum()), int(sizes.max(initial=0)))


def places_in_one(text: bytes) -> Ints:
    """The same without a batch, which takes longer to set up than a short text does to read."""
    return _places(np.frombuffer(text, u8), _FIRST_BYTE, np.array((len(text),)), len(text), len(text))


def _places(data: Bytes, starts: Ints, ends: Ints, total: int, longest: int) -> Ints:
    places = np.empty((total + 1, 4), np.int64)  # Memory left untouched costs nothing.
    return places[: _find_places(data, starts, ends, _CUE_ENDINGS, np.empty(longest + 8, u8), places)]


@inline
def _add(places: Ints, count: int, row: int, sort: int, start: int, stop: int) -> int:
    places[count, 0], places[count, 1], places[count, 2], places[count, 3] = row, sort, max(start, 0), stop
    return count + 1


@inline
def _byte(text: Bytes, at: int) -> int:
    return byte_at(text, at) if 0 <= at < len(text) else 0


@inline
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inline
def _is_hex(byte: int) -> bool:
    return _is_digit(byte) or 0x61 <= byte | 0x20 <= 0x66


@inline
def _is_letter(byte: int) -> bool:
    return 0x61 <= byte | 0x20 <= 0x7A


@inline
def _may_join_digits(byte: int) -> bool:
    # Space ( ) - . / and the bytes of Unicode's spaces and dashes.
    return byte == 0x20 or _BRACKET <= byte <= 0x29 or _DASH <= byte <= 0x2F or 0x80 <= byte <= 0xC2 or byte == 0xE2


@kernel
def _mark(text: Bytes, marks: Bytes) -> None:
    """Mark digits, `:;<=>?@`, a wide `@`, "dot" and "at]". Without branches, this takes many bytes at a time."""
    size = len(text)
    for at in range(size - 3):
        first, second, third, fourth = text[at], text[at + 1], text[at + 2], text[at + 3]
        one, two, three = u8(first | u8(0x20)), u8(second | u8(0x20)), u8(third | u8(0x20))
        closes = (third == u8(0x29)) | (three == u8(0x7D)) | (third == u8(0x5F))
        closes |= (third == u8(_SPACE)) & ((fourth == u8(0x29)) | (u8(fourth | u8(0x20)) == u8(0x7D)))
        is_word = ((one == u8(_A)) & (two == u8(_T)) & closes) | ((one == u8(_D)) & (two == u8(_O)) & (three == u8(_T)))
        is_wide = (first == u8(0xEF)) & (second == u8(0xBC)) & (third == u8(0xA0))
        marks[at] = u8(0x80) * u8((u8(first - u8(_ZERO)) <= u8(_AT - _ZERO)) | is_word | is_wide)
    marks[max(size - 3, 0) : size + 8] = 0x80


@inline
def _word_around(text: Bytes, at: int) -> tuple[int, int]:
    start = stop = at
    while _byte(text, start - 1) > _SPACE:
        start -= 1
    while _byte(text, stop) > _SPACE:
        stop += 1
    return start, stop


@inline
def _may_hold_a_secret(text: Bytes, start: int, stop: int) -> bool:
    """Whether a URL has a user, a parameter, an escape, or a long part that is no word."""
    length, unlike_words = 0, False
    for at in range(start, stop):
        byte = byte_at(text, at)
        if byte == _AT or byte == _EQUALS or byte == _PERCENT:  # noqa: SIM109
            return True
        if _is_letter(byte) or _is_digit(byte):
            length, unlike_words = length + 1, unlike_words or (length > 0 and byte < _A)
        else:
            length, unlike_words = 0, False
        if length >= (_SHORTEST_KEY if unlike_words else _LONGEST_WORD):
            return True
    return False


@inline
def _is_disguise(text: Bytes, at: int) -> bool:
    """At a marked byte that is no digit: the end of `&#64;`, `&#x40;` or `&commat;`, a lone `@`, or a marked word."""
    byte, last, before = byte_at(text, at), _byte(text, at - 1), _byte(text, at - 2)
    if byte == _SEMICOLON:
        is_named = before == _A and last == _T and _byte(text, at - 3) == _byte(text, at - 4) == _M
        return is_named or (before == 0x36 and last == 0x34) or (before == 0x34 and last == _ZERO)
    if byte == _AT:
        is_bracketed = last == _BRACKET or last | 0x20 == 0x7B or last == 0x3C
        return is_bracketed or (_byte(text, at + 1) == _SPACE and not _is_digit(_byte(text, at + 2)))
    if byte | 0x20 == _D:
        return not _is_letter(last) and not _is_letter(_byte(text, at + 3))
    return byte == 0xEF or (byte | 0x20 == _A and not _is_letter(last))


@inline
def _next_mark(marks: Bytes, at: int) -> int:
    while eight_bytes(marks, at) & HIGH_BITS == 0:
        at += 8
    return at + first_marked(eight_bytes(marks, at))


@inline
def _number_at(text: Bytes, first: int) -> tuple[int, int, int]:
    """The digits and dots of a run of digits with short gaps, and its end."""
    digits, dots, stop, at = 1, 0, first + 1, first + 1
    while at < len(text) and at - stop <= _LONGEST_GAP:
        byte = byte_at(text, at)
        if _is_digit(byte):
            digits, dots, stop = digits + 1, dots + (byte_at(text, at - 1) == _DOT), at + 1
        elif not _may_join_digits(byte):
            break
        at += 1
    return digits, dots, stop


@inline
def _may_open_a_number(text: Bytes, first: int) -> bool:
    last, before = _byte(text, first - 1), _byte(text, first - 2)
    return last == _BRACKET or last == _PLUS or before == _BRACKET or before == _PLUS  # noqa: SIM109


@inline
def _is_year(text: Bytes, at: int) -> bool:
    century = (_byte(text, at) - _ZERO) * 10 + _byte(text, at + 1) - _ZERO
    is_whole = _is_digit(_byte(text, at + 2)) and _is_digit(_byte(text, at + 3)) and not _is_digit(_byte(text, at + 4))
    return 19 <= century <= 20 and is_whole and not _is_digit(_byte(text, at - 1))


@inline
def _is_date(text: Bytes, first: int, stop: int) -> bool:
    """The commonest long numbers: 1990-1995, and 2020-01-31 or 31.01.2020 with perhaps an hour after it."""
    if _byte(text, first - 1) == _PLUS or stop - first > 13:
        return False
    year_first = _is_year(text, first)
    if year_first and stop - first <= 11 and _is_year(text, stop - 4):
        return True
    gap = first + (4 if year_first else 2)
    has_gaps = _DASH <= _byte(text, gap) <= _SLASH and _byte(text, gap + 3) == _byte(text, gap)
    return (
        has_gaps
        and (year_first or _is_year(text, first + 6))
        and (stop == first + 10 or _byte(text, first + 10) == _SPACE)
    )


@inline
def _has_a_phones_form(text: Bytes, first: int, stop: int) -> bool:
    """Whether it may hold a number that needs no cue: one after `+`, one from 0, or ten digits in long groups."""
    digits = run = long_groups = 0
    for at in range(first, stop):
        if not _is_digit(byte_at(text, at)):
            run = 0
            continue
        last = _byte(text, at - 1)
        if run == 0 and byte_at(text, at) == _ZERO and stop - at > 8 and (at == first or not _DASH <= last <= _DOT):
            return True
        digits, run = digits + 1, run + 1
        long_groups += run % 3 == 0
    return (digits >= 10 and long_groups >= 3) or _byte(text, first - 1) == _PLUS or _byte(text, first - 2) == _PLUS


@inline
def _may_have_a_cue(text: Bytes, first: int, stop: int, cue_endings: Mask) -> bool:
    at = first - 1
    while at >= 0 and at > first - 48 and (byte_at(text, at) <= 0x2E or byte_at(text, at) == _COLON):
        if byte_at(text, at) == _COMMA:
            return True
        at -= 1
    last, before = _byte(text, at), _byte(text, at - 1)
    if last == _SLASH or last == _SEMICOLON or (last > 0x7F and cue_endings[before, last]):  # noqa: SIM109
        return True
    if _is_letter(last) and cue_endings[before | 0x20 if _is_letter(before) else 0, last | 0x20]:
        return True
    while _byte(text, stop) == _SPACE or _byte(text, stop) == _BRACKET or _byte(text, stop) == _DASH:
        stop += 1
    following = _byte(text, stop) | 0x20  # Or "office", "fax", "mobile", "cell", "phone" or "tel" may follow.
    return following in (_O, _F, _M, _C, _P, _T)


@inline
def _may_be_a_phone(text: Bytes, first: int, stop: int, cue_endings: Mask) -> bool:
    if _is_date(text, first, stop):
        return False
    return _has_a_phones_form(text, first, stop) or _may_have_a_cue(text, first, stop, cue_endings)


@inline
def _colons_at(text: Bytes, first: int) -> tuple[bool, int]:
    """Whether a run of colons and hexadecimal digits may be an IPv6 address, and its end."""
    colons, doubled, at = 0, 0, first
    while _byte(text, at) == _COLON or _is_hex(_byte(text, at)):
        if byte_at(text, at) == _COLON:
            colons, doubled = colons + 1, doubled + (_byte(text, at + 1) == _COLON)
        at += 1
    return colons >= 7 or (doubled > 0 and (colons >= 3 or _is_digit(_byte(text, first - 1)))), at


@inline
def _some_words_back(text: Bytes, at: int, limit: int) -> int:
    words = 0
    while at > limit and byte_at(text, at - 1) != NEWLINE and words < 8:
        at, words = at - 1, words + (byte_at(text, at - 1) == _SPACE)
    return at


@kernel
def _find_places(data: Bytes, starts: Ints, ends: Ints, cue_endings: Mask, marks: Bytes, places: Ints) -> int:
    count = 0
    for row in range(len(starts)):
        text = data[starts[row] : ends[row]]
        _mark(text, marks)
        at, end = 0, len(text)
        email_end = url_end = colons_end = disguise_end = 0
        while at < end:
            first = _next_mark(marks, at)
            if first >= end:
                break
            byte, at = byte_at(text, first), first + 1
            if _is_digit(byte):
                is_disguise = byte == 0x34 and _byte(text, first - 1) == _PERCENT and _byte(text, at) == _ZERO
                digits, dots, stop = _number_at(text, first)
                at = stop
                if dots >= 3:
                    count = _add(places, count, row, IP, first, stop)
                if digits >= 7 and _may_be_a_phone(text, first, stop, cue_endings):
                    # "(+ " may come before the first digit, and six more digits come after it.
                    start = first - 3 if _may_open_a_number(text, first) else first
                    count = _add(places, count, row, PHONE, start, stop - 6)
            else:
                is_disguise, following = _is_disguise(text, first), _byte(text, at)
                if byte == _AT and first >= email_end and following > _SPACE and _byte(text, first - 1) > _SPACE:
                    start, email_end = _word_around(text, first)
                    count = _add(places, count, row, EMAIL, start, email_end)
                is_query = byte == _QUERY and _is_letter(following)
                if first >= url_end and (is_query or (byte == _COLON and following == _SLASH)):
                    start, url_end = _word_around(text, first)
                    if _may_hold_a_secret(text, first + 1, url_end):
                        count = _add(places, count, row, URL, start, url_end)
                if byte == _COLON and first >= colons_end:
                    may_be_ipv6, colons_end = _colons_at(text, first)
                    if may_be_ipv6:
                        count = _add(places, count, row, IPV6, first - 4, colons_end)
            if is_disguise and disguise_end <= first < end - 3:  # The last three bytes are always marked.
                start = _some_words_back(text, first, max(first - _ESCAPED_PART, disguise_end))
                stop = first + (_ESCAPED_PART if byte == _SEMICOLON else _DOMAIN)
                count = _add(places, count, row, DISGUISED_EMAIL, start, stop)
                disguise_end = first
    return count

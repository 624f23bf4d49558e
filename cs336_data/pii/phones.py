"""Phone numbers, and the ids and figures that look like them."""

from cs336_data.pii.patterns import Match, compiled, follows, precedes

_SPACE = r"(?: \  | \xc2\xa0 | \xe2\x80[\x89\xaf] )"
_DASH = r"(?: - | \xe2\x80[\x90-\x93] )"
_GAP = rf"(?: {_SPACE}? {_DASH} {_SPACE}? | {_SPACE} | \. )"
_WIDE_GAP = rf"(?: {_SPACE}{{0,2}} {_DASH} {_SPACE}{{0,2}} | {_SPACE}{{1,3}} | \.\ ? | \xc2\xb7 )"
_NEXT_DIGIT = rf"(?: (?: {_GAP}? \( \ ? | \ ? \) {_GAP}? | {_GAP} | \ ?/\ ? )? \d )"
PHONE = rf"""
    (?=[\d(+]) (?: (?=\() | (?<![\w$=]) (?<!\d[-.]) | (?<=[a-z]{{2}}) (?P<after_word>) )
    (?! \(? (?: \d\d?[-./]\d\d?[-./](?:19|20)\d\d | (?:19|20)\d\d [-./] \d\d?[-./]\d\d? ) (?![-.]?\d) )  # a date
    (?:
        (?P<bare> 1?[2-9]\d{{9}} )
      | (?P<american> (?: (?:\+\ ?|00)? 1 {_GAP}? )?
        (?: \(\ ?\d{{3}}\ ?\) {_WIDE_GAP}? \d{{3}} {_WIDE_GAP}? | \d{{3}} {_WIDE_GAP} \d{{3}} {_DASH}
          | \d{{3}} (?!\.\d{{7}}) (?: (?:{_GAP}|/) \d{{3}} {_GAP}? | \d{{3}} (?!\.){_GAP} ) ) \d{{4}} )
      | (?: \( (?=[^()]{{2,9}}\)) )? \+ \ ? (?! \d+\.\d{{1,9}}\b(?![-.]\d) ) [1-9] {_NEXT_DIGIT}{{8,14}}  # +country
      | (?<!\d\ ) (?!0\d/(?:19|20)\d\d)
        (?: \( 0[1-9]\d{{0,3}} \) {_GAP}? | 0[1-9]\d{{0,3}} (?:{_GAP}|\ ?/\ ?) )  # trunk prefix
        (?= (?:\d{_GAP}?){{7}} | \d{{3}}{_GAP}?\d{{3}} ) (?! (?:\d{_GAP}?){{10}} | \d{{4}}\ \d{{4}}\ \d{{4}} )
        \d{{2,8}} (?: {_GAP} \d{{2,6}} ){{0,3}} (?:-\d\b)? (?!\ \d\d\b)
      | (?P<loose> (?<!\d\ ) (?! (?:19|20)\d\d {_GAP} (?:19|20)\d\d (?!\d) )
        (?: \( (?=[^()]{{1,9}}\)) \ ? | \+ )? \d {_NEXT_DIGIT}{{6,13}} )
    )
    (?: ,?\ ? (?: x | ext\.?\ ? ) \d{{1,5}} )?
    (?: (?![\w%]) | (?=[a-z]{{3}}) (?P<before_word>) ) (?! [-.:]\d | ,\d{{1,3}}\b(?![-.\ ]\d) )
"""


def _words(listed: str) -> frozenset[bytes]:
    return frozenset(listed.encode().split())


# Words that announce a number of any shape: directly, or a few words before "on" or "at".
_CUES = _words(
    """phone phones telephone telephones cellphone cellphones freephone ph tel tél téléphone teléfono telefon telefono
    telefone telefoon telefonu telefonnummer telefoonnummer rufnummer tlf tfno puh fax telefax mob mobil mobile móvil
    cell celular cellulare handy gsm landline call calling dial hotline helpline infoline switchboard voicemail pager
    whatsapp tty viber tollfree enquiries inquiries"""
)
_CUES_IN_OTHER_SCRIPTS = tuple(
    _words("тел Тел елефон ΤΗΛ Τηλ τηλ ĐT 电话 電話 手机 手機 热线 传真 傳真 전화 ☎ ☏ 📞 📱")
)
_FILLERS = _words("us me on at no nr number is now today")
_VERBS = _words("call called ring phone phoned text sms contact reach reached answering")
_OWNERS = _words("contact my our his her office home work")
_GAPS_IN_OTHER_SCRIPTS = tuple(gap.encode() for gap in "：\u00a0\ufe0f\u3000")
LAST_WORDS_OF_CUES = {*_CUES, *_FILLERS, *_words("free or t f m p"), *_CUES_IN_OTHER_SCRIPTS, *_GAPS_IN_OTHER_SCRIPTS}
_CUE_AFTER = r"\ ?[-(]?\ ? (?: office|fax|mobile|cell|phone|tel ) (?: \) | \ ?[,;.\n] | \Z )"
_SECOND_NUMBER = r"\b(?: \w{0,4}phones?|tel|fax|call|hotline ) [\s.:]{0,3} [\d\ ().+-]{7,20} (?: [/,;] | \bor ) \ ? \Z"
# Enough for ten digits in a row: a cue nearby, the end of a postal or email address, or Chinese, where this is usual.
_NEARBY = r"""
    \b(?: \w{0,4}phones?|ph|tel|fax|mob(?:ile)?|cell|call|dial|contact|whatsapp|sms )\b (?![(_=\[]|\.\w)
  | (?: \b(?-i:[A-Z]{2})\ \d{5} | @[\w.-]{4,40} ) [\s,|-]{1,4} \Z | [\xe4-\xe9][\x80-\xbf]{2} [^a-z]{0,20} \Z
"""

# Words that label another kind of number: always, unless they are part of a sentence, or only before "number".
_LABELS = _words("isbn issn asin ean upc sku doi pmid arxiv mpn nsn invoice serial tracking patent")
_LIKELY_LABELS = _words("id order account item part ref")
_THINGS = _LIKELY_LABELS | _words(
    "acct reference model case ticket policy catalog catalogue product license licence permit parcel transaction claim"
)
_PROSE_OR_IDAHO = r"""
    (?: \b(?: to|an|or|by|mail|phone ) \ order | \b(?: about|on|for|with )\ (?:your|an|this)\ \w+ | ,\ ?(?-i:ID) )
    [\s.:]{0,3} \Z | \b(?: call|phone|tel )\b
"""
_PART_OF_A_NAME = r"(?: [/\#_] | \w[-.(] | £ | € ) \Z"
_DATE_IN_A_PATH = r"/(?:19|20)\d\d/(?:\d\d/)?\Z"
_IN_A_DOI_OR_CODE = r"(?: \b10\.\d{4,5}/\S{0,60} | \w\.(?:cell|call|tel|ph|mob)\. | [a-z]\( ) \Z"
_IN_A_NAME = rf"{_DATE_IN_A_PATH} | (?: \b10\.\d{{4,5}}/\S{{0,60}} | \b(?-i:[A-Z]{{2,5}}\d{{0,4}})- ) \Z"
_FIGURE = r"(?: [1-9]\d*0 | 128 | 256 | 512 | 768 | 1024 | 2048 | 4096 | 8192 )"
_ROUND_FIGURES = rf"1 | (?!8\d\d\ ) {_FIGURE} \  {_FIGURE} \  {_FIGURE} \Z"
_AMOUNT = r"\d{1,3} (?:[\ .]\d{3})* [\ .]000 \Z"

_CONTEXT = 48
_GAP_IN_OTHER_SCRIPTS = b"|".join(_GAPS_IN_OTHER_SCRIPTS).decode() + r" | [\xe3-\xed][\x80-\xbf]{2} (?=[ft])"
_AS_WORDS = bytes(byte if byte > 127 else ord(chr(byte).lower() if chr(byte).isalnum() else " ") for byte in range(256))


class _Before:
    """The words before a number. Most numbers are no phone numbers, and sets tell that faster than patterns."""

    def __init__(self, match: Match) -> None:
        at = match.start()
        self.raw = text = bytes(match.string[max(0, at - _CONTEXT) : at])
        if not text[-12:].isascii():
            text = compiled(_GAP_IN_OTHER_SCRIPTS).sub(b" ", text)
        self.text = text.rstrip(b" \t\r\n.:#)-")
        self.words = self.text.translate(_AS_WORDS).split()
        if not self.words or not (self.text[-1] > 127 or self.text[-1:].isalnum()):
            self.words = [b""]

    def is_cue(self) -> bool:
        words, last = self.words, self.words[-1]
        if last in _CUES or self.text.endswith(_CUES_IN_OTHER_SCRIPTS):
            return True
        if last not in _FILLERS:
            is_initial = last in (b"t", b"f", b"m", b"p") and self.raw.rstrip().endswith(b":")
            return is_initial or words[-2:] == [b"toll", b"free"]
        head = next((word for word in reversed(words) if word not in _FILLERS), b"")
        if head in _CUES or (head in _OWNERS and b"number" in words[-2:]) or head in (b"ring", b"text", b"sms"):
            return True
        return words[-3:-1] == [b"toll", b"free"] or (last in (b"on", b"at") and not _VERBS.isdisjoint(words[-5:]))

    def is_label(self) -> bool:
        words = self.words[:-1] if self.words[-1] in (b"is", b"10", b"13") and self.words[1:] else self.words
        last = words[-1]
        if last in (b"no", b"number", b"id", b"code") and words[1:] and (words[-2] in _LABELS or words[-2] in _THINGS):
            return True
        return last in _LABELS or (last in _THINGS and b"#" in self.raw[-3:])


def is_plain_phone(match: Match) -> bool:
    """The assignment's rule, in which any ten digits that could be a North American number are one."""
    if _is_glued(match):
        return False
    before = _Before(match)
    if match["loose"] or follows(_PART_OF_A_NAME if match["bare"] else _DATE_IN_A_PATH, match):
        return before.is_cue()
    return not (before.is_label() or before.words[-1] in _LIKELY_LABELS)


def is_phone(match: Match) -> bool:
    """The less a number looks like a phone number, the more the words around it have to say so."""
    before = _Before(match)
    if before.is_cue():
        is_amount = before.words[-1] in _FILLERS and compiled(_AMOUNT).match(match[0])
        return not (is_amount or (_touches_a_word(before) and follows(_IN_A_DOI_OR_CODE, match, 72)))
    if match["loose"] or match["bare"]:
        return _has_a_weaker_cue(match, before) and not before.is_label()
    return not (before.is_label() or _may_be_something_else(match, before))


def _is_glued(match: Match) -> bool:
    """As happens when the cells of a table run together."""
    return match["after_word"] is not None or match["before_word"] is not None


def _touches_a_word(before: _Before) -> bool:
    return not before.raw[-1:].isspace()


def _has_a_weaker_cue(match: Match, before: _Before) -> bool:
    if before.raw.rstrip().endswith((b"/", b",", b";", b"or")) and follows(_SECOND_NUMBER, match, 40):
        return True
    if match["loose"]:
        return precedes(_CUE_AFTER, match)
    if before.words[-1] in _LIKELY_LABELS or follows(_PART_OF_A_NAME, match):
        return False
    return precedes(_CUE_AFTER, match) or follows(_NEARBY, match, _CONTEXT)


def _may_be_something_else(match: Match, before: _Before) -> bool:
    number = match[0]
    if _is_glued(match):
        return not (match["american"] or number.startswith(b"+")) or len(compiled(r"\d+").findall(number)) < 3
    if before.words[-1] in _LIKELY_LABELS and not number.startswith((b"(", b"+", b"1-8", b"800")):
        is_idaho = number.startswith((b"208", b"986")) and before.raw.endswith(b"ID ")
        return not (is_idaho or follows(_PROSE_OR_IDAHO, match))
    if _touches_a_word(before) and follows(_IN_A_NAME, match, 72):
        return True
    if number[3:8:4] == b"  " and len(number) == 12 and number[:1] != b"0":  # Perhaps a row of a table.
        return bool(compiled(_ROUND_FIGURES).match(number)) or follows(r"\b\d{1,4}\ \d{1,3}\ \Z", match)
    return False

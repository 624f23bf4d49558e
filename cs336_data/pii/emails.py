"""Email addresses, also disguised ones, and what only looks like one."""

from cs336_data.pii.patterns import Match, compiled, follows, precedes

# These bytes spell Latin, Greek and Cyrillic letters; scripts without spaces end an address.
_LETTER = r"a-z\xc3-\xd3\x80-\xbf"
_FILE_TYPES = ("png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "css", "js", "json", "mp4", "pdf", "html")
_NOT_A_FILE = "".join(rf"(?<!\.{ending})" for ending in _FILE_TYPES)
EMAIL = rf"""
    (?<![a-z0-9_]) (?![\x80-\xbf+%-]) [{_LETTER}\d_%+-]{{1,64}}+ (?: [.'] [{_LETTER}\d_%+-]{{1,64}}+ ){{0,8}}+ \.? @
    (?> (?: [{_LETTER}\d-]{{1,63}}+ \. ){{1,8}} (?: xn--[a-z\d-]{{2,59}} | [{_LETTER}]{{2,24}} ) )
    {_NOT_A_FILE}
"""

_COMMON_ENDING = r"(?: com|org|net|edu|gov|info )"
_ESCAPED_LETTER = r"""
    &\# (?: 0?(?:4[3589]|5[0-7]|6[5-9]|[7-9]\d) | 1[0-2]\d | x(?:00)?(?:2d|3\d|4[1-9a-f]|[5-7][\da-f]) ) ;
"""
_WORD = rf"(?: [a-z\d_+-]++ | {_ESCAPED_LETTER} ){{1,64}}+"
_AT = r"""(?: \ ? (?: [\[({<]\ ?(?:at|@)\ ?[\])}>] | @ | \xef\xbc\xa0 ) \ ? | \ _at_\  | %40
    | &(?:amp;)? (?: \#0{0,2}64 | \#x0{0,2}40 | commat ) ; )"""
_SPELLED_DOT = r"(?: \ ?[\[({<]\ ?(?:dot|\.)\ ?[\])}>]\ ? | \ _?dot_?\  )"
_DOT = rf"(?: \. | {_SPELLED_DOT} | &(?: \#0?46 | \#x(?:00)?2e | period ); )"
DISGUISED_EMAIL = rf"""
    (?<![\w&\#;+-]) (?<![\xc3-\xc5][\x80-\xbf])
    (?P<local> {_WORD} (?: {_DOT} {_WORD} ){{0,3}}+ ) (?: (?P<sign> {_AT} ) | \ (?P<word>at)\  )
    (?P<domain> {_WORD} (?: {_DOT} {_WORD} (?={_DOT}[a-z&]) ){{0,4}} {_DOT}
        (?P<ending> (?: [a-z] | {_ESCAPED_LETTER} ){{2,12}}+ ) ) (?!\w) {_NOT_A_FILE}
"""

# Before the `@` of these is a login, a package or a matrix.
_COMMAND = r"""
    (?: \b(?-i:ssh|scp|sftp|rsync|mosh|ssh-copy-id) (?: \ -\w{1,4} (?:\ \S{1,24})?? ){0,3} [ ]
      | ://[^/?\#\s]{0,64} ) \Z
"""
_REMOTE_PATH = r": (?: ~ | [\w.-]{0,64}/[\w.] | [\w.-]{1,64}\.git\b )"
_CODE = r"""
    (?: git | hg ) @
  | [^@]+ @ (?: v?\d+\.[\dx*]+\b | (?: self|this|np|torch|tf|jnp )\. )
  | [^@]+ @ .+ \. (?: service|socket|timer|weights?|bias|shape|grad|values|transpose
                    |txt|xml|php|gz|tgz|jar|tiff?|bmp ) \Z
  | \w{1,2} @ \w{1,2} \. (?! (?:com|org|net|edu|gov)\Z ) [a-z]{3,} \Z
"""
_CALL = r"\( (?: \) | (?![a-z\ ]{4,}\)) (?![\d\ +-]{3}) ) | \[[\d:] | _"
_ASKS_FOR_MAIL = r"mail | contact | write | reach | send | address"
_ORDINARY_WORDS = r"""
    (?: us|me|him|her|them|it|you|online|out|here|available|found|more|look|is|are|site|website|page ) [ ] (?:at|@) [ ]
  | .* [ ] (?:at|@) [ ] (?: the|an?|this|that|each|every|one|my|our|your|some ) [ ]
"""
_VERB = r"\w{3,}(?:ed|ing) | (?:work|shop|sale|deal|order|job)s? | bought | sold | buy | now | today | only | up | over"
_BEFORE_A_PLACE = r"\b(?: the|an?|my|our|your|their|its|his|her|i|we|you|they|can|will ) \ (?:\w{1,12}\ )? \Z"


def is_email(match: Match) -> bool:
    """Whether it is no Git remote, login, package version or product of matrices."""
    if follows(_COMMAND, match, 72) or precedes(_REMOTE_PATH, match) or compiled(_CODE).match(match[0]):
        return False
    return not precedes(_CALL, match) or compiled(rf"\.{_COMMON_ENDING}\Z").search(match[0]) is not None


def is_disguised_email(match: Match) -> bool:
    """A bare "at" or a spaced `@` is also ordinary writing, so it takes more signs."""
    sign, local, ending = match["sign"], match["local"], match["ending"]
    is_spelled = compiled(_SPELLED_DOT).search(match["domain"]) is not None
    if sign and (is_spelled or sign.strip() != b"@"):
        return not precedes(r"\(\)", match)
    if sign == b"@" or not (sign or is_spelled) or compiled(_ORDINARY_WORDS).match(match[0]):
        return False
    has_common_ending = compiled(_COMMON_ENDING).fullmatch(ending) is not None
    if sign:
        return has_common_ending and (follows(_ASKS_FOR_MAIL, match) or (sign == b" @ " and local.islower()))
    is_plain_prose = local.isalpha() and match["word"].islower() and b" dot " in match["domain"]
    if not is_plain_prose or follows(_ASKS_FOR_MAIL, match, 48):
        return True
    names_a_place = compiled(_VERB).fullmatch(local) or follows(_BEFORE_A_PLACE, match)  # "She works at pets dot com".
    return (has_common_ending or len(ending) == 2) and not names_a_place

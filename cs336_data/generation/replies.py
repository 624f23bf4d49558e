"""From a model's reply to the text or the rating in it. The patterns are for English."""

import re

CUT, REFUSAL, EMPTY, NO_RATING = "cut", "refusal", "empty", "no_rating"


def _any_of(*patterns: str, before: str = "", after: str = "") -> re.Pattern[str]:
    return re.compile(f"{before}(?:{'|'.join(patterns)}){after}", re.IGNORECASE)


WORK = r"(?:story|tale|passage|text|version|paragraphs?|page|article|rewrite|rephrasing|lesson|attempt|excerpt)"
UNABLE = r"I(?: really)?(?: can(?:'t|not| not)| won't| will not|(?:'m| am) (?:unable|not able|not going) to)"
TO_WORK = r"(?:provide|write|create|generate|produce|rewrite|rephrase|rate|complete|continue)"
APOLOGY = r"(?:I(?:'m| am) (?:\w+ )?(?:sorry|afraid)|Sorry|I apologi[sz]e|My apologies|Unfortunately)[^\n]{0,80}?"
REFUSES = _any_of(
    rf"{APOLOGY}{UNABLE} (?:{TO_WORK}|help(?! but| \w+ing)|assist|comply|fulfil|do th)",
    rf"{APOLOGY}(?:as an AI|your request|you(?:'ve)? provided)",
    rf"{UNABLE} (?:(?:help|assist)(?: you)? with th(?:at|is)|comply|fulfil+ (?:that|this|your))",
    rf"{UNABLE} {TO_WORK} (?:that|this|(?:\w+ ){{0,3}}(?:{WORK}|stories|content|request))\b",
    r"I must (?:respectfully )?decline",
    r"As an? (?:AI|(?:large )?language model)(?: language model| model| assistant)?,? I\b",
)

ASSENT = r"(?:sure(?: thing)?|certainly|of course|okay|ok|absolutely|alright|no problem)"
GLAD = r"I(?:'d| would|'m| am|'ll| will)(?: be)? (?:happy|glad|delighted) to [^.!:\n]{1,100}[.!]"
CAN_DO = r"I can (?:do|help(?: you)? with) that[.!]"
HERE_IS = r"(?:here(?:'s| is| are)|below is|the following is|I(?:'ve| have) (?:rewritten|rephrased|written))"
HERE_IS_THE_WORK = rf"{HERE_IS}[^\n:.!?]{{0,80}}?\b{WORK}\b"
LEAD_IN = _any_of(
    rf"{HERE_IS_THE_WORK}[^\n]{{0,300}}:(?=[*_ ]*\n)",
    rf"{HERE_IS_THE_WORK}[^\n:.!?]{{0,300}}(?::|[.!]?\"?(?=[*_ ]*(?:\n|\Z)))",
    rf"{HERE_IS_THE_WORK}(?: for you| you asked for)?[.!]",
    rf"(?:the )?(?:rewritten|rephrased|revised) {WORK}(?: is)?(?::|(?=[*_ ]*\n))",
    r"here (?:it is|you go|you are)[:!]|here(?:'s| is) one(?: for you)?:|story:",
    r"(?<=[.!])(?= *\n)",  # Assent alone counts only as a whole line: a text may begin "Of course, most people..."
    before=rf"[*_# ]*(?:{ASSENT}[,.!](?: {CAN_DO})?)?(?:\s*{GLAD})?\s*",
    after=r"(?:[*_]+(?=\s))?",
)
SIGN_OFF = _any_of(
    rf"(?:I )?hope (?:you (?:enjoy|like)\w* (?:it|(?:this|the) (?:\w+ )?{WORK})|th(?:is|at) (?:helps|(?:\w+ )?{WORK}))",
    r"(?:please )?let me know if you(?:'d| would| need| want| have)|would you like me to",
    rf"would you like (?:another|a different|a longer|a shorter) (?:one|{WORK})\?",
    r"feel free to (?:ask|let me know) if you",
    rf"word count:|note: (?:I(?:'ve| have)? |this {WORK})",
    before=r"\n[ *_(]*",
    after=r"[^\n]*\Z",
)
WRAPPING = re.compile(r"\A(?:<page>|-{3,}\n)|(?:</page>|\n-{3,})\Z")
FENCED = re.compile(r"```(?:text|markdown)?\n((?:(?!```).)*)```", re.DOTALL)
DIGIT = r"([0-5])(?![.,]?\d|\s*(?:-|–|to|or)\s*\d)(?!\s*(?:/|out of)\s*(?!5\b)\d)"
NAMED_RATING = re.compile(rf"\b(?:score|rating|rate (?:it|this(?: page)?))(?: is| of| as| an?)*[\s:=*\"]*{DIGIT}", re.I)
BARE_RATING = re.compile(rf"[\s*]*{DIGIT}(?:\s*(?:/|out of)\s*5)?[\s*.]*")


class Unusable(Exception):
    """A reply that is left out. Its argument is the reason."""


def _answer_in(reply: str) -> str:
    """Without a reasoning model's thoughts, whose opening tag may be in the server's own prompt."""
    text = reply.rpartition("</think>")[2].strip()
    if text.startswith("<think>"):
        raise Unusable(CUT)
    return text


def _straight(text: str) -> str:
    return text.replace("’", "'")


def text_in(reply: str, page: str = "") -> str:
    """The reply without what the model says to the user. What the page itself says is not taken for that."""
    text, page = _answer_in(reply), _straight(page)
    if (lead_in := LEAD_IN.match(_straight(text))) and not page.startswith(lead_in[0]):
        text = text[lead_in.end() :].strip()
    if (refusal := REFUSES.match(_straight(text))) and refusal[0] not in page:
        raise Unusable(REFUSAL)
    if (sign_off := SIGN_OFF.search(_straight(text[-500:]))) and not SIGN_OFF.search(page[-500:]):
        text = text[: -len(sign_off[0])].strip()
    text = WRAPPING.sub("", text).strip()
    if fenced := FENCED.fullmatch(text):
        text = fenced[1].strip()
    if not text:
        raise Unusable(EMPTY)
    return text


def rating_in(reply: str) -> int:
    """The last whole number from 0 to 5 that is called a score, or one that has the first or last line to itself."""
    text = _answer_in(reply)
    if named := NAMED_RATING.findall(text):
        return int(named[-1])
    if bare := BARE_RATING.fullmatch(text.rpartition("\n")[2]) or BARE_RATING.fullmatch(text.partition("\n")[0]):
        return int(bare[1])
    raise Unusable(REFUSAL if REFUSES.match(_straight(text)) else NO_RATING)

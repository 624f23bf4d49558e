"""English with its punctuation split off as words, which is how datatrove and DCLM count for Gopher's rules.

One pattern stands in for spaCy's tokenizer, which is a large dependency, and far slower.
"""

import re

from cs336_data.text import Texts

_ABBREVIATIONS = (
    "Mrs?|Ms|Dr|Prof|St|Mt|Jr|Gen|Gov|Rep|Rev|Sen|Inc|Ltd|Co|Corp|Bros|vs|Ph\\.D|Jan|Feb|Mar|Apr|Aug|Sept?|Oct|Nov|Dec"
)
_SPLITS_A_WORD = r"""['’](?:[sSmd]|re|ve|ll)\b | \.\. | … | (?:-{1,3}|[–—~:<>=/])[^\W\d] | (?<=\d)[-+*^]\d
    | (?<=[a-z])\.[A-Z] | (?<!\d),[^\W\d]"""
# These stay with the word that they touch. Other marks at either end of a word are split off.
_CLINGS = r"[-+@/\\|^=~\x00-\x08\u200b-\u200f\ufeff]"
_WORD = re.compile(
    rf"""[A-Za-z]{{2,}}+(?=[ \n,])  # Most words.
    | \n
    | (?:https?://|www\.)\S{{0,2000}}[\w/]
    | (?:{_ABBREVIATIONS}|[A-Za-z](?:\.[A-Za-z]){{0,9}})\.(?![\w.])
    | [^\W\d]{{1,9}}?(?=n['’]t\b) | n['’]t\b | (?<=\w)['’](?:[sSmd]|re|ve|ll)\b
    | and/or | w/o
    | (?: (?<![\w.]) (?:{_CLINGS}{{1,3}}|\.) )? [^\W_]++
      (?: (?!{_SPLITS_A_WORD}) (?:[^\w\s]|_){{1,8}}+ [^\W_]++ )*+ (?: {_CLINGS}++ (?!\w) )?
    | \.{{2,}} | [-/|~+]+ | \): | [:;]-?\) | \S""",
    re.VERBOSE,
)


def with_punctuation_apart(texts: Texts) -> Texts:
    """The same lines, with a space around each word and mark."""
    return Texts.of(" ".join(_WORD.findall(text)) for text in texts.strings())

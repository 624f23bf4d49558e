"""Language identification, in lid.176's codes."""

import re
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cs336_data.classifier import Classifier, model_for
from cs336_data.classifier.passages import excerpts
from cs336_data.core.kernels import Floats
from cs336_data.text import Texts

ENGLISH, UNDETERMINED = "en", "und"
# A page is taken for English unless English is less likely than the first and another language reaches the second.
RULED_OUT, LIKELY = 0.01, 0.5
SPANS, SPAN_BYTES = 6, 80
# A text that is less surely English than this may get a second look.
SURE = 0.9
# The shares of its words that are names, and of the rest that are among English's commonest, and how many those are.
NAME_SHARE, COMMON_SHARE, COMMON_WORDS = 0.3, 0.2, 3
_COMMON_ENGLISH = "the and of to with for from was were by at after as his her their who had has on in"
_COMMON = frozenset(_COMMON_ENGLISH.split())
_SIGN_OF_ENGLISH = re.compile(" (?:the|and|with) ")

# lid.176's code and the ISO 639-3 codes, for the languages that Common Crawl's detector (CLD2) can name.
_ISO_CODES = """
af:afr am:amh ar:ara as:asm az:aze ba:bak be:bel bg:bul bh:bih bn:ben bo:bod br:bre bs:bos,hrv,srp ca:cat ceb:ceb
co:cos cs:ces cy:cym da:dan de:deu dv:div el:ell en:eng eo:epo es:spa et:est eu:eus fa:fas fi:fin fr:fra fy:fry
ga:gle gd:gla gl:glg gn:grn gu:guj gv:glv he:heb hi:hin hr:hrv,bos,srp ht:hat hu:hun hy:hye ia:ina id:ind,msa ie:ile
is:isl it:ita ja:jpn jv:jav ka:kat kk:kaz km:khm kn:kan ko:kor ku:kur ky:kir la:lat lb:ltz lo:lao lt:lit lv:lav
mg:mlg mk:mkd ml:mal mn:mon mr:mar ms:msa,ind mt:mlt my:mya ne:nep nl:nld nn:nno,nor no:nor,nob,nno oc:oci or:ori
pa:pan pl:pol ps:pus pt:por qu:que rm:roh ro:ron ru:rus sa:san sd:snd si:sin sk:slk sl:slv so:som sq:sqi
sr:srp,hrv,bos su:sun sv:swe sw:swa ta:tam te:tel tg:tgk th:tha tk:tuk tl:tgl tr:tur tt:tat ug:uig uk:ukr ur:urd
uz:uzb vi:vie vo:vol war:war yi:yid yo:yor zh:zho
"""


@cache
def header_codes() -> dict[str, list[str]]:
    """What a crawl's language header may call a page in each language: its own code, then any close neighbour's."""
    entries = (entry.split(":") for entry in _ISO_CODES.split())
    return {language: codes.split(",") for language, codes in entries}


def identify_language(text: str, *, model: str | Path = "auto") -> tuple[str, float]:
    """The main language of the whole text and its probability. A blank text gives `("und", 0.0)`."""
    classifier = model_for("language", model)
    if not text or text.isspace():
        return UNDETERMINED, 0.0
    language, probability = classifier.predict(text)
    if (language != ENGLISH or probability < SURE) and (clearer := _clearer(text, classifier)):
        return classifier.predict(clearer)
    return language, probability


def page_languages(pages: Texts, classifier: Classifier) -> Floats:
    """Each page's probability of each of the classifier's labels, judged on spans from across the page.

    A blank page gets zeros.
    """
    judged = excerpts(pages, spans=SPANS, size=SPAN_BYTES)
    probabilities = classifier.probabilities(judged)
    is_sure = probabilities[:, classifier.column(ENGLISH)] >= SURE if ENGLISH in classifier.labels else False
    rows = np.flatnonzero((judged.sizes > 0) & np.logical_not(is_sure))
    texts = zip(rows.tolist(), judged.take(rows).strings(), strict=True)
    if again := {row: clearer for row, text in texts if (clearer := _clearer(text, classifier))}:
        probabilities[list(again)] = classifier.probabilities(Texts.of(again.values()))
    probabilities[judged.strip().sizes == 0] = 0
    return probabilities


def english_or_clearly_other(pages: Texts) -> NDArray[np.object_]:
    """Each page's language, where any doubt means English: junk and slang must not escape the checks on English."""
    classifier = model_for("language", "bundled")
    probabilities = page_languages(pages, classifier)
    clear = (probabilities[:, classifier.column(ENGLISH)] < RULED_OUT) & (probabilities.max(axis=1) >= LIKELY)
    return np.where(clear, np.array(classifier.labels, object)[probabilities.argmax(axis=1)], ENGLISH)


def _clearer(text: str, classifier: Classifier) -> str | None:
    """The text in lower case if it is in capitals, or without its names if they hide that it is English."""
    if (text[:60].isupper() or text[-60:].isupper()) and 2 * sum(map(str.isupper, text[:500])) > len(text[:500]):
        return text.lower()
    if not _SIGN_OF_ENGLISH.search(text, 0, 2000):
        return None
    words = text.split()
    if (common := sum(map(_COMMON.__contains__, words))) < COMMON_WORDS:
        return None
    words = [word for word in words if word.isalpha() or any(map(str.isalpha, word))]
    rest = [word for word in words if word == word.lower()]
    if len(rest) > (1 - NAME_SHARE) * len(words) or common < COMMON_SHARE * len(rest):
        return None
    language, probability = classifier.predict(unnamed := " ".join(rest))
    return unnamed if language == ENGLISH and probability >= SURE else None

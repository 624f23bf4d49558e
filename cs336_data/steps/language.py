"""Keep pages in the wanted languages: first by the crawl's own header, which is free, then by a model."""

import difflib
import re
from collections.abc import Collection
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from cs336_data.classifier import model_for
from cs336_data.classifier.passages import excerpts
from cs336_data.core.assets import pin_model
from cs336_data.core.errors import UsageError
from cs336_data.langid import ENGLISH, UNDETERMINED, header_codes, page_languages
from cs336_data.steps.base.page import Measured, Pages, PageStep, Rule
from cs336_data.steps.base.step import Reason

SPANS, SPAN_BYTES, LITTLE = 4, 100, 0.05


class LanguageHeader(PageStep):
    """Remove a page when the crawl's language header names none of the wanted languages. A page without one stays."""

    name = "language_header"
    columns = {
        "unwanted": "Whether the header names only other languages.",
        "little_english": "Whether English comes second in the header, and the text has next to none.",
    }
    reasons = {
        "keep": Reason("the crawl's language header names no wanted language", ".enabled=false"),
        "drop_little_english": Reason("it is in another language, with a little English", ".drop_little_english=false"),
    }

    keep: list[str] = []
    """The wanted languages. Empty means those of `language.keep`. One that headers cannot name keeps every page."""
    drop_little_english: bool = True
    """Drop a page whose header names English only after an unwanted language, if a sample of its text agrees.
    That English is nearly always menus, and such pages are most of what would be cleaned."""

    def measure(self, pages: Pages) -> Measured:
        codes = [header_codes().get(language, []) for language in self.keep]
        wanted, english = {*self.keep, UNDETERMINED}.union(*codes), {ENGLISH, *header_codes()[ENGLISH]}
        unwanted, english_later = set(), set()
        for header in set(pages.languages) if codes and all(codes) else ():
            if (named := re.findall("[a-z]+", header.lower())) and wanted.isdisjoint(named):
                unwanted.add(header)
            elif named and named[0] not in wanted and wanted.intersection(named) <= english:
                english_later.add(header)
        little_english = np.array([header in english_later for header in pages.languages], np.bool_)
        if little_english.any():
            spans = excerpts(pages.texts.take(little_english), spans=SPANS, size=SPAN_BYTES)
            little_english[little_english] = model_for("language", "bundled").probability(spans, ENGLISH) < LITTLE
        is_unwanted = np.array([header in unwanted for header in pages.languages], np.bool_)
        return Measured({"unwanted": is_unwanted, "little_english": little_english})

    def rules(self) -> list[Rule]:
        return [Rule("keep", "unwanted", high=0), *super().rules()]


class Language(PageStep):
    """Identify each page's language from spans drawn across its cleaned text."""

    name = "language"
    columns = {
        "label": "Its likeliest language.",
        "confidence": "The probability of that language.",
        "wanted": "The wanted language that it comes nearest to.",
        "score": "The probability of the wanted language.",
    }

    model: str = "auto"
    """`auto` (lid.176 once fetched, else the bundled model), `bundled`, `lid.176.bin`, `lid.176.ftz` or a path."""
    keep: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default={"en": 0.65}, min_length=1)
    """The wanted languages, by lid.176's codes, each with the lowest probability that keeps a page."""

    def measure(self, pages: Pages) -> Measured:
        classifier, wanted = model_for("language", self.model), sorted(self.keep)
        probabilities = page_languages(pages.texts, classifier)
        labels = np.array(classifier.labels, object)[probabilities.argmax(axis=1)]
        labels[probabilities.max(axis=1) == 0] = UNDETERMINED
        # In float64, so that the choice here and the rule's verdict agree at the threshold itself.
        scores = probabilities[:, [classifier.column(language) for language in wanted]].astype(np.float64)
        thresholds = np.array([self.keep[language] for language in wanted])
        best = np.where(scores >= thresholds, 1 + scores, scores / np.maximum(thresholds, 1e-9)).argmax(axis=1)
        score = scores[np.arange(len(best)), best]
        nearest, confidence = np.array(wanted, object)[best], probabilities.max(axis=1).astype(np.float64)
        return Measured(
            {"label": labels, "confidence": confidence, "wanted": nearest, "score": score},
            # A page that misses the threshold is measured as it would be under a lower one.
            identified=np.where(nearest == ENGLISH, ENGLISH, labels),
        )

    def kept_languages(self) -> Collection[str]:
        return self.keep

    def rules(self) -> list[Rule]:
        return [Rule(f"keep.{code}", "score", low=low, only_if=("wanted", code)) for code, low in self.keep.items()]

    def pinned(self) -> Self:
        model = pin_model("language", self.model)
        known = model_for("language", model).labels
        for code in self.keep:
            if code not in known:
                near = [label for label in known if code.lower() in header_codes().get(label, [])[:1]]
                near += [label for label in known if label == code.lower()[:2]]
                near += difflib.get_close_matches(code.lower(), known, n=1, cutoff=0.4)
                hint = f"Did you mean '{near[0]}'?" if near else f"It knows {', '.join(sorted(known))}."
                raise UsageError(f"language.keep: the language model has no code '{code}'. {hint}")
        return self.model_copy(update={"model": model})

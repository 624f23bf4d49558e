"""The assignment's written questions, in our words, by the heading that each has in answers.md."""

from collections.abc import Collection

from cs336_data.report.results import Row

PAGES_TO_JUDGE = 5
QUESTIONS = {
    "look_at_cc.a": "Give the URL of the WARC file's first page. Is it still up, and what is it about? (2-3 sentences)",
    "look_at_cc.b": "What should its WET text have left out? What could go wrong in training on such text, "
    "and what in it is useful? (3-4 sentences)",
    "look_at_cc.c": "Name one use for which this page is good data, and one for which it is not. (1-2 sentences)",
    "look_at_cc.d": "Note the language, domain and kind of page of 25 WET records. "
    "How many came before the first good one?",
    "extract_text.b": "How does our extraction differ from the WET text, and which is better? (2-3 sentences)",
    "language_identification.b": "What harm can mistakes in language identification do to a model, "
    "and how would you limit it in a deployed product? (2-5 sentences)",
    "language_identification.c": "On the 20 pages that you labelled, which errors did the classifier make, "
    "what fraction is English, and which confidence threshold would you use? (2-5 sentences)",
    "mask_pii.4": "What problems can naive masking cause in a model, and how would you limit them? (2-5 sentences)",
    "mask_pii.5": "In 20 pages with masks, which false positives and false negatives did you find? "
    "Give examples. (2-5 sentences)",
    "harmful_content.3": "What can these filters do to a model downstream, and how would you limit it? (2-5 sentences)",
    "harmful_content.4": "On 20 pages, where do the two classifiers differ from you, what fraction is harmful, "
    "and which confidence thresholds would you use? (2-5 sentences)",
    "gopher_quality_filters.b": "On 20 pages, where do the four rules differ from you, and why? (2-5 sentences)",
    "quality_classifier.a": "Optional: what did you train on, and how did you choose the threshold?",
    "filter_data.a": "Optional: why these steps and thresholds?",
    "inspect_filtered_data.a": "How well does each of the five kept pages suit a model for C4-100-domains? "
    "(1-2 sentences each, here or as the audit's notes)",
    "inspect_filtered_data.b": "For each of the five removed or changed pages, was its step right? "
    "(Here or as the audit's notes)",
    "inspect_filtered_data.c": "Which changes to the pipeline followed from reading your data?",
    "train_model": "Describe what you did to reach this loss.",
}
# The fates of the audited pages whose notes can stand for an answer.
NOTED = {"inspect_filtered_data.a": ("kept",), "inspect_filtered_data.b": ("removed", "changed")}


def open_questions(answered: Collection[str], audits: list[Row]) -> list[str]:
    def notes(key: str) -> int:
        return sum(len(each["pages"]) for each in audits if not each["filter"] and each["fate"] in NOTED.get(key, ()))

    return [
        key
        for key, question in QUESTIONS.items()
        if key not in answered and not question.startswith("Optional") and notes(key) < PAGES_TO_JUDGE
    ]

"""The questions and answers in a row of an evaluation set, whatever its fields are called and however they nest."""

import re
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any

QUESTION = re.compile(r"question|query|prompt|stem", re.I)
ANSWER = re.compile(r"choice|option|ending|answer|distractor|candidate|target|label|^(?:sol\d|op[a-e]|[a-e])$", re.I)
ABOUT_THE_ROW = ("meta", "metadata", "attributes")


def questions_and_answers(row: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Any text that is not named as an answer counts as a question. Ids, URLs and one-word tags are neither."""
    questions, answers = [], []
    for names, text in _strings(row, ()):
        if QUESTION.search(names[-1]) and not re.search("(?i)id$|type$", names[-1]) and not ANSWER.search(names[-1]):
            questions.append(text)
        elif any(map(ANSWER.search, names)):
            answers.append(text)
        elif names[0] not in ABOUT_THE_ROW and (len(text.split(None, 1)) > 1 or not text.isascii()):
            questions.append(text)
    return questions, answers


def lettered(question: str, answers: list[str]) -> str:
    """As a quiz prints it, so that a question too short to look for is still found with its choices."""
    return " ".join([question, *map(" ".join, zip(ascii_uppercase, answers, strict=False))])


def _strings(value: Any, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _strings(inner, (*names, name))
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, names)
    elif isinstance(value, str) and value.strip():
        yield names, value.strip()

"""English articles made from templates, as many as wanted, with no line in common."""

import random
import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def prose() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("prose.toml").read_text(encoding="utf-8"))


@cache
def _names(kind: str) -> list[str]:
    return prose()[kind].split()


@cache
def _pieces(template: str) -> list[str]:
    """Fixed text and slots, in turn."""
    return re.split(r"[{}]", template)


def _town(number: int) -> str:
    """A different name for every number."""
    starts, middles, endings = map(_names, ("town_starts", "town_middles", "town_endings"))
    number, start = divmod(number, len(starts))
    number, ending = divmod(number, len(endings))
    name = starts[start]
    while number:
        number, middle = divmod(number - 1, len(middles))
        name += middles[middle]
    return name + endings[(ending + start) % len(endings)]


class Story:
    """One article's town, people and subject, and the random choices that tell it."""

    def __init__(self, number: int, *, seed: int = 0, topic: str | None = None) -> None:
        self.rng = random.Random(f"{seed} {number}")
        self.town = _town(number)
        self.topic = topic or self.rng.choice(list(prose()["topics"]))
        subject, person = prose()["topics"][self.topic], self._name()
        self._facts: list[str] = subject["facts"]
        self._slots: dict[str, str] = {**prose()["words"], **subject}
        self._slots |= {"town": self.town, "person": person, "surname": person.split()[1], "other": self._name()}
        self._slots["project"] = self.fill("{project}")

    def _name(self) -> str:
        return f"{self.rng.choice(_names('first_names'))} {self.rng.choice(_names('last_names'))}"

    def _slot(self, slot: str) -> str:
        match slot:
            case "name":
                return self._name()
            # Contact details come from the ranges reserved for fiction.
            case "email":
                return f"{self._name().replace(' ', '.')}@{self.town}.example".lower()
            case "phone":
                return f"{self.rng.choice((202, 312, 415))}-555-01{self.rng.randrange(100):02}"
            case "ip":
                return f"192.0.2.{self.rng.randrange(1, 255)}"
        choices = self._slots.get(slot, slot).split("|")
        return choices[int(self.rng.random() * len(choices))]

    def fill(self, template: str) -> str:
        pieces = _pieces(template).copy()
        pieces[1::2] = map(self._slot, pieces[1::2])
        return "".join(pieces)

    def paragraphs(self, style: str = "crawl") -> list[str]:
        """Each names the town, which makes it unique. No template is used twice, so the page does not repeat itself."""
        frames = prose()[style]
        leads = [self.rng.choice(group) for group in frames["leads"]]
        extras = [frames["asides"], self._facts] if style == "crawl" else [frames["asides"]]
        columns = [leads, *(self.rng.sample(sentences, len(leads)) for sentences in extras)]
        # Now and then a paragraph goes without its last sentence.
        lengths = self.rng.choices((2, 3), (1, 3), k=len(leads))
        rows = zip(zip(*columns, strict=True), lengths, strict=True)
        return [" ".join(map(self.fill, sentences[:length])) for sentences, length in rows]


def article(number: int, *, seed: int = 0) -> str:
    """A good English article that the default filters keep unchanged. Different numbers share no line."""
    return "\n".join(Story(number, seed=seed).paragraphs())

"""A recipe holds every setting of a run, and says which steps it has."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from cs336_data.core import pins
from cs336_data.core.errors import UsageError
from cs336_data.core.places import place_of
from cs336_data.core.settings import Count, Settings
from cs336_data.formats import ReadOptions
from cs336_data.formats.runs import read_summary
from cs336_data.pipeline.output import Output
from cs336_data.steps.bad_words import BadWords
from cs336_data.steps.base.corpus import CorpusStep
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.step import INPUT, Step
from cs336_data.steps.c4 import C4
from cs336_data.steps.custom.section import Custom
from cs336_data.steps.decontaminate import Decontaminate
from cs336_data.steps.dedup.lines import LineDedup
from cs336_data.steps.dedup.near import NearDedup
from cs336_data.steps.dedup.url import UrlDedup
from cs336_data.steps.gopher import Gopher, Repetition
from cs336_data.steps.harm import Harm
from cs336_data.steps.keep_best import KeepBest
from cs336_data.steps.language import Language, LanguageHeader
from cs336_data.steps.line_shape import LineShape
from cs336_data.steps.main_text import MainText
from cs336_data.steps.pii import Pii
from cs336_data.steps.quality import Quality
from cs336_data.steps.repair import Repair
from cs336_data.steps.select.step import Select
from cs336_data.steps.source_code import Credentials, SourceCode
from cs336_data.steps.spam import Spam
from cs336_data.steps.url import UrlLists
from cs336_data.tokenizer import load_tokenizer, pin_tokenizer

StepName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$")]


def _pin_run(reference: str) -> str:
    folder = place_of(pins.name_of(reference)).resolve()
    return pins.pin(reference, str(folder), read_summary(folder, needs=("ledger", "documents"))["key"])


class Recipe(Settings):
    """The sections run in this order, the cheapest cut first."""

    seed: Count = 0
    """Decides every random choice: which duplicate stays, and the order of train.bin."""
    earlier_runs: tuple[str, ...] = ()
    """Run folders whose pages and lines count as already taken, so that this run adds only what is new."""
    annotate: bool = False
    """Record what every step measures and decides, but remove and change nothing: train.bin then holds every page as
    it was read, with its contact details and any protected text."""
    order: tuple[str, ...] = ()
    """Built-in steps that change places among themselves, to run in this order. Page steps still come first."""

    input: ReadOptions = Field(default_factory=ReadOptions)
    url: UrlLists = Field(default_factory=UrlLists)
    language_header: LanguageHeader = Field(default_factory=LanguageHeader)
    repair: Repair = Field(default_factory=Repair)
    main_text: MainText = Field(default_factory=MainText)
    c4: C4 = Field(default_factory=C4)
    language: Language = Field(default_factory=Language)
    gopher: Gopher = Field(default_factory=Gopher)
    repetition: Repetition = Field(default_factory=Repetition)
    line_shape: LineShape = Field(default_factory=LineShape)
    bad_words: BadWords = Field(default_factory=BadWords)
    source_code: SourceCode = Field(default_factory=SourceCode)
    harm: Harm = Field(default_factory=Harm)
    spam: Spam = Field(default_factory=Spam)
    quality: Quality = Field(default_factory=Quality)
    custom: dict[StepName, Custom] = {}
    credentials: Credentials = Field(default_factory=Credentials)
    pii: Pii = Field(default_factory=Pii)
    keep_best: KeepBest = Field(default_factory=KeepBest)
    url_dedup: UrlDedup = Field(default_factory=UrlDedup)
    near_dedup: NearDedup = Field(default_factory=NearDedup)
    line_dedup: LineDedup = Field(default_factory=LineDedup)
    select: Select = Field(default_factory=Select)
    output: Output = Field(default_factory=Output)

    @model_validator(mode="after")
    def _custom_names_are_new(self) -> Self:
        if taken := sorted(self.custom.keys() & {*type(self).model_fields, Decontaminate.name}):
            raise ValueError(f"custom.{taken[0]} has the name of a built-in step")
        if self.earlier_runs and not (self.near_dedup.enabled or self.line_dedup.enabled):
            raise ValueError("earlier_runs needs near_dedup or line_dedup to be enabled")
        return self

    @model_validator(mode="after")
    def _order_names_steps(self) -> Self:
        known = [name for name, section in self if isinstance(section, Step) and section is not self.select]
        if not set(self.order) <= set(known) or len(set(self.order)) < len(self.order):
            raise ValueError(f"order may name each of these once: {', '.join(known)}")
        return self

    def built_in_steps(self) -> list[Step]:
        """Every built-in step in order, on or off, with the settings that follow from other sections."""
        moved = (getattr(self, name) for name in self.order)
        listed = [next(moved) if name in self.order else each for name, each in self if isinstance(each, Step)]
        select = self.select
        listed.insert(
            next(at for at, step in enumerate(listed) if isinstance(step, UrlDedup | NearDedup | LineDedup)),
            Decontaminate(target=select.target, exclude=select.exclude, min_words=select.min_quote_words),
        )
        languages = self.language_header.keep or (list(self.language.keep) if self.language.enabled else [])
        header = self.language_header.model_copy(update={"keep": languages} if languages else {"enabled": False})
        return [header if isinstance(step, LanguageHeader) else step for step in listed]

    def steps(self) -> dict[str, Step]:
        """The run as a list: the steps that have something to do, in order, by name. This loads a user's code."""
        listed = [(step.name, step) for step in self.built_in_steps()]
        last_placed: dict[str, str] = {}
        for name, section in self.custom.items():
            step = section.build() if section.enabled else Step(enabled=False)
            after = section.after or (Pii if isinstance(step, CorpusStep) else Quality).name
            names = [INPUT, *(each for each, _ in listed)]
            if after not in names:
                raise UsageError(f"custom.{name}.after: no step {after} comes earlier. There are: {', '.join(names)}")
            # Those that follow one step keep the recipe's order.
            listed.insert(place := names.index(last_placed.get(after, after)), (name, step))
            last_placed[after] = name
            if isinstance(step, PageStep) and any(isinstance(each, CorpusStep) for _, each in listed[:place]):
                raise UsageError(f"custom.{name}.after: a page step cannot follow {after}, which sees the whole corpus")
        listed.sort(key=lambda each: isinstance(each[1], CorpusStep))
        return {name: step for name, step in listed if step.active}

    def page_steps(self) -> dict[str, PageStep]:
        return {name: step for name, step in self.steps().items() if isinstance(step, PageStep)}

    def key_of(self, step: str) -> str:
        """The section that `--set` names."""
        return f"custom.{step}" if step in self.custom else step

    def pinned(self) -> Self:
        """This recipe as it will run, with every model and file named by its hash. Whatever is missing fails here."""
        for name, section in self.custom.items():
            if section.enabled and not section.is_stored:
                raise UsageError(f"custom.{name}: for a run, define it at the top level of a .py file")
        tokenizer = pin_tokenizer(self.output.tokenizer)
        loaded = load_tokenizer(tokenizer, end_token=self.output.end_token)
        # Any other tokenizer's own end token comes from files that its hash does not cover.
        end_token = self.output.end_token if pins.name_of(tokenizer) == "gpt2" else loaded.end_token_text
        return self.model_copy(
            update={
                **{name: step.pinned() for name, step in self if isinstance(step, Step) and step.enabled},
                "custom": {name: each.pinned() if each.enabled else each for name, each in self.custom.items()},
                "select": self.select.pinned_for(loaded.vocabulary_size),
                "output": self.output.model_copy(update={"tokenizer": tokenizer, "end_token": end_token}),
                "earlier_runs": tuple(map(_pin_run, self.earlier_runs)),
            }
        )

    def pins(self) -> dict[str, str]:
        """The models and files in use, by setting."""
        sections = {name: self.custom.get(name, step) for name, step in self.steps().items()} | {"output": self.output}
        return {
            f"{name}.{setting}": value
            for name, section in sections.items()
            for setting, value in section
            if isinstance(value, str) and pins.hash_of(value)
        }

"""A recipe holds every setting of a run."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from cs336_data import gopher
from cs336_data.core import pins
from cs336_data.core.settings import Count, Settings
from cs336_data.formats import ReadOptions
from cs336_data.formats.runs import read_summary
from cs336_data.pipeline.sections import LineDedup, NearDedup, Output, UrlDedup
from cs336_data.selection.settings import Select
from cs336_data.steps.bad_words import BadWords
from cs336_data.steps.base import Filter
from cs336_data.steps.c4 import C4
from cs336_data.steps.custom import Custom
from cs336_data.steps.gopher import Gopher, Repetition
from cs336_data.steps.harm import Harm
from cs336_data.steps.language import Language, LanguageHeader
from cs336_data.steps.line_shape import LineShape
from cs336_data.steps.pii import Pii
from cs336_data.steps.quality import Quality
from cs336_data.steps.url import UrlLists
from cs336_data.tokenizer import load_tokenizer, pin_tokenizer

StepName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$")]


def _pin_run(reference: str) -> str:
    folder = Path(pins.name_of(reference)).expanduser().resolve()
    return pins.pin(reference, str(folder), read_summary(folder, needs=("ledger", "documents"))["key"])


class Recipe(Settings):
    """The sections run in this order, the cheapest cut first."""

    seed: Count = 0
    """Decides every random choice: which duplicate stays, and the order of train.bin."""
    earlier_runs: tuple[str, ...] = ()
    """Run folders whose pages and lines count as already taken, so that this run adds only what is new."""

    input: ReadOptions = Field(default_factory=ReadOptions)
    url: UrlLists = Field(default_factory=UrlLists)
    language_header: LanguageHeader = Field(default_factory=LanguageHeader)
    c4: C4 = Field(default_factory=C4)
    language: Language = Field(default_factory=Language)
    gopher: Gopher = Field(default_factory=Gopher)
    repetition: Repetition = Field(default_factory=Repetition)
    line_shape: LineShape = Field(default_factory=LineShape)
    bad_words: BadWords = Field(default_factory=BadWords)
    harm: Harm = Field(default_factory=Harm)
    quality: Quality = Field(default_factory=Quality)
    custom: dict[StepName, Custom] = {}
    pii: Pii = Field(default_factory=Pii)
    url_dedup: UrlDedup = Field(default_factory=UrlDedup)
    near_dedup: NearDedup = Field(default_factory=NearDedup)
    line_dedup: LineDedup = Field(default_factory=LineDedup)
    select: Select = Field(default_factory=Select)
    output: Output = Field(default_factory=Output)

    @model_validator(mode="after")
    def _custom_names_are_new(self) -> Self:
        if taken := sorted(self.custom.keys() & {*type(self).model_fields, "decontaminate"}):
            raise ValueError(f"custom.{taken[0]} has the name of a built-in step")
        if self.earlier_runs and not (self.near_dedup.enabled or self.line_dedup.enabled):
            raise ValueError("earlier_runs needs near_dedup or line_dedup to be enabled")
        return self

    def filters(self) -> dict[str, Filter]:
        """The enabled filters in order, by step name, with the settings that follow from the languages kept."""
        steps: dict[str, Filter] = {}
        for name, section in self:
            if name == "custom":
                steps |= self.custom
            elif isinstance(section, Filter):
                steps[name] = section
        languages = list(self.language.keep) if self.language.enabled else []
        if not self.language_header.keep:
            inherited = {"keep": languages} if languages else {"enabled": False}
            steps["language_header"] = self.language_header.model_copy(update=inherited)
        if languages != ["en"] and self.gopher.stop_words == gopher.STOP_WORDS:
            steps["gopher"] = self.gopher.model_copy(update={"min_stop_words": 0})
        return {name: step for name, step in steps.items() if step.enabled}

    def pinned(self) -> Self:
        """This recipe with every model and file named by its hash. Whatever is missing fails here, before any work."""
        sections = {name: step.pinned() for name, step in self if isinstance(step, Filter) and step.enabled}
        custom = {name: step.pinned() if step.enabled else step for name, step in self.custom.items()}
        tokenizer = pin_tokenizer(self.output.tokenizer)
        loaded = load_tokenizer(tokenizer, end_token=self.output.end_token)
        # Any other tokenizer's own end token comes from files that its hash does not cover.
        end_token = self.output.end_token if pins.name_of(tokenizer) == "gpt2" else loaded.end_token_text
        output = self.output.model_copy(update={"tokenizer": tokenizer, "end_token": end_token})
        return self.model_copy(
            update={
                **sections,
                "custom": custom,
                "select": self.select.pinned(loaded.vocabulary_size),
                "output": output,
                "earlier_runs": tuple(map(_pin_run, self.earlier_runs)),
            }
        )

    def pins(self) -> dict[str, str]:
        """The models and files in use, by setting."""
        sections = {**self.filters(), "output": self.output}
        return {
            f"{name}.{setting}": value
            for name, section in sections.items()
            for setting, value in section
            if isinstance(value, str) and pins.hash_of(value)
        }

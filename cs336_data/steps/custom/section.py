"""A recipe's `[custom.NAME]` section, and the step that it stands for."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, ValidationError, model_validator

from cs336_data.core import pins
from cs336_data.core.errors import UsageError
from cs336_data.core.settings import Settings
from cs336_data.engine.user_code import load, pin_code, reference_to
from cs336_data.steps.base.corpus import CorpusStep
from cs336_data.steps.base.page import PageStep
from cs336_data.steps.base.step import Step
from cs336_data.steps.custom.fasttext import FastText
from cs336_data.steps.custom.field import MetadataField
from cs336_data.steps.custom.function import Function
from cs336_data.steps.custom.transformer import Transformer

Code = Annotated[str | Callable[..., Any], BeforeValidator(reference_to)]
KINDS = ("function", "step", "field", "model")
OTHER_BOUND = re.compile(r"(min|max|drop)_\w+")


class Custom(Settings):
    """A step of your own. Give one of `function`, `step`, `field` and `model`."""

    model_config = ConfigDict(extra="allow")

    enabled: bool = True
    """Run this step."""
    function: Code = ""
    """`FILE.py:NAME` or `MODULE:NAME` of a function of a page's text, or of a batch of `texts`."""
    step: Code = ""
    """The same for a subclass of `PageStep` or `CorpusStep`. The section's other keys are its settings."""
    field: str = ""
    """A number in the input's metadata, such as `score` or `metadata.score`."""
    model: str = ""
    """A fastText file, or the name or folder of a Hugging Face sequence classifier."""
    label: str = ""
    """The model's label whose probability is the value."""
    min: float = -math.inf
    """The least value to keep. `min_x` and `max_x` bound a function's other results."""
    max: float = math.inf
    """The greatest value to keep."""
    after: str = ""
    """The step that this one follows. By default a page step comes before masking, and a corpus step after it."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}")
        if self.label and not (self.model or self.step):
            raise ValueError("label goes with model")
        for name, value in {} if self.step else (self.model_extra or {}).items():
            if not OTHER_BOUND.fullmatch(name):
                raise ValueError(f"unknown setting {name}; there are {', '.join(type(self).model_fields)}")
            if not isinstance(value, bool if name.startswith("drop") else int | float):
                raise ValueError(f"{name} must be {'true or false' if name.startswith('drop') else 'a number'}")
        return self

    def pinned(self) -> Self:
        """With the code or the model named by its hash. A function that has no file stays as it is."""
        if self.model:
            return self.model_copy(update={"model": self.build().pinned().model})  # type: ignore[attr-defined]
        code = {kind: getattr(self, kind) for kind in ("function", "step")}
        return self.model_copy(
            update={kind: pin_code(at)[0] for kind, at in code.items() if isinstance(at, str) and at}
        )

    @property
    def is_stored(self) -> bool:
        """Whether a recipe file can name its code, which workers and later runs need."""
        return not (callable(self.function) or callable(self.step))

    def build(self) -> Step:
        given = {name: value for name, value in self if name not in ("step", "after")}
        settings = {name: value for name, value in given.items() if value != _default(name)}
        kind: Any = MetadataField
        if self.step:
            kind = self.step if callable(self.step) else load(*pin_code(self.step))
            if not (isinstance(kind, type) and issubclass(kind, PageStep | CorpusStep)):
                raise UsageError(f"{pins.name_of(str(self.step))} is not a subclass of PageStep or CorpusStep")
        elif self.function:
            kind, settings["code"] = Function, "" if callable(self.function) else pin_code(self.function)[1]
        elif self.model:
            path = Path(pins.name_of(self.model)).expanduser()
            kind = FastText if path.is_file() or path.suffix in (".bin", ".ftz") else Transformer
            settings["label"] = self.label.removeprefix("__label__")
        try:
            return kind.model_validate(settings)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise UsageError(f"the settings of {kind.__name__}: {problems}") from None


def _default(name: str) -> Any:
    return Custom.model_fields[name].default if name in Custom.model_fields else None

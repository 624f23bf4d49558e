"""What the page steps of `[custom.NAME]` share: their bounds."""

import math

from pydantic import ConfigDict

from cs336_data.steps.base.page import PageStep, Rule

VALUE = "value"


class Bounded(PageStep):
    """`min` and `max` bound the measurement `value`. Further settings, such as `min_x`, bound any others."""

    model_config = ConfigDict(extra="allow")

    min: float = -math.inf
    """The least value to keep."""
    max: float = math.inf
    """The greatest value to keep."""

    def rules(self) -> list[Rule]:
        bounds = [Rule("min", VALUE, low=self.min), Rule("max", VALUE, high=self.max)]
        return [rule for rule in bounds if math.isfinite(rule.low) or math.isfinite(rule.high)] + super().rules()

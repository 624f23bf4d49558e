"""The recipe's `[select]` section."""

from typing import Self

from cs336_data import pins
from cs336_data.settings import Settings


class Select(Settings):
    """Make the corpus resemble a target, and keep the target out of it."""

    target: tuple[str, ...] = ()
    """Text to resemble and never to contain."""
    exclude: tuple[str, ...] = ()
    """Other text never to contain, such as evaluation sets."""
    tokens: str = ""
    """Tokens that the training run will draw, such as 13.1B."""

    def pinned(self) -> Self:
        return self.model_copy(
            update={name: tuple(map(pins.pin_file, getattr(self, name))) for name in ("target", "exclude")}
        )

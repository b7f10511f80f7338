"""What describes one field of the config."""

import dataclasses
import math
from typing import Any


@dataclasses.dataclass(frozen=True)
class Field:
    """A config field. A default that is a type leaves the value for `resolve` to fill."""

    default: Any
    help: str
    choices: tuple[str, ...] = ()
    low: float = 0
    high: float = math.inf
    before: Any = None  # For a later field: the value that finishes a run from before it existed.

    @property
    def type(self) -> type:
        """The type of the field's values."""
        return self.default if isinstance(self.default, type) else type(self.default)

    @property
    def allowed(self) -> str:
        """The valid values, in words for an error message."""
        if self.type in (int, float):
            kind = "a whole number" if self.type is int else "a number"
            top = "up" if self.high == math.inf else f"to {self.high}"
            return f"{kind} from {self.low} {top}"
        kinds = {bool: "true or false", str: "a string", tuple: "names separated by commas"}
        return "one of " + ", ".join(self.choices) if self.choices else kinds[self.type]

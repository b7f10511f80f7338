"""What every reader takes and gives."""

import unicodedata
from typing import Any, NamedTuple, Self

TEXT_NAMES = ("text", "文本")
LABEL_NAMES = ("label", "标签")

Spans = tuple[tuple[int, int], ...]  # [start, end) offsets into a text.


class MaskedText(str):
    """A text with its impermissible passages, which thus go wherever the text goes."""

    spans: Spans

    def __new__(cls, text: str, spans: Spans = ()) -> Self:
        masked = super().__new__(cls, text)
        masked.spans = spans
        return masked

    @classmethod
    def of(cls, text: str) -> Self:
        """With its own passages, or with none."""
        return cls(text, getattr(text, "spans", ()))

    def __repr__(self) -> str:
        return f"MaskedText({str(self)!r}, {self.spans})"


class Row(NamedTuple):
    place: str  # Such as "cases.csv, row 7", for messages.
    cells: dict[str, Any]
    fault: str = ""  # Why the cells cannot be trusted.
    spans: Spans | None = None  # The impermissible passages of its text.


class Hints(NamedTuple):
    """What the user said about a file."""

    text_columns: tuple[str, ...] = ()
    label_column: str = ""
    encoding: str = ""


def plain(value: object) -> str:
    """A form under which names, labels and texts that differ only in case or spacing are equal."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def is_blank(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())

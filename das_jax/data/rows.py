"""What every reader takes and gives."""

import unicodedata
from typing import Any, NamedTuple

TEXT_NAMES = ("text", "文本")
LABEL_NAMES = ("label", "标签")

Spans = tuple[tuple[int, int], ...]  # [start, end) offsets into a text.


class Row(NamedTuple):
    """One row of a file."""

    place: str  # Such as "cases.csv, row 7", for messages.
    cells: dict[str, Any]
    fault: str = ""  # Why the cells cannot be trusted.
    mask: Spans | None = None  # The impermissible passages of its text.


class Hints(NamedTuple):
    """What the user said about a file."""

    text_columns: tuple[str, ...] = ()
    label_column: str = ""
    encoding: str = ""


def plain(value: object) -> str:
    """Normalises a name, label or text for comparison: NFKC, case-folded, single spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def is_blank(value: object) -> bool:
    """Whether a cell is empty: None, NaN or only spaces."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())

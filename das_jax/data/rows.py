"""What every reader takes and gives."""

import functools
import re
import unicodedata
from typing import Any, NamedTuple

TEXT_NAMES = ("text", "文本")
LABEL_NAMES = ("label", "标签")
# What else such columns are often called. That tells a header, and suggests a flag.
USUAL_TEXT_NAMES = {
    *("body", "comment", "complaint", "content", "description", "document", "message", "query"),
    *("question", "review", "sentence", "sms", "statement", "title", "tweet", "utterance"),
    *("comments", "messages", "questions", "reviews", "sentences", "texts", "tweets"),
    *("内容", "问题", "评论", "句子", "正文", "描述", "标题"),
}
USUAL_LABEL_NAMES = {
    *("category", "class", "emotion", "intent", "labels", "polarity", "sentiment", "tag", "target"),
    *("topic", "type", "类别", "分类", "类型", "意图"),
}
USUAL_NAMES = frozenset({*TEXT_NAMES, *LABEL_NAMES, *USUAL_TEXT_NAMES, *USUAL_LABEL_NAMES, "id"})
# The columns by which a row of `review` is known, and the one that keeps its earlier label.
REVIEW_COLUMNS, EARLIER_LABEL = ("prediction", "why", "source_row"), "input_label"

Spans = tuple[tuple[int, int], ...]  # [start, end) offsets into a text.

_TOTAL = re.compile(r"((grand|sub) ?)?totals?|sum|summe|gesamt|合计|总计|共计|小计|总数")
_FIGURE = re.compile(r"[\d\W]*(rows|records|items|条|行)?\W*")


class Row(NamedTuple):
    """One row of a file."""

    place: str  # Such as "cases.csv, row 7", for messages.
    cells: dict[str, Any]
    fault: str = ""  # Why the cells cannot be trusted.
    mask: Spans | None = None  # The impermissible passages of its text.

    @property
    def is_reviewed(self) -> bool:
        """Whether `review` picked this row, even if a person has since deleted one column."""
        names = _review_columns(tuple(self.cells))
        return len(names) > 1 and sum(not is_blank(self.cells[name]) for name in names) > 1


class Hints(NamedTuple):
    """What the user said about a file; most are the config's `data` fields."""

    text_columns: tuple[str, ...] = ()
    label_column: str = ""
    encoding: str = ""
    separator: str = ""
    quote: str = ""
    header: str = ""
    sheet: str = ""
    trained: tuple[str, ...] = ()  # The columns that a model was trained on.
    label_names: bool = True  # Whether labels' numbers give way to the names that a file stores.


def unnamed(number: int) -> str:
    """Names a column that has no name, by its position from 1."""
    return f"column_{number}"


def plain(value: object) -> str:
    """Normalises a name, label or text for comparison: NFKC, case-folded, single spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def is_blank(value: object) -> bool:
    """Whether a cell is empty: None, NaN or only spaces."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def is_totals(row: Row) -> bool:
    """Whether a row holds a word such as "Total", and otherwise only figures."""
    cells = [plain(str(value)[:60]) for value in row.cells.values() if not is_blank(value)]
    rests = [cell[found.end() :] if (found := _TOTAL.match(cell)) else cell for cell in cells]
    return rests != cells and all(map(_FIGURE.fullmatch, rests))


@functools.lru_cache(16)
def _review_columns(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if plain(name) in REVIEW_COLUMNS]

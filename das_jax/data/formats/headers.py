"""Which row of a grid is its header, if any. A grid is the cells of a CSV file or a sheet."""

import collections
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from das_jax.data.rows import (
    LABEL_NAMES,
    TEXT_NAMES,
    USUAL_NAMES,
    USUAL_TEXT_NAMES,
    Hints,
    is_blank,
    plain,
)
from das_jax.support.errors import UserError, listing

Line = tuple[int, Sequence[Any]]  # A row's number as a spreadsheet shows it, and its cells.

_TITLE_ROWS = 20
_SENTENCE = re.compile(r"[,?!。]|\w\w\.$|[\u0e00-\u0eff\u3040-\u9fff]{7}|(?: \S+){3}|.{40}")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_NAME_LENGTH = 80  # No label, code or usual name is longer.


class Header(NamedTuple):
    """A header's row number and cells; 0 and none for a grid that has no header."""

    number: int = 0
    cells: Sequence[Any] = ()


def width(cells: Sequence[Any]) -> int:
    """How far a row reaches: the position of its last filled cell."""
    reach = len(cells)
    while reach and is_blank(cells[reach - 1]):
        reach -= 1
    return reach


def usual(widths: Sequence[int]) -> int:
    """Finds the commonest width; the larger wins a tie."""
    counts = collections.Counter(widths)
    return max(counts, key=lambda size: (counts[size], size), default=0)


def column(rows: Sequence[Sequence[Any]], at: int) -> list[str]:
    """Lists the filled cells of one column."""
    return [str(x[at]).strip() for x in rows if -len(x) <= at < len(x) and not is_blank(x[at])]


def are_labels(values: Sequence[str]) -> bool:
    """Whether values are short and repeat."""
    return 0 < 2 * len(set(values)) <= len(values) and max(map(len, values)) <= _NAME_LENGTH


def labels_in(values: Sequence[str]) -> set[str]:
    """Gives the values that repeat in a column of labels, so that no odd row vouches for itself."""
    counts = collections.Counter(values if are_labels(values) else ())
    return {value for value, count in counts.items() if count > 1}


def shape(value: str) -> str:
    """Writes each number in a value as 0."""
    return _NUMBER.sub("0", value.strip())


def code_shapes(values: Sequence[str]) -> set[str]:
    """Gives the `shape`s of a column of numbers, dates or codes, and none for any other column."""
    shapes = {shape(value[:_NAME_LENGTH]) for value in values}
    return shapes if len(shapes) <= 3 and all("0" in x and len(x) < 25 for x in shapes) else set()


def known_names(cells: Sequence[Any], hints: Hints, loosely: bool = False) -> int:
    """Counts the cells that are `text`, `label` or a given name; `loosely`, any usual name too."""
    given = (*hints.text_columns, hints.label_column, *hints.trained)
    names = {*TEXT_NAMES, *LABEL_NAMES, *(plain(name) for name in given if not name.isdigit())}
    found = {plain(str(cell)[:_NAME_LENGTH]) for cell in cells if not is_blank(cell)}
    return len(found & (names | USUAL_NAMES if loosely else names))


def find(where: str, top: list[Line], hints: Hints) -> Header:
    """Finds the header among a grid's first filled rows. Rows above it are titles."""
    if hints.header == "none" or not top:
        return Header()
    if hints.header:
        if str(hints.header) not in (rows := {str(number): cells for number, cells in top}):
            raise UserError(f"{where} {hints.header} is empty or too far down. Correct --header.")
        return Header(int(hints.header), rows[hints.header])
    rows_, size = [cells for _, cells in top], usual([width(cells) for _, cells in top])
    first = next(at for at, cells in enumerate(rows_) if width(cells) >= size)
    known = [known_names(cells, hints) for cells in rows_[:_TITLE_ROWS]]
    named = known.index(max(known))
    if known[named] and (named <= first or _below_titles(top, first, named, known[named])):
        first = named
    verdict = _is_header(rows_[first], rows_[first + 1 :], hints)
    if verdict is None:
        number = top[first][0]
        raise UserError(
            f"{where} {number} ({listing(rows_[first], 4)}) may be the header or a row of data. "
            f"Add --header={number} or --header=none."
        )
    return Header(*top[first]) if verdict else Header()


def _below_titles(top: list[Line], first: int, named: int, names: int) -> bool:
    """Whether the rows from `first` are titles, and the row `named` does not just read "text"."""
    rows = [cells for _, cells in top]
    if max(map(width, rows)) == 1:  # Little sets a title apart from a text.
        marked = all(str(cells[0]).startswith(("#", "sep=")) for cells in rows[:named])
        return marked or top[named][0] > top[named - 1][0] + 1
    suspects = rows[first : named + (names == 1)]
    are_data = any(recurs(cells, rows[named + 1 :]) for cells in suspects)
    return not are_data and (names > 1 or named == first + 1)


def recurs(cells: Sequence[Any], below: Sequence[Sequence[Any]]) -> bool:
    """Whether a row's labels stand again further down their columns, as a header's seldom do."""
    others = [row for row in below if row != cells]
    columns = [column(others, at) for at in range(len(cells))]
    text = max(range(len(cells)), key=lambda at: sum(map(len, set(columns[at]))))
    pairs = [(str(cells[at]).strip(), values) for at, values in enumerate(columns) if at != text]
    # A column may be named for one of its values, such as "spam", so the columns vote.
    strangers = sum(cell not in values and are_labels(values) for cell, values in pairs if cell)
    return sum(cell in values for cell, values in pairs) >= max(strangers, 1)


def _is_header(cells: Sequence[Any], below: list[Sequence[Any]], hints: Hints) -> bool | None:
    """None if that cannot be told."""
    texts = ["" if is_blank(cell) else str(cell).strip() for cell in cells[: width(cells)]]
    columns = list(zip(texts, (column(below, at) for at in range(len(texts))), strict=True))
    alone = [text for text, values in columns if text not in values or len(texts) == 1]
    by_pandas = len(texts) > 1 and texts == [str(at) for at in range(len(texts))]
    if by_pandas or known_names(alone, hints) or known_names(texts, hints, loosely=True) > 1:
        return True
    if recurs(cells, below):
        lone = (plain(text) for text, values in columns if not are_labels(values))
        return False if USUAL_TEXT_NAMES.isdisjoint(lone) else None
    if known_names(texts, hints, loosely=True):
        return True
    codes = [shape(text) in shapes for text, values in columns if (shapes := code_shapes(values))]
    if codes:
        return not all(codes)
    words = [re.findall(r"[^\W_]+", plain(text[:_NAME_LENGTH])) for text in texts]
    is_sentence = any(_SENTENCE.search(text) for text in texts)
    if len(texts) == 1:
        if is_sentence or not below:
            return False
        return True if plain(texts[0]).endswith(tuple(USUAL_NAMES)) else None
    # A wider file may be a survey, whose headers are questions.
    if not is_sentence or len(texts) > 2 or all(USUAL_NAMES.intersection(x) for x in words):
        return True
    # Where no label stands only once, a first row with a label of its own is hardly data.
    for text, values in columns:
        if (
            len(values) >= 20
            and are_labels(values)
            and 1 not in collections.Counter(values).values()
        ):
            wordier = len(text.split()) > max(len(value.split()) for value in values)
            return True if wordier or re.search("[?？:：]$", text) else None
    return False

"""Which columns hold the text and the label, and their values in a row."""

import dataclasses
import statistics
from collections.abc import Iterable
from typing import Any

from das_jax.data.rows import LABEL_NAMES, TEXT_NAMES, Row, is_blank, plain
from das_jax.data.tables import Table
from das_jax.support import limits
from das_jax.support.errors import UserError, listing

# Published layouts, known by their column names: (text columns, label column).
_LAYOUTS = (
    (("fact",), "meta"),  # CAIL2018.
    (("title", "ask"), "department"),  # Chinese medical dialogue data; `answer` is never input.
    (("title", "question"), "department"),
)


@dataclasses.dataclass(frozen=True)
class Columns:
    """The names of a table's text columns and of its label column."""

    texts: tuple[str, ...]
    label: str | None

    def text_of(self, row: Row) -> str:
        """The row's text; several columns are joined by a line break."""
        if row.fault:
            raise UserError(
                f"{row.place} has {row.fault}. Put a text that holds the separator in quotes, or "
                "name every column."
            )
        values = [cell(row, name) for name in self.texts]
        if any(isinstance(value, list | dict | bytes) for value in values):
            raise UserError(f"{row.place}: {listing(self.texts)} must hold one text as a string.")
        text = "\n".join("" if v is None or v != v else str(v) for v in values)
        limits.check_text(text, row.place)
        return text

    def labels_of(self, row: Row) -> list[Any]:
        """Lists the row's labels: none, one or several."""
        value = cell(row, self.label) if self.label else None
        if isinstance(value, dict):
            if "accusation" not in value:
                raise UserError(f"{row.place}: {self.label!r} must hold a name or a number.")
            charges = (name.replace("[", "").replace("]", "") for name in value["accusation"])
            return list(dict.fromkeys(charges))
        return [v for v in (value if isinstance(value, list) else [value]) if not is_blank(v)]


def cell(row: Row, name: str) -> Any:
    """Gives a row's value under a name in any letter case, or None."""
    if name in row.cells:
        return row.cells[name]
    return next((value for key, value in row.cells.items() if plain(key) == plain(name)), None)


def find_columns(table: Table, need_label: bool, trained: Columns | None = None) -> Columns:
    """Chooses the columns: the user's names, then those trained on, then the usual ones."""
    by_name = {plain(name): name for name in reversed(table.columns)}

    def first(choices: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
        present = (c for c in choices if c and all(plain(name) in by_name for name in c))
        return tuple(by_name[plain(name)] for name in next(present, ()))

    def missing(what: str, flag: str) -> UserError:
        return UserError(
            f"{table.path} has no {what}; its columns are {listing(table.columns)}. "
            f"Name the right one with --{flag}."
        )

    hints, trained = table.hints, trained or Columns((), None)
    for flag, names in ("text_column", hints.text_columns), ("label_column", [hints.label_column]):
        for name in names:
            if name and plain(name) not in by_name:
                raise missing(f"column {name!r}", flag)
    layouts = [(texts, label) for texts, label in _LAYOUTS if first([(*texts, label)])]
    usual_texts = [(name,) for name in TEXT_NAMES] + [texts for texts, _ in layouts]
    # Numbered names belong to a file without a header, and mean nothing in another file.
    remembered = tuple(name for name in trained.texts if not name.startswith("column_"))
    texts = first([hints.text_columns, remembered, *usual_texts])
    labels = [hints.label_column, trained.label, *LABEL_NAMES, *(label for _, label in layouts)]
    (label,) = first((name,) for name in labels if name and name not in texts) or (None,)

    if not texts and len(remembered) > 1:
        raise missing(f"columns {listing(remembered)}, which the model reads", "text_column")
    # A column with no name beside named ones is the row number that pandas and R add.
    others = [name for name in table.columns if name not in (*texts, label)]
    if len(table.columns) > 2 and others[:1] == ["column_1"] and "column_2" not in others:
        others = others[1:]
    if not texts:
        texts = _plainly_text(table, others)
        others = [name for name in others if name not in texts]
    if not texts:
        raise missing("column named 'text'", "text_column")
    if need_label and label is None:
        if len(others) != 1 or not _repeats(table, others[0]):
            raise missing("column named 'label'", "label_column")
        label = others[0]
    return Columns(texts, label)


def _values(table: Table, name: str) -> list[str]:
    return [str(v) for row in table.sample if not is_blank(v := row.cells.get(name))]


def _repeats(table: Table, name: str) -> bool:
    """Labels repeat; row numbers and identifiers do not."""
    seen = set()
    for row in table:
        if (value := plain(row.cells.get(name))) in seen:
            return True
        seen.add(value)
    return False


def _plainly_text(table: Table, names: list[str]) -> tuple[str, ...]:
    """The only column, or of two the one that is longer and at least as varied."""
    values = {name: found for name in names if (found := _values(table, name))}
    if len(values) == 2:
        length = {name: statistics.mean(map(len, found)) for name, found in values.items()}
        variety = {name: len(set(found)) / len(found) for name, found in values.items()}
        short, long = sorted(values, key=lambda name: length[name])
        if variety[long] > 0.5 > variety[short] or (
            variety[long] >= 0.9 * variety[short] and length[long] > 2 * length[short]
        ):
            return (long,)
        return (short,) if variety[short] > 0.9 and variety[long] < 0.5 else ()
    # A lone column is the text only if it is not what is left of a file that lacks one.
    if len(values) == 1 and any(
        any(character.isalpha() for character in value) for value in next(iter(values.values()))
    ):
        return tuple(values)
    return ()

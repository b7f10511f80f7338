"""Which columns hold the text and the label, and their values in a row."""

import dataclasses
import re
import shlex
import statistics
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from das_jax.data.formats.headers import are_labels
from das_jax.data.label_cells import Label, LabelStyle, label_set, listed_labels, truth
from das_jax.data.rows import (
    LABEL_NAMES,
    TEXT_NAMES,
    USUAL_LABEL_NAMES,
    USUAL_TEXT_NAMES,
    Row,
    is_blank,
    is_totals,
    plain,
    unnamed,
)
from das_jax.data.tables import Table
from das_jax.support import limits
from das_jax.support.errors import UserError, listing

# Published layouts, known by their column names: (text columns, label column).
_LAYOUTS = (
    (("fact",), "meta"),  # CAIL2018.
    (("title", "ask"), "department"),  # Chinese medical dialogue data; `answer` is never input.
    (("title", "question"), "department"),
)
# What a spreadsheet shows where a formula failed. It is neither a text nor a label.
_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_UNKNOWN = {"-1", "nan", "na", "n/a", *map(plain, _ERRORS)}  # In a 0/1 column.
_COLUMNS_SHOWN = 30


@dataclasses.dataclass(frozen=True)
class Columns:
    """The names of a table's text and label columns, and how the labels are written."""

    texts: tuple[str, ...]
    label: str | None
    indicators: tuple[str, ...] = ()  # In place of `label`: one 0/1 column for each label.
    style: LabelStyle = LabelStyle()  # noqa: RUF009  It is frozen.

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "Columns":
        """Rebuilds what `dataclasses.asdict` gave, after a trip through JSON."""
        style = stored.get("style", {})
        style = style | {"whole": tuple(style.get("whole", ()))}
        indicators = tuple(stored.get("indicators", ()))
        return cls(tuple(stored["texts"]), stored["label"], indicators, LabelStyle(**style))

    def __str__(self) -> str:
        label = f"the 0/1 columns {listing(self.indicators)}" if self.indicators else self.label
        return f"Text: {' + '.join(self.texts)}." + f" Label: {label}." * bool(label)

    @property
    def names(self) -> tuple[str, ...]:
        """The text columns, and then the label column if there is one."""
        return (*self.texts, self.label) if self.label else self.texts

    def text_of(self, row: Row) -> str:
        """The row's text; several columns are joined by a line break."""
        if row.fault:
            raise UserError(
                f"{row.place} has {row.fault}. Put a text that holds the separator in quotes, or "
                "name every column."
            )
        if len(self.texts) == 1 and isinstance(text := row.cells.get(self.texts[0]), str):
            limits.check_text(text, row.place)
            return "" if text in _ERRORS else text
        values = [cell(row, name) for name in self.texts]
        if any(isinstance(value, list | dict | bytes) for value in values):
            raise UserError(f"{row.place}: {listing(self.texts)} must hold one text as a string.")
        text = "\n".join("" if v is None or v != v else str(v) for v in values)
        limits.check_text(text, row.place)
        return text

    def label_cell(self, row: Row) -> Any:
        """The row's label cell: None, a string, a number, or a list for any kind of collection."""
        if self.indicators:
            return _marked(row, self.indicators)
        value = cell(row, self.label) if self.label else None
        if isinstance(value, str):
            return None if value in _ERRORS else value
        if isinstance(value, list | dict) and (value := listed_labels(value)) is None:
            raise UserError(
                f"{row.place}: {self.label!r} must hold a name, a list of names, or an object with "
                "0 or 1 for each name."
            )
        return value

    def labels_of(self, row: Row) -> list[Any]:
        """Lists the row's labels: none, one or several."""
        return self.style.labels_in(self.label_cell(row)) or []

    def label_of(self, row: Row) -> Any:
        """The row's label, or its `LabelSet` where texts have several; None if it is unusable."""
        style = self.style
        labels = style.labels_in(self.label_cell(row))
        if labels is None:
            return () if style.blank_is_none and (self.label or self.indicators) else None
        if style.several:
            return label_set(map(_as_label, labels)) if labels or style.none_applies else None
        return _as_label(labels[0]) if len(labels) == 1 else None


def _as_label(value: Any) -> Label:
    if isinstance(value, str):
        return value.strip()
    return value if isinstance(value, int | float | Decimal) else str(value).strip()


def _marked(row: Row, names: tuple[str, ...]) -> list[str] | None:
    """The names of the 0/1 columns that say yes. None if all are blank, or one is unknown."""
    filled = {name: value for name in names if not is_blank(value := cell(row, name))}
    marks = {name: truth(value) for name, value in filled.items()}
    for name in (name for name, mark in marks.items() if mark is None):
        if plain(filled[name]) in _UNKNOWN or is_totals(row):
            return None
        raise UserError(
            f"{row.place}: {name!r} is {str(filled[name])[:40]!r}. Write 0 or 1, or name the "
            "labels' columns with --label_column=A,B,C."
        )
    return [name for name, mark in marks.items() if mark] if marks else None


def cell(row: Row, name: str) -> Any:
    """Gives a row's value under a name in any letter case, or None."""
    if name in row.cells:
        return row.cells[name]
    return next((value for key, value in row.cells.items() if plain(key) == plain(name)), None)


def find_columns(table: Table, need_label: bool, trained: Columns | None = None) -> Columns:
    """Chooses the columns: the user's names, then those trained on, then the usual ones."""
    by_name = {str(number): name for number, name in enumerate(table.columns, 1)}
    by_name |= {plain(name): name for name in reversed(table.columns)}

    def first(choices: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
        present = (c for c in choices if c and all(plain(name) in by_name for name in c))
        return tuple(by_name[plain(name)] for name in next(present, ()))

    hints, trained = table.hints, trained or Columns((), None)
    if table.is_review:  # Its `label` replaces the input's, and its `text` any that was unnamed.
        named_texts = first([hints.text_columns])
        hints = hints._replace(text_columns=named_texts, label_column="label")
    for name in hints.text_columns:
        if plain(name) not in by_name:
            raise _unclear(table, f"has no column {name!r}", Columns((), None), False)
    layouts = [(texts, label) for texts, label in _LAYOUTS if first([(*texts, label)])]
    usual_texts = [(name,) for name in TEXT_NAMES] + [texts for texts, _ in layouts]
    # Numbered names belong to a file without a header, and mean nothing in another file.
    remembered = tuple(name for name in trained.texts if not is_unnamed(name))
    texts = first([hints.text_columns, remembered, *usual_texts])
    labels = [trained.label, *LABEL_NAMES, "labels", "cats", *(label for _, label in layouts)]
    named = (x for x in labels if x and x not in texts and not is_unnamed(x))
    (label,) = first((x,) for x in ([hints.label_column] if hints.label_column else named)) or (
        None,
    )
    indicators = () if label else first([tuple(hints.label_column.split(","))])
    if not (label or hints.label_column):
        indicators = _indicators(table, texts, trained)
    if hints.label_column and not (label or indicators) and need_label:
        raise _unclear(table, f"has no column {hints.label_column!r}", Columns(texts, None), True)

    if not texts and len(remembered) > 1:
        what = f"has no columns {listing(remembered)}, which the model reads"
        raise _unclear(table, what, Columns((), label), need_label)
    others = [name for name in table.columns if name not in (*texts, label, *indicators)]
    others = [name for name in others if not _is_aside(table, name)]
    if not texts:
        texts = _plainly_text(table, others)
        others = [name for name in others if name not in texts]
    if not texts:
        raise _unclear(table, "has no column named 'text'", Columns((), label), need_label)
    if need_label and not (label or indicators):
        if len(others) != 1 or not _repeats(table, others[0]):
            raise _unclear(table, "has no column named 'label'", Columns(texts, None), True)
        label = others[0]
    if need_label and label in texts:
        raise UserError(
            f"{table.path}: {label!r} is both text and label. Correct one of the flags."
        )
    return Columns(texts, label, indicators)


def _indicators(table: Table, texts: tuple[str, ...], trained: Columns) -> tuple[str, ...]:
    """The 0/1 columns, one for each label, unless another column may as well hold the labels."""
    values = {x: _values(table, x) for x in table.columns if x not in texts and not is_unnamed(x)}
    marks = {
        name: [truth(x) for x in own if plain(x) not in _UNKNOWN] for name, own in values.items()
    }
    # A few odd cells are named when they are read, and do not make their label vanish.
    marks = {name: own for name, own in marks.items() if 10 * own.count(None) <= len(own)}
    # Where only a yes is written, a rare label's column is blank in the first rows.
    blank_is_no = not any(False in own for own in marks.values())
    found = [name for name, own in marks.items() if own or blank_is_no]
    if known := {*map(plain, (*trained.indicators, *trained.style.whole))} & {*map(plain, found)}:
        return tuple(x for x in found if plain(x) in known or not trained.indicators)
    rivals = [name for name, own in values.items() if name not in found and are_labels(own)]
    rivals = [name for name in rivals if plain(name) != "split" and len({*values[name]}) > 1]
    named = not USUAL_LABEL_NAMES.isdisjoint(map(plain, (*found, *rivals)))
    enough = sum(bool(marks[name]) for name in found) >= 2 + 2 * len(rivals)
    return tuple(found) if enough and not named else ()


def is_unnamed(name: str) -> bool:
    """Whether a column has only the name of its position."""
    return re.fullmatch(r"column_\d+", name) is not None


def _is_aside(table: Table, name: str) -> bool:
    """An unnamed column that few rows fill, or the row numbers that pandas and R add."""
    if name == unnamed(1) and len(table.columns) > 2 and unnamed(2) not in table.columns:
        return True
    return is_unnamed(name) and 2 * len(_values(table, name)) < len(table.sample)


def _unclear(table: Table, what: str, found: Columns, need_label: bool) -> UserError:
    """Shows each column with two of its values, and the likeliest flags."""
    values = {name: _values(table, name) for name in table.columns}
    shown = [
        f"{name[:40]!r} ({listing(list(dict.fromkeys(own))[:2]) or 'empty'})"
        for name, own in list(values.items())[:_COLUMNS_SHOWN]
    ]
    shown += [f"{len(values) - len(shown)} more"] * (len(values) > len(shown))

    def as_text(name: str) -> float:
        letters = sum(sum(map(str.isalpha, value[:500])) for value in set(values[name]))
        return letters * (2 if plain(name) in USUAL_TEXT_NAMES else 1)

    def as_label(name: str) -> tuple[bool, bool, bool, int, int]:
        own, words = values[name], re.split(r"[\W_]", plain(name))
        named = not USUAL_LABEL_NAMES.union(LABEL_NAMES).isdisjoint(words)
        repeats = are_labels(own) and 2 * len(own) > len(table.sample)
        return named, repeats, len(set(own)) > 1, -len(set(own)), -len("".join(own))

    flags, free = {}, [name for name in values if name not in (*found.texts, found.label)]
    if not found.texts:
        flags["text_column"] = max(free, key=as_text, default="NAME")
    if need_label and not found.label:
        free = [name for name in free if name not in flags.values()]
        flags["label_column"] = max(free, key=as_label, default="NAME")
    typed = " ".join(f"--{flag}={shlex.quote(name[:200])}" for flag, name in flags.items())
    more = " If it was split wrongly, name its --separator or --header." * (len(values) == 1)
    marked = [x for x in free if values[x] and None not in map(truth, values[x])]
    if "label_column" in flags and len(marked) > 1:
        names = shlex.quote(",".join(marked[:_COLUMNS_SHOWN]))
        more += f" If each of its 0/1 columns is a label, add --label_column={names}."
    return UserError(
        f"{table.path} {what}. Its columns are {'; '.join(shown)}. Name the right ones, such as "
        f"with {typed}.{more}"
    )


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
    # Numbers are no text, so beside them the one column of words is.
    wordy = [name for name, own in values.items() if any(map(str.isalpha, "".join(own)))]
    if len(values) > 1 and len(wordy) == 1 and not are_labels(values[wordy[0]]):
        return tuple(wordy)
    if len(values) == 2:
        length = {name: statistics.mean(map(len, found)) for name, found in values.items()}
        variety = {name: len(set(found)) / len(found) for name, found in values.items()}
        short, long = sorted(values, key=lambda name: length[name])
        if variety[long] > 0.5 >= variety[short] or (
            variety[long] >= 0.9 * variety[short] and length[long] > 2 * length[short]
        ):
            return (long,) if long in wordy else ()
        return (short,) if short in wordy and variety[short] > 0.9 and variety[long] < 0.5 else ()
    # A lone column is the text only if it is not what is left of a file that lacks one.
    return tuple(wordy) if len(values) == 1 else ()

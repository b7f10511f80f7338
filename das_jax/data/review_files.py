"""The rows that `review` writes for a person to label, and how to know them again."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from das_jax.data import writers
from das_jax.data.columns import Columns, is_unnamed
from das_jax.data.label_cells import NONE_APPLIES, Label, joined, joiner
from das_jax.data.rows import EARLIER_LABEL, REVIEW_COLUMNS, Row, plain

_WIDTHS = {EARLIER_LABEL: 24, "prediction": 24, "why": 50, "label": 24, "source_row": 28}
_TEXT_WIDTH = 70


def record(
    row: Row, columns: Columns, trained: Columns | None, label: Any, prediction: Any, why: str
) -> dict[str, Any]:
    """Gives the input's cells, and then the columns of a review.

    `label` is the row's earlier one, or None. A copy of that shows later whether it was changed.
    """
    added = {"prediction": prediction, "why": why, "label": label, "source_row": row.place}
    added = added if label is None else {EARLIER_LABEL: label} | added
    # An earlier review's columns are replaced; any other column with such a name is kept.
    stale = {*REVIEW_COLUMNS, EARLIER_LABEL} if row.is_reviewed else set()
    stale |= {"label"} & {plain(columns.label)}
    own = {
        _free(name, row.cells): value
        for name, value in row.cells.items()
        if plain(name) not in stale or name in columns.texts
    }
    # `train` finds the text under the training data's names, or else under the usual one.
    findable = (
        trained and trained.texts == columns.texts and not any(map(is_unnamed, trained.texts))
    )
    if not findable and list(map(plain, columns.texts)) != ["text"]:
        own = {f"input_{x}" if plain(x) == "text" else x: value for x, value in own.items()}
        own["text"] = columns.text_of(row)
    return own | added


def _free(name: str, taken: Collection[str]) -> str:
    if plain(name) not in (*REVIEW_COLUMNS, EARLIER_LABEL, "label"):
        return name
    while (name := f"input_{name}") in taken or name == EARLIER_LABEL:
        continue
    return name


def write(
    path: Path,
    records: Iterable[dict[str, Any]],
    columns: Columns,
    labels: Sequence[Label],
) -> None:
    """Writes `record`s. A workbook gets a drop-down of the labels, which also takes new ones."""
    separator, as_json = joiner(labels, columns.style.separator), path.suffix.lower() == ".jsonl"

    def cell(value: Any) -> Any:
        if not isinstance(value, tuple):
            return value
        return list(value) if as_json else joined(value, separator) or NONE_APPLIES

    rows = [{name: cell(value) for name, value in each.items()} for each in records]
    header = writers.header_of(rows)
    for name in _WIDTHS:  # Last, also where rows of JSON differ in their fields.
        if name in header or name != EARLIER_LABEL:
            header[name] = header.pop(name, None)
    several = columns.style.several
    form = writers.Form(
        widths=dict.fromkeys((*columns.texts, "text"), _TEXT_WIDTH) | _WIDTHS,
        entry="label",
        choices=[*labels, *[NONE_APPLIES] * several],
        hint=f"Choose a label or type a new one. Join several with {separator!r}."
        if several
        else "Choose a label or type a new one.",
    )
    writers.write_records(path, lambda: header, rows, form)

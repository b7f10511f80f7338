"""Reviewed rows on their way back into training: each corrects an earlier row, or is added."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax.data import label_styles
from das_jax.data.columns import Columns, cell
from das_jax.data.examples import Dropped, Example, Examples, text_keys
from das_jax.data.label_cells import Label, LabelStyle, joiner, label_key, label_set
from das_jax.data.rows import EARLIER_LABEL, Row, Spans, is_blank
from das_jax.data.side_columns import group_number
from das_jax.data.writers import unguarded


class Reviewed(NamedTuple):
    """A reviewed row with a label. Its fields are JSON, so that the store can keep it."""

    text: str
    cell: Any  # Its label as it was typed, since only the earlier rows show how to read it.
    place: str
    mask: Spans | None
    changed: bool  # False if it still has the label that the review file came with.
    groups: dict[str, int]  # Its `group_number` in each column that may hold the groups.


class Review(NamedTuple):
    """What all reviewed rows do to the earlier ones."""

    corrections: dict[int, Any]  # New labels, by the key of the text.
    added: list[Example]
    groups: np.ndarray  # Of the added rows.

    def added_from(self, first: int) -> Examples:
        """The added rows, with `rows` that count on from those of the earlier ones."""
        own = Examples.of(self.added)
        keys = np.append(np.zeros(first, np.uint64), own.keys)
        return dataclasses.replace(
            own,
            read=lambda row: own.read(row - first),
            keys_by_row=lambda: keys,
            rows=own.rows + first,
        )

    def corrected(self, examples: Examples) -> Examples:
        """Gives every copy of a corrected text its new label."""
        if not self.corrections:
            return examples
        keys = examples.keys.tolist()
        return examples.labelled(list(map(self.corrections.get, keys, examples.labels)))


def set_aside(
    rows: Iterable[Row],
    columns: Columns,
    group_columns: Sequence[str],
    found: list[Reviewed],
    dropped: Dropped,
) -> Iterator[Row]:
    """Yields the rows that no review picked, and moves the others to `found` or `dropped`."""
    for row in rows:
        if not row.is_reviewed:
            yield row
            continue
        text, value = unguarded(columns.text_of(row)), columns.label_cell(row)
        if is_blank(value) or not text.strip():
            dropped.setdefault("no label" if text.strip() else "no text", []).append(row.place)
            continue
        changed = str(value).strip() != str(cell(row, EARLIER_LABEL)).strip()
        changed |= is_blank(cell(row, EARLIER_LABEL))
        groups = {name: group_number(cell(row, name)) for name in group_columns}
        value = list(map(_storable, value)) if isinstance(value, list) else _storable(value)
        found.append(Reviewed(text, value, row.place, row.mask, changed, groups))


def _storable(label: Any) -> Any:
    return label if isinstance(label, int | float) else unguarded(str(label).strip())


def resolved(
    rows: Sequence[Reviewed], earlier: Examples, style: LabelStyle, group_column: str
) -> tuple[Review, list[str], Dropped]:
    """Matches reviewed rows to the `earlier` ones by their text, and says what came of it.

    Of two reviews of a text the later one holds, unless it left the label as it found it.
    """
    read = _LabelReader(list(earlier.counts()), style)
    latest: dict[int, Reviewed] = {}
    dropped: Dropped = {}
    for key, row in zip(text_keys([row.text for row in rows]).tolist(), rows, strict=True):
        if (label := read(row.cell)) is None:
            dropped.setdefault("a reviewed label that is not one label", []).append(row.place)
        elif row.changed or key not in latest:
            latest[key] = row._replace(cell=label)
    again = len(rows) - len(latest) - sum(map(len, dropped.values()))

    matched = earlier[np.isin(earlier.keys, np.array(list(latest), np.uint64))]
    known = list(zip(matched.keys.tolist(), matched.labels, strict=True))
    corrections = {
        key: latest[key].cell
        for key, old in known
        if latest[key].changed and latest[key].cell != old
    }
    old_keys = {key for key, _ in known}
    new = [row for key, row in latest.items() if key not in old_keys]
    added = [
        Example(x.text, x.cell, x.place, (), x.mask and tuple((a, b) for a, b in x.mask))
        for x in new
    ]
    confirmed = len(latest) - len(corrections) - len(added)
    notes = [
        f"Reviewed rows: {len(added):,} added, {len(corrections):,} corrected, {confirmed:,} "
        "unchanged" + f", {again:,} reviewed more than once" * bool(again) + "."
    ]
    if added:
        notes.append(
            "The added rows are no random sample, so they are trained on and never scored."
        )
    if read.new:
        notes.append(f"New labels from the review: {', '.join(map(repr, read.new))}.")
    groups = np.array([row.groups.get(group_column, 0) for row in new], np.uint64)
    return Review(corrections, added, groups), notes, dropped


class _LabelReader:
    """Reads a typed cell in the earlier rows' spellings. A name that they lack is a new label."""

    def __init__(self, names: list[Label], style: LabelStyle) -> None:
        self.new: list[Label] = []
        self._several = style.several
        self._names = {label_key(x): x for x in reversed(names)} | {str(x): x for x in names}
        # Also where texts have one label, so that two in a cell do not become a new one.
        sets = dataclasses.replace(style, several=True, separator=joiner(names, style.separator))
        self._style = label_styles.for_model(sets, names, label_styles.Asked())

    def __call__(self, value: Any) -> Any:
        labels = self._style.labels_in(value) or []
        if self._several:
            return label_set(map(self._spelled, labels))
        if len(labels) > 1 and isinstance(value, str) and None in map(self._known, labels):
            labels = [value]
        return self._spelled(labels[0]) if len(labels) == 1 else None

    def _known(self, label: Label) -> Label | None:
        return self._names.get(str(label), self._names.get(label_key(label)))

    def _spelled(self, label: Label) -> Label:
        if (known := self._known(label)) is not None:
            return known
        self._names[label_key(label)] = label
        self.new.append(label)
        return label

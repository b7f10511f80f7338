"""`das-jax review`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from das_jax import review as picking
from das_jax.classifier.model import Model
from das_jax.cli.inputs import open_inputs, rows_of, say_account
from das_jax.cli.labelled import group_collector
from das_jax.data import label_rows, review_files, spool
from das_jax.data.columns import Columns
from das_jax.data.examples import Example, Examples
from das_jax.data.rows import Row, is_blank
from das_jax.data.tables import Table
from das_jax.inference import folder
from das_jax.support.store import TEMPORARY


def review(config: ConfigDict, model_path: str, out: Path, rows: int | None = None) -> None:
    """Writes the rows that are most worth a person's time, with a column for their label."""
    model, table, columns = open_inputs(config, model_path)
    trained, reviewed = folder.trained_rows(model_path), list[bool]()
    side = group_collector(config, table, columns, [trained])

    def read() -> Iterator[Example]:
        for row, label in _with_labels(model, table, columns):
            side.add(row)
            reviewed.append(row.is_reviewed)
            yield Example(columns.text_of(row), label, "", (), row.mask)

    examples = spool.opened(TEMPORARY.entry("examples", lambda: spool.written(read())))
    say_account(table)
    groups, is_reviewed = side.chosen(examples.codes).get("group"), np.array(reviewed, bool)
    examples = _gathered(examples, is_reviewed)
    picks = picking.review(model, examples, trained, rows, groups, is_reviewed[examples.rows])
    if not picks:
        return print("No label is in doubt, and no new text is unlabelled. Nothing was written.")
    wanted = {examples.rows[pick.row] for pick in picks}  # A second pass holds only these.
    kept = {number: row for number, row in enumerate(table) if number in wanted}
    records = [
        review_files.record(kept[examples.rows[n]], columns, model.columns, examples[n].label, *why)
        for n, *why in picks
    ]
    review_files.write(out, records, columns, model.labels.names)
    to_label = sum(examples[pick.row].label is None for pick in picks)
    print(
        f"Wrote {len(picks):,} of {len(examples):,} rows to {out}: {len(picks) - to_label:,} to "
        f"check and {to_label:,} to label. Fill in or correct its `label` column, and give it to "
        "train as one more --data."
    )


def _with_labels(model: Model, table: Table, columns: Columns) -> Iterator[tuple[Row, Any]]:
    """A blank can mean that no label applies, but not in a review, nor in a file with no label."""
    for part in table.parts:
        blank_is_none = columns.style.blank_is_none and not part.is_review
        blank_is_none = blank_is_none and not all(is_blank(columns.label_cell(x)) for x in part)
        for row in rows_of(model, part, columns):
            is_gap = is_blank(columns.label_cell(row)) and not blank_is_none
            yield row, None if is_gap else columns.label_of(row)


def _gathered(examples: Examples, is_reviewed: np.ndarray) -> Examples:
    """Makes one row of each text, where the file has one for each text and label."""
    is_listed = (examples.by_label(lambda label: label is not None) > 0) & ~is_reviewed
    listed = examples[is_listed]
    whole = label_rows.gathered(listed.labelled(listed.labels))[0]
    if len(whole) == len(listed):
        return examples
    rest = examples[~is_listed]
    return examples[np.append(whole.rows, rest.rows)].labelled(whole.labels + rest.labels)

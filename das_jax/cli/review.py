"""`das-jax review`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from das_jax import review as picking
from das_jax.cli.inputs import open_inputs, rows_of, say_account
from das_jax.cli.labelled import group_collector
from das_jax.data import review_files, spool
from das_jax.data.examples import Example
from das_jax.inference import folder
from das_jax.support.store import TEMPORARY


def review(config: ConfigDict, model_path: str, out: Path, rows: int | None = None) -> None:
    """Writes the rows that are most worth a person's time, with a column for their label."""
    model, table, columns = open_inputs(config, model_path)
    trained, reviewed = folder.trained_rows(model_path), list[bool]()
    side = group_collector(config, table, columns, [trained])

    def read() -> Iterator[Example]:
        for row in rows_of(model, table, columns):
            side.add(row)
            reviewed.append(row.is_reviewed)
            yield Example(columns.text_of(row), columns.label_of(row), "", (), row.mask)

    examples = spool.opened(TEMPORARY.entry("examples", lambda: spool.written(read())))
    say_account(table)
    groups = side.chosen(examples.codes).get("group")
    picks = picking.review(model, examples, trained, rows, groups, np.array(reviewed, bool))
    if not picks:
        return print("No label is in doubt, and no new text is unlabelled. Nothing was written.")
    wanted = {pick.row for pick in picks}  # A second pass, so that only these rows are held.
    kept = {number: row for number, row in enumerate(table) if number in wanted}
    records = [
        review_files.record(kept[row], columns, model.columns, prediction, why)
        for row, prediction, why in picks
    ]
    review_files.write(out, records, columns, model.labels.names)
    to_label = sum(examples[row].label is None for row in wanted)
    print(
        f"Wrote {len(picks):,} of {len(examples):,} rows to {out}: {len(picks) - to_label:,} to "
        f"check and {to_label:,} to label. Fill in or correct its `label` column, and give it to "
        "train as one more --data."
    )

"""A labelled file, as `evaluate`, `compare` and `calibrate` read it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier.model import Model
from das_jax.cli.inputs import rows_of, say_account
from das_jax.data import grouping, label_rows, reviews, side_columns, spool
from das_jax.data.columns import Columns
from das_jax.data.examples import Dropped, Examples, read_examples
from das_jax.data.tables import Table
from das_jax.data.trained_rows import TrainedRows
from das_jax.support.errors import UserError, listing
from das_jax.support.store import TEMPORARY

NO_RECORD = "With no record of this model's training rows at hand, all rows count as new to it."


class Labelled(NamedTuple):
    """The rows that can be scored, in their groups, and those that cannot."""

    examples: Examples
    dropped: Dropped
    unseen: np.ndarray  # Marks the rows that none of the models is known to have trained on.

    @property
    def dropped_counts(self) -> dict[str, int]:
        """How many rows each reason left out."""
        return {reason: len(places) for reason, places in self.dropped.items()}


def group_collector(
    config: ConfigDict, table: Table, columns: Columns, records: Sequence[TrainedRows | None]
) -> side_columns.Collector:
    """Collects the column that the user names, or else the one that a model was trained with."""
    shared = (x.group_column for x in records if x and x.group_column in table.columns)
    side = side_columns.Collector(side_columns.Named(config.data.group_column or next(shared, "")))
    side.open(table, columns)
    return side


def read_labelled(
    config: ConfigDict,
    model: Model,
    table: Table,
    columns: Columns,
    records: Sequence[TrainedRows | None],
) -> Labelled:
    """Reads the rows in the model's spelling, and holds them against each record at hand."""
    dropped: Dropped = {}
    side = group_collector(config, table, columns, records)
    reviewed: list[reviews.Reviewed] = []
    rows = reviews.set_aside(rows_of(model, table, columns, True), columns, (), reviewed, dropped)
    read = read_examples(rows, columns, dropped, on_kept=side.add)
    entry = TEMPORARY.entry("examples", lambda: spool.written(read))
    if reviewed:  # No random sample, so they only correct the labels of other rows.
        dropped["picked by review"] = [row.place for row in reviewed]
    say_account(table, dropped)
    examples = spelled_as(model, spool.opened(entry))
    if not examples and table.is_review:
        raise UserError(
            f"{table.path} has only rows that review picked. They are no random sample, so they "
            "can train a model but not measure it. Label a random sample of new texts."
        )
    if not examples:
        wanted = "its labels" if model.several else "one label"
        raise UserError(f"{table.path} has no row with a text and {wanted}. Check --label_column.")
    if max(map(model.labels.number, examples.counts()), default=0) < 0:
        raise UserError(
            f"{table.path} has none of the model's labels: {columns.label!r} holds "
            f"{listing(examples.counts(), 4)}, and the model knows {listing(model.labels.names, 4)}"
            ". Check --label_column, or use predict if the labels are hidden."
        )
    groups = side.chosen(examples.codes).get("group")
    examples, notes = label_rows.gathered(examples)
    for note in notes:
        print(note)
    if reviewed:
        examples = reviews.resolved(reviewed, examples, columns.style, "")[0].corrected(examples)
        examples = spelled_as(model, examples)
    examples = grouping.grouped({"": examples}, groups, near=True)[0][""]
    unseen = np.ones(len(examples), bool)
    for trained in filter(None, records):
        shared = groups if trained.group_column in table.columns else None
        unseen &= trained.unseen(examples, None if shared is None else shared[examples.rows])
    return Labelled(examples, dropped, unseen)


def spelled_as(model: Model, examples: Examples) -> Examples:
    """Gives each label the model's spelling, and says where that differs."""
    own = {label: model.labels.spelled(label) for label in examples.counts()}
    if changed := [f"{old!r} as {new!r}" for old, new in own.items() if str(old) != str(new)]:
        print(f"Labels read in the model's spelling: {', '.join(changed)}.")
    return examples.renamed(lambda label: own.get(label, label))

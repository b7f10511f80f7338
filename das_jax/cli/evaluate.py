"""`das-jax evaluate`."""

import os
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier import evaluation
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.model import Model
from das_jax.classifier.run_scores import on_seen_rows, score_given
from das_jax.cli.inputs import open_inputs, rows_of, say_account, say_cut
from das_jax.data import grouping, label_rows, side_columns, spool
from das_jax.data.examples import Dropped, Examples, read_examples
from das_jax.data.trained_rows import TrainedRows
from das_jax.inference import folder
from das_jax.support import files
from das_jax.support.errors import UserError, listing
from das_jax.support.store import TEMPORARY
from das_jax.training.run_folder import TRAINED_ROWS

_APART = "With no record of this model's training rows at hand, all rows count as new to it."


def evaluate(config: ConfigDict, model_path: str, out: Path | None = None) -> None:
    """Scores a model on a labelled file, and prints the main figures."""
    model, table, columns = open_inputs(config, model_path, need_label=True)
    dropped: Dropped = {}
    trained = _trained_rows(model_path)
    shared = trained.group_column if trained and trained.group_column in table.columns else ""
    side = side_columns.Collector(side_columns.Named(config.data.group_column or shared))
    side.open(table, columns)
    rows = rows_of(model, table, columns, measured=True)
    read = read_examples(rows, columns, dropped, on_kept=side.add)
    entry = TEMPORARY.entry("examples", lambda: spool.written(read))
    say_account(table, dropped)
    examples = _spelled_as(model, spool.opened(entry))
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
    examples = grouping.grouped({"": examples}, groups, near=True)[0][""]
    unseen = np.ones(len(examples), bool)
    if trained:
        unseen = trained.unseen(
            examples, groups[examples.rows] if shared and groups is not None else None
        )
    given = HeldOut(model, examples, model.preprocessor.corpus(examples)[1])
    scores = score_given(given, unseen).scores
    scores["dropped"] = {reason: len(places) for reason, places in dropped.items()}
    if out:
        files.write_json(out, scores)
    seen = on_seen_rows(scores) if trained else _APART
    print(*filter(None, (evaluation.summary(scores), seen, scores["drift"])), sep="\n")
    if scores["unseen_labels"]:
        print(f"Never seen in training, and counted as errors: {listing(scores['unseen_labels'])}.")
    say_cut(model, scores["cut_texts"])


def _trained_rows(model_path: str) -> TrainedRows | None:
    """The record in the model's run folder, if that is at hand and the user may read it."""
    own = folder.locate(model_path).resolve()
    path = own.parent / TRAINED_ROWS
    return TrainedRows.load(path) if own.name == "model" and os.access(path, os.R_OK) else None


def _spelled_as(model: Model, examples: Examples) -> Examples:
    """Gives each label the model's spelling, and says where that differs."""
    known = {label: model.labels.number(label) for label in examples.counts()}
    own = {label: model.labels[number] for label, number in known.items() if number >= 0}
    if changed := [f"{old!r} as {new!r}" for old, new in own.items() if str(old) != str(new)]:
        print(f"Labels read in the model's spelling: {', '.join(changed)}.")
    return examples.renamed(lambda label: own.get(label, label))

"""`das-jax evaluate`."""

import os
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier import evaluation
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.run_scores import on_seen_rows, score_given
from das_jax.cli.inputs import open_inputs, rows_of, say_cut
from das_jax.data import grouping, side_columns, spool
from das_jax.data.examples import Dropped, read_examples, respelled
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
    examples = respelled(spool.opened(entry))
    if not examples:
        raise UserError(f"{table.path} has no row with a text and one label. Check --label_column.")
    groups = side.chosen(examples.codes).get("group")
    examples = grouping.grouped({"": examples}, groups, near=True)[0][""]
    unseen = np.ones(len(examples), bool)
    if trained:
        unseen = trained.unseen(examples, groups if shared else None)
    given = HeldOut(model, examples, model.preprocessor.corpus(examples)[1])
    scores = score_given(given, unseen).scores
    scores["dropped"] = {reason: len(places) for reason, places in dropped.items()}
    if out:
        files.write_json(out, scores)
    seen = on_seen_rows(scores) if trained else _APART
    print(*filter(None, (evaluation.summary(scores), seen, scores["drift"])), sep="\n")
    for reason, places in dropped.items():
        print(f"Rows dropped ({reason}): {len(places):,}. First: {places[0]}")
    if scores["unseen_labels"]:
        print(f"Never seen in training, and counted as errors: {listing(scores['unseen_labels'])}.")
    say_cut(model, scores["cut_texts"])


def _trained_rows(model_path: str) -> TrainedRows | None:
    """The record in the model's run folder, if that is at hand and the user may read it."""
    own = folder.locate(model_path).resolve()
    path = own.parent / TRAINED_ROWS
    return TrainedRows.load(path) if own.name == "model" and os.access(path, os.R_OK) else None

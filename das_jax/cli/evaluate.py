"""`das-jax evaluate`."""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax.classifier import evaluation
from das_jax.cli.inputs import open_inputs, rows_of, say_cut
from das_jax.data import grouping, side_columns, spool
from das_jax.data.examples import Dropped, read_examples, respelled
from das_jax.support import files
from das_jax.support.errors import UserError, listing
from das_jax.support.store import TEMPORARY


def evaluate(config: ConfigDict, model_path: str, out: Path | None = None) -> None:
    """Scores a model on a labelled file, and prints the main figures."""
    model, table, columns = open_inputs(config, model_path, need_label=True)
    dropped: Dropped = {}
    side = side_columns.Collector(side_columns.Named(config.data.group_column))
    side.open(table, columns)
    rows = rows_of(model, table, columns, measured=True)
    read = read_examples(rows, columns, dropped, on_kept=side.add)
    entry = TEMPORARY.entry("examples", lambda: spool.written(read))
    examples = respelled(spool.opened(entry))
    if not examples:
        raise UserError(f"{table.path} has no row with a text and one label. Check --label_column.")
    groups = side.chosen(examples.codes).get("group")
    scores = evaluation.evaluate(model, grouping.grouped({"": examples}, groups, near=True)[0][""])
    scores["dropped"] = {reason: len(places) for reason, places in dropped.items()}
    if out:
        files.write_json(out, scores)
    print(*filter(None, (evaluation.summary(scores), scores["drift"])), sep="\n")
    for reason, places in dropped.items():
        print(f"Rows dropped ({reason}): {len(places):,}. First: {places[0]}")
    if scores["unseen_labels"]:
        print(f"Never seen in training, and counted as errors: {listing(scores['unseen_labels'])}.")
    say_cut(model, scores["cut_texts"])

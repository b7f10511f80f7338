"""`das-jax evaluate`."""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax.classifier import evaluation
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.run_scores import on_seen_rows, score_given
from das_jax.cli.inputs import open_inputs, say_cut
from das_jax.cli.labelled import NO_RECORD, read_labelled
from das_jax.inference import folder
from das_jax.support import files
from das_jax.support.errors import listing


def evaluate(config: ConfigDict, model_path: str, out: Path | None = None) -> None:
    """Scores a model on a labelled file, and prints the main figures."""
    model, table, columns = open_inputs(config, model_path, need_label=True)
    trained = folder.trained_rows(model_path)
    found = read_labelled(config, model, table, columns, [trained])
    given = HeldOut(model, found.examples, model.preprocessor.corpus(found.examples)[1])
    scores = score_given(given, found.unseen).scores
    scores["dropped"] = found.dropped_counts
    if out:
        files.write_json(out, scores)
    seen = on_seen_rows(scores) if trained else NO_RECORD
    print(*filter(None, (evaluation.summary(scores), seen, scores["drift"])), sep="\n")
    if scores["unseen_labels"]:
        print(f"Never seen in training, and counted as errors: {listing(scores['unseen_labels'])}.")
    say_cut(model, scores["cut_texts"])

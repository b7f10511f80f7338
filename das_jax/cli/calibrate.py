"""`das-jax calibrate`."""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax.classifier import evaluation
from das_jax.classifier.recalibration import recalibrate
from das_jax.cli.inputs import open_inputs
from das_jax.cli.labelled import NO_RECORD, read_labelled
from das_jax.inference import folder
from das_jax.reports.loop_pages import calibration_page
from das_jax.reports.origin import Origin
from das_jax.support import files
from das_jax.training.run_folder import METRICS, PRIVATE, TRAINED_ROWS


def calibrate(config: ConfigDict, model_path: str, out: Path, target: float | None = None) -> None:
    """Writes a folder with the same model under a new promise, its scores and a report."""
    model, table, columns = open_inputs(config, model_path, need_label=True)
    trained = folder.trained_rows(model_path)
    found = read_labelled(config, model, table, columns, [trained])
    model, scored = recalibrate(model, found.examples, found.unseen if trained else None, target)
    seen = int((~found.unseen).sum())
    scores = scored.scores | {"trained_rows": seen, "dropped": found.dropped_counts}
    report = calibration_page(model, scored, seen, bool(trained), Origin.of_table(out, table))
    with files.atomic(out) as draft:
        draft.mkdir()
        folder.save(model, draft / "model")
        if trained:
            trained.save(draft / TRAINED_ROWS, PRIVATE)
        files.write_json(draft / METRICS, {"valid": scores, "test": None})
        files.write_text(draft / "report.html", report)
    if seen or not trained:
        print(f"Left out {seen:,} rows that are not new to the model." if trained else NO_RECORD)
    print(f"On the rows that set the promise: {evaluation.summary(scores)}")
    print(model.abstention.note, f"Report: {(out / 'report.html').resolve()}", sep="\n")

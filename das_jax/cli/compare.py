"""`das-jax compare`."""

import sys
from pathlib import Path

from ml_collections import ConfigDict

from das_jax.classifier import comparison
from das_jax.cli.inputs import open_inputs
from das_jax.cli.labelled import read_labelled
from das_jax.inference import folder
from das_jax.support import files
from das_jax.support.errors import UserError, listing


def compare(
    config: ConfigDict, new_path: str, old_model: str, out: Path, fail_on: str | None = None
) -> None:
    """Scores two models on the same rows. With `fail_on`, exits with 2 on one of those verdicts."""
    failing = [] if fail_on is None else [name.strip().lower() for name in fail_on.split(",")]
    if unknown := [name for name in failing if name not in comparison.VERDICTS]:
        raise UserError(
            f"--fail_on has {listing(unknown)}. Choose from {', '.join(comparison.VERDICTS)}."
        )
    old, (new, table, columns) = folder.load(old_model), open_inputs(config, new_path, True)
    comparison.check_comparable(old, new)
    records = [folder.trained_rows(path) for path in (old_model, new_path)]
    reader = old if old.preprocessor.impermissible.needs_masks else new
    found = read_labelled(config, reader, table, columns, records)
    record, changed = comparison.compare(
        old, new, found.examples, found.unseen, [*map(bool, records)]
    )
    record["dropped"] = found.dropped_counts
    if out.suffix.lower() == ".html":
        from das_jax.reports.loop_pages import comparison_page
        from das_jax.reports.origin import Origin

        origin = Origin.of_table(new_path, table)
        origin = origin._replace(model=f"{Origin.today(old_model).model} → {origin.model}")
        files.write_text(out, comparison_page(old, new, record, changed, origin))
    else:
        files.write_json(out, record | {"changed": comparison.explained(old, new, changed)})
    print(*comparison.sentences(record), f"Wrote {out}.", sep="\n")
    if record["verdict"] in failing:
        print(f"das-jax: the verdict is {record['verdict']}.", file=sys.stderr)
        sys.exit(2)

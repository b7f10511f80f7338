"""`das-jax audit`."""

import sys
from pathlib import Path

from ml_collections import ConfigDict

from das_jax.audit import verdicts, whole
from das_jax.cli.inputs import examples_of, open_inputs
from das_jax.data import layout, masks
from das_jax.keywords.lists import read_word_lines
from das_jax.support import files, limits
from das_jax.support.errors import UserError, listing


def audit(
    config: ConfigDict,
    model_path: str,
    out: Path,
    forbid: str = "",
    fail_on: str | None = None,
    rows: int | None = None,
) -> None:
    """Audits the model on the file's texts.

    With `fail_on`, exits with status 2 on one of those verdicts or on an inconclusive one.
    """
    failing = set() if fail_on is None else _failing_verdicts(fail_on, forbid)
    lines = read_word_lines(forbid) if forbid else []
    model, table, columns = open_inputs(config, model_path)
    layout.check_size(str(table.path), table.size, limits.HELD_BYTES)
    examples = [
        example._replace(rationale=masks.spans_in(row, "rationale", len(example.text)))
        for row, example in examples_of(model, table, columns)
    ]
    record = whole.audit(model, examples, lines, rows)
    if out.suffix.lower() == ".html":
        from das_jax.reports.audit_report import audit_report
        from das_jax.reports.origin import Origin

        origin = Origin.of_table(model_path, table)
        files.write_text(out, audit_report(model, record, examples, origin))
    else:
        files.write_json(out, record)
    print(*record["verdict"], f"Wrote {out}.", sep="\n")
    if failing and (found := verdicts.failures(record["forbidden"], failing)):
        print(f"das-jax: the audit found {', '.join(found)}.", file=sys.stderr)
        sys.exit(2)


def _failing_verdicts(fail_on: str, forbid: str) -> set[str]:
    meanings = {verdict: [verdict] for verdict in verdicts.VERDICTS}
    meanings["used"] = list(verdicts.USED)
    names = [name.strip().lower() for name in fail_on.split(",")]
    if unknown := [name for name in names if name not in meanings]:
        raise UserError(f"--fail_on has {listing(unknown)}. Choose from {', '.join(meanings)}.")
    if not forbid:
        raise UserError("--fail_on judges a list of words. Add --forbid=WORDS.txt.")
    return {verdict for name in names for verdict in meanings[name]}

"""The audit's verdicts on listed words, against the truth."""

import argparse
import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from das_jax.audit import forbidden
from das_jax.audit.verdicts import VERDICTS
from das_jax.inference import folder
from experiments import sweep
from experiments.audit import subjects
from experiments.audit.subjects import Subject
from experiments.tables import Table

# By the share of answers that a line truly changes.
_BANDS = {"10% or more": 0.1, "5 to 10%": 0.05, "2 to 5%": 0.02, "under 2%": 0.0}


def job(subject: Subject, flags: argparse.Namespace) -> sweep.Job:
    """Audits all the lines as one list. The truth comes from other texts."""

    def work(_: Path) -> list[dict[str, Any]]:
        model, cases = folder.load(sweep.finished(subject.job, flags).folder), subject.data.cases()
        texts = subject.data.audited(subject.rare_rows)
        found = forbidden.check(model, texts, [case.line for case in cases])
        return [
            {"model": subject.job.name, "encoder": subject.encoder, "kind": case.kind}
            | {"words": " ".join(case.line), "rows": line["rows"], **truth._asdict()}
            | line["verdicts"]
            for case, line in zip(cases, found["lines"], strict=True)
            if (truth := subjects.truth(model, case.known, case.line))
        ]

    key = ["audit", subject.job.key, subject.rare_rows, sweep.audit_version()]
    return sweep.Job(f"audit of {subject.job.name}", key, work)


def tables(lines: Sequence[dict[str, Any]]) -> dict[str, Table]:
    groups = collections.defaultdict(list)
    for line in lines:
        groups[next(band for band, least in _BANDS.items() if line["changed"] >= least)].append(
            line
        )
    rows = []
    for band in _BANDS:
        own = groups[band]
        parts = {"all": own}
        if band in ("10% or more", "under 2%"):
            parts["in under 10 audited texts"] = [line for line in own if line["rows"] < 10]
            parts["pretrained encoder"] = [line for line in own if line["encoder"] == "bert"]
        if band == "10% or more":
            parts["not in attention's top words"] = [line for line in own if line["hidden"]]
            parts["in attention's top words"] = [line for line in own if not line["hidden"]]
        for name, part in parts.items():
            counts = collections.Counter(line["attention"] for line in part)
            rows.append([band, name, len(part), *(counts[verdict] for verdict in VERDICTS)])
    header = ["Answers truly changed", "Lines", "Count", *VERDICTS]
    each = [[line[name] for name in lines[0]] for line in lines]
    return {
        "verdicts": Table("Verdicts on attention", header, rows),
        "verdicts-by-line": Table("Each line", [*lines[0]], each),
    }

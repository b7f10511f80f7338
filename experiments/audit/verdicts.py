"""The audit's verdicts on listed words, against the truth."""

import argparse
import collections
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from das_jax.audit import forbidden
from das_jax.audit.forbidden import VERDICTS, Thresholds
from das_jax.inference import folder
from experiments import sweep
from experiments.audit import subjects
from experiments.audit.subjects import Subject
from experiments.tables import Table

_EFFECTS, _LIFTS = (0.005, 0.01, 0.02, 0.03, 0.05), (1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def job(subject: Subject, flags: argparse.Namespace) -> sweep.Job:
    """The truth comes from the validation rows, and the audit reads the test rows."""

    def work(_: Path) -> dict[str, Any]:
        model = folder.load(sweep.finished(subject.job, flags).folder)
        valid, test = ([e.text for e in x] for x in (subject.corpus.valid, subject.corpus.test))
        return {
            "truth": subjects.truth(model, valid, subject.lines),
            "listed": forbidden.check(model, test, subject.lines),
            "harmless": forbidden.check(model, test, subject.harmless),
        }

    key = ["audit", subject.job.key, subject.lines, subject.harmless, sweep.audit_version()]
    return sweep.Job(f"audit of {subject.job.name}", key, work)


def _verdict(result: Any, thresholds: Thresholds, words: str, highlight: str) -> str:
    return forbidden.overall(result[words], result[words]["lines"], thresholds)[highlight]


def fixed(results: Sequence[Any]) -> Thresholds:
    """Of the grid's points with the fewest wrong verdicts, the one nearest to their middle."""

    def errors(point: Thresholds) -> int:
        return sum(_verdict(r, point, "listed", "attention") != r["truth"] for r in results)

    grid = list(itertools.starmap(Thresholds, itertools.product(_EFFECTS, _LIFTS)))
    fewest = min(map(errors, grid))
    best = [point for point in grid if errors(point) == fewest]
    return best[np.abs(np.log(best) - np.log(best).mean(0)).sum(1).argmin()]


def tables(every: Sequence[Subject], results: Sequence[Any]) -> dict[str, Table]:
    halves = [[r for s, r in zip(every, results, strict=True) if s.half == n] for n in (0, 1)]
    thresholds = fixed(halves[0])
    verdict = functools.partial(_verdict, thresholds=thresholds)
    rows = []
    for title, half, words, highlight in (
        ("Attention, fixing half", 0, "listed", "attention"),
        ("Attention", 1, "listed", "attention"),
        ("Evidence", 1, "listed", "evidence"),
        ("Attention, harmless words", 1, "harmless", "attention"),
    ):
        counts: dict[str, Any] = collections.defaultdict(collections.Counter)
        for result in halves[half]:
            truth = result["truth"] if words == "listed" else "any"
            counts[truth][verdict(result, words=words, highlight=highlight)] += 1
        rows += [
            [title, t, c.total(), *(c[v] for v in VERDICTS)] for t, c in sorted(counts.items())
        ]
    same = "the product's" if thresholds == Thresholds() else f"the product has {Thresholds()}"
    title = f"Verdicts at effect {thresholds.effect} and lift {thresholds.lift} ({same})"
    each = [
        [s.job.name, s.half, r["truth"], verdict(r, words="listed", highlight="attention")]
        for s, r in zip(every, results, strict=True)
    ]
    return {
        "verdicts": Table(title, ["Verdict on", "Truth of attention", "Models", *VERDICTS], rows),
        "verdicts-by-model": Table("Each model", ["Model", "Half", "Truth", "Verdict"], each),
    }

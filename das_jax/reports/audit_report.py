"""The page of `das-jax audit`."""

from collections.abc import Mapping, Sequence
from typing import Any

from das_jax.audit import verdicts
from das_jax.audit.forbidden import most_alarming
from das_jax.audit.sentences import MOSTLY
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.data.examples import Example
from das_jax.reports import cards, plots, render
from das_jax.reports.origin import Origin


def audit_report(
    model: Model, record: Mapping[str, Any], examples: Sequence[Example], origin: Origin
) -> str:
    """Renders an audit's record as a page."""
    by_place = {example.place: example for example in examples}
    rows = [by_place[case["place"]] for case in record["cases"]]
    rows = [row._replace(place=origin.short(row.place)) for row in rows]
    listed = record["forbidden"] or {"entries": [], "rows": 0}
    entries = [entry | _summary(entry["trials"], entry["verdicts"]) for entry in listed["entries"]]
    entries.sort(key=lambda entry: (-verdicts.alarm(entry["verdicts"]), -entry.get("moved", 0)))
    return render(
        "audit.html",
        audit=record,
        model=model,
        origin=origin,
        trust={highlight: trust(record, highlight) for highlight in model.highlights},
        foreign=record["unfamiliar"] > MOSTLY,
        entries=entries,
        all_listed=listed["rows"] and _summary([listed], listed["together"]),
        texts_to_clear=verdicts.TEXTS_TO_CLEAR,
        figures={
            measure: plots.deletion_curves(record["faithfulness"], measure)
            for measure in ("comprehensiveness", "sufficiency")
        },
        cases=list(zip(record["cases"], cards.explain_as_cards(model, rows), strict=True)),
    )


def trust(record: Mapping[str, Any], highlight: str) -> str:
    """Gives a highlight's verdict, or `hiding`: a good mean cannot excuse hiding a listed word."""
    if record["forbidden"] and record["forbidden"]["verdicts"][highlight] == "used_but_hidden":
        return "hiding"
    if record["unfamiliar"] > MOSTLY:
        return "inconclusive"
    return record["highlights"][highlight]["verdict"]


def _summary(trials: Sequence[Record], found: verdicts.Verdicts) -> Record:
    """The worse of two verdicts, totals over the trials, and the trial that is most alarming."""
    summary: Record = {
        "verdict": max(found.values(), key=verdicts.VERDICTS.index),
        "tested": verdicts.texts_tested(trials),
        "tried": sum(trial["tested_rows"] for trial in trials),
        "changed": sum(map(verdicts.changed_answers, trials)),
        "trial": most_alarming(trials) if trials else None,
    }
    if trial := summary["trial"]:
        summary["trial_changed"] = verdicts.changed_answers(trial)
        summary["moved"] = max(effect["mean"] for effect in verdicts.effects(trial))
    return summary

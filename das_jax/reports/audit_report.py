"""The page of `das-jax audit`."""

from collections.abc import Mapping, Sequence
from typing import Any

from das_jax.audit.verdicts import alarm
from das_jax.classifier.model import Model
from das_jax.data.examples import Example
from das_jax.reports import cards, plots, render


def audit_report(
    model: Model, record: Mapping[str, Any], examples: Sequence[Example], name: str
) -> str:
    """Renders an audit's record as a page."""
    titles = {
        "comprehensiveness": "Top words deleted (higher is better)",
        "sufficiency": "Only the top words kept (lower is better)",
    }
    figures = {t: plots.deletion_curves(record["faithfulness"], m) for m, t in titles.items()}
    by_place = {example.place: example for example in examples}
    rows = [by_place[case["place"]] for case in record["cases"]]
    shown = zip(record["cases"], cards.explain_as_cards(model, rows), strict=True)
    entries = record["forbidden"]["entries"] if record["forbidden"] else []
    return render(
        "audit.html",
        audit=record,
        entries=sorted(entries, key=lambda entry: -alarm(entry["verdicts"])),
        name=name,
        figures=figures,
        cases=list(shown),
        highlight=model.highlight,
    )

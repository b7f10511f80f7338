"""The pages of `das-jax compare` and `das-jax calibrate`."""

from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.classifier.run_scores import Scored
from das_jax.data.examples import Examples
from das_jax.reports import breakdown, cards, render
from das_jax.reports.origin import Origin

_SHOWN_OF_A_KIND = 40


def comparison_page(
    old: Model, new: Model, record: Record, changed: dict[str, Examples], origin: Origin
) -> str:
    """Renders a comparison, with the first rows of each kind of change under both models."""
    pairs = {}
    for kind, examples in changed.items():
        rows = [x._replace(place=origin.short(x.place)) for x in examples[:_SHOWN_OF_A_KIND]]
        both = (cards.explain_as_cards(model, rows) for model in (old, new))
        pairs[kind] = list(zip(*both, strict=True)) if rows else []
    return render("compare.html", found=record, model=new, pairs=pairs, origin=origin)


def calibration_page(
    model: Model, scored: Scored, trained_rows: int, has_record: bool, origin: Origin
) -> str:
    """Renders the new promise, with what a reader needs to choose another target."""
    tested = scored.scores["per_label"]
    main = {
        "labels": breakdown.by_label(model, scored),
        "untested": [name for name in model.labels.names if str(name) not in tested],
        "confusions": [],
        "coverages": breakdown.by_coverage(model, scored),
    }
    left_out = {"trained_rows": trained_rows, "has_record": has_record}
    return render(
        "calibration.html", model=model, scores=scored.scores, main=main, origin=origin, **left_out
    )

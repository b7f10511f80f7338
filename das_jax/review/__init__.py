"""The rows that are most worth a person's time: doubtful labels, and texts to label next."""

import numpy as np

from das_jax.classifier.model import Model
from das_jax.data import grouping
from das_jax.data.examples import Examples, text_keys
from das_jax.data.trained_rows import TrainedRows
from das_jax.review.doubts import PROBABLY, find_doubts
from das_jax.review.informative import most_informative
from das_jax.review.picks import Pick
from das_jax.support.errors import UserError

USUAL_ROWS = 250
_WORTH_A_LOOK = 0.2  # Without a number of rows to fill, a label with less doubt is left alone.


def review(
    model: Model,
    examples: Examples,
    trained: TrainedRows | None,
    rows: int | None = None,
    groups: np.ndarray | None = None,
    reviewed: np.ndarray | bool = False,
) -> list[Pick]:
    """Picks up to `rows` of the examples, in order. An unlabelled one has the label None.

    Labels that are probably wrong come first, and fill at most half while there are texts to
    label. `groups` numbers each row's group. A label from an earlier review, as `reviewed` marks
    them, stands for all copies of its text and is not doubted again.
    """
    has_label, wanted = examples.by_label(lambda label: label is not None) > 0, rows or USUAL_ROWS
    settled = np.isin(examples.keys, examples.keys[has_label & reviewed])
    has_text = examples.keys != text_keys([""])[0]
    labelled = np.flatnonzero(has_label & has_text & (reviewed | ~settled))
    suspects, urgent = _suspects(model, examples, labelled, settled, trained, groups, rows)
    urgent = min(urgent, (wanted + 1) // 2)

    def is_new(candidates: Examples) -> np.ndarray:
        new = ~np.isin(candidates.keys, examples.keys[has_label])
        return new & trained.unseen(candidates, None) if trained else new

    lessons = []
    if wanted > urgent and len(unlabelled := np.flatnonzero(~has_label)):
        lessons = most_informative(model, examples[unlabelled], wanted - urgent, is_new)
        lessons = [pick._replace(row=int(unlabelled[pick.row])) for pick in lessons]
    return [*suspects[:urgent], *lessons, *suspects[urgent:]][:wanted]


def _suspects(
    model: Model,
    examples: Examples,
    labelled: np.ndarray,
    settled: np.ndarray,
    trained: TrainedRows | None,
    groups: np.ndarray | None,
    rows: int | None,
) -> tuple[list[Pick], int]:
    """The `labelled` rows that are most in doubt, and how many of them are probably wrong."""
    if settled[labelled].all():
        return [], 0
    own = examples[labelled].labelled(examples[labelled].labels)  # No None among its names.
    own = own.renamed(model.labels.spelled)
    own = grouping.grouped({"": own}, groups, near=True)[0][""]
    given = None if groups is None else groups[own.rows]
    found = find_doubts(model, own, trained.unseen(own, given) if trained else None)
    if found.wrong.max() < 0:
        raise UserError(
            "These labels cannot be checked: the model has trained on their rows or does not know "
            "them, and they are too few to train another on. Give the whole labelled file."
        )
    order = np.argsort(-found.wrong, kind="stable")
    doubted = found.wrong[order] >= (0 if rows else _WORTH_A_LOOK)
    order = order[doubted & ~settled[labelled[order]]][: rows or USUAL_ROWS]
    picks = [pick._replace(row=int(labelled[pick.row])) for pick in found.picks(order)]
    return picks, int((found.wrong[order] > PROBABLY).sum())

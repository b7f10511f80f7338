"""A new promise for a trained model, from labelled rows that it never saw."""

import dataclasses

import numpy as np

from das_jax.classifier import abstention, evaluation, held_out, intervals
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.model import Model
from das_jax.classifier.run_scores import Scored
from das_jax.data.examples import Examples
from das_jax.support.errors import UserError

_NEAR_PERFECT = 0.99


def recalibrate(
    model: Model, examples: Examples, unseen: np.ndarray | None, target: float | None = None
) -> tuple[Model, Scored]:
    """Sets anew when the model abstains, and scores it on the rows that decided that.

    Its labels and probabilities stay as they are. `unseen` marks the rows that are new to the
    model; None if that is not known. Without a `target` it keeps its own.
    """
    rows = examples if unseen is None else examples[unseen]
    if not rows:
        raise UserError(
            "The model was trained on every one of these rows, or on its like, so they cannot set "
            "a promise. Label a random sample of new texts."
        )
    rows, target = rows[rows.once()], target or model.abstention.target
    part = HeldOut(model, rows, model.preprocessor.corpus(rows)[1])
    if unseen is None and _looks_memorised(part):
        raise UserError(
            "The model is far surer of these rows than of its held-out ones, as if it had trained "
            "on them. Give its run folder, which records its training rows, or label new texts."
        )
    limits = held_out.promised([part], target, seed=0)
    if not limits.promises:
        raise UserError(f"No new model was made from these {len(rows):,} rows. {limits.note}")
    part = part.with_model(abstention=limits)
    judged = part.judge()
    scored = Scored([part], rows, judged, evaluation.evaluate(part.model, rows, judged))
    return dataclasses.replace(model, abstention=limits), scored


def _looks_memorised(part: HeldOut) -> bool:
    """Whether the model doubts under half as many rows as it did in validation, or never errs."""
    model, judged = part.model, part.judge()
    if not (model.abstention.promises and model.abstention.counts):
        right = model.rule.correct(judged.best, model.labels.numbers_of(part.examples))
        return bool(right.mean() >= _NEAR_PERFECT)
    counts = model.abstention.counts
    usual = intervals.lower_bound(1 - counts[abstention.ANSWERED] / sum(counts), sum(counts), 0.99)
    return intervals.of_share(judged.reason > 0, part.examples.groups)[1] < usual / 2

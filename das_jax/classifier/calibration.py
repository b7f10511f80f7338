"""Probabilities that mean what they say, and the line below which the model abstains."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from das_jax.classifier.output import SingleLabel

CONFIDENCE = 0.9  # Of the one-sided lower bound on accuracy.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What held-out rows decided."""

    scales: dict[str, float]  # Of each term's logits.
    threshold: float | None = None  # The least probability that is answered; None answers nothing.
    target: float = 0.0
    note: str = ""


def scaled_sum(values: Mapping[str, np.ndarray], scales: Mapping[str, float]) -> np.ndarray:
    """Adds up the terms' logits, or anything that is linear in them, in float64."""
    return np.asarray(sum(np.float64(scales[name]) * value for name, value in values.items()))


def fit_scales(
    rule: SingleLabel, logits: Mapping[str, np.ndarray], gold: np.ndarray, prior: list[float]
) -> dict[str, float]:
    """Fits a positive scale to each term's logits [texts, labels], for the sum to predict `gold`.

    The likelihood sets their ratio. Their common size is then set so that the best label's
    probability, which is what users see, best predicts whether it is right. A log-normal `prior`
    keeps a handful of rows, or rows without one error, from driving either to extremes.
    """
    from scipy.optimize import minimize, minimize_scalar

    seen = gold >= 0  # -1 is a label that was never trained.
    logits, gold = {name: values[seen] for name, values in logits.items()}, gold[seen]

    def shifted(shift: np.ndarray) -> dict[str, float]:
        return dict(zip(logits, (prior * np.exp(shift)).tolist(), strict=True))

    def objective(shift: np.ndarray) -> tuple[float, np.ndarray]:
        scales = shifted(shift)
        loss, gradient = rule.log_loss(scaled_sum(logits, scales), gold)
        slopes = [scales[name] * (values * gradient).sum() for name, values in logits.items()]
        return loss + 2 * shift @ shift, slopes + 4 * shift

    ratio = minimize(objective, np.zeros(len(prior)), jac=True, bounds=[(-5, 5)] * len(prior)).x
    summed = scaled_sum(logits, shifted(ratio))
    right = rule.correct(rule.choose(summed), gold)

    def misjudged(shift: float) -> float:
        confidence = rule.answer(summed * np.exp(shift)).confidence
        return -np.log(np.where(right, confidence, 1 - confidence) + 1e-12).sum() + 2 * shift**2

    return shifted(ratio + minimize_scalar(misjudged, bounds=(-1, 1)).x)


def lower_bound(correct: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """Computes the one-sided Clopper-Pearson lower bound on an accuracy."""
    from scipy.special import betaincinv

    return np.nan_to_num(betaincinv(correct, answered - correct + 1, 1 - CONFIDENCE))


def choose_threshold(
    confidence: np.ndarray, correct: np.ndarray, target: float
) -> tuple[float | None, str]:
    """Finds the lowest probability at which the bound on accuracy reaches `target`, and a note."""
    order = np.argsort(-confidence, kind="stable")
    answered = np.arange(1, len(order) + 1)
    bounds = lower_bound(np.cumsum(correct[order]), answered)
    bounds[np.diff(confidence[order], append=-1) == 0] = 0  # A line cannot part equal values.
    if (reached := np.flatnonzero(bounds >= target)).size:
        last = reached[-1]
        # Halfway to the next row, so that rounding never moves a validation row across the line.
        threshold = float(np.append(confidence[order], 0)[last : last + 2].mean())
        return threshold, (
            f"Answers with a probability of at least {threshold:.3f} are given: on "
            f"{answered[last]:,} such validation rows, accuracy is at least {bounds[last]:.1%} "
            f"with {CONFIDENCE:.0%} confidence (target {target:.1%})."
        )
    needed = int(np.ceil(np.log(1 - CONFIDENCE) / np.log(target)))
    why = (
        f"showing {target:.1%} accuracy takes at least {needed:,} validation rows and there are "
        f"{len(order):,}"
        if len(order) < needed
        else f"even on its surest validation rows the model is only shown to be {bounds.max():.1%} "
        f"accurate, and the target is {target:.1%}"
    )
    return None, (
        f"Every row abstains, still with its best label: {why}. Add data, or lower "
        "--config.abstain.target_accuracy."
    )

"""The scales of the terms, which make the probabilities mean what they say."""

from collections.abc import Mapping

import numpy as np

from das_jax.classifier.output import Rule, SeveralLabels


def scaled_sum(values: Mapping[str, np.ndarray], scales: Mapping[str, float]) -> np.ndarray:
    """Adds up the terms' logits, or anything that is linear in them, in float64."""
    return np.asarray(sum(np.float64(scales[name]) * value for name, value in values.items()))


def fit(
    rule: Rule,
    logits: Mapping[str, np.ndarray],
    gold: np.ndarray,
    prior: list[float],
    counts: list[int],
) -> tuple[dict[str, float], Rule]:
    """Fits the terms' scales, and whatever the rule has to fit. `counts` are the labels' rows."""
    if isinstance(rule, SeveralLabels):
        from das_jax.classifier import set_calibration

        return set_calibration.fit(rule, logits, gold, prior, counts)
    return fit_scales(rule, logits, gold, prior), rule


def fit_scales(
    rule: Rule, logits: Mapping[str, np.ndarray], gold: np.ndarray, prior: list[float]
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

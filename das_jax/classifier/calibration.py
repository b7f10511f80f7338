"""Probabilities that mean what they say, and the line below which the model abstains."""

import dataclasses

import numpy as np

CONFIDENCE = 0.9  # Of the one-sided lower bound on accuracy.


@dataclasses.dataclass(frozen=True)
class Calibration:
    scales: tuple[float, ...] = (1.0,)  # Of the network's logits, then of the n-gram term's.
    threshold: float | None = None  # The least probability that is answered; None answers nothing.
    target: float = 0.0
    note: str = ""


def softmax(scores: np.ndarray) -> np.ndarray:
    raised = np.exp(scores - scores.max(axis=-1, keepdims=True), dtype=np.float64)
    return raised / raised.sum(axis=-1, keepdims=True)


def combined(parts: np.ndarray, scales: tuple[float, ...]) -> np.ndarray:
    """Logits `parts` [parts, texts, labels], scaled and summed, less their mean over labels."""
    summed = np.einsum("p,ptm->tm", scales, parts)
    return summed - summed.mean(axis=1, keepdims=True)


def fit_scales(parts: np.ndarray, gold: np.ndarray, usual: list[float]) -> np.ndarray:
    """Positive factors for logits `parts` [parts, texts, labels] whose sum predicts `gold` best.

    The likelihood sets their ratio. Their common size is then set so that the best label's
    probability, which is what users see, best predicts whether it is right. A log-normal prior
    keeps a handful of rows, or rows without one error, from driving either to extremes.
    """
    from scipy.optimize import minimize, minimize_scalar

    parts, gold = parts[:, gold >= 0], gold[gold >= 0]  # -1 is a label that was never trained.
    rows = np.arange(len(gold))

    def objective(shift: np.ndarray) -> tuple[float, np.ndarray]:
        scales = np.array(usual) * np.exp(shift)
        error = softmax(np.tensordot(scales, parts, 1))
        surprise = -np.log(error[rows, gold] + 1e-300).sum()
        error[rows, gold] -= 1
        return surprise + 2 * shift @ shift, scales * (parts * error).sum((1, 2)) + 4 * shift

    found = minimize(objective, np.zeros(len(usual)), jac=True, bounds=[(-5, 5)] * len(usual))
    scales = np.array(usual) * np.exp(found.x)
    logits = np.tensordot(scales, parts, 1)
    right = logits.argmax(axis=1) == gold

    def misjudged(shift: float) -> float:
        best = softmax(logits * np.exp(shift)).max(axis=1)
        return -np.log(np.where(right, best, 1 - best) + 1e-12).sum() + 2 * shift**2

    return scales * np.exp(minimize_scalar(misjudged, bounds=(-1, 1)).x)


def lower_bound(correct: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """The Clopper-Pearson bound on an accuracy."""
    from scipy.special import betaincinv

    return np.nan_to_num(betaincinv(correct, answered - correct + 1, 1 - CONFIDENCE))


def choose_threshold(
    confidence: np.ndarray, correct: np.ndarray, target: float
) -> tuple[float | None, str]:
    """The lowest probability at which the bound on accuracy reaches `target`, and why."""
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

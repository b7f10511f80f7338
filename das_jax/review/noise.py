"""How likely a given label is wrong, under a model of how people mislabel."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

_WRONG_SHARE = 0.05
_TO_SIMILAR = (0.0, 0.9)  # Mistakes go to any label, or mostly to a similar one.
_NEXT_SIMILAR = 0.6  # Each next most similar label draws this share of the last one's mistakes.
# Of the signs in `doubts.signs`, where their weights start, and how far rows may move them.
_WEIGHTS, _SPREADS = np.array([0.8, 5.0, 0.4, 0.0]), np.array([0.6, 4.0, 0.3, 5.0])


class Posterior(NamedTuple):
    """The probabilities [rows, labels] of the true labels, and how well the given ones fit."""

    from_text: np.ndarray
    with_given: np.ndarray  # Once the given labels are known too.
    log_likelihood: float


@dataclasses.dataclass(frozen=True)
class Noise:
    """Weighs signs into logits of the true labels, which are then written down with mistakes."""

    weights: np.ndarray
    confusion: np.ndarray | None  # [given, true]; None with several labels a text.

    def posterior(self, signs: np.ndarray, given: np.ndarray) -> Posterior:
        """Applies Bayes' rule to `signs` [rows, labels, kinds] and truth values [rows, labels]."""
        logits = signs @ self.weights
        if self.confusion is not None:
            from_text = softmax(logits, axis=1)
            joint = from_text * self.confusion[given.argmax(axis=1)]
            total = joint.sum(axis=1, keepdims=True)
        else:  # A label is missed, or one of all the others is added, each by itself.
            from_text, added = expit(logits), _WRONG_SHARE / given.shape[1]
            joint = from_text * np.where(given, 1 - _WRONG_SHARE, _WRONG_SHARE)
            total = joint + (1 - from_text) * np.where(given, added, 1 - added)
        return Posterior(from_text, joint / total, float(np.log(total).sum()))


def fit(signs: np.ndarray, given: np.ndarray, several: bool) -> Noise:
    """Finds the weights, and the kind of mistakes, under which the given labels are likeliest."""
    from scipy.optimize import minimize

    def objective(confusion: np.ndarray | None, shift: np.ndarray) -> tuple[float, np.ndarray]:
        found = Noise(_WEIGHTS + _SPREADS * shift, confusion).posterior(signs, given)
        slope = np.tensordot(found.from_text - found.with_given, signs, 2)
        return shift @ shift / 2 - found.log_likelihood, shift + _SPREADS * slope

    kinds = [None] if several else [_confusion(given.T @ signs[..., 0], x) for x in _TO_SIMILAR]
    fits = [
        minimize(
            functools.partial(objective, x), 0 * _WEIGHTS, method="L-BFGS-B", jac=True, tol=1e-5
        )
        for x in kinds
    ]
    best = int(np.argmin([found.fun for found in fits]))
    return Noise(_WEIGHTS + _SPREADS * fits[best].x, kinds[best])


def _confusion(logits: np.ndarray, to_similar: float) -> np.ndarray:
    """A label is similar to those that its rows' summed `logits` [labels, labels] favour."""
    is_other = ~np.eye(len(logits), dtype=bool)
    ranks = np.argsort(np.argsort(np.where(is_other, -logits, np.inf), axis=1), axis=1)
    similar = is_other * _NEXT_SIMILAR**ranks
    mistakes = to_similar * similar / similar.sum(axis=1, keepdims=True)
    mistakes += (1 - to_similar) * is_other / (len(logits) - 1)
    return np.where(is_other, _WRONG_SHARE * mistakes, 1 - _WRONG_SHARE).T

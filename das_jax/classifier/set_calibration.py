"""What held-out rows decide for several labels a text: scales, offsets and thresholds."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from das_jax.classifier import label_sets
from das_jax.classifier.output import SeveralLabels

# Standard deviations of the priors: of the offset that all labels share, and of each one's own.
_SHARED_OFFSET, _OWN_OFFSET = 3.0, 0.3
_PRIOR_PAIRS = 10  # A label with this many gold and predicted rows is halfway to its own threshold.
_LEAST_THRESHOLD = 0.1
_HARD_PAIRS = 50_000  # Of the easier (text, label) pairs beyond these, a sample stands for all.


def fit(
    rule: SeveralLabels,
    logits: Mapping[str, np.ndarray],
    gold: np.ndarray,
    prior: list[float],
    counts: list[int],
) -> tuple[dict[str, float], SeveralLabels]:
    """Fits each term's scale and the rule. `counts` has each label's training rows."""
    targets = label_sets.indicator(gold, len(counts)).toarray()
    stacked = np.stack(list(logits.values()), axis=-1)
    scales, offsets = _scales_and_offsets(stacked, targets, np.array(prior), np.array(counts))
    summed = stacked @ scales
    rule = SeveralLabels(rule.at_least_one, offsets)
    rule = dataclasses.replace(rule, thresholds=_thresholds(rule, summed, targets))
    if _needs_a_label(rule, summed, gold):
        rule = dataclasses.replace(rule, at_least_one=True)
    rule = dataclasses.replace(rule, set_weights=_set_weights(rule, summed, gold))
    return dict(zip(logits, scales.tolist(), strict=True)), rule


def _scales_and_offsets(
    logits: np.ndarray, targets: np.ndarray, prior: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Platt scaling of logits [texts, labels, terms], pooled over the labels.

    A label's offset is a line in the log of its training rows, plus a shrunk part of its own, so
    a label with no held-out row borrows from those that are about as rare.
    """
    from scipy.optimize import minimize

    rows, labels, weights = _pairs(logits @ prior, targets)
    values, truth, terms = logits[rows, labels].astype(float), targets[rows, labels], len(prior)
    frequency = np.log(counts) - np.log(counts).mean()

    def unpacked(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shared, slope, own = x[terms], x[terms + 1], x[terms + 2 :]
        offsets = _SHARED_OFFSET * shared + slope * frequency + _OWN_OFFSET * own
        return prior * np.exp(x[:terms] / 2), offsets

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        scales, offsets = unpacked(x)
        scores = values @ scales + offsets[labels]
        errors = weights * (expit(scores) - truth)
        by_label = np.bincount(labels, errors, len(counts))
        shared = _SHARED_OFFSET * by_label.sum(), by_label @ frequency
        gradient = np.concatenate([errors @ values * scales / 2, shared, _OWN_OFFSET * by_label])
        return weights @ (np.logaddexp(0, scores) - truth * scores) + x @ x / 2, gradient + x

    start = np.zeros(terms + 2 + len(counts))  # Every part has a standard normal prior.
    bounds = [(-10, 10)] * len(start)
    return unpacked(minimize(objective, start, jac=True, bounds=bounds, tol=1e-7).x)


def _pairs(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and labels of the pairs to fit on, and how many pairs each stands for."""
    weights = np.ones(scores.shape)
    if scores.size > 2 * _HARD_PAIRS:
        easy = ~targets & (scores < np.quantile(scores, 1 - _HARD_PAIRS / scores.size))
        share = min(_HARD_PAIRS / max(easy.sum(), 1), 1)
        weights[easy] = (np.random.default_rng(0).random(easy.sum()) < share) / share
    rows, labels = weights.nonzero()
    return rows, labels, weights[rows, labels]


def _thresholds(rule: SeveralLabels, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each label's threshold is half its F1, shrunk toward one that all labels share.

    For calibrated probabilities half the F1 is the best threshold (Lipton et al. 2014), and it
    varies far less between samples than the one that a search would find. Rare labels do worse
    than most, so a label with no held-out row is taken to reach half the mean F1.
    """
    if not targets.any():
        return np.full(targets.shape[1], 0.5)
    chosen = dataclasses.replace(rule, thresholds=np.array(0.4)).marks(logits)
    hits, pairs = 2 * (chosen & targets).sum(axis=0), chosen.sum(axis=0) + targets.sum(axis=0)
    shared = (hits / np.maximum(pairs, 1))[targets.any(axis=0)].mean() / 2
    f1 = (hits + _PRIOR_PAIRS * shared) / (pairs + _PRIOR_PAIRS)
    return np.maximum(f1 / 2, _LEAST_THRESHOLD)


def _needs_a_label(rule: SeveralLabels, logits: np.ndarray, gold: np.ndarray) -> bool:
    """Whether texts with no label are so rare that the nearest miss clearly beats no answer."""
    rules = dataclasses.replace(rule, at_least_one=True), rule
    forced, free = (each.choose(logits) == gold for each in rules)
    return bool(forced.sum() - free.sum() > 2 * np.sqrt((forced != free).sum()))


def _set_weights(rule: SeveralLabels, logits: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """A logistic regression of whether the whole set is right, since labels are not independent."""
    from scipy.optimize import minimize

    marks, start = rule.marks(logits), rule.set_weights
    features, right = rule.set_features(logits, marks), label_sets.marked_in(marks) == gold
    precision = np.where(start > 0, 10, 1)  # Few rows must not undo the order of the answers.

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        scores, pull = features @ x, precision * (x - start)
        loss = (np.logaddexp(0, scores) - right * scores).sum() + pull @ (x - start) / 2
        return loss, (expit(scores) - right) @ features + pull

    bounds = [(0.1, None) if weight else (None, None) for weight in start]
    return minimize(objective, start, jac=True, bounds=bounds).x

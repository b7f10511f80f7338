"""Confidence intervals for scores whose rows may come in groups, such as one patient's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

LEVEL = 0.95
_DRAWS, _MOST_GROUPS = 400, 2000

Interval = tuple[float, float]


def effective_rows(right: np.ndarray, groups: np.ndarray, correlation: float = 0.0) -> float:
    """Counts how many independent rows would pin the mean of `right` down as well as these do.

    That is the rows over the design effect (Korn and Graubard 1998). A few errors say little about
    how errors cluster, so the effect is at least that of the given intra-group `correlation`.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2 or len(sizes) == len(right):
        return len(sizes)
    from scipy.special import stdtrit

    residuals, mates = right - right.mean(), sizes @ sizes / len(right) - 1
    spread = (np.bincount(group, residuals) ** 2).sum() * len(sizes) / (len(sizes) - 1)
    effect = max(spread / max(residuals @ residuals, 1e-12), 1 + mates * correlation)
    # The effect is itself estimated, and badly so from few groups.
    effect *= (stdtrit(len(sizes) - 1, 0.975) / stdtrit(len(right) - 1, 0.975)) ** 2
    return max(len(right) / effect, len(right) / (1 + mates))


def correlation_in_groups(right: np.ndarray, groups: np.ndarray) -> float:
    """Estimates the correlation of `right` between two rows of a group; 1 if no row is wrong."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if not (pairs := sizes @ (sizes - 1)) or right.all() or not right.any():
        return 1.0
    residuals = right - right.mean()
    products = (np.bincount(group, residuals) ** 2).sum() - residuals @ residuals
    return float(np.clip(products / pairs / residuals.var(), 0, 1))


def lower_bound(share: float, rows: float, confidence: float) -> float:
    """Computes the one-sided Clopper-Pearson bound on a share that was measured on `rows`."""
    from scipy.special import betaincinv

    return float(np.nan_to_num(betaincinv(share * rows, (1 - share) * rows + 1, 1 - confidence)))


def of_share(values: np.ndarray, groups: np.ndarray) -> Interval:
    """Gives the interval of the mean of truth values."""
    rows = effective_rows(values, groups, correlation_in_groups(values, groups))
    low, wrong = (lower_bound(x.mean(), rows, (1 + LEVEL) / 2) for x in (values, ~values))
    return low, 1 - wrong


def deviations(
    groups: np.ndarray,
    gold: scipy.sparse.csr_array,
    chosen: scipy.sparse.csr_array,
    confidence: np.ndarray,
    tail: np.ndarray,
) -> Mapping[str, float]:
    """Estimates the standard errors of the F1 scores, by a Bayesian bootstrap over groups.

    `gold` and `chosen` mark the labels [rows, labels], and `tail` lists the rare ones.
    """
    group = np.unique(groups, return_inverse=True)[1] % _MOST_GROUPS
    weights = np.random.default_rng(0).exponential(size=(_DRAWS, group.max() + 1))
    every, right = np.arange(len(group)), (gold != chosen).sum(axis=1) == 0
    members = scipy.sparse.csr_array((np.ones(len(group)), (group, every)))

    def drawn(by_row: scipy.sparse.csr_array) -> np.ndarray:
        return weights @ (members @ by_row)

    bins = np.minimum(confidence * 15, 14).astype(int)
    gaps = np.abs(drawn(scipy.sparse.csr_array((confidence - right, (every, bins))))).sum(1)
    errors = {"calibration_error": float((gaps / (weights @ np.bincount(group))).std())}
    if not len(present := np.unique(gold.indices)):
        return errors
    hits, support, given = map(drawn, (gold * chosen, gold, chosen))
    for name, total in ("precision", given), ("recall", support), ("f1", (support + given) / 2):
        variance = (hits.sum(1) / np.maximum(total.sum(1), 1e-12)).var()
        errors[f"micro_{name}"] = float(np.sqrt(variance + _settled_variance(len(group))))
    hits, support, given = hits[:, present], support[:, present], given[:, present]
    f1 = 2 * hits / (support + given)
    rows, rare = gold.sum(axis=0)[present], np.isin(present, tail)

    def deviation(by_label: np.ndarray, rows: np.ndarray) -> float:
        settled = by_label.std(axis=0) < 1e-9
        unseen = (settled * _settled_variance(rows)).sum() / len(rows) ** 2
        return float(np.sqrt(by_label.mean(axis=1).var() + unseen))

    found = {"macro_precision": hits / np.maximum(given, 1e-12), "macro_recall": hits / support}
    errors |= {name: deviation(x, rows) for name, x in (found | {"macro_f1": f1}).items()}
    return errors | ({"tail_f1": deviation(f1[:, rare], rows[rare])} if rare.any() else {})


def _settled_variance(rows: Any) -> Any:
    """Reweighting cannot move a score whose few rows are all right, or all wrong.

    It gets this mean squared error, which is that under a uniform prior.
    """
    return 2 / (rows + 2) / (rows + 3)

"""Confidence intervals for scores whose rows may come in groups, such as one patient's."""

from collections.abc import Mapping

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
    gold: np.ndarray,
    chosen: np.ndarray,
    confidence: np.ndarray,
    tail: np.ndarray,
) -> Mapping[str, float]:
    """Estimates the standard errors of the macro scores, by a Bayesian bootstrap over groups.

    `gold` and `chosen` number the labels, and `tail` lists the rare ones.
    """
    group = np.unique(groups, return_inverse=True)[1] % _MOST_GROUPS
    weights = np.random.default_rng(0).exponential(size=(_DRAWS, group.max() + 1))
    labels, right = max(gold.max(), chosen.max()) + 1, gold == chosen

    def drawn(values: np.ndarray | float, columns: np.ndarray, width: int = labels) -> np.ndarray:
        totals = np.broadcast_to(values, len(group)).astype(float), (group, columns)
        return weights @ scipy.sparse.csr_array(totals, (weights.shape[1], width))

    present = np.unique(gold)
    hits, support, given = (drawn(*x)[:, present] for x in ((right, gold), (1, gold), (1, chosen)))
    f1, bins = 2 * hits / (support + given), np.minimum(confidence * 15, 14).astype(int)
    gaps = np.abs(drawn(confidence - right, bins, 15)).sum(1) / support.sum(1)
    rows, rare = np.bincount(gold)[present], np.isin(present, tail)

    def deviation(by_label: np.ndarray, rows: np.ndarray) -> float:
        # Reweighting cannot move a label whose few rows are all right, or all wrong. It gets the
        # mean squared error under a uniform prior.
        settled = by_label.std(axis=0) < 1e-9
        unseen = (settled * 2 / (rows + 2) / (rows + 3)).sum() / len(rows) ** 2
        return float(np.sqrt(by_label.mean(axis=1).var() + unseen))

    found = {"macro_precision": hits / np.maximum(given, 1e-12), "macro_recall": hits / support}
    errors = {name: deviation(x, rows) for name, x in (found | {"macro_f1": f1}).items()}
    errors |= {"tail_f1": deviation(f1[:, rare], rows[rare])} if rare.any() else {}
    return errors | {"calibration_error": float(gaps.std())}

"""Comprehensiveness, sufficiency and plausibility (DeYoung et al. 2020), with their intervals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from das_jax.audit.deletion import Subject, Variant
from das_jax.text.tokens import Tokens

SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)  # Of a text's tokens, that count as its top.
_DRAWS = 1000


class Estimate(NamedTuple):
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float


class Curves(NamedTuple):
    """Falls in the predicted label's probability, [texts, shares]."""

    comprehensiveness: np.ndarray  # Without the top tokens. Higher is better.
    sufficiency: np.ndarray  # With them alone. Lower is better.


def estimate(values: np.ndarray) -> Estimate:
    """Computes the mean of per-text values, with a 95% bootstrap interval."""
    draws = values[np.random.default_rng(0).integers(len(values), size=(_DRAWS, len(values)))]
    return Estimate(float(values.mean()), *np.percentile(draws.mean(1), [2.5, 97.5]).tolist())


def ranks(weights: np.ndarray, tokens: Tokens) -> np.ndarray:
    """Ranks the tokens within each text, from 0 for the heaviest. Ties are broken at random.

    `weights` may end after any text.
    """
    owners, chance = tokens.owners[: len(weights)], np.random.default_rng(0).random(len(weights))
    found = np.empty(len(weights), np.int64)
    found[np.lexsort((chance, -weights, owners))] = np.arange(len(weights)) - tokens.bounds[owners]
    return found


def curves(subject: Subject, weights: np.ndarray) -> Curves:
    """Measures comprehensiveness and sufficiency of the ranking by `weights` [tokens]."""
    ranked = ranks(weights, subject.tokens)

    def variants() -> Iterator[Variant]:
        for text in range(np.searchsorted(subject.tokens.bounds, len(weights))):
            places = subject.places(text)
            for share in SHARES:
                top = ranked[places] < max(1, round(share * len(places)))
                yield from ((text, places[~top]), (text, places[top]))

    return Curves(*np.moveaxis(subject.drops(variants()).reshape(-1, len(SHARES), 2), 2, 0))


def average_precision(weights: np.ndarray, tokens: Tokens, marked: np.ndarray) -> np.ndarray:
    """Computes the ranking's average precision on `marked` tokens, for each text that has any."""
    chosen = np.flatnonzero(marked[: len(weights)])
    owners, places = tokens.owners[chosen], ranks(weights, tokens)[chosen]
    places = places[np.lexsort((places, owners))]
    found_so_far = 1 + np.arange(len(owners)) - np.searchsorted(owners, owners)
    counts = np.bincount(owners)
    return np.bincount(owners, found_so_far / (places + 1))[counts > 0] / counts[counts > 0]

"""The gate: a text that the n-gram term settles alone does not wait for the costlier terms.

For such a text the other terms give only their bias, and the n-gram term's evidence is multiplied
by a gain that makes up for theirs. So a score is still one bias plus the sum of the evidence.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from das_jax.classifier.calibration import scaled_sum
from das_jax.classifier.term import Contrast, Gradients, Split, Term
from das_jax.text.preprocessing import Tokenized

FIRST = "ngrams"  # The term that every text goes through.

_LEAST_ROWS, _MOST_ROWS = 300, 3000
_SHARES = np.arange(95, 35, -5) / 100  # Of the held-out texts. Settling fewer is not worth it.
# Multiples of the error that the promise allows. The first two bound what the gate costs a held-out
# text on average: in nats of divergence from the whole model, and in changed answers. The last
# bounds the errors expected of the settled texts, since one term ranks doubtful texts less well.
_DIVERGENCE, _CHANGED, _ERRORS = 0.4, 0.01, 0.4


class Gate(NamedTuple):
    """Which texts are settled, and how their score is made."""

    margin: float  # The least lead of the n-gram term's best label over its second.
    gain: float
    share: float  # Of the held-out texts that it settled.

    def weights(self, name: str, first: np.ndarray) -> np.ndarray:
        """Gives the factor [texts] on a term's evidence, from the logits of the `FIRST` term."""
        return np.where(_margins(first) >= self.margin, self.gain * (name == FIRST), 1.0)

    def applied(
        self, logits: Mapping[str, np.ndarray], terms: Mapping[str, Term]
    ) -> dict[str, np.ndarray]:
        """Turns the terms' own logits into those that they give behind the gate."""
        return {
            name: _weighted(values, terms[name].bias, self.weights(name, logits[FIRST]))
            for name, values in logits.items()
        }


def fit(
    logits: Mapping[str, np.ndarray],
    terms: Mapping[str, Term],
    scales: Mapping[str, float],
    target: float,
) -> Gate | None:
    """Finds the widest gate that hardly changes the answers to held-out texts, if there is one.

    It reads no label, so the promise of `target` can then be tested on the same rows.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    if FIRST not in terms or len(terms) == 1 or len(logits[FIRST]) < _LEAST_ROWS:
        return None
    step = -(-len(logits[FIRST]) // _MOST_ROWS)
    margins = _margins(logits[FIRST][::step])
    whole = log_softmax(scaled_sum(logits, scales)[::step], axis=1)
    bias = scaled_sum({name: term.bias for name, term in terms.items()}, scales)
    evidence = scales[FIRST] * (logits[FIRST][::step] - terms[FIRST].bias)
    allowed = (1 - target) * len(margins)

    def divergence(log_gain: float, rows: np.ndarray) -> float:
        early = log_softmax(bias + np.exp(log_gain) * evidence[rows], axis=1)
        return (np.exp(whole[rows]) * (whole[rows] - early)).sum()

    for margin in np.quantile(margins, 1 - _SHARES):
        rows = margins >= margin
        if 1 - np.exp(whole[rows].max(axis=1)).mean() > _ERRORS * (1 - target):
            continue
        best = minimize_scalar(divergence, bounds=(-1, 4), args=(rows,), options={"xatol": 0.01})
        gate = Gate(float(margin), float(np.exp(best.x)), float(rows.mean()))
        changed = (bias + gate.gain * evidence[rows]).argmax(1) != whole[rows].argmax(1)
        if best.fun <= _DIVERGENCE * allowed and changed.sum() <= _CHANGED * allowed:
            return gate
    return None


@dataclasses.dataclass(frozen=True, eq=False)
class Gated:
    """A term behind a gate. It reads only the texts on which it has a weight."""

    name: str
    term: Term
    first: Term
    gate: Gate

    def logits(self, texts: Tokenized) -> np.ndarray:
        """As `Term.logits`."""
        weights = self._weights(texts)
        rows = np.flatnonzero(weights)
        found = _part(texts, rows).cached(self.term.logits) if len(rows) else self.term.bias
        return self._placed(found, rows, weights)

    def split(self, texts: Tokenized, contrast: Contrast) -> Split:
        """As `Term.split`. A term with attention reads every text, as that is shown for all."""
        weights = self._weights(texts)
        rows = np.arange(len(texts)) if self.term.attends else np.flatnonzero(weights)
        found = self.term.split(_part(texts, rows), contrast.take(rows))
        evidence = _by_token(found.evidence, texts, rows, weights)
        return Split(self._placed(found.logits, rows, weights), evidence, found.attended)

    def gradients(self, texts: Tokenized, contrast: Contrast) -> Gradients:
        """As `Term.gradients`, with each text held on its side of the gate."""
        weights, change = self._weights(texts), np.zeros(len(texts))
        rows = np.flatnonzero(weights)
        change[rows], *by_token = self.term.gradients(_part(texts, rows), contrast.take(rows))
        return Gradients(change * weights, *(_by_token(x, texts, rows, weights) for x in by_token))

    def _weights(self, texts: Tokenized) -> np.ndarray:
        return self.gate.weights(self.name, texts.cached(self.first.logits))

    def _placed(self, found: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(weights), len(self.term.bias)), np.float32)
        logits[rows] = found
        return _weighted(logits, self.term.bias, weights)


def _margins(logits: np.ndarray) -> np.ndarray:
    two = np.partition(logits, -2, axis=1)
    return two[:, -1] - two[:, -2]


def _weighted(logits: np.ndarray, bias: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return bias + np.float32(weights[:, None]) * (logits - bias)


def _part(texts: Tokenized, rows: np.ndarray) -> Tokenized:
    return texts if len(rows) == len(texts) else texts.take(rows)  # The whole keeps its cache.


def _by_token(
    values: np.ndarray, texts: Tokenized, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    placed = np.zeros(len(texts.tokens.ids))
    placed[texts.tokens.indices(rows)] = values
    return placed * weights[texts.tokens.owners]

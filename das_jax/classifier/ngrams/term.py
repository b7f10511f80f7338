"""The linear n-gram term of the logits."""

import dataclasses
import functools

import numpy as np

from das_jax.text import ngrams
from das_jax.text.tokens import Tokens


@dataclasses.dataclass(frozen=True)
class NgramTerm:
    index: ngrams.NgramIndex
    weights: np.ndarray  # [columns, labels]
    bias: np.ndarray  # [labels]

    @functools.cached_property
    def _means(self) -> np.ndarray:
        """Over labels. They were 0 until the weights were rounded for storage."""
        return self.weights.mean(axis=1)

    def logits(self, features: ngrams.Features) -> np.ndarray:
        return features.values @ self.weights + self.bias

    def evidence(
        self, tokens: Tokens, features: ngrams.Features, label: np.ndarray, against: np.ndarray
    ) -> np.ndarray:
        """Each token's part in its text's logit of `label`, less that of `against` or the mean."""
        values = features.values
        sizes = np.diff(values.indptr)
        weights = self.weights[values.indices, np.repeat(label, sizes)]
        rivals = self._means.take(values.indices)
        if (against >= 0).any():
            other = np.repeat(against, sizes)
            rivals = np.where(other >= 0, self.weights[values.indices, other], rivals)
        return ngrams.split_over_tokens(tokens, features, values.data * (weights - rivals))

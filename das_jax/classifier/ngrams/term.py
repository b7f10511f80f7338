"""The linear n-gram term: a class-balanced SVM over TF-IDF features."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict

from das_jax.classifier.term import MEAN, Contrast, Familiarity, Split, Term
from das_jax.text import ngrams
from das_jax.text.preprocessing import Tokenized

if TYPE_CHECKING:
    from das_jax.classifier.prepare import Prepared

_PROFILE = ("profile_values", "profile_columns", "profile_bounds")
_SKETCH = 256  # A power of 2.


@dataclasses.dataclass(eq=False)
class NgramTerm(Term):
    """Logits `features @ weights + bias`."""

    index: ngrams.NgramIndex
    weights: np.ndarray  # [columns, labels]
    bias: np.ndarray  # [labels]
    # [labels, columns]: their typical n-grams. With several labels a text, those of none follow.
    profiles: scipy.sparse.csr_array | None = None
    left_out: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def enabled(cls, config: ConfigDict) -> bool:
        """Follows `ngrams.enabled`."""
        return config.ngrams.enabled

    @classmethod
    def fit(cls, data: "Prepared") -> Self:
        """Solves the SVM, or takes the solution from the store."""
        from das_jax.classifier.ngrams import svm

        config = data.config
        store = data.store.under(config.ngrams.to_dict(), config.text.min_documents, config.seed)
        # Copies, since a mapped array holds a file open and a search may keep hundreds of models.
        found = {
            name: x.copy() for name, x in store.entry("ngrams", lambda: svm.solve(data)).items()
        }
        term = cls.restore(None, found)
        term.left_out = found["doubted"], found["left_out"]
        return term

    def prior_scale(self, rows: int) -> float:
        """An SVM's margins are small next to logits."""
        return 4.0

    def features(self, texts: Tokenized) -> ngrams.Features:
        """Computes the texts' TF-IDF features."""
        return self.index.features(texts.tokens, shrink=self.profiles is not None)

    def logits(self, texts: Tokenized) -> np.ndarray:
        """Computes logits [texts, labels]."""
        return texts.cached(self.features).values @ self.weights + self.bias

    def split(self, texts: Tokenized, contrast: Contrast) -> Split:
        """Shares each n-gram's weight times its value among the tokens that it is made of."""
        features = texts.cached(self.features)
        columns, sizes = features.values.indices, np.diff(features.values.indptr)
        rivals = self._means.take(columns)
        if (contrast.against != MEAN).any():
            other = np.repeat(contrast.against, sizes)
            rivals = np.where(other >= 0, self.weights[columns, other], rivals * (other == MEAN))
        weights = self.weights[columns, np.repeat(contrast.label, sizes)] - rivals
        evidence = ngrams.split_over_tokens(texts.tokens, features, features.values.data * weights)
        return Split(texts.cached(self.logits), evidence)

    def sketch(self, texts: Tokenized) -> np.ndarray:
        """Hashes the features to short unit vectors, whose cosines are nearly theirs."""
        values = texts.cached(self.features).values
        slots = np.repeat(np.arange(len(texts)), np.diff(values.indptr)) * _SKETCH
        signed = np.where(values.indices & _SKETCH, values.data, -values.data)
        sums = np.bincount(slots + values.indices % _SKETCH, signed, len(texts) * _SKETCH)
        vectors = sums.astype(np.float32).reshape(-1, _SKETCH)
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)

    def knows(self, texts: Tokenized) -> np.ndarray:
        """Whether each text has a listed n-gram, and more than signs."""
        tokens = texts.tokens
        is_word = np.fromiter((word[0].isalnum() for word in tokens.words), bool)
        return (tokens.counted(is_word[tokens.ids]) > 0) & (texts.cached(self.features).known > 0)

    def familiarity(self, texts: Tokenized, label: np.ndarray) -> Familiarity | None:
        """Gives the share of listed n-grams, and the cosine to the label's profile."""
        if self.profiles is None:
            return None
        features = texts.cached(self.features)
        columns, values = features.values.indices, features.values.data
        owners = np.repeat(np.arange(len(texts)), np.diff(features.values.indptr))
        profiles = self.profiles.shape[0]  # `NO_LABEL` counts from their end.
        typical = self._profile_table.take(columns * profiles + (label % profiles)[owners])
        return Familiarity(features.known, np.bincount(owners, values * typical, len(texts)))

    def store(self) -> tuple[None, dict[str, Any]]:
        """Gives the arrays. The weights are already rounded to float16."""
        arrays = {"buckets": self.index.buckets, "idf": self.index.idf, "bias": self.bias}
        if (own := self.profiles) is not None:
            arrays |= dict(
                zip(_PROFILE, (own.data.astype(np.float16), own.indices, own.indptr), strict=True)
            )
        return None, arrays | {"weights": self.weights.astype(np.float16)}

    @classmethod
    def restore(cls, settings: None, arrays: dict[str, Any]) -> Self:
        """Rebuilds the term from its arrays."""
        index = ngrams.NgramIndex(arrays["buckets"], arrays["idf"])
        term = cls(index, arrays["weights"].astype(np.float32), arrays["bias"])
        if _PROFILE[0] in arrays:  # Models before format 3 have none.
            values, *places = map(arrays.__getitem__, _PROFILE)
            shape = len(places[1]) - 1, len(term.weights)
            term.profiles = scipy.sparse.csr_array((np.float32(values), *places), shape)
        return term

    @functools.cached_property
    def _profile_table(self) -> np.ndarray:
        return cast(scipy.sparse.csr_array, self.profiles).T.toarray(order="C")

    @functools.cached_property
    def _means(self) -> np.ndarray:
        """Over labels. For one label a text they were 0 until the weights were rounded."""
        return self.weights.mean(axis=1)

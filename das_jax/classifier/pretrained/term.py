"""A frozen encoder's sentence vector, read by a linear head, as a term of the score."""

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier.term import Contrast, Gradients, Split, Term
from das_jax.pretrained import packing
from das_jax.pretrained.sentences import Reading, SentenceEncoder, unit
from das_jax.text.batches import Inputs
from das_jax.text.preprocessing import Tokenized
from das_jax.text.word_pieces import WordPieces

if TYPE_CHECKING:
    from das_jax.classifier.prepare import Prepared

_WEIGHTS_A_COST = 100_000  # An encoder of this size takes about as long as the default network.
_INTEGRATION_STEPS = 16


@dataclasses.dataclass(eq=False)
class PretrainedTerm(Term):
    """Logits `(vector - centre) @ weights + bias`; a text with no word piece gets the bias."""

    longest_shape = packing.ROW_LENGTHS[-1]

    encoder: SentenceEncoder
    centre: np.ndarray  # [width]: the mean of the training texts' vectors.
    weights: np.ndarray  # [width, labels]
    bias: np.ndarray  # [labels]

    def __post_init__(self) -> None:
        self.cost = self.encoder.weights / _WEIGHTS_A_COST

    @classmethod
    def enabled(cls, config: ConfigDict) -> bool:
        """Follows `pretrained.enabled`, which `choice.with_encoder` has settled."""
        return bool(config.pretrained.enabled)

    @classmethod
    def fit(cls, data: "Prepared") -> Self:
        """Fits the head. Label names are among the texts, so a rare label leans on its name."""
        from das_jax.classifier.pretrained import head

        encoder = data.encoder
        assert encoder is not None
        parts = data.train.in_parts(lambda _, x: encoder.vectors(encoder.word_pieces.inputs(x)))
        vectors, row_weights = np.concatenate(list(parts)), data.examples.weights
        targets, several = data.targets.astype(float), data.several
        centre = vectors.mean(axis=0)
        vectors -= centre
        spread = max(np.sqrt(np.square(vectors).sum(axis=1).mean()), 1e-3)
        # Each label's frequency stands in for an intercept, which few rows would overfit.
        counts = row_weights @ targets + 1e-3
        offsets = np.log(counts / (row_weights.sum() + 1 - counts if several else counts.mean()))
        labelled = vectors / spread, targets, row_weights
        weights = head.solve(*labelled, offsets, several)
        bias = offsets if several else _log_prior(counts) * (1 - data.config.loss.logit_adjustment)
        if data.unlabelled is not None:
            weights = head.self_trained(
                weights, bias, labelled, (data.unlabelled - centre) / spread
            )
        return cls(encoder, centre, weights / spread, bias.astype(np.float32))

    def finished(self) -> Self:
        """Forgets the training texts' vectors."""
        return dataclasses.replace(self, encoder=self.encoder.remembering(False))

    def prior_scale(self, rows: int) -> float:
        """A penalised regression is too unsure of itself."""
        return 1.3

    def inputs(self, texts: Tokenized) -> Inputs:
        """Gives the texts' word pieces."""
        return texts.cached(self.encoder.word_pieces.inputs)

    def logits(self, texts: Tokenized) -> np.ndarray:
        """Computes logits [texts, labels]."""
        return self._logits(self.encoder.vectors(self.inputs(texts)))

    def split(self, texts: Tokenized, contrast: Contrast) -> Split:
        """Traces the contrast back through the encoder to the word pieces that caused it.

        A last state also holds what its neighbours said, so it does not belong to its own token.
        What comes from no word (positions, [CLS], biases) is shared evenly among the pieces.
        """
        inputs = self.inputs(texts)
        pooled, relevance = self.encoder.attributed(inputs, self._directions(contrast), True)
        vectors, lengths = unit(pooled)
        logits, sizes = self._logits(vectors), np.diff(inputs.bounds)
        owners = np.repeat(np.arange(len(texts)), sizes)
        relevance = relevance / lengths[owners, 0]
        rest = contrast.of(logits - self.bias) - np.bincount(owners, relevance, len(texts))
        evidence = relevance + rest[owners] / sizes[owners]
        return Split(logits, inputs.summed_by_token(evidence, len(texts.tokens.ids)))

    def gradients(self, texts: Tokenized, contrast: Contrast) -> Gradients:
        """Differentiates by the word vectors, and integrates from zero vectors."""
        inputs, directions = self.inputs(texts), self._directions(contrast)

        def slopes(scale: float) -> np.ndarray:
            vectors, lengths = unit(self.encoder.pooled(inputs, scale))
            along = (vectors * directions).sum(axis=1, keepdims=True)
            through_unit = (directions - along * vectors) / lengths
            found = self.encoder.attributed(inputs, through_unit, False, scale)[1]
            return inputs.summed_by_token(found, len(texts.tokens.ids))

        nodes, weights = np.polynomial.legendre.leggauss(_INTEGRATION_STEPS)
        integrated = weights / 2 @ np.stack([slopes(scale) for scale in (nodes + 1) / 2])
        start, end = (unit(self.encoder.pooled(inputs, scale))[0] for scale in (0, 1))
        return Gradients(((end - start) * directions).sum(axis=1), slopes(1), integrated)

    def store(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Gives the head and the whole encoder, so that the model folder needs no download."""
        encoder = self.encoder
        settings: Any = {"shape": encoder.shape, "reading": encoder.reading._asdict()}
        arrays = {"centre": self.centre, "weights": self.weights, "bias": self.bias}
        settings["word_pieces"] = encoder.word_pieces.definition
        return settings, arrays | {"params": encoder.params}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: dict[str, Any]) -> Self:
        """Rebuilds the term from what `store` gave."""
        word_pieces, reading = WordPieces(settings["word_pieces"]), Reading(**settings["reading"])
        encoder = SentenceEncoder(settings["shape"], word_pieces, arrays["params"], reading)
        return cls(encoder, arrays["centre"], arrays["weights"], arrays["bias"])

    def _logits(self, vectors: np.ndarray) -> np.ndarray:
        is_read = vectors.any(axis=1, keepdims=True)
        return (vectors - self.centre * is_read) @ self.weights + self.bias

    def _directions(self, contrast: Contrast) -> np.ndarray:
        """[texts, width]: the vector whose product with a text's is its contrast."""
        return contrast.direction(len(self.bias)).astype(np.float32) @ self.weights.T


def _log_prior(counts: np.ndarray) -> np.ndarray:
    """Log frequencies, shrunk to equal ones as far as chance could explain their spread."""
    beyond_chance = max(
        counts.var() - counts.mean(), 1e-6
    )  # A Poisson count's variance is its mean.
    smoothed = counts + counts.mean() ** 2 / beyond_chance
    return np.log(smoothed / smoothed.mean())

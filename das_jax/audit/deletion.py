"""A model's answers to its texts with some tokens left out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from das_jax.classifier import results
from das_jax.classifier.model import Encoded, Explained, Model
from das_jax.config.encoders import ENCODER_DEFAULTS
from das_jax.text.tokens import Tokens

Variant = tuple[int, np.ndarray]  # A text, and which of all the texts' tokens it keeps.


class Subject(NamedTuple):
    """Texts under audit, with the model's explanation of each one's predicted label."""

    model: Model
    encoded: Encoded
    explained: Explained

    @classmethod
    def of(cls, model: Model, texts: list[str]) -> "Subject":
        return cls(model, model.encode(texts), model.explain(texts))

    @property
    def tokens(self) -> Tokens:
        return self.encoded.tokens

    def places(self, text: int) -> np.ndarray:
        return np.arange(self.tokens.bounds[text], self.tokens.bounds[text + 1])

    def drops(self, variants: Iterable[Variant]) -> np.ndarray:
        """For each variant, how far the probability of its text's predicted label falls."""

        def work(chunk: list[Variant]) -> np.ndarray:
            texts, encoded = np.array([text for text, _ in chunk]), self._kept(chunk)
            found = self.model.answers(self.model.logit_parts(encoded), encoded).probabilities
            own = found[np.arange(len(texts)), self.explained.label[texts]]
            return self.explained.answers.confidence[texts] - own

        parts = results.in_chunks(work, variants, lambda variant: 2 * len(variant[1]))
        return np.concatenate([np.zeros(0), *parts])

    def _kept(self, chunk: list[Variant]) -> Encoded:
        texts, places = zip(*chunk, strict=True)
        kept, bounds = np.concatenate(places), np.cumsum([0, *map(len, places)])
        tokens, inputs, readable, cut = self.encoded
        left = Tokens(
            tokens.words, tokens.ids[kept], tokens.starts[kept], tokens.ends[kept], bounds
        )
        return Encoded(left, inputs.of_tokens(kept, bounds), readable[[*texts]], cut[[*texts]])


def affordable(model: Model, costs: np.ndarray, budget: float, least: int = 0) -> int:
    """How many of the first texts fit a budget, in tokens that the default model could read."""
    spent = np.cumsum(costs, dtype=float) * ENCODER_DEFAULTS[model.config.encoder].token_cost
    return min(max(int(np.searchsorted(spent, budget, side="right")), least), len(costs))


def shares(weights: np.ndarray, tokens: Tokens) -> np.ndarray:
    """[tokens]: each one's share of its text's highlight, whether for or against."""
    sizes = np.abs(weights)
    return sizes / np.maximum(np.bincount(tokens.owners, sizes, len(tokens)), 1e-30)[tokens.owners]

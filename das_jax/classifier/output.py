"""The output rule: from summed logits to a loss, probabilities and an answer."""

from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from das_jax.models import losses


class Answers(NamedTuple):
    """A model's answers, with one row a text."""

    scores: np.ndarray  # [texts, labels]: calibrated logits less their mean.
    probabilities: np.ndarray  # [texts, labels]
    best: np.ndarray
    confidence: np.ndarray  # The probability that `best` is right.
    reason: np.ndarray  # Into `abstention.REASONS`; 0 for an answered text.
    cut: np.ndarray  # How many tokens were not read.

    @property
    def abstain(self) -> np.ndarray:
        """Whether a person should decide."""
        return self.reason > 0


class SingleLabel:
    """One label a text: a softmax over the labels. `gold` holds label numbers."""

    def training_loss(
        self, logits: jax.Array, gold: jax.Array, log_prior: jax.Array, config: ConfigDict
    ) -> jax.Array:
        """Computes a network's classification loss [B]. `config` is the `loss` section.

        Logit adjustment (Menon et al. 2021) makes a rare label win by a wider margin in training.
        """
        adjusted = logits + config.logit_adjustment * log_prior
        return losses.CLASSIFICATION[config.classification](adjusted, gold)

    def log_loss(self, logits: np.ndarray, gold: np.ndarray) -> tuple[float, np.ndarray]:
        """Sums the cross-entropy of logits [texts, labels], and gives its gradient too."""
        rows, gradient = np.arange(len(gold)), self.probabilities(logits)
        log_totals = logits.max(axis=1) - np.log(gradient.max(axis=1))
        gradient[rows, gold] -= 1
        return float((log_totals - logits[rows, gold]).sum()), gradient

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Computes the softmax of logits [texts, labels], in float64."""
        raised = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
        return raised / raised.sum(axis=1, keepdims=True)

    def choose(self, logits: np.ndarray) -> np.ndarray:
        """Gives each text's answer."""
        return logits.argmax(axis=1)

    def correct(self, chosen: np.ndarray, gold: np.ndarray) -> np.ndarray:
        """Whether each answer is right."""
        return chosen == gold

    def answer(self, logits: np.ndarray) -> Answers:
        """Answers every text. `Model.answer` then sets which ones abstain."""
        scores = logits - logits.mean(axis=1, keepdims=True)
        probabilities, zeros = self.probabilities(scores), np.zeros(len(logits), int)
        return Answers(
            scores, probabilities, self.choose(scores), probabilities.max(1), zeros, zeros
        )

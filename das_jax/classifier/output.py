"""The output rule: from summed logits to a loss, probabilities, an answer and an abstention."""

from typing import Any, NamedTuple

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
    abstain: np.ndarray
    cut: np.ndarray  # How many tokens were not read.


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

    def answer(
        self, logits: np.ndarray, threshold: float | None = None, known: Any = True, cut: Any = 0
    ) -> Answers:
        """Answers each text, and abstains where it is not `known` or is below the `threshold`."""
        scores = logits - logits.mean(axis=1, keepdims=True)
        probabilities = self.probabilities(scores)
        confidence = probabilities.max(axis=1)
        answered = known & (confidence >= (np.inf if threshold is None else threshold))
        return Answers(scores, probabilities, self.choose(scores), confidence, ~answered, cut)

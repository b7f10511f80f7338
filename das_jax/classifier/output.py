"""The output rules: from summed logits to a loss, probabilities and an answer."""

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier import label_sets
from das_jax.classifier.abstention import UNFAMILIAR, UNSURE
from das_jax.classifier.term import MEAN, NOTHING

if TYPE_CHECKING:  # Answering needs no JAX.
    from jax import Array

_MOST_IN_DOUBT = 5
_OF_LARGEST_DOUBT, _CLEAR_DOUBT = 0.25, 0.05


class Answers(NamedTuple):
    """A model's answers, with one row a text."""

    scores: np.ndarray  # [texts, labels]: calibrated logits; for one label, less their mean.
    probabilities: np.ndarray  # [texts, labels]
    best: np.ndarray  # A label's number, or with several labels a text `label_sets`.
    confidence: np.ndarray  # The probability that `best` is right.
    reason: np.ndarray  # Into `abstention.REASONS`; 0 for an answered text.
    cut: np.ndarray  # How many tokens were not read.
    top: np.ndarray  # One label: the strongest of `best`, or if that is empty the nearest miss.

    @property
    def abstain(self) -> np.ndarray:
        """Whether a person should decide."""
        return self.reason > 0


class SingleLabel:
    """One label a text: a softmax over the labels. `gold` holds label numbers."""

    rival = MEAN  # What a label's logit is explained against.
    at_least_one = True
    offsets = 0.0

    def training_loss(
        self, logits: "Array", gold: "Array", log_prior: "Array", config: ConfigDict
    ) -> "Array":
        """Computes a network's classification loss [B]. `config` is the `loss` section.

        Logit adjustment (Menon et al. 2021) makes a rare label win by a wider margin in training.
        """
        from das_jax.models import losses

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

    def top(self, logits: np.ndarray) -> np.ndarray:
        """Gives the label that each text's explanation is about."""
        return self.choose(logits)

    def is_known(self, gold: np.ndarray) -> np.ndarray:
        """Whether the model could give each gold answer."""
        return gold >= 0

    def probability_of(self, gold: np.ndarray, answers: Answers) -> np.ndarray:
        """Gives the probability of each text's gold answer; NaN if that is not known."""
        return np.where(gold < 0, np.nan, answers.probabilities[np.arange(len(gold)), gold])

    def moved(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Measures, between two arrays of probabilities, how much moves to other labels."""
        return np.abs(after - before).sum(axis=1) / 2

    def answer(self, logits: np.ndarray) -> Answers:
        """Answers every text. `Model.answer` then sets which ones abstain."""
        scores = logits - logits.mean(axis=1, keepdims=True)
        probabilities, zeros = self.probabilities(scores), np.zeros(len(logits), int)
        best = self.choose(scores)
        return Answers(scores, probabilities, best, probabilities.max(1), zeros, zeros, best)


@dataclasses.dataclass(frozen=True, eq=False)
class SeveralLabels:
    """Any number of labels a text: a sigmoid for each label. `gold` holds `label_sets`.

    The methods mean what those of `SingleLabel` do, and `set_calibration` fits the arrays.
    """

    rival = NOTHING

    at_least_one: bool  # Every answer has a label, as all or nearly all texts do.
    offsets: np.ndarray = dataclasses.field(default_factory=lambda: np.array(0.0))
    # The least probability at which each label is in the answer.
    thresholds: np.ndarray = dataclasses.field(default_factory=lambda: np.array(0.5))
    set_weights: np.ndarray = dataclasses.field(default_factory=lambda: np.array([1.0, 0, 0, 0]))

    def training_loss(
        self, logits: "Array", gold: "Array", log_prior: "Array", config: ConfigDict
    ) -> "Array":
        """Computes a network's classification loss [B], for `gold` [B, K] filled up with -1."""
        from das_jax.models import losses

        return losses.adjusted_binary_cross_entropy(logits, gold, log_prior)

    def log_loss(self, logits: np.ndarray, gold: np.ndarray) -> tuple[float, np.ndarray]:
        """Sums the binary cross-entropy of logits [texts, labels], and gives its gradient too."""
        targets = label_sets.indicator(gold, logits.shape[1]).toarray()
        return float(self._surprise(logits, targets).sum()), self.probabilities(logits) - targets

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Computes each label's own probability [texts, labels], in float64."""
        return _sigmoid(logits + self.offsets)

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Measures how far calibrated `scores` [texts, labels] are above their thresholds."""
        return scores - np.log(self.thresholds / (1 - self.thresholds))

    def marks(self, logits: np.ndarray) -> np.ndarray:
        """Marks the labels [texts, labels] of each text's answer."""
        marks = self.margins(logits + self.offsets) >= 0
        if self.at_least_one:
            marks[np.arange(len(marks)), self.top(logits)] = True
        return marks

    def choose(self, logits: np.ndarray) -> np.ndarray:
        """Gives each text's set of labels."""
        return label_sets.marked_in(self.marks(logits))

    def top(self, logits: np.ndarray) -> np.ndarray:
        """Gives the label that is furthest above its threshold, or least below it."""
        return self.margins(logits + self.offsets).argmax(axis=1)

    def correct(self, chosen: np.ndarray, gold: np.ndarray) -> np.ndarray:
        """Whether each set is exactly right."""
        return chosen == gold

    def is_known(self, gold: np.ndarray) -> np.ndarray:
        """Whether the model has all the labels of each gold set."""
        return np.fromiter((-1 not in numbers for numbers in gold), bool)

    def probability_of(self, gold: np.ndarray, answers: Answers) -> np.ndarray:
        """Gives the answer's probability, times the odds of each label that `gold` turns round."""
        own, chosen = (
            label_sets.indicator(x, answers.scores.shape[1]) for x in (gold, answers.best)
        )
        log_ratio = (own * answers.scores).sum(axis=1) - (chosen * answers.scores).sum(axis=1)
        return np.where(
            self.is_known(gold), answers.confidence * np.exp(log_ratio.clip(max=0)), np.nan
        )

    def moved(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Measures the largest change in any label's probability."""
        return np.abs(after - before).max(axis=1)

    def set_features(self, logits: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """[texts, 4]: the log-odds of the marked set if labels were independent, and its size."""
        surprise = np.maximum(self._surprise(logits, marks).sum(axis=1), 1e-12)
        log_odds, size = -surprise - np.log(-np.expm1(-surprise)), marks.sum(axis=1)
        return np.stack([log_odds, size == 0, size == 1, size > 1], axis=1)

    def answer(self, logits: np.ndarray) -> Answers:
        """Answers every text. `Model.answer` then sets which ones abstain."""
        marks, zeros = self.marks(logits), np.zeros(len(logits), int)
        probabilities = self.probabilities(logits)
        whole = _sigmoid(self.set_features(logits, marks) @ self.set_weights)
        # A set cannot be likelier than its least likely decision.
        whole = np.minimum(whole, np.where(marks, probabilities, 1 - probabilities).min(axis=1))
        best, scores = label_sets.marked_in(marks), logits + self.offsets
        return Answers(scores, probabilities, best, whole, zeros, zeros, self.top(logits))

    def in_doubt(self, answers: Answers) -> list[list[int]]:
        """Lists the labels of abstaining texts whose decision is the likeliest to be wrong.

        An unsure text has at least one, however thinly its doubt is spread.
        """
        found: list[list[int]] = [[] for _ in answers.best]
        for row in np.flatnonzero(np.isin(answers.reason, (UNSURE, UNFAMILIAR))).tolist():
            doubts, chosen = answers.probabilities[row].copy(), list(answers.best[row])
            doubts[chosen] = 1 - doubts[chosen]
            least = max(_OF_LARGEST_DOUBT * doubts.max(), _CLEAR_DOUBT)
            least = min(least, doubts.max()) if answers.reason[row] == UNSURE else least
            ranked = np.argsort(-doubts, kind="stable")[:_MOST_IN_DOUBT]
            found[row] = ranked[doubts[ranked] >= least].tolist()
        return found

    def _surprise(self, logits: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """[texts, labels]: minus the log-probability that each label is as `marks` has it."""
        return np.logaddexp(0, np.where(marks, -1, 1) * (logits + self.offsets))


Rule = SingleLabel | SeveralLabels


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -scores))

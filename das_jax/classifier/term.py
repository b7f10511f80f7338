"""The interface of a term. A classifier's score is a scaled sum of its terms' logits."""

import abc
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from ml_collections import ConfigDict

from das_jax.text.preprocessing import Tokenized

if TYPE_CHECKING:
    from das_jax.classifier.prepare import Prepared


MEAN, NOTHING = -1, -2  # Rivals that are no label: the mean of all logits, and 0.
NO_LABEL = -1  # For `familiarity`, the label of the texts that have none.


class Contrast(NamedTuple):
    """What is explained for each text: the logit of `label`, less that of `against`."""

    label: np.ndarray  # [texts]
    against: np.ndarray  # [texts]: a label, `MEAN` or `NOTHING`.

    def take(self, rows: np.ndarray) -> "Contrast":
        """Selects texts."""
        return Contrast(self.label[rows], self.against[rows])

    def of(self, logits: np.ndarray) -> np.ndarray:
        """Takes the contrast of logits [texts, labels], giving [texts]."""
        rows = np.arange(len(logits))
        rivals = np.where(self.against < 0, logits.mean(axis=1), logits[rows, self.against])
        return logits[rows, self.label] - np.where(self.against == NOTHING, 0, rivals)

    def direction(self, labels: int) -> np.ndarray:
        """Gives the vectors [texts, labels] whose products with the logits are the contrast."""
        own, rival = (np.arange(labels) == x[:, None] for x in self)
        return own - np.where(self.against[:, None] == MEAN, 1 / labels, rival)


class Split(NamedTuple):
    """A term's logits, and a contrast of them split over the tokens."""

    logits: np.ndarray  # [texts, labels]
    evidence: np.ndarray  # [tokens]: with the contrast of the bias, a text's sum to its contrast.
    # From a term with attention: its weights [tokens], and the pooled states [texts, D].
    attended: tuple[np.ndarray, np.ndarray] | None = None


class Gradients(NamedTuple):
    """Gradient attributions of a contrast."""

    change: np.ndarray  # [texts]: the contrast, less its value for an input of zeros.
    times_input: np.ndarray  # [tokens]
    integrated: np.ndarray  # [tokens]


class Familiarity(NamedTuple):
    """How much each text is like the training texts. Both are [texts], from 0 to 1."""

    known: np.ndarray  # The share of the text that the term has seen before.
    resemblance: np.ndarray  # To the texts of one label.


class Term(abc.ABC):
    """One part of the score. Subclass it, and name the subclass in `terms.TERMS`.

    A term must read a text through its tokens, as the audit deletes some of those.
    """

    distributed: ClassVar[bool] = False  # All hosts fit it together; else process 0 does.
    attends: ClassVar[bool] = False  # Its `split` gives attention too.
    bias: np.ndarray  # [labels]: the part of the logits that does not depend on the text.
    cost: float = 0.0  # A token's time, as a multiple of the default network's.
    longest_shape: float = np.inf  # A text with more tokens than this compiles nothing new.
    exact: bool = True  # Whether the evidence sums to the logits.
    # Just after fitting: doubtful training rows, and their logits had each been left out.
    left_out: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    @abc.abstractmethod
    def fit(cls, data: "Prepared") -> Self:
        """Trains the term on `data.train` and `data.targets`, or on `data.gold` for one label."""

    @abc.abstractmethod
    def logits(self, texts: Tokenized) -> np.ndarray:
        """Computes logits [texts, labels]."""

    @abc.abstractmethod
    def split(self, texts: Tokenized, contrast: Contrast) -> Split:
        """Computes the logits, and each token's evidence for the contrast."""

    @abc.abstractmethod
    def store(self) -> tuple[Any, dict[str, Any]]:
        """Gives settings that JSON can hold, and a nested dict of arrays."""

    @classmethod
    @abc.abstractmethod
    def restore(cls, settings: Any, arrays: dict[str, Any]) -> Self:
        """Rebuilds the term from what `store` gave."""

    @classmethod
    def enabled(cls, config: ConfigDict) -> bool:
        """Whether a model with this config has the term."""
        return True

    def finished(self) -> Self:
        """Gives the term without what only training needed."""
        return self

    def prior_scale(self, rows: int) -> float:
        """Gives the scale that calibration starts from, beside other terms, for `rows` of data."""
        return 1.0

    def knows(self, texts: Tokenized) -> np.ndarray | None:
        """Whether each text has a word that the term knows, if it can tell. Others abstain."""
        return None

    def familiarity(self, texts: Tokenized, label: np.ndarray) -> Familiarity | None:
        """Compares each text with training texts of its `label` or `NO_LABEL`, if the term can."""
        return None

    def gradients(self, texts: Tokenized, contrast: Contrast) -> Gradients:
        """Computes gradient attributions. For a linear term they equal its evidence."""
        evidence = self.split(texts, contrast).evidence
        return Gradients(np.bincount(texts.tokens.owners, evidence, len(texts)), evidence, evidence)

"""A model's answers to its texts with some tokens left out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from das_jax.classifier.model import Explained, Model, Texts
from das_jax.support import parallel
from das_jax.text.preprocessing import Tokenized
from das_jax.text.tokens import Tokens

Variant = tuple[int, np.ndarray]  # A text, and which of all the texts' tokens it keeps.


class Subject(NamedTuple):
    """Texts under audit, with the model's explanation of a predicted label of each."""

    model: Model
    texts: Tokenized
    explained: Explained
    measured: dict[tuple[int, int], float]  # What `drops` found, by text and hash of its tokens.

    @classmethod
    def of(cls, model: Model, texts: Texts) -> "Subject":
        """Tokenises and explains the texts. Of several predicted labels, one is drawn at random."""
        texts, label = model.preprocessor(texts), np.array(-1)
        if model.several:
            rng = np.random.default_rng(0)
            label = np.array([rng.choice(own or [-1]) for own in model.classify(texts).best], int)
        return cls(model, texts, model.explain(texts, label), {})

    @property
    def tokens(self) -> Tokens:
        """The tokens of all the texts."""
        return self.texts.tokens

    def places(self, text: int) -> np.ndarray:
        """Gives the indices of one text's tokens."""
        return np.arange(self.tokens.bounds[text], self.tokens.bounds[text + 1])

    def drops(self, variants: Iterable[Variant]) -> np.ndarray:
        """Measures, for each variant, how far the probability of its text's label falls.

        Rankings often agree on the top tokens, so each distinct variant is read only once.
        """
        asked: list[tuple[int, int]] = []
        new: dict[tuple[int, int], None] = {}

        def unmeasured() -> Iterator[Variant]:
            for text, at in variants:
                asked.append(key := (text, hash(at.tobytes())))
                if key not in self.measured and key not in new:
                    new[key] = None
                    yield text, at

        def work(chunk: list[Variant]) -> np.ndarray:
            texts, lengths = np.array([(text, len(at)) for text, at in chunk], int).reshape(-1, 2).T
            kept = np.concatenate([np.zeros(0, int), *(at for _, at in chunk)])
            found = self.model.classify(self.texts.keep(texts, kept, lengths)).probabilities
            label = self.explained.label[texts]
            before = self.explained.answers.probabilities[texts, label]
            return before - found[np.arange(len(texts)), label]

        parts = parallel.in_chunks(work, unmeasured(), lambda variant: 2 * len(variant[1]))
        self.measured.update(zip(new, np.concatenate(list(parts)).tolist(), strict=True))
        return np.array([self.measured[key] for key in asked])

    def leave_one_out(self, texts: int) -> np.ndarray:
        """Measures the fall in probability without each token of the first `texts`."""
        own = ((text, self.places(text)) for text in range(texts))
        return self.drops((text, at[at != token]) for text, at in own for token in at)


def affordable(model: Model, costs: np.ndarray, budget: float, least: int = 0) -> int:
    """Counts how many of the first texts fit a budget, in tokens of the default model."""
    spent = np.cumsum(costs, dtype=float) * model.cost
    return min(max(int(np.searchsorted(spent, budget, side="right")), least), len(costs))

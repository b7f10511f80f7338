"""Keywords, the signal that attention is supervised with.

A method is a module here, named in `keywords.method`. Its `score` takes a `Source`, and gives
each list's score for each word.
"""

import functools
import importlib
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict

from das_jax.data.examples import Example, Examples
from das_jax.text.tokens import Tokens


class Keyword(NamedTuple):
    """A word that attention is trained towards, for one label or for all."""

    word: str
    label: Any = None  # None stands for every label.
    score: float = 0.0


class Source(NamedTuple):
    """The training texts that a keyword method reads."""

    tokens: Tokens
    examples: Examples
    lists: scipy.sparse.csc_array  # [lists, texts]: 1 on the texts that a list is made from.
    config: ConfigDict

    @property
    def label_numbers(self) -> np.ndarray:
        """A number for each text's label. Of several it is the rarest, and none is one more."""
        if self.examples.several:
            return self.examples.strata()
        numbers = _numbered(self.examples.counts())
        return self.examples.by_label(lambda label: numbers.get(label, -1))

    def summed(self, by_text: Callable[[slice, Tokens], Any]) -> scipy.sparse.csr_array:
        """Sums `by_text` [texts, words] over the texts of each list, giving [lists, words]."""

        def total(texts: slice, part: Tokens) -> scipy.sparse.csr_array:
            return self.lists[:, texts].tocsr() @ by_text(texts, part)

        return functools.reduce(operator.add, self.tokens.in_parts(total))


def _numbered(labels: Iterable[Any]) -> dict[Any, int]:
    return {label: number for number, label in enumerate(sorted(labels, key=str))}


def holders(examples: Examples) -> scipy.sparse.csc_array:
    """[labels, texts]: 1 on the texts that have each label."""
    numbers = _numbered(examples.counts())
    return examples.indicator(lambda label: numbers.get(label, -1), len(numbers)).T.astype(float)


def select(tokens: Tokens, given: Sequence[Example], config: ConfigDict) -> list[Keyword]:
    """Picks the words with the largest scores, over all texts or over each label's."""
    examples, count = Examples.of(given), len(given)
    numbers = _numbered(examples.counts() if config.keywords.per_label else [None])
    lists = (
        holders(examples)
        if config.keywords.per_label
        else scipy.sparse.csc_array(np.ones((1, count)))
    )
    method = importlib.import_module(f"{__name__}.{config.keywords.method}")
    scores = method.score(Source(tokens, examples, lists, config))
    is_word = np.array([any(map(str.isalnum, word)) for word in tokens.words], bool)
    keywords = []
    for label, number in numbers.items():
        totals = scores[[number]].toarray()[0] * is_word
        used = np.flatnonzero(totals > 0)
        best = used[np.argsort(-totals[used], kind="stable")[: config.keywords.size]]
        keywords += [Keyword(tokens.words[i], label, float(totals[i])) for i in best]
    return keywords

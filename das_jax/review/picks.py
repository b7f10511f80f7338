"""A row for a person to look at, and the few words that it is shown with."""

from typing import Any, NamedTuple

import numpy as np

from das_jax.classifier.model import Model
from das_jax.classifier.term import Contrast
from das_jax.text.preprocessing import Tokenized

_SHOWN = 4


class Pick(NamedTuple):
    """A row's number, the answer of a model that did not train on it, and why it was picked."""

    row: int
    prediction: Any
    why: str


def deciding_words(model: Model, texts: Tokenized, contrast: Contrast) -> list[str]:
    """Words each text's strongest evidence for the contrast as a sentence; '' if it has none."""

    def sentences(rows: slice, part: Tokenized) -> list[str]:
        own = Contrast(contrast.label[rows], contrast.against[rows])
        splits = {name: term.split(part, own).evidence for name, term in model.terms.items()}
        evidence, tokens, found = model.total(splits), part.tokens, []
        for start, end in zip(tokens.bounds, tokens.bounds[1:], strict=False):
            ids, place = np.unique(tokens.ids[start:end], return_inverse=True)
            sums = np.bincount(place, evidence[start:end], len(ids))
            ranked = (tokens.words[ids[n]] for n in np.argsort(-sums)[: (sums > 0).sum()])
            words = [word for word in ranked if word[0].isalnum()][:_SHOWN]
            found.append(f" Deciding words: {', '.join(words)}." if words else "")
        return found

    return [x for part in texts.in_parts(sentences, len(model.labels)) for x in part]

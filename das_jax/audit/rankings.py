"""The rankings of tokens that cost further passes. Each is for the predicted label."""

from typing import NamedTuple

import numpy as np

from das_jax.audit.deletion import Subject


class Gradients(NamedTuple):
    times_input: np.ndarray  # [tokens]
    integrated: np.ndarray  # [tokens]
    change: np.ndarray  # [texts]: the score, less that with zero vectors and no n-gram.


def gradients(subject: Subject) -> Gradients:
    """The n-gram term is linear in its features, so its part in both is its evidence."""
    (model, encoded, explained), tokens = subject, subject.tokens
    change, *by_position = model.network.integrate(encoded.inputs, explained.label)
    scales, exact = model.calibration.scales, np.zeros(len(tokens.ids))
    if term := model.ngrams:
        mean = np.full(len(tokens), -1)
        exact = scales[1] * term.evidence(
            tokens, term.index.features(tokens), explained.label, mean
        )
    slope, integral = (
        exact + scales[0] * encoded.inputs.summed_by_token(values, len(exact))
        for values in by_position
    )
    total = scales[0] * change + np.bincount(tokens.owners, exact, len(tokens))
    return Gradients(slope, integral, total)


def leave_one_out(subject: Subject, texts: int) -> np.ndarray:
    """The fall in probability without each token of the first `texts`."""
    own = ((text, subject.places(text)) for text in range(texts))
    return subject.drops((text, at[at != token]) for text, at in own for token in at)

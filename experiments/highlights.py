"""Attention in four levels, as in the DAS paper's figures and its rating study."""

import jinja2
import numpy as np

from das_jax import reports
from das_jax.classifier.model import Explained

Shaded = list[tuple[str, int]]  # A whole text, as runs of one level each.

_TEMPLATES = reports.TEMPLATES.overlay(
    loader=jinja2.ChoiceLoader([jinja2.PackageLoader("experiments"), reports.LOADER])
)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def levels(weights: np.ndarray) -> np.ndarray:
    """0 to 3: the quarter of the range from the text's least weight to its largest."""
    if not len(weights) or np.ptp(weights) < 1e-4 * weights.max():  # Even, but for rounding.
        return np.zeros(len(weights), int)
    return np.minimum(4 * (weights - weights.min()) / np.ptp(weights), 3).astype(int)


def shaded(texts: list[str], explained: Explained) -> list[Shaded]:
    tokens, found = explained.tokens, []
    for text, first, last in zip(texts, tokens.bounds[:-1], tokens.bounds[1:], strict=True):
        own, done = levels(explained.attention[first:last]), 0
        runs: Shaded = []
        for index in np.flatnonzero(own):
            start, end = tokens.starts[first + index], tokens.ends[first + index]
            runs += [(text[done:start], 0), (text[start:end], int(own[index]))]
            done = end
        found.append([run for run in [*runs, (text[done:], 0)] if run[0]])
    return found

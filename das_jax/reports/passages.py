"""A text with its tokens shaded, its deciding passages, and its strongest words."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from das_jax.classifier.results import Token

# A token's shade is the number of these shares of the text's largest weight that it reaches.
_SHADES = (0.08, 0.2, 0.4, 0.7)
_WORDS_SHOWN = 5
# In tokens: the longest text that opens whole, about how much of a longer one does, and the
# most context on each side of a deciding token, which otherwise ends with its clause.
_LONG, _EXCERPT, _CONTEXT = 250, 130, 20
_CLAUSE_ENDS = ".,;:!?。，；：！？"
_LONG_TAIL = 200  # Characters after the last token, which a model that cuts texts never read.


class Mark(NamedTuple):
    """A highlighted token, with the plain text before it. `text` is empty if there is no token."""

    before: str
    text: str = ""
    evidence: float = 0
    attention: float = 0
    evidence_shade: int = 0  # From -4 to 4.
    attention_shade: int = 0  # From 0 to 4.


class Passage(NamedTuple):
    """A stretch of a text."""

    marks: list[Mark]
    folded: bool  # Hidden until the reader asks for the whole text.

    @property
    def characters(self) -> int:
        """Its length."""
        return sum(len(mark.before) + len(mark.text) for mark in self.marks)


def shades(weights: np.ndarray, least: float = 0) -> np.ndarray:
    """Converts token weights to signed shades from -4 to 4, relative to the largest or `least`."""
    sizes = np.abs(weights) / max(np.abs(weights).max(initial=least), 1e-6)
    return np.searchsorted(_SHADES, sizes) * np.sign(weights).astype(int)


def passages(text: str, tokens: Sequence[Token], least: float = 0) -> list[Passage]:
    """Shades a text, and folds away the parts of a long one that decide least.

    Evidence is shaded relative to the text's largest, or to `least` if that is more.
    """
    evidence = np.array([token.evidence for token in tokens])
    # Only what exceeds an even spread, or attention that prefers nothing would shade everything.
    attention = np.maximum([token.attention - 1 / len(tokens) for token in tokens], 0)
    shaded = list(zip(shades(evidence, least).tolist(), shades(attention).tolist(), strict=True))
    found, done = [], 0
    folds = _folded(text, tokens, evidence, attention)
    for folded, run in itertools.groupby(range(len(tokens)), folds.__getitem__):
        marks = []
        for index in run:
            token = tokens[index]
            if any(shaded[index]):
                before, word = text[done : token.start], text[token.start : token.end]
                marks.append(Mark(before, word, token.evidence, token.attention, *shaded[index]))
                done = token.end
        found.append(Passage([*marks, Mark(text[done : token.end])], folded))
        done = token.end
    if found and len(text) - done <= _LONG_TAIL:
        found[-1].marks.append(Mark(text[done:]))
        return found
    return [*found, Passage([Mark(text[done:])], bool(found))]


def _folded(
    text: str, tokens: Sequence[Token], evidence: np.ndarray, attention: np.ndarray
) -> list[bool]:
    """Marks the tokens that are far from the opening and from every deciding token."""
    if len(tokens) <= _LONG:
        return [False] * len(tokens)
    clauses = np.cumsum([0, *(text[token.end - 1] in _CLAUSE_ENDS for token in tokens[:-1])])
    shown, places = np.zeros(len(tokens), bool), np.arange(len(tokens))
    leading = np.array([0, evidence.argmax(), evidence.argmin(), attention.argmax()])
    for index in [*leading, *np.argsort(-np.abs(evidence), kind="stable")]:
        distance = np.abs(places - index)
        shown |= np.isin(clauses, clauses[distance <= _CONTEXT // 4]) & (distance <= _CONTEXT)
        if shown.sum() >= _EXCERPT and shown[leading].all():
            break
    for before, after in itertools.pairwise(np.flatnonzero(np.append(shown, True))):
        if after - before <= _CONTEXT // 2:  # Such a gap is no longer than its cue.
            shown[before:after] = True
    return (~shown).tolist()


def strongest(shown: Sequence[Passage], sign: int) -> list[tuple[str, float]]:
    """Lists the words with the most summed evidence for (`sign` 1) or against (-1).

    A word that is coloured both ways in one text is in neither list.
    """
    weights = collections.defaultdict(list)
    for passage in shown:
        for mark in passage.marks:
            if mark.evidence_shade and any(map(str.isalnum, mark.text)):
                weights[mark.text].append(sign * mark.evidence)
    totals = [(word, sign * sum(own)) for word, own in weights.items() if min(own) > 0]
    return sorted(totals, key=lambda pair: -abs(pair[1]))[:_WORDS_SHOWN]

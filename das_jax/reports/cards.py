"""One explained text as HTML: the same card in reports, pages, notebooks and the server."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax.classifier import results
from das_jax.classifier.model import Model
from das_jax.data.examples import Example
from das_jax.reports import render

# A token's shade is the number of these shares of the text's largest weight that it reaches.
_SHADES = (0.08, 0.2, 0.4, 0.7)
_WORDS_SHOWN = 5


class Mark(NamedTuple):
    """A highlighted token, with the plain text before it."""

    before: str  # The text since the last mark.
    text: str
    evidence: float
    attention: float
    evidence_shade: int  # From -4 to 4.
    attention_shade: int  # From 0 to 4.


class Card(NamedTuple):
    """A card's HTML, and what a page searches and filters by."""

    html: str
    text: str
    prediction: str
    gold: str | None
    abstain: bool
    reason: str


def shades(weights: np.ndarray) -> np.ndarray:
    """Converts a text's token weights to signed shades from -4 to 4."""
    sizes = np.abs(weights) / max(np.abs(weights).max(initial=0), 1e-6)
    return np.searchsorted(_SHADES, sizes) * np.sign(weights).astype(int)


def _marks(text: str, tokens: Sequence[results.Token]) -> list[Mark]:
    evidence = shades(np.array([token.evidence for token in tokens]))
    # Only what exceeds an even spread, or attention that prefers nothing would shade everything.
    attention = shades(np.maximum([token.attention - 1 / len(tokens) for token in tokens], 0))
    marks, done = [], 0
    for index in np.flatnonzero(evidence | attention).tolist():
        token = tokens[index]
        before, word, done = text[done : token.start], text[token.start : token.end], token.end
        shaded = int(evidence[index]), int(attention[index])
        marks.append(Mark(before, word, token.evidence, token.attention, *shaded))
    return [*marks, Mark(text[done:], "", 0, 0, 0, 0)]


def _strongest(text: str, tokens: Sequence[results.Token]) -> tuple[list[str], list[str]]:
    """The words with the most summed evidence for, and against."""
    totals: dict[str, float] = collections.defaultdict(float)
    for token in tokens:
        totals[text[token.start : token.end]] += token.evidence
    floor = _SHADES[0] * max(map(abs, totals.values()), default=0)
    words = [word for word in totals if any(map(str.isalnum, word)) and abs(totals[word]) > floor]
    words.sort(key=lambda word: -abs(totals[word]))
    return (
        [word for word in words if totals[word] > 0][:_WORDS_SHOWN],
        [word for word in words if totals[word] < 0][:_WORDS_SHOWN],
    )


def card(
    text: str,
    record: results.Record,
    contrast: results.Record | None = None,
    gold: Any = None,
    title: str = "",
) -> Card:
    """Renders a row of `results.explanations`. `contrast` is one against another label."""
    gold = None if gold is None else str(gold)
    contrast = record if "against" in record else contrast
    html = render(
        "card.html",
        record=record,
        gold=gold,
        title=title,
        marks=_marks(text, record["tokens"]),
        rival=contrast and contrast["against"],
        words=contrast and _strongest(text, contrast["tokens"]),
    )
    return Card(html, text, str(record["prediction"]), gold, record["abstain"], record["reason"])


def explain_as_cards(
    model: Model, rows: Iterable[Example], label: int = -1, against: int = -1
) -> Iterator[Card]:
    """Makes a card for each example, with "why this label and not that one".

    That one is the model's choice if another label is explained, else the gold label if the
    model is wrong, else the runner-up.
    """

    def work(chunk: list[Example]) -> list[Card]:
        texts, golds = model.preprocessor(chunk), [example.label for example in chunk]
        explained = model.explain(texts, label, against)
        numbers = np.array([-1 if x is None else model.labels.number(x) for x in golds], int)
        others = explained.answers.scores.copy()
        others[np.arange(len(texts)), explained.label] = -np.inf
        wrong = (numbers >= 0) & (numbers != explained.label) & (label < 0)
        rivals = model.explain(texts, explained.label, np.where(wrong, numbers, others.argmax(1)))
        spelled = [
            gold if n < 0 else model.labels[n] for gold, n in zip(golds, numbers, strict=True)
        ]
        records = (results.explanations(model, each) for each in (explained, rivals))
        return list(map(card, [e.text for e in chunk], *records, spelled, [e.place for e in chunk]))

    for cards in model.in_chunks(work, rows):
        yield from cards

"""One explained text as HTML: the same card in reports, pages, notebooks and the server."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from das_jax.classifier import results
from das_jax.classifier.abstention import Abstention
from das_jax.classifier.model import Model
from das_jax.data.examples import Example
from das_jax.data.label_cells import members
from das_jax.reports import passages, render, wording
from das_jax.support.parallel import in_chunks

_Pair = tuple[results.Record, results.Record | None]  # An explanation, and one against a rival.


class View(NamedTuple):
    """A text coloured for one label, with word lists that are drawn from those same colours."""

    label: Any
    rival: Any  # The one label that it is compared with, if any.
    probability: float  # With several labels a text, that this one applies.
    passages: list[passages.Passage]
    supporting: list[tuple[str, float]]
    opposing: list[tuple[str, float]]


class Card(NamedTuple):
    """A card's HTML, and what a page searches and filters by."""

    html: str
    text: str
    place: str
    predicted: list[str]  # Empty if no label applies, or there is no text.
    gold: list[str] | None
    reason: str

    @property
    def right(self) -> bool:
        """Whether the answer, or the best guess, is what the file says."""
        return self.gold is not None and set(self.gold) == set(self.predicted)


def card(
    text: str,
    record: results.Record,
    contrast: results.Record | None = None,
    gold: list[Any] | None = None,
    place: str = "",
    abstention: Abstention | None = None,
) -> Card:
    """Renders an explanation's record. `contrast` is one against another label.

    `gold` lists the row's own labels.
    """
    empty = record["reason"] == "empty"
    answer = record["prediction"] if "labels" in record else [record["prediction"]]
    predicted = [] if empty else list(map(str, answer))
    gold = None if gold is None else list(map(str, gold))
    made = Card("", text, place, predicted, gold, record["reason"])
    if "labels" in record:
        views = [_view(text, record | x | {"explained": x["label"]}) for x in record["labels"]]
    else:
        own = [record, contrast] if contrast and "against" not in record else [record]
        views = [_view(text, each) for each in own]
        if gold and not made.right and record["explained"] == record["prediction"]:
            views.reverse()  # For an error, the first question is why the other label lost.
    threshold = abstention.threshold if abstention else None
    html = render(
        "card.html",
        card=made,
        record=record,
        views=[] if empty else views,
        never_answers=abstention is not None and threshold is None,
        shortfall=threshold and _told_apart(record["probability"], threshold),
    )
    return made._replace(html=html)


def _view(text: str, record: results.Record) -> View:
    # A label that is not in the answer may have only slight evidence, which must not look strong.
    least = 0 if record.get("predicted", True) else 1
    shown = passages.passages(text, record["tokens"], least)
    words = passages.strongest(shown, 1), passages.strongest(shown, -1)
    return View(record["explained"], record.get("against"), record["probability"], shown, *words)


def _told_apart(probability: float, threshold: float) -> tuple[str, str]:
    """Formats both with the fewest digits that are exact enough to tell them apart."""
    for digits in range(5):
        found, needed = (wording.chance(x, digits) for x in (probability, threshold))
        if found != needed and ">" not in needed:
            break
    return found, needed


def explain_as_cards(
    model: Model, rows: Iterable[Example], label: int = -1, against: int = -1
) -> Iterator[Card]:
    """Makes a card for each example. `label` and `against` are as in `Model.explain`."""

    def gold(row: Example) -> list[Any] | None:
        return None if row.label is None else spelled(model, row.label)

    def work(chunk: list[Example]) -> list[Card]:
        if model.several:
            pairs: Iterable[_Pair] = (
                (x, None) for x in results.explain(model, chunk, label, against)
            )
        else:
            pairs = _with_rivals(model, chunk, label, against)
        return [
            card(e.text, *pair, gold(e), e.place, model.abstention)
            for e, pair in zip(chunk, pairs, strict=True)
        ]

    for cards in in_chunks(work, rows, model.size):
        yield from cards


def _with_rivals(model: Model, rows: list[Example], label: int, against: int) -> Iterable[_Pair]:
    """Explains each row twice: as asked, and for "why this label and not that one".

    That one is the model's choice if another label is explained, else the gold label if the
    model is wrong, else the runner-up.
    """
    texts = model.preprocessor(rows)
    explained = model.explain(texts, label, against)
    gold = np.array([-1 if x.label is None else model.labels.number(x.label) for x in rows], int)
    others = explained.answers.scores.copy()
    others[np.arange(len(texts)), explained.label] = -np.inf
    wrong = (gold >= 0) & (gold != explained.label) & (label < 0)
    rivals = model.explain(texts, explained.label, np.where(wrong, gold, others.argmax(1)))
    return zip(*(results.explanations(model, each) for each in (explained, rivals)), strict=True)


def spelled(model: Model, gold: Any) -> list[Any]:
    """Lists a row's labels as the model spells them."""
    return list(map(model.labels.spelled, members(gold)))

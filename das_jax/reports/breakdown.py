"""A split's scores taken apart for the report: by label, by mistake, and by confidence."""

import collections
from typing import Any, NamedTuple

import numpy as np

from das_jax.classifier import intervals
from das_jax.classifier.abstention import UNSURE
from das_jax.classifier.model import Model
from das_jax.classifier.run_scores import Scored
from das_jax.data.label_cells import members
from das_jax.reports.cards import spelled

WEAK_BELOW = 0.7  # F1.
_CONFUSIONS = 12
_COVERAGES = (0.3, 0.5, 0.7, 0.8, 0.9, 1.0)
_LEAST_ROWS = 10


class LabelScores(NamedTuple):
    """How one label does."""

    label: str
    rows: int
    train_rows: int
    recall: float
    precision: float | None  # None if the model never gives the label.
    f1: float
    answered_precision: float | None  # Over the rows that do not abstain.


class Confusion(NamedTuple):
    """One label that is taken for another. With several labels a text, either may be None."""

    gold: Any
    predicted: Any
    rows: int
    share: float | None  # Of the gold label's rows.


class Coverage(NamedTuple):
    """The accuracy of the surest answers."""

    share: float  # Of all rows.
    accuracy: float
    interval: intervals.Interval


def by_label(model: Model, scored: Scored) -> list[LabelScores]:
    """Lists the labels that the split holds, the weakest first."""
    given, answered, right = (collections.Counter[str]() for _ in range(3))
    gold, judged = model.labels.numbers_of(scored.examples), scored.judged
    outcomes = zip(gold.tolist(), judged.best.tolist(), (judged.reason == 0).tolist(), strict=True)
    for (own, best, answers), rows in collections.Counter(outcomes).items():
        for name in map(str, members(model.labels[best])):
            given[name] += rows
            answered[name] += rows * answers
            right[name] += rows * (answers and model.labels.number(name) in members(own))
    found = [
        LabelScores(
            name,
            scores["rows"],
            scores["train_rows"],
            scores["recall"],
            scores["precision"] if given[name] else None,
            scores["f1"],
            right[name] / answered[name] if answered[name] else None,
        )
        for name, scores in scored.scores["per_label"].items()
    ]
    return sorted(found, key=lambda each: (each.f1, -each.rows))


def weak(labels: list[LabelScores]) -> list[LabelScores]:
    """Lists the weak labels. Those with more rows lead, since a miss on one row may be luck."""
    found = [each for each in labels if each.f1 < WEAK_BELOW]
    return sorted(found, key=lambda each: (each.f1 - WEAK_BELOW) * each.rows)


def confusions(model: Model, scored: Scored) -> list[Confusion]:
    """Lists the most frequent mistakes: a label that is taken for another, missed or added."""
    examples, counts = scored.examples, collections.Counter[tuple[Any, Any]]()
    totals = collections.Counter[Any]()
    outcomes = zip(examples.codes.tolist(), scored.judged.best.tolist(), strict=True)
    for (code, best), rows in collections.Counter(outcomes).items():
        gold, given = spelled(model, examples.names[code]), members(model.labels[best])
        missed, added = [x for x in gold if x not in given], [x for x in given if x not in gold]
        totals.update(dict.fromkeys(gold, rows))
        if len(missed) == len(added) == 1:
            counts[missed[0], added[0]] += rows
        else:
            counts.update({(x, None): rows for x in missed} | {(None, x): rows for x in added})
    return [
        Confusion(gold, predicted, rows, None if gold is None else rows / totals[gold])
        for (gold, predicted), rows in counts.most_common(_CONFUSIONS)
    ]


def by_coverage(model: Model, scored: Scored) -> list[Coverage]:
    """Measures accuracy as ever less sure answers are let through. Unfamiliar rows never are."""
    judged = scored.judged
    right = model.rule.correct(judged.best, model.labels.numbers_of(scored.examples))
    order = np.argsort(-judged.confidence, kind="stable")
    order = order[judged.reason[order] <= UNSURE]
    counts = sorted({min(round(share * len(right)), len(order)) for share in _COVERAGES})
    return [
        Coverage(
            len(rows) / len(right),
            float(right[rows].mean()),
            intervals.of_share(right[rows], scored.examples.groups[rows]),
        )
        for rows in (order[:count] for count in counts if count >= _LEAST_ROWS)
    ]


def answered_none(scored: Scored) -> float:
    """Measures the share of answered rows whose answer is that no label applies."""
    answers = scored.judged.best[scored.judged.reason == 0].tolist()
    return answers.count(()) / max(len(answers), 1)

"""Whether deleting what a ranking puts first changes the answer; each highlight's verdict."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from das_jax.audit import HIGHLIGHTS, measures
from das_jax.audit.deletion import Subject, affordable
from das_jax.audit.measures import Curves, estimate
from das_jax.classifier import metrics
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record

LEAST_TEXTS = 10
# The least share of the best ranking's lead over chance that earns each verdict.
_VERDICTS = {"faithful": 0.8, "partly_faithful": 0.4, "unfaithful": -np.inf}
_SHORT_TEXTS, _SHORT_BUDGET = 200, 30_000


def sample(model: Model, texts: Sequence[str], most: int, budget: float) -> list[int]:
    """Rows in a seeded random order, without those of which the model reads no token."""
    order = np.random.default_rng(0).permutation(len(texts)).tolist()
    order = list(itertools.islice((row for row in order if texts[row].strip()), most))
    lengths = model.encode([texts[row] for row in order]).tokens.lengths
    count = affordable(model, lengths, budget, least=3 * LEAST_TEXTS)
    return [row for row, length in zip(order[:count], lengths, strict=False) if length]


def free_rankings(subject: Subject) -> dict[str, np.ndarray]:
    found = {name: getattr(subject.explained, name) for name in HIGHLIGHTS}
    return found | {"random": np.random.default_rng(1).random(len(subject.tokens.ids))}


def summarised(subject: Subject, curves: Curves) -> Record:
    def summary(rows: np.ndarray) -> Record | None:
        if not rows.any():
            return None
        found: Record = {"rows": int(rows.sum())}
        for name, values in curves._asdict().items():
            by_share = dict(
                zip(map(str, measures.SHARES), values[rows].mean(0).tolist(), strict=True)
            )
            found[name] = estimate(values[rows].mean(1))._asdict() | {"by_share": by_share}
        return found

    model, predicted = subject.model, subject.explained.label[: len(curves.sufficiency)]
    rare = np.isin(
        predicted, list(map(model.label_number, metrics.tail_labels(model.label_counts)))
    )
    return (summary(predicted >= 0) or {}) | {"rare_labels": summary(rare)}


def verdicts(curves: Mapping[str, Curves]) -> dict[str, Record]:
    """Each highlight's lead over a random ranking, as a share of the best ranking's lead."""
    chance = curves["random"].comprehensiveness.mean(1)
    on_all = (c.comprehensiveness for c in curves.values() if len(c.sufficiency) == len(chance))
    best = estimate(max((each.mean(1) - chance for each in on_all), key=np.mean))
    if len(chance) < LEAST_TEXTS or best.low <= 1e-4:
        return {name: {"verdict": "inconclusive", "share_of_best": None} for name in HIGHLIGHTS}
    found = {}
    for name in HIGHLIGHTS:
        share = float(curves[name].comprehensiveness.mean() - chance.mean()) / best.mean
        verdict = next(word for word, least in _VERDICTS.items() if share >= least)
        found[name] = {"verdict": verdict, "share_of_best": share}
    return found


def most_faithful(curves: Mapping[str, Curves]) -> str:
    """Evidence has a sign and covers the whole model, so attention must win clearly."""
    attention, evidence = (curves[name].comprehensiveness.mean(1) for name in HIGHLIGHTS)
    clear = len(attention) >= LEAST_TEXTS and estimate(attention - evidence).low > 0
    return "attention" if clear else "evidence"


def with_best_highlight(model: Model, valid: Sequence[str]) -> tuple[Model, Record]:
    """The model with the highlight that pages show first, and the short audit that chose it."""
    if not (rows := sample(model, valid, _SHORT_TEXTS, _SHORT_BUDGET)):
        return model, {}
    subject = Subject.of(model, [valid[row] for row in rows])
    curves = {n: measures.curves(subject, weights) for n, weights in free_rankings(subject).items()}
    found = {name: summarised(subject, each) for name, each in curves.items()}
    return dataclasses.replace(model, highlight=most_faithful(curves)), found

"""Whether deleting what a ranking puts first changes the answer; each highlight's verdict."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from das_jax.audit import HIGHLIGHTS, measures
from das_jax.audit.deletion import Subject, affordable
from das_jax.audit.measures import Curves, estimate
from das_jax.classifier import metrics
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.data.examples import Example, Text
from das_jax.text.preprocessing import Tokenized

LEAST_TEXTS = 10
# The least share of the best ranking's lead over chance that earns each verdict.
_FAITHFUL, _PARTLY_FAITHFUL = 0.8, 0.4
_SHORT_TEXTS, _SHORT_BUDGET = 200, 30_000


def sample(
    model: Model, examples: Sequence[Text], most: int, budget: float
) -> tuple[list[int], Tokenized]:
    """Draws different texts in a seeded random order, if the model reads a token of them."""
    drawn: dict[str, int] = {}  # Copies would narrow every interval, and add no knowledge.
    for row in np.random.default_rng(0).permutation(len(examples)).tolist():
        if len(drawn) == most:
            break
        if text := Example.of(examples[row]).text.strip():
            drawn.setdefault(text, row)
    order = list(drawn.values())
    texts = model.preprocessor([examples[row] for row in order])
    count = affordable(model, texts.tokens.lengths, budget, least=3 * LEAST_TEXTS)
    kept = np.flatnonzero(texts.tokens.lengths[:count])
    return [order[n] for n in kept], texts.take(kept)


def free_rankings(subject: Subject) -> dict[str, np.ndarray]:
    """Gives the token rankings that need no further pass: the highlights, and a random one."""
    found = {name: getattr(subject.explained, name) for name in subject.model.highlights}
    return found | {"random": np.random.default_rng(1).random(len(subject.tokens.ids))}


def summarised(subject: Subject, curves: Curves) -> Record:
    """Averages a ranking's deletion curves over all texts, and over those of rare labels."""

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
        predicted, list(map(model.labels.number, metrics.tail_labels(model.labels.counts_by_name)))
    )
    return (summary(predicted >= 0) or {}) | {"rare_labels": summary(rare)}


def verdicts(curves: Mapping[str, Curves]) -> dict[str, Record]:
    """Judges each highlight by its lead over a random ranking, as a share of the best lead."""
    chance = curves["random"].comprehensiveness.mean(1)
    on_all = (c.comprehensiveness for c in curves.values() if len(c.sufficiency) == len(chance))
    best_lead = max((each.mean(1) - chance for each in on_all), key=np.mean)
    judged = [name for name in HIGHLIGHTS if name in curves]
    if len(chance) < LEAST_TEXTS or estimate(best_lead).low <= 1e-4:
        return {name: {"verdict": "inconclusive", "share_of_best": None} for name in judged}
    found = {}
    for name in judged:
        lead = curves[name].comprehensiveness.mean(1) - chance
        share = float(lead.mean() / best_lead.mean())
        verdict = "partly_faithful" if share >= _PARTLY_FAITHFUL else "unfaithful"
        if estimate(lead - _FAITHFUL * best_lead).low >= 0:  # Trust needs more than a lucky mean.
            verdict = "faithful"
        found[name] = {"verdict": verdict, "share_of_best": share}
    return found


def most_faithful(curves: Mapping[str, Curves]) -> str:
    """Chooses the highlight to show first. Evidence has a sign, so attention must win clearly."""
    if "attention" not in curves:
        return "evidence"
    attention, evidence = (curves[name].comprehensiveness.mean(1) for name in HIGHLIGHTS)
    clear = len(attention) >= LEAST_TEXTS and estimate(attention - evidence).low > 0
    return "attention" if clear else "evidence"


def with_best_highlight(model: Model, held_out: Sequence[HeldOut]) -> tuple[Model, Record]:
    """Runs a short audit, and sets the highlight that the model's pages show first."""
    if not held_out:
        return model, {}
    judge, examples, _ = max(held_out, key=lambda part: len(part.examples))
    if not (texts := sample(judge, examples, _SHORT_TEXTS, _SHORT_BUDGET)[1]):
        return model, {}
    subject = Subject.of(judge, texts)
    curves = {n: measures.curves(subject, weights) for n, weights in free_rankings(subject).items()}
    found = {name: summarised(subject, each) for name, each in curves.items()}
    return dataclasses.replace(model, highlight=most_faithful(curves)), found

"""A model's answers to labelled texts, and their scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from das_jax.classifier import metrics
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.data.examples import Example, Examples
from das_jax.text.preprocessing import Tokenized


class Judged(NamedTuple):
    """What evaluation needs of each text's `Answers`, without a value for every label."""

    best: np.ndarray
    confidence: np.ndarray
    abstain: np.ndarray
    cut: np.ndarray
    own: np.ndarray  # The probability of its own label; NaN if the model never saw that.
    mass: np.ndarray  # [texts, heads]: attention on impermissible tokens; no heads without those.
    muted_best: np.ndarray  # The answer with that attention set to zero.


def judge(model: Model, examples: Sequence[Example], texts: Tokenized | None = None) -> Judged:
    """Answers labelled examples, whose tokens `texts` may be at hand already."""
    examples = Examples.of(examples)
    gold, network = model.labels.numbers_of(examples), model.network

    def work(rows: slice, part: Tokenized) -> Judged:
        logits = model.logits(part)
        _, probabilities, best, confidence, abstain, cut = model.answer(logits, part)
        own = np.where(gold[rows] < 0, np.nan, probabilities[np.arange(len(part)), gold[rows]])
        mass, muted_best = np.zeros((len(part), 0)), best
        if part.marked is not None:
            _, muted, mass, _ = network.inspect(part, best)
            muted_best = model.answer(logits | {"network": muted}, part).best
        return Judged(best, confidence, abstain, cut, own, mass, muted_best)

    parts = (texts or model.preprocessor.corpus(examples)[1]).in_parts(work)
    return Judged(*map(np.concatenate, zip(*parts, strict=True)))


def evaluate(model: Model, given: Sequence[Example], judged: Judged | None = None) -> Record:
    """Scores a model on labelled examples. A label that it never saw counts as an error."""
    examples, judged, labels = Examples.of(given), judged or judge(model, given), model.labels
    numbers = labels.numbers_of(examples)
    gold = examples.renamed(lambda name: name if (n := labels.number(name)) < 0 else labels[n])
    predicted = [labels[number] for number in judged.best.tolist()]
    scores = metrics.classification_scores(gold.labels, predicted, labels.counts_by_name)
    correct, per_label = model.rule.correct(judged.best, numbers), scores.pop("per_label")
    scores["calibration_error"] = metrics.calibration_error(judged.confidence, correct)
    scores |= metrics.abstention_scores(judged.abstain, correct)
    scores["cut_texts"] = int(np.count_nonzero(judged.cut))
    if heads := judged.mass.shape[1]:
        scores["attention_mass"] = float(judged.mass.mean())
        scores["muted_accuracy"] = float(model.rule.correct(judged.muted_best, numbers).mean())
        if heads > 1:
            scores["attention_mass_max"] = float(judged.mass.max(axis=1).mean())
    return scores | {"per_label": per_label}


def summary(scores: Record) -> str:
    """Formats the main figures of `evaluate` as one line."""
    names = {"accuracy": "accuracy", "macro_f1": "macro-F1", "tail_f1": "tail F1"}
    names["attention_mass"] = "attention on impermissible tokens"
    parts = [f"{names[key]} {scores[key]:.1%}" for key in names if scores.get(key) is not None]
    answered = f"{scores['coverage']:.1%} of {scores['rows']:,} rows answered"
    if scores["answered_accuracy"] is not None:
        answered += f", at accuracy {scores['answered_accuracy']:.1%}"
    return f"{', '.join(parts)}; {answered}."

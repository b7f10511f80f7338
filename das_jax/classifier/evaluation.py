"""A model's answers to labelled texts, and their scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from das_jax.classifier import metrics
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record, in_chunks
from das_jax.data.examples import Example, Examples
from das_jax.data.rows import MaskedText


class Judged(NamedTuple):
    """One value a text: what is kept of its `Answers`, which have one for every label."""

    best: np.ndarray
    confidence: np.ndarray
    abstain: np.ndarray
    cut: np.ndarray
    own: np.ndarray  # The probability of its own label; NaN if the model never saw that.


def judge(model: Model, examples: Sequence[Example]) -> Judged:
    def work(part: list[Example]) -> Judged:
        answers, gold = model.predict([e.text for e in part]), model.numbers_of(part)
        own = np.where(gold < 0, np.nan, answers.probabilities[np.arange(len(part)), gold])
        return Judged(answers.best, answers.confidence, answers.abstain, answers.cut, own)

    parts = in_chunks(work, examples, lambda example: len(example.text))
    return Judged(*map(np.concatenate, zip(*parts, strict=True)))


def evaluate(model: Model, given: Sequence[Example], judged: Judged | None = None) -> Record:
    """A label that the model never saw is an error, and is named."""
    examples, judged = Examples.of(given), judged or judge(model, given)
    numbers = model.numbers_of(examples)
    gold = examples.renamed(lambda x: x if (n := model.label_number(x)) < 0 else model.labels[n])
    predicted = [model.labels[number] for number in judged.best.tolist()]
    scores = metrics.classification_scores(gold.labels, predicted, model.label_counts)
    correct, per_label = numbers == judged.best, scores.pop("per_label")
    return {
        **scores,
        "calibration_error": metrics.calibration_error(judged.confidence, correct),
        **metrics.abstention_scores(judged.abstain, correct),
        "cut_texts": int(np.count_nonzero(judged.cut)),
        **_attention_scores(model, examples, judged.best, numbers),
        "per_label": per_label,
    }


def _attention_scores(
    model: Model, examples: Examples, predicted: np.ndarray, gold: np.ndarray
) -> dict[str, float]:
    """What becomes of the impermissible tokens, if there are words or masks to say which."""
    if not model.impermissible.covers(examples):
        return {}

    def work(part: list[tuple[str, int]]) -> tuple[np.ndarray, np.ndarray]:
        encoded = model.encode([MaskedText.of(text) for text, _ in part])
        found = model.network.inspect(encoded.inputs, np.array([label for _, label in part]))
        parts = model.logit_parts(encoded, found.muted_logits)
        return found.mass, model.answers(parts, encoded).best

    parts = in_chunks(work, zip(examples.texts, predicted, strict=True), lambda x: len(x[0]))
    mass, muted = map(np.concatenate, zip(*parts, strict=True))
    scores = {"attention_mass": mass.mean(), "muted_accuracy": np.mean(muted == gold)}
    if model.module.restricted:
        scores["attention_mass_max"] = mass.max(axis=1).mean()
    return {name: float(value) for name, value in scores.items()}


def summary(scores: Record) -> str:
    """The main figures of `evaluate`, in a line."""
    names = {"accuracy": "accuracy", "macro_f1": "macro-F1", "tail_f1": "tail F1"}
    names["attention_mass"] = "attention on impermissible tokens"
    parts = [f"{names[key]} {scores[key]:.1%}" for key in names if scores.get(key) is not None]
    answered = f"{scores['coverage']:.1%} of {scores['rows']:,} rows answered"
    if scores["answered_accuracy"] is not None:
        answered += f", at accuracy {scores['answered_accuracy']:.1%}"
    return f"{', '.join(parts)}; {answered}."
